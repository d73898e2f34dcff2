"""A product as a script."""

from typing import Any

from dpb.emit.findings import Findings
from dpb.emit.modules import module_values, tries
from dpb.emit.own_templates import render_module
from dpb.emit.product_data import without_empty
from dpb.emit.python_text import Call
from dpb.plan.model import Plan, ProductPlan, Task


def local_module(plan: Plan, product: ProductPlan, findings: Findings) -> str:
    tasks = {task.id: Call("runtime.LocalTask", (task.step,), task_options(task)) for task in product.tasks}
    return render_module(plan.project, "local.py", **module_values(plan, product, findings), tasks=tasks)


def task_options(task: Task) -> dict[str, Any]:
    """The arguments of a `LocalTask`, after its step."""
    return dict(without_empty(after=task.after, **tries(task.settings)))

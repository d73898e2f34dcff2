"""A product as a script."""

from dpb.emit.modules import module_values, step_code, tries
from dpb.emit.own_templates import render_module
from dpb.emit.product_data import without_empty
from dpb.emit.python_text import Call, Code
from dpb.plan.model import Plan, ProductPlan, Task


def local_module(plan: Plan, product: ProductPlan, root: str) -> str:
    values = module_values(plan, [product], root, "local", ["on_local"])
    settings = product.spec.settings
    values["data"] |= without_empty(
        upstream=product.upstream, inline=settings.upstream == "inline", fail_fast=settings.fail_fast
    )
    return render_module(
        plan.project, "local.py", **values, tasks={task.id: local_task(task) for task in product.tasks}
    )


def local_task(task: Task) -> Call:
    options = {"after": task.after} | tries(task.settings)
    return Call(
        "LocalTask", (Code(step_code(task, "local").name),), {key: one for key, one in options.items() if one}
    )

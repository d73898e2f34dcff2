"""A product as a script."""

from dpb.emit.modules import module_values
from dpb.emit.python_text import Call, Code
from dpb.emit.shipped import render
from dpb.plan.model import Plan, ProductPlan, Task


def local_module(plan: Plan, product: ProductPlan, root: str) -> str:
    values = module_values(plan, product, root, ["on_local"])
    values["data"]["upstream"] = product.upstream
    return render("local.py", **values, tasks={task.id: local_task(task) for task in product.tasks})


def local_task(task: Task) -> Call:
    settings = task.settings
    options = {
        "after": task.after,
        "retries": settings.retries,
        "retry_delay": settings.retries and settings.retry_delay,
        "timeout": settings.timeout,
    }
    return Call("LocalTask", (Code(f"step_{task.step}"),), {key: one for key, one in options.items() if one})

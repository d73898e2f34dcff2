"""A product as a Prefect flow and its deployment."""

from dpb.emit.findings import Findings
from dpb.emit.for_local import task_options
from dpb.emit.modules import module_values
from dpb.emit.own_templates import render_module
from dpb.emit.product_data import without_empty
from dpb.emit.python_text import Call, Code, python
from dpb.plan.model import Plan, ProductPlan, Schedule, Task


def prefect_module(plan: Plan, product: ProductPlan, findings: Findings) -> str:
    prefix = plan.project.instance.prefix
    ports = [prefix + port for port in product.ports]
    return render_module(
        plan.project,
        "prefect.py",
        **module_values(plan, product, findings),
        tasks={task.id: prefect_task(task, ports) for task in product.tasks},
        triggers=triggers(product.schedule, prefix),
    )


def prefect_task(task: Task, ports: list[str]) -> Call:
    announced = without_empty(ports=ports if task.step == "publish_outputs" else None)
    return Call("runtime.PrefectTask", (task.step,), task_options(task) | announced)


def triggers(schedule: Schedule, prefix: str) -> Call:
    when: dict[str, object] = {}
    if schedule.cron:
        when["cron"] = schedule.cron
        when["timezone"] = schedule.timezone
    if schedule.ports:
        condition = schedule.ports.written(lambda port: f"updated({python(prefix + port)})")
        when["ports"] = sorted({prefix + port for port in schedule.ports.ports()})
        when["condition"] = Code(f"lambda updated: {condition}")
    return Call("runtime.Triggers", keywords=when)

"""A product as an Airflow DAG."""

import re
from datetime import datetime
from typing import Any

from dpb.emit.modules import module_values, step_code
from dpb.emit.python_text import Call, Code, python
from dpb.emit.shipped import render
from dpb.plan.model import Plan, ProductPlan, Schedule, Task
from dpb.plan.names import unused
from dpb.spec.airflow_arguments import Callback
from dpb.spec.settings import Settings
from dpb.spec.shapes import Duration

SDK_NAMES = ("Asset", "AssetAndTimeSchedule", "AssetTriggeredTimetable", "CronTriggerTimetable", "DAG")


def airflow_module(plan: Plan, product: ProductPlan, root: str) -> str:
    taken: set[str] = set()
    variables = {task.id: unused(re.sub(r"[^A-Za-z0-9]", "_", task.id), taken) for task in product.tasks}
    dag = Call("DAG", keywords=dag_arguments(product))
    operators = {variables[task.id]: operator(product, task) for task in product.tasks}
    used = python([dag, operators[variables["publish_outputs"]]])
    return render(
        "airflow.py",
        **module_values(plan, product, root, "airflow", ["on_airflow"]),
        airflow_names=[name for name in SDK_NAMES if f"{name}(" in used],
        dag=dag,
        operators=operators,
        chains=chains(product.tasks, variables),
    )


def dag_arguments(product: ProductPlan) -> dict[str, Any]:
    settings, file = product.spec.settings, product.spec.file
    given = as_code(settings.airflow.dag, settings)
    tags, params = given.pop("tags", None) or [], given.pop("params", None)
    owner = {"owner": file.owner} if file.owner else {}
    return {
        "dag_id": product.name,
        **({"description": file.description.strip().partition("\n")[0]} if file.description else {}),
        "doc_md": Code("__doc__"),
        "tags": list(dict.fromkeys(["datapatchbay", *tags])),
        "schedule": timetable(product.schedule),
        "catchup": False,
        "max_active_runs": 1,
        "params": Code("run_parameters()" + (f" | {python(params)}" if params else "")),
        **given,
        "default_args": owner | task_arguments(settings) | (given.get("default_args") or {}),
    }


def task_arguments(settings: Settings) -> dict[str, Any]:
    ours = {
        "retries": settings.retries,
        "retry_delay": settings.retry_delay,
        "execution_timeout": settings.timeout,
    }
    return dict(as_code(ours | settings.airflow.task, settings))


def as_code(value: Any, settings: Settings) -> Any:
    if isinstance(value, Duration):
        return Call("timedelta", keywords={"seconds": value})
    if isinstance(value, datetime):
        return Call("moment", (value.isoformat(), settings.timezone))
    if isinstance(value, Callback):
        return Call("callback", (value,))
    if isinstance(value, dict):
        return {key: as_code(one, settings) for key, one in value.items()}
    return [as_code(one, settings) for one in value] if isinstance(value, list) else value


def timetable(schedule: Schedule) -> Call | None:
    cron = (
        Call("CronTriggerTimetable", (schedule.cron,), {"timezone": schedule.timezone})
        if schedule.cron
        else None
    )
    if not schedule.ports:
        return cron
    assets = Code(schedule.ports.written(lambda port: f"Asset({python(port)})"))
    if cron:
        return Call("AssetAndTimeSchedule", keywords={"timetable": cron, "assets": assets})
    # Batched, so that several updates during one run lead to one more run, not one each.
    return Call("AssetTriggeredTimetable", keywords={"assets": assets, "batch_asset_events": True})


def operator(product: ProductPlan, task: Task) -> Call:
    if task.step == "publish_outputs":
        outlets = [Call("Asset", (port,)) for port in product.ports]
        return Call("PublishOutputsOperator", keywords={"task_id": task.id, "outlets": outlets})
    defaults = task_arguments(product.spec.settings)
    own = {
        key: one
        for key, one in task_arguments(task.settings).items()
        if key not in defaults or defaults[key] != one
    }
    code = step_code(task, "airflow")
    if code.module.endswith("_operator"):
        return Call(code.name, keywords={"task_id": task.id, "deployment": Code("deployment")} | own)
    return Call(
        "StepOperator",
        keywords={"task_id": task.id, "step": Code(code.name), "deployment": Code("deployment")} | own,
    )


def chains(tasks: tuple[Task, ...], variables: dict[str, str]) -> list[list[str]]:
    """The edges, as few lines of `a >> b >> c` as read well."""
    lines: list[list[str]] = []
    ending_in: dict[str, list[str]] = {}
    for task in tasks:
        parents = [variables[parent] for parent in task.after]
        line = ending_in.pop(parents[0], None) if len(parents) == 1 else None
        if parents and (line is None or len(" >> ".join(line)) > 70):
            lines.append(
                line := [parents[0] if len(parents) == 1 else python([Code(one) for one in parents], 8, 20)]
            )
        if line:
            line.append(variables[task.id])
            ending_in[line[-1]] = line
    return lines

"""A product as an Airflow DAG."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from dpb.emit.findings import Findings
from dpb.emit.lineage import reads_and_writes
from dpb.emit.modules import module_values
from dpb.emit.own_templates import render_module, runtime_text
from dpb.emit.python_text import Call, Code, python
from dpb.emit.waits import wait_data
from dpb.plan.caching import cached_tables
from dpb.plan.model import Plan, ProductPlan, Schedule, Task
from dpb.plan.names import unused
from dpb.plan.quiet_ports import reporting_port, reports_no_news
from dpb.plan.run_settings import own_runtimes, runtime_operator
from dpb.spec.airflow_arguments import Callback
from dpb.spec.settings import Settings
from dpb.spec.shapes import Duration

SDK_NAMES = ("Asset", "DAG", "TaskGroup")


class Tasks(NamedTuple):
    """One product's, as code."""

    deployment: Call
    operators: dict[str, Call]  # by variable
    chains: list[list[str]]


def airflow_module(plan: Plan, product: ProductPlan, findings: Findings) -> str:
    inside = [plan.products[name] for name in product.upstream if product.spec.settings.upstream == "inline"]
    values = module_values(plan, product, findings)
    values["inside"] = {other.name: findings.reviewed(other) for other in inside}
    if product.schedule.cron:
        for data in (values["data"], *values["inside"].values()):
            data["cron"] = product.schedule[:2]
    if wait := wait_data(plan, product, lambda port: plan.project.instance.prefix + port):
        values["data"]["wait"] = wait
    own = tasks_of(plan, product, deployment("PRODUCT"), is_inline=bool(inside))
    groups, edges = inline_groups(plan, product, inside, own)
    add_round_tasks(plan, product, own, waits=bool(wait))
    dag = Call("DAG", keywords=dag_arguments(plan, product, inside, waits=bool(wait)))
    text = python([dag, own.operators["publish_outputs"]])
    builds = (task for built in (*inside, product) for task in built.tasks if task.step == "build_table")
    runtimes = sorted({str(task.settings.runtime) for task in builds} - {"worker"})
    teams_own = own_runtimes(plan.project) if runtimes else {}
    return render_module(
        plan.project,
        "airflow.py",
        **values,
        airflow_names=[name for name in SDK_NAMES if inside or f"{name}(" in text],
        dag=dag,
        groups=groups,
        own=own,
        edges=edges,
        operators={name: runtime_operator(name) for name in runtimes if name not in teams_own},
        own_runtimes=[runtime_text(plan.project, name) for name in runtimes if name in teams_own],
    )


def inline_groups(
    plan: Plan, product: ProductPlan, inside: list[ProductPlan], own: Tasks
) -> tuple[dict[str, tuple[Call, Tasks]], list[list[str]]]:
    """With `upstream: inline`: a task group for each product upstream, by variable, and their edges."""
    if not inside:
        return {}, []
    taken = {"dag", "deployment", "runtime", "load", *map(str.lower, own.operators)}
    variables = {}
    groups = {}
    for upstream in inside:
        variable = unused(f"group_{re.sub(r'[^A-Za-z0-9]', '_', upstream.name)}", taken)
        group = Call("TaskGroup", (upstream.name,), {"default_args": task_arguments(upstream.spec.settings)})
        its_deployment = deployment(f"UPSTREAM[{python(upstream.name)}]")
        variables[upstream.name] = variable
        groups[variable] = (group, tasks_of(plan, upstream, its_deployment, is_inline=True))

    firsts = [Code(name) for name, task in zip(own.operators, product.tasks, strict=True) if not task.after]
    variables[product.name] = python(firsts, 8, 30)
    edges = [
        [variables[producer], variables[consumer.name]]
        for consumer in [*inside, product]
        for producer in nearest_producers(plan, consumer)
    ]
    return groups, edges


def deployment(data: str) -> Call:
    return Call("runtime.Deployment", (Code(data), Code("__file__")))


def tasks_of(plan: Plan, product: ProductPlan, its_deployment: Call, is_inline: bool) -> Tasks:
    taken: set[str] = set()
    variables = {task.id: unused(re.sub(r"[^A-Za-z0-9]", "_", task.id), taken) for task in product.tasks}
    operators = {variables[task.id]: operator(plan, product, task) for task in product.tasks}
    if is_inline and product.inputs:  # a producer with no news ends with a task that is skipped
        for task in product.tasks:
            if not task.after:
                first = operators[variables[task.id]]
                keywords = {**first.keywords, "trigger_rule": "none_failed"}
                operators[variables[task.id]] = first._replace(keywords=keywords)
    return Tasks(its_deployment, operators, chains(product.tasks, variables))


def add_round_tasks(plan: Plan, product: ProductPlan, tasks: Tasks, waits: bool) -> None:
    """With the cache, these keep a producer with no news from holding back a consumer."""
    if waits:
        given = {"task_id": "carry_over", "deployment": Code("deployment")}
        tasks.operators["carry_over"] = Call("runtime.CarryOverOperator", keywords=given)
    if reports_no_news(plan, product):
        ports = [plan.project.instance.prefix + reporting_port(product)]
        keywords = {"task_id": "report_unchanged", "ports": ports}
        tasks.operators["report_unchanged"] = Call("runtime.ReportUnchangedOperator", keywords=keywords)
        tasks.chains.append(["publish_outputs", "report_unchanged"])


def nearest_producers(plan: Plan, product: ProductPlan) -> list[str]:
    """But for those that another of them waits for already."""
    producers = {read.port.product for read in product.inputs.values()}
    return sorted(producers.difference(*(plan.products[name].upstream for name in producers)))


def dag_arguments(plan: Plan, product: ProductPlan, inside: list[ProductPlan], waits: bool) -> dict[str, Any]:
    settings = product.spec.settings
    file = product.spec.file
    given = as_code(settings.airflow.dag, settings)
    tags = given.pop("tags", None) or []
    params = given.pop("params", None)
    prefix = plan.project.instance.prefix
    with_cache = any(map(cached_tables, (product, *inside)))
    ours = "runtime.run_parameters(with_cache=True)" if with_cache else "runtime.run_parameters()"
    owner = {"owner": file.owner} if file.owner else {}
    return {
        "dag_id": prefix + product.name,
        **({"description": file.description.strip().partition("\n")[0]} if file.description else {}),
        "doc_md": Code("__doc__"),
        "tags": list(dict.fromkeys(["datapatchbay", *tags])),
        "schedule": timetable(product.schedule, prefix, waits),
        "catchup": False,
        "max_active_runs": 1,
        "params": Code(f"{ours} | {python(params)}" if params else ours),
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
        return Call("runtime.moment", (value.isoformat(), settings.timezone))
    if isinstance(value, Callback):
        return Call("runtime.callback", (value,))
    if isinstance(value, dict):
        return {key: as_code(item, settings) for key, item in value.items()}
    return [as_code(item, settings) for item in value] if isinstance(value, list) else value


def timetable(schedule: Schedule, prefix: str, waits: bool) -> Call | None:
    when = {"cron": schedule.cron, "timezone": schedule.timezone}
    if not schedule.ports:
        return Call("runtime.on_cron", keywords=when) if schedule.cron else None
    ports = Code(schedule.ports.written(lambda port: f"Asset({python(prefix + port)})"))
    if waits:
        ports = Code("runtime.round_with_news(PRODUCT)")
    if schedule.cron:
        return Call("runtime.on_cron_once_updated", keywords={**when, "ports": ports})
    return Call("runtime.on_update", (ports,))


def operator(plan: Plan, product: ProductPlan, task: Task) -> Call:
    defaults = task_arguments(product.spec.settings)
    own = {
        key: argument
        for key, argument in task_arguments(task.settings).items()
        if key not in defaults or defaults[key] != argument
    }
    for side, names in zip(("inlets", "outlets"), reads_and_writes(plan, product, task), strict=True):
        if names:
            own[side] = Call("runtime.tables", (Code("deployment"), *names))
    given = {"task_id": task.id, "deployment": Code("deployment")}
    if task.step == "build_table" and task.settings.runtime != "worker":
        return Call(runtime_operator(task.settings.runtime), keywords=given | own)
    if task.step != "publish_outputs":
        return Call("runtime.StepOperator", keywords=given | {"step": task.step} | own)
    assets = [Call("Asset", (plan.project.instance.prefix + port,)) for port in product.ports]
    own["outlets"] = assets + ([Code(f"*{python(own['outlets'], 16)}")] if "outlets" in own else [])
    return Call("runtime.PublishOutputsOperator", keywords=given | {"step": task.step} | own)


def chains(tasks: tuple[Task, ...], variables: dict[str, str]) -> list[list[str]]:
    """The edges, as few lines of `a >> b >> c` as read well."""
    lines: list[list[str]] = []
    ending_in: dict[str, list[str]] = {}
    for task in tasks:
        parents = [variables[parent] for parent in task.after]
        line = ending_in.pop(parents[0], None) if len(parents) == 1 else None
        if parents and (line is None or len(" >> ".join(line)) > 70):
            line = [parents[0] if len(parents) == 1 else python([Code(name) for name in parents], 8, 20)]
            lines.append(line)
        if line:
            line.append(variables[task.id])
            ending_in[line[-1]] = line
    return lines

"""A product as Dagster definitions."""

import hashlib
import keyword
import re
from graphlib import TopologicalSorter

from dpb.emit.modules import module_values, step_code, tries
from dpb.emit.python_text import Call, Code, python
from dpb.emit.shipped import render
from dpb.plan.model import Check, Plan, ProductPlan, Table, Task, View

RESERVED = {"context", "conf", "config", "meta", "arg_dict", "input_arg_dict", "output_arg_dict"}
RESERVED |= {"dict", "int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist}


def dagster_module(plan: Plan, product: ProductPlan, root: str) -> str:
    schedule, name = product.schedule, dagster_name(product.name)
    # With no views to make, the ports are still assets.
    last = "apply_access" if any(task.id == "apply_access" for task in product.tasks) else "publish_outputs"
    tasks = [
        task for task in product.tasks if task.id != "publish_outputs" or (task.id == last and product.ports)
    ]
    triggers = None
    if tasks and (schedule.cron or schedule.ports):
        # Joined by & and |, every port is looked at, and so every update is used up.
        condition = schedule.ports and schedule.ports.written(
            lambda port: f"updated({python(dagster_name(port))})"
        )
        ports = condition and Code(f"lambda updated: {condition}")
        triggers = Call(
            "product_triggers",
            (name,),
            {"cron": schedule.cron, "timezone": schedule.timezone, "ports": ports},
        )
    modules = ["on_dagster", *(["dagster_triggers"] if triggers else [])]
    return render(
        "dagster.py",
        **module_values(plan, product, root, "dagster", modules),
        name=name,
        tasks=[dagster_task(plan, product, task) for task in tasks],
        triggers=triggers,
    )


def dagster_name(name: str) -> str:
    """Dagster takes only ASCII letters, digits and `_`, and no keyword of Python's or of its own."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not name.isascii():
        return f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    return f"{plain}_" if plain in RESERVED else plain


def key_of(plan: Plan, target: Table | View) -> str:
    if isinstance(target, View):
        return dagster_name(target.port)
    name = dagster_name(target.name)
    if name != target.name and name in plan.products[target.product].tables:  # a.b, beside a_b
        name += f"_{hashlib.sha256(target.name.encode()).hexdigest()[:6]}"
    return f"{dagster_name(target.product)}/{name}"


def assets_of(plan: Plan, product: ProductPlan, task: Task) -> dict[str, list[str]]:
    def keys(targets: list[Table | View]) -> list[str]:
        return sorted({key_of(plan, target) for target in targets})

    def stage_key(stage: Task) -> str:
        return f"{dagster_name(product.name)}/_{stage.id}"

    if task.step == "build_table" and task.table:
        return {key_of(plan, task.table): [*keys(list(task.needs)), *map(dagster_name, product.inputs)]}
    if stage := task.stage:
        own = {table.id for table in stage.tables}
        tested = [one for one in stage.tested if isinstance(one, View) or one.id not in own]
        if not stage.tables:  # only tests, which need something to stand for them
            return {stage_key(task): keys(tested)}
        assets = {key_of(plan, table): keys(list(stage.reads[table.id])) for table in stage.tables}
        order = [key for key in TopologicalSorter(assets).static_order() if key in assets]
        read = {parent for parents in assets.values() for parent in parents}
        assets[order[-1]] += [key for key in keys(tested) if key not in read]
        return {key: assets[key] for key in order}
    if task.step == "audit_table":
        return {}
    every = keys(list(product.tables.values())) + [
        stage_key(one) for one in product.tasks if one.stage and not one.stage.tables
    ]
    return {dagster_name(port): every for port in product.ports}


def dagster_task(plan: Plan, product: ProductPlan, task: Task) -> Call:
    def check(rule: Check, counted_as: str) -> Call:
        return Call(
            "DagsterCheck",
            (key_of(plan, rule.table), dagster_name(rule.name), counted_as),
            {"blocking": rule.severity == "error"},
        )

    checks = [check(rule, rule.name) for rule in task.checks]
    if stage := task.stage:
        tests = {
            f"test.{plan.manifest.project_name}.{rule.test}": rule for rule in product.checks if rule.test
        }
        own = {table.id for table in stage.tables}
        checks = [
            check(tests[test], test)
            for test in stage.listed_tests
            if test in tests and tests[test].table.id in own
        ]
    subject = key_of(plan, task.table).partition("/")[2] if task.table else None
    op = f"{dagster_name(product.name)}__{task.id.partition('_')[0] + '_' + subject if subject else task.id}"
    reads = sorted({key_of(plan, rule.to) for rule in task.checks if rule.to and rule.to != rule.table})
    options = {"assets": assets_of(plan, product, task), "checks": checks, "reads": reads} | tries(
        task.settings
    )
    return Call(
        "DagsterTask",
        (task.id, op, Code(step_code(task, "dagster").name)),
        {key: one for key, one in options.items() if one},
    )

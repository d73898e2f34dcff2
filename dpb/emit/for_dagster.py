"""A product as Dagster definitions."""

import hashlib
import keyword
import re
from collections.abc import Iterable
from graphlib import TopologicalSorter

from dpb.emit.findings import Findings
from dpb.emit.modules import module_values, tries
from dpb.emit.own_templates import render_module
from dpb.emit.python_text import Call, Code, python
from dpb.emit.waits import wait_data
from dpb.plan.model import Check, DbtStage, Plan, ProductPlan, Table, Task, View
from dpb.plan.names import unused

RESERVED = {"context", "conf", "config", "meta", "arg_dict", "input_arg_dict", "output_arg_dict"}
RESERVED |= {"dict", "int", "str", "float", "bool", "input", "output", "type", *keyword.kwlist}


def dagster_module(plan: Plan, product: ProductPlan, findings: Findings) -> str:
    assets = Assets(plan, product)
    # With no views to make, the ports are still assets, and the last task is theirs.
    has_own_task = any(task.id == "apply_access" for task in product.tasks)
    tasks = product.tasks if product.ports and not has_own_task else product.tasks[:-1]
    triggers = triggers_of(plan, product, assets) if tasks else None
    inline = product.upstream if product.spec.settings.upstream == "inline" else ()
    return render_module(
        plan.project,
        "dagster.py",
        **module_values(plan, product, findings),
        name=assets.name,
        tasks=[assets.task(task) for task in tasks],
        triggers=triggers,
        inline=[assets.prefixed(name) for name in inline],
    )


def dagster_name(name: str) -> str:
    """Dagster takes only ASCII letters, digits and `_`, and no keyword of Python's or of its own."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not name.isascii():
        return f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    return f"{plain}_" if plain in RESERVED else plain


def triggers_of(plan: Plan, product: ProductPlan, assets: "Assets") -> Call | None:
    cron, timezone, ports = product.schedule
    if not cron and not ports:
        return None
    # Joined by & and |, every port is looked at, and so every update is used up.
    condition = ports and ports.written(lambda port: f"updated({python(assets.prefixed(port))})")
    when = {"cron": cron, "timezone": timezone, "ports": condition and Code(f"lambda updated: {condition}")}
    if wait := wait_data(plan, product, assets.prefixed):
        return Call("triggers.product_triggers", (assets.name,), {**when, "ports": wait})
    return Call("triggers.product_triggers", (assets.name,), when)


class Assets:
    def __init__(self, plan: Plan, product: ProductPlan) -> None:
        self.product = product
        self.prefix = plan.project.instance.prefix
        self.name = self.prefixed(product.name)
        project = plan.manifest.project_name
        self.rules_by_test = {f"test.{project}.{rule.test}": rule for rule in product.checks if rule.test}
        # Dagster joins a key's parts with `_`, so a table may clash with `<table>_<check>`, or with a port
        # called `<product>_<table>`, which would lose an edge. Names that need no change choose first.
        ports = [self.prefixed(port).lower() for port in product.inputs]
        prefix = f"{self.name}_".lower()
        self.taken = {port.removeprefix(prefix) for port in ports if port.startswith(prefix)}
        names = sorted(product.tables, key=lambda name: dagster_name(name) != name)
        self.table_names = {name: unused(dagster_name(name), self.taken) for name in names}

    def prefixed(self, name: str) -> str:
        return dagster_name(self.prefix + name)

    def key(self, target: Table | View) -> str:
        if isinstance(target, View):
            return self.prefixed(target.port)
        return f"{self.name}/{self.table_names[target.name]}"

    def keys(self, targets: Iterable[Table | View]) -> list[str]:
        return sorted({self.key(target) for target in targets})

    def task(self, task: Task) -> Call:
        subject = task.table and self.table_names[task.table.name]
        op = f"{self.name}__{task.id.partition('_')[0]}_{subject}" if subject else f"{self.name}__{task.id}"
        others = [rule.to for rule in task.checks if rule.to and rule.to != rule.table]
        nodes = task.stage and {self.key(table): table.id for table in task.stage.tables}
        parts = {
            "assets": self.assets(task),
            "nodes": nodes,
            "checks": self.checks(task),
            "reads": self.keys(others),
        }
        options = parts | tries(task.settings)
        return Call(
            "runtime.DagsterTask",
            (task.id, op, task.step),
            {key: option for key, option in options.items() if option},
        )

    def assets(self, task: Task) -> object:
        """Each with what it reads, parents first."""
        if task.step == "audit_table":
            return None
        if task.table:
            return {self.key(task.table): [*self.keys(task.needs), *map(self.prefixed, self.product.inputs)]}
        if task.stage:
            return self.stage_assets(task.id, task.stage)
        tests_only = [other for other in self.product.tasks if other.stage and not other.stage.tables]
        every = self.keys(self.product.tables.values()) + [f"{self.name}/_{other.id}" for other in tests_only]
        return {self.prefixed(port): every for port in self.product.ports}

    def stage_assets(self, task: str, stage: DbtStage) -> dict[str, list[str]]:
        if not stage.tables:  # only tests, which need something to stand for them
            return {f"{self.name}/_{task}": self.keys(stage.tested)}
        assets = {self.key(table): self.keys(stage.reads[table.id]) for table in stage.tables}
        order = list(TopologicalSorter(assets).static_order())
        own = [key for key in order if key in assets]
        assets[own[-1]] += sorted(set(self.keys(stage.tested)).difference(order))
        return {key: assets[key] for key in own}

    def checks(self, task: Task) -> list[Call]:
        if not task.stage:
            return [self.check(rule, rule.name) for rule in task.checks]
        rules = {test: self.rules_by_test.get(test) for test in task.stage.listed_tests}
        return [
            self.check(rule, test)
            for test, rule in rules.items()
            if rule and rule.table.id in task.stage.nodes
        ]

    def check(self, rule: Check, counted_as: str) -> Call:
        prefix = f"{self.table_names[rule.table.name]}_"
        name = unused(prefix + dagster_name(rule.name), self.taken).removeprefix(prefix)
        return Call("runtime.DagsterCheck", (self.key(rule.table), name, counted_as, rule.severity))

"""What tracing assumed on the way from a mark to a port. Each dbt task checks its share when it runs."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from dpb.dbt.node import Config, Node
from dpb.plan.model import DbtStage, ProductPlan, Table, View
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.origins import Origins, keeps_rows
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.variables import Vars, var_limit, var_limits
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.dbt.drift import code_checksum, node_checksum
from dpb.runtime.graphs import reachable
from dpb.runtime.pii.variables import WRITE, review_entry
from dpb.runtime.shapes.assumed import (
    ANY_COLUMNS,
    OF_ENVIRONMENT,
    Assumed,
    AssumedOrder,
    AssumedVar,
    Leeway,
    MarkedTable,
)
from dpb.tracing.probes import ENV_CALL, VAR_CALL, Probes, VarUse, env_leeway
from dpb.tracing.table_columns import Column, gaps, named
from dpb.tracing.writes import scripts_of

# As in `insert into logs.{{ var('log') }}`. Tracing knows a table by its name alone, whatever its schema.
TABLE_VAR = re.compile(
    r"""(?ix) \b(?:into|update|table|view|copy|from|join|using) \s+ (?:[\w."`]|\{\{[^{}]*\}\})*
    \{\{-? \s* var\(\s*["'](\w+)["'] [^{}]* \}\} (?![\w"`]*\.)"""
)


def with_assumptions(
    products: Mapping[str, ProductPlan], wiring: PlanWiring, spread: Spread | None
) -> dict[str, ProductPlan]:
    assumptions = Assumptions(products, spread) if spread else None
    origins = Origins(wiring, spread)

    def guarded(stage: DbtStage, passed: Vars) -> DbtStage:
        assumed = assumptions.of_stage(stage, passed) if assumptions else Assumed()
        lasting = [table for table in stage.tables if keeps_rows(table.node)]
        for table in lasting:
            if marks := origins.of_table(table):
                assumed.setdefault("origins", {})[table.name] = marks
        if cleared := origins.cleared_above(lasting):
            assumed["cleared"] = cleared
        for table in stage.tables:
            if rows := [entry for entry in reviewed(table) if entry.startswith("rows.")]:
                assumed.setdefault("reviewed_rows", {})[table.name] = rows
        return stage._replace(assumed=assumed, traced=assumptions.checksums(stage) if assumptions else {})

    return {
        name: product._replace(
            tasks=tuple(
                task._replace(stage=task.stage and guarded(task.stage, task.settings.dbt.vars))
                for task in product.tasks
            )
        )
        for name, product in products.items()
    }


def reviewed(table: Table) -> list[str]:
    in_dbt = table.node.pii_reviewed if table.node else []
    return [*in_dbt, *map(str, table.spec.file.pii_reviewed if table.spec else ())]


def checksum_of(node: Node) -> str:
    config = node.config or Config()
    return node_checksum(node.unique_id, node.raw_code or "", config.unique_key, config.updated_at)


def leeway_in_hook(var: str, code: str, moves_pii: bool) -> Leeway:
    if var.startswith(OF_ENVIRONMENT):  # which tracing took to name any table
        if env_leeway(var.removeprefix(OF_ENVIRONMENT), code) == "text":
            return "text" if moves_pii else "quoted"
        return "literal" if moves_pii else "expression"
    if var in TABLE_VAR.findall(code) and WRITE.search(code.lower()):
        return "none"
    return "literal" if moves_pii else "expression"


class Assumptions:
    def __init__(self, products: Mapping[str, ProductPlan], spread: Spread) -> None:
        self.spread = spread
        self.wiring = spread.wiring
        self.tracer = spread.tracer
        self.nodes = spread.tracer.manifest.nodes
        self.probes = cache(self.probes_of)

        self.project_hooks = {key for key, node in self.nodes.items() if node.is_project_hook}
        self.above_ports = spread.above_ports
        self.guarded = spread.fed & self.above_ports  # the models that PII passes on its way to a port
        ordered = self.wiring.with_ancestors(self.guarded & spread.by_position) & self.tracer.shapes.keys()
        self.checksummed = self.guarded | set(filter(self.tracer.has_code, ordered))
        stages = [task.stage for product in products.values() for task in product.tasks if task.stage]
        self.external = self.checksummed.difference(*(stage.nodes for stage in stages))
        lasting = [table.id for stage in stages for table in stage.tables if keeps_rows(table.node)]
        self.unpublished = (spread.fed & self.wiring.with_ancestors(lasting)) - self.guarded

    def checksums(self, stage: DbtStage) -> dict[str, str]:
        """Of the models and macros that PII was traced through."""
        nodes = {key for key in stage.nodes if key in self.checksummed or key in self.unpublished}
        if self.external:
            nodes |= self.external & self.wiring.with_ancestors(stage.nodes)
        macros = self.tracer.manifest.macros
        checksums = {key: checksum_of(self.nodes[key]) for key in nodes}
        checksums |= {macro: code_checksum(macros[macro].macro_sql) for macro in self.macros_of(nodes)}
        return dict(sorted(checksums.items()))

    def macros_of(self, nodes: set[str]) -> set[str]:
        return {macro for key in nodes for macro in self.tracer.macros.get(key, ())}

    def of_stage(self, stage: DbtStage, passed: Vars) -> Assumed:
        """`passed` are the vars that its task gives dbt."""
        models = sorted(filter(self.tracer.is_sql, self.guarded & stage.nodes.keys()))
        assumed = Assumed()
        if variables := [*self.vars_of(models, passed), *self.vars_of_hooks(stage)]:
            assumed["vars"] = variables
        unpublished = sorted(filter(self.tracer.is_sql, self.unpublished & stage.nodes.keys()))
        if variables := self.vars_of(unpublished, passed):
            assumed["unpublished_vars"] = variables
        if orders := [order for model in models for order in self.orders_of(model)]:
            assumed["orders"] = orders
        if marked := list(self.marked_tables(stage)):
            assumed["marked"] = marked
        if followed := dict(self.followed(stage)):
            assumed["followed"] = followed
        return assumed

    def followed(self, stage: DbtStage) -> Iterator[tuple[str, list[str]]]:
        """For each table and input, the columns that tracing followed, unless those are its PII names."""
        spread = self.spread
        for table in stage.tables:
            columns = sorted(spread.present.get(table.id, ()))
            if columns != sorted(spread.pii.get(table.id, ())):
                yield table.name, columns
        views = {view.label: view for view in stage.links.values() if isinstance(view, View)}
        for label, view in sorted(views.items()):
            pii = spread.pii.get(view.table.id, {})
            present = {name: pii[name] for name in spread.present.get(view.table.id, ()) if name in pii}
            columns = sorted(view_pii(view, {view.table.id: present}))
            if columns != sorted(view_pii(view, spread.pii)):
                yield label, columns

    def probes_of(self, model: str, passed: Vars | None = None) -> Probes:
        watch = self.spread.watch_for(model)
        job = self.tracer.job(self.nodes[model], self.wiring.parents(model), watch, passed)
        return Probes(self.tracer.runner, job)

    def vars_of(self, models: list[str], passed: Vars) -> list[AssumedVar]:
        """One entry for the models that read a var alike."""
        entries: dict[str, AssumedVar] = {}
        for model in models:
            trace = self.spread.traces.get(model)
            if trace and not trace.variables and not trace.obstacle:
                continue
            # An ephemeral model is another in each product that uses it.
            probes = self.probes_of(model, passed) if self.is_inlined(model) else self.probes(model)
            for entry in var_limits(self.tracer, model, probes, self.tracer.macros.get(model, ())):
                if not self.is_waived(model, entry["name"]):
                    alike = entry | {"models": []}
                    entries.setdefault(repr(alike), alike)["models"].append(model)
        return sorted(entries.values(), key=lambda entry: entry["name"])

    def vars_of_hooks(self, stage: DbtStage) -> Iterator[AssumedVar]:
        """A hook that moves PII was reviewed as it stood. Any other must not become one."""
        hooks = self.tracer.hooks
        changed = self.guarded | (self.spread.hidden.keys() & self.above_ports)
        movers = {change.by for table in changed for change in hooks.changes.get(table, ())}
        for key in sorted({*stage.nodes, *self.project_hooks}):
            scripts = scripts_of(self.nodes[key])
            if key in movers:  # whose `config()` may put a hook together
                scripts = [*scripts, self.nodes[key].raw_code or ""]
            code = "\n".join(text for script in scripts for text in hooks.calls.texts(script))
            # A hook of the project has no table file, so any table may answer for it.
            answering = [table.id for table in stage.tables] if key in self.project_hooks else [key]
            of_environment = (OF_ENVIRONMENT + name for name in ENV_CALL.findall(code))
            for name in sorted({*VAR_CALL.findall(code), *of_environment}):
                if not any(self.is_waived(model, name) for model in answering):
                    use = VarUse(leeway_in_hook(name, code, key in movers))
                    yield var_limit(
                        self.tracer, key, name, use, self.tracer.runner.variables(self.nodes[key])
                    )

    def is_waived(self, model: str, var: str) -> bool:
        table = self.wiring.tables.get(model)
        return review_entry(var) in (reviewed(table) if table else self.nodes[model].pii_reviewed)

    def orders_of(self, model: str) -> Iterator[AssumedOrder]:
        if model not in self.spread.by_position or self.probes(model).trace.obstacle:
            return
        parents = [
            link.parent
            for number, link in enumerate(self.wiring.parents(model))
            # A view that lists its columns has them in that order.
            if link.ways == (None,) and self.probes(model).relies_on_order_of(number)
        ]
        behind = reachable(parents, lambda key: self.wiring.parent_keys(key) if self.is_inlined(key) else ())
        orders = [self.order_of(model, key) for key in sorted(behind) if not self.is_inlined(key)]
        origins = [order.get("origin") for order in orders]
        for order in orders:
            if origins.count(order.get("origin")) == 1:
                order.pop("origin", None)
                order.pop("without", None)
            if "origin" in order or order["columns"] != [ANY_COLUMNS]:
                yield order

    def order_of(self, model: str, table: str) -> AssumedOrder:
        shape = self.tracer.shape(table)
        columns = [slot.name if isinstance(slot, Column) else ANY_COLUMNS for slot in shape]
        order = AssumedOrder(model=model, table=table, columns=columns)
        for gap in gaps(shape)[:1]:
            order["origin"] = gap.id
            if gap.without:
                order["without"] = list(gap.without)
        return order

    def is_inlined(self, key: str) -> bool:
        return key in self.nodes and self.nodes[key].is_inlined

    def marked_tables(self, stage: DbtStage) -> Iterator[MarkedTable]:
        """The stage's own, and those above it that no product builds. Publishing checks a port's tables."""
        own = self.above_ports & stage.nodes.keys()
        above = set(reachable(own, self.parents_of_no_product))
        graph = self.wiring.graph
        # A mark may be written on a second name, which no model reads.
        above |= {
            name for key in above for name in graph.same_tables.get(key, ()) if graph.is_handwritten(name)
        }
        for key in sorted(above - self.wiring.holding.keys()):
            # Not those of another name for it, which may be another table in this instance.
            table = self.wiring.tables.get(key)
            written = self.wiring.graph.marks.get(key, {}) | (table.marks if table else {})
            own_marks = self.spread.own.get(key, {})
            marks = {column: mark for column, mark in own_marks.items() if mark and written.get(column)}
            if marks and key in self.nodes and self.nodes[key].original_file_path:
                file = next(iter(marks.values())).at.file
                columns = {column: self.carriers(key, column, stage) for column in sorted(marks)}
                yield MarkedTable(node=key, file=file, columns=columns)

    def parents_of_no_product(self, key: str) -> list[str]:
        return [parent for parent in self.wiring.parent_keys(key) if parent not in self.wiring.tables]

    def carriers(self, key: str, column: str, stage: DbtStage) -> list[str]:
        """The nearest tables of the stage that have a marked column only by a `*`."""
        if key in self.wiring.tables:
            return []

        def passed_to(parent: str) -> list[str]:
            if parent in self.wiring.tables:
                return []
            children = stage.nodes.keys() & self.tracer.manifest.children.get(parent, ())
            return [child for child in children if self.gets_by_star(child, parent, column)]

        return sorted(self.wiring.tables.keys() & reachable([key], passed_to))

    def gets_by_star(self, child: str, parent: str, column: str) -> bool:
        trace = self.spread.traces.get(child)
        flows = dict(named(gaps(trace.relation))) if trace else {}
        return any((origin.table, origin.column) == (parent, column) for origin in flows.get(column, ()))

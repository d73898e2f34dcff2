"""What each product does with each column of its inputs, since a port may mask any of them at run time."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.plan.model import Check, ProductPlan, View
from dpb.plan.other_instances import lenders
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.masked_reads import partly_shown
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.wiring import folded_columns
from dpb.runtime.marks import folded
from dpb.runtime.product import InputUses
from dpb.runtime.shapes.assumed import ANY_COLUMNS
from dpb.spec.project import Project
from dpb.spec.rules import Relationships, Sql
from dpb.tracing.job import Purpose, Trace
from dpb.tracing.names import words_in
from dpb.tracing.table_columns import SAME_NAME, Flow, Index, gaps, named, without_wildcards
from dpb.tracing.wiring import Link

DBT_TESTS = ("not_null", "unique", "accepted_values", "relationships")
# How SQL or Jinja can depend on a column that it does not name.
WHOLE_ROWS = re.compile(
    r"(?i)\b(except|intersect|minus|natural|union(?!\s+all)|distinct\s+(\w+\.)?\*|get_\w*columns\w*|star|"
    r"columns\s*\(|row_to_json|to_jsonb?|by\s+all)"
)
NATURAL_JOIN = re.compile(r"(?i)\bnatural\s+(\w+\s+){0,2}join\b")


class InputColumn(NamedTuple):
    view: str
    name: str


class Copies(NamedTuple):
    """The columns of inputs that a table's columns are copies of."""

    columns: Mapping[str, frozenset[InputColumn]] = {}
    by_name: frozenset[str] = frozenset()  # the views from which any other column comes, under its own name

    def of(self, column: str) -> frozenset[InputColumn]:
        if column in self.columns:
            return self.columns[column]
        found = frozenset(InputColumn(view, column) for view in self.by_name)
        return found.union(*self.columns.values()) if column == SAME_NAME else found


def with_input_uses(
    project: Project, products: Mapping[str, ProductPlan], spread: Spread
) -> dict[str, ProductPlan]:
    """Producers come first."""
    held = spread.held
    passing: set[str] = set()  # the tables that may pass a masked column on
    found = {}
    for name, product in products.items():
        uses: dict[str, InputUses] = {}
        watched = []
        may_borrow = bool(product.inputs and lenders(project, product.spec))
        for view in (view for entry in product.inputs.values() for view in entry.port.views):
            port = product.inputs[view.port].port
            is_masked = name not in port.spec.pii_products
            if is_masked and (nulls := view_pii(view, held).keys() - partly_shown(view, port, spread)):
                uses[view.label] = {"nulls": sorted(nulls)}
            if is_masked or may_borrow or view.table.id in passing:
                watched.append(view)
        if watched:
            passing.update(ProductUses(product, watched, spread, uses).trace())
        found[name] = product._replace(input_uses=uses)
    return found


class ProductUses:
    def __init__(
        self, product: ProductPlan, views: list[View], spread: Spread, uses: dict[str, InputUses]
    ) -> None:
        self.product = product
        self.views = {view.label: view for view in views}
        self.uses = uses
        self.wiring = spread.wiring
        self.graph = spread.wiring.graph
        self.tracer = spread.tracer.fork(Purpose.USES)
        self.copies: dict[str, Copies] = {}  # by node

    def trace(self) -> list[str]:
        """Fills in `uses`. Returns the published tables that have a copy of an input's column."""
        stages = [task.stage for task in self.product.tasks if task.stage]
        links = {key: target for stage in stages for key, target in stage.links.items()}
        for key, target in links.items():
            if isinstance(target, View) and target.label in self.views:
                self.add_input(key, target)
        for view in self.views.values():
            if view in links.values():
                self.uses.setdefault(view.label, {})["computed_on"] = {}

        own_sources = [key for key, target in links.items() if not isinstance(target, View)]
        for key in self.wiring.parents_first([*own_sources, *(key for one in stages for key in one.nodes)]):
            parents = self.wiring.parent_keys(key)
            if self.copies.keys().isdisjoint(parents):
                continue
            if key in self.wiring.aliases:
                self.copies[key] = self.copies[parents[0]]
            else:
                self.add_model(self.graph.nodes[key])
                self.add_untraced_uses(self.graph.nodes[key], [key, *parents])
        for key in self.product.dbt_tests:
            if (test := self.graph.nodes.get(key)) and test.resource_type == "test":
                self.add_test(test)
        for check in self.product.checks:
            self.add_rule(check)
        return self.add_ports()

    def add_input(self, key: str, view: View) -> None:
        """A ref() knows the columns by the table's names, and a source on the port by the view's."""
        _, through_port = self.graph.links.get(key, (key, None))
        names = None if through_port else folded_columns(view)
        if key in self.graph.links and not through_port:
            self.uses.setdefault(view.label, {})["source"] = self.graph.label(key)
            self.copies[key] = Copies()  # it reads the table itself
        elif names is None:
            self.copies[key] = Copies(by_name=frozenset([view.label]))
        else:
            self.copies[key] = Copies(
                {
                    column: frozenset(
                        InputColumn(view.label, name) for name in names if names[name] == column
                    )
                    for column in names.values()
                }
            )

    def watch(self, table: str) -> Collection[str] | None:
        return None if table in self.copies else ()

    def compute_on(self, reader: str, table: str, columns: Iterable[str]) -> None:
        for column in columns if table in self.copies else ():
            self.note(reader, self.copies[table].of(column))

    def note(self, reader: str, columns: Iterable[InputColumn]) -> None:
        for view, name in columns:
            self.uses.setdefault(view, {}).setdefault("computed_on", {}).setdefault(name, reader)

    def add_uses(self, node: Node, trace: Trace) -> None:
        reader = f"the test {node.name}" if node.is_test else node.label
        if trace.failure or any(not origin.table for origin in trace.origins):
            for parent in node.parents:
                self.compute_on(reader, parent, [SAME_NAME])
        for use in trace.uses:
            self.compute_on(reader, use.table, [use.column])

    def originals(self, flow: Flow) -> frozenset[InputColumn]:
        origins = (origin for origin in flow if origin.table in self.copies)
        return frozenset().union(*(self.copies[origin.table].of(origin.column) for origin in origins))

    def add_model(self, node: Node) -> None:
        trace = self.tracer.trace_with_care(node.unique_id, self.watch)
        self.add_uses(node, trace)
        # A snapshot with no `updated_at` compares its columns with their old values.
        compares = node.resource_type == "snapshot" and not (node.config and node.config.updated_at)
        used = (origin for origin in trace.origins if compares or not origin.is_copy)
        index = Index(trace.relation)
        self.note(node.label, self.originals(frozenset(used) | index.columns.get("", frozenset())))

        behind = [
            origin for gap in gaps(trace.relation) for origin in gap.rest if origin.table in self.copies
        ]
        moved = frozenset(origin for origin in behind if origin.column != SAME_NAME or origin.by_position)
        self.note(node.label, self.originals(moved))
        starred = [self.copies[origin.table] for origin in behind]
        names = {name for name, _ in named(without_wildcards(trace.relation))}
        names.update(*(gap.without for gap in gaps(trace.relation)), *(parent.columns for parent in starred))
        columns = {name: self.originals(index.flow_of(name)) for name in names - {""}}
        by_name = frozenset().union(*(parent.by_name for parent in starred))
        if by_name or any(columns.values()):
            self.copies[node.unique_id] = Copies(columns, by_name)

    def add_untraced_uses(self, node: Node, tables: Iterable[str]) -> None:
        hooks = self.tracer.hooks
        of_hooks = sorted(hooks.names_computed_on(node))
        joins_on_any = hooks.calls.reaches(node.raw_code or "", NATURAL_JOIN)
        for table in tables:
            self.compute_on(f"a hook of {node.label}", table, of_hooks)
            self.compute_on(node.label, table, [SAME_NAME] if joins_on_any else [])

    def add_test(self, test: Node) -> None:
        parents = [parent for parent in test.parents if parent in self.copies]
        if not parents:
            return
        named_columns = words_in(str(test.config.where or "") if test.config else "")
        if not (generic := test.test_metadata):
            links = [Link(parent) for parent in sorted(set(test.parents)) if parent in self.graph.nodes]
            trace = self.tracer.runner.run(self.tracer.job(test, links, self.watch))
            self.add_uses(test, trace)
        else:
            arguments = {key: value for key, value in (generic.kwargs or {}).items() if key != "model"}
            code = self.tracer.hooks.calls.texts(f"test_{generic.name}(")[1:]
            if not code and generic.name in DBT_TESTS:
                arguments = {key: arguments.get(key) or "" for key in ("column_name", "field")}
            named_columns |= names_in(*map(str, arguments.values()), *code)
            if not code and generic.name not in DBT_TESTS:
                named_columns.add(SAME_NAME)
        for parent in parents:
            self.compute_on(f"the test {test.name}", parent, sorted(named_columns))

    def add_rule(self, check: Check) -> None:
        rule = check.rule
        reader = f"the rule {check.name}"
        texts = [check.column, *rule.own_columns(), getattr(rule, "where", None)]
        if isinstance(rule, Sql):
            texts.append(rule.query)
        self.compute_on(reader, check.table.id, sorted(names_in(*filter(None, texts))))
        if isinstance(rule, Relationships) and check.to:
            column = folded(rule.column or check.column or "")
            if not isinstance(check.to, View):
                self.compute_on(reader, check.to.id, [column])
            elif check.to.label in self.views:
                self.note(reader, [InputColumn(check.to.label, column)])

    def add_ports(self) -> list[str]:
        views = [view for port in self.product.ports.values() for view in port.views]
        views = [view for view in views if view.table.id in self.copies]
        for view in views:
            conditions = (view.conditions or {}).values()
            self.compute_on(f"the row filter of {view.label}", view.table.id, sorted(names_in(*conditions)))
            copies = self.copies[view.table.id]
            for label in sorted({column.view for column in copies.of(SAME_NAME)}):
                passed_to = self.uses.setdefault(label, {}).setdefault("passed_to", {})
                passed_to[view.table.name] = copies_from(label, copies)
        for uses in self.uses.values():
            if readers := uses.get("computed_on"):
                everything = {ANY_COLUMNS: readers[ANY_COLUMNS]} if ANY_COLUMNS in readers else None
                uses["computed_on"] = everything or dict(sorted(readers.items()))
        return [view.table.id for view in views]


def names_in(*texts: str) -> set[str]:
    """All that may be a column in code that is not traced."""
    names = {folded(text.strip('"`')) for text in texts if re.fullmatch(r"[\"`]?[\w ]+[\"`]?", text)}
    for text in texts:
        names.update(words_in(text), map(folded, re.findall(r'"([\w ]+)"', text)))
    return {SAME_NAME} if any(map(WHOLE_ROWS.search, texts)) else names


def copies_from(view: str, copies: Copies) -> dict[str, list[str]]:
    """Each column, with its originals in one view. Beside `ANY_COLUMNS`, only the exceptions are listed."""
    is_by_name = view in copies.by_name
    found = {ANY_COLUMNS: [ANY_COLUMNS]} if is_by_name else {}
    for column, originals in sorted(copies.columns.items()):
        names = sorted(original.name for original in originals if original.view == view)
        if names != ([column] if is_by_name else []):
            found[column] = names
    return found

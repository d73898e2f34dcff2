"""The one product in which each dbt test runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dpb.errors import Position
from dpb.plan.graph import Graph, Read, Upstream
from dpb.plan.inputs import Inputs
from dpb.plan.model import Check, View
from dpb.plan.ownership import Ownership
from dpb.plan.tables import Tables

NO_PARENT = ""


class Test(NamedTuple):
    id: str
    label: str
    parents: tuple[str, ...]  # as dbt sees them
    upstream: Upstream
    declared_on: str | None
    rule_at: Position | None = None  # if dpb generates it
    joins: tuple[tuple[str, str], ...] = ()  # the (table, column) pairs that it compares


def reads_of_test(key: str, graph: Graph, tables: Tables) -> Upstream:
    """A source on a built table orders a test within that table's product. It makes no port an input."""
    reads, inlined, sources = graph.upstream(key)
    in_place = [read for read in reads if read.source and graph.may_read_earlier_rows(read.source)]
    if not in_place:
        return Upstream(reads, inlined, sources)
    owners = {table.product if (table := tables.by_id.get(read.table)) else None for read in reads}
    if len(owners) == 1 and None not in owners and not any(read.view for read in in_place):
        return Upstream(reads, inlined, sources)
    return Upstream([read for read in reads if read not in in_place], inlined, sources)


def all_tests(graph: Graph, tables: Tables, checks: list[Check]) -> Iterator[Test]:
    for key, node in graph.nodes.items():
        if node.is_test:
            joins = []
            if (generic := node.test_metadata) and generic.name == "relationships":
                field = str((generic.kwargs or {}).get("field"))
                column = node.column_name or ""
                joins = [(table, column if table == node.attached_node else field) for table in node.parents]
            upstream = reads_of_test(key, graph, tables)
            yield Test(key, node.name, node.parents, upstream, node.attached_node, joins=tuple(joins))

    source_of = {link: source for source, link in graph.links.items() if not graph.is_handwritten(source)}
    for check in checks:
        if check.test:
            key = f"test.{graph.manifest.project_name}.{check.test}"
            reads = [Read(check.table.id, key)]
            if check.to:
                table = check.to.table if isinstance(check.to, View) else check.to
                view = check.to.label if isinstance(check.to, View) else None
                source = None if table.node else source_of.get((table.id, view), table.id)
                reads.append(Read(table.id, key, source, view))
            parents = tuple(read.source or read.table for read in reads)
            yield Test(key, check.test, parents, Upstream(reads, [], []), check.table.id, check.rule.at)


def first_readers(graph: Graph, tables: Tables, order: list[str]) -> dict[str, str]:
    """For each node that belongs to no one, the first product that reads it."""
    readers: dict[str, str] = {}
    for product in order:
        for table in tables.of(product).values():
            if table.node:
                reads, inlined, sources = graph.upstream(table.id)
                unowned = (read.table for read in reads if read.table not in tables.by_id)
                unowned_sources = (
                    read.source
                    for read in reads
                    if read.source
                    and graph.may_read_earlier_rows(read.source)
                    and (read.view or read.table not in tables.by_id)
                )
                for key in (*inlined, *sources, *unowned, *unowned_sources):
                    readers.setdefault(key, product)
    return readers


class Placement(NamedTuple):
    tests: dict[str, list[Test]]  # by product
    on: dict[str, list[str]]  # node -> every test of which it is a parent, whether it runs or not
    sources: dict[str, list[str]]  # product -> the outside sources that it tests
    fallback: str | None  # the product for tests that no other has a claim to
    functions: dict[str, list[str]]  # product -> the SQL functions that it makes, though no model calls them


class Homes:
    """Finds the product in which a test runs."""

    def __init__(self, graph: Graph, ownership: Ownership, tables: Tables, inputs: Inputs) -> None:
        self.graph = graph
        self.ownership = ownership
        self.tables = tables
        self.inputs = inputs
        order = inputs.order()
        self.rank = {product: number for number, product in enumerate(order)}
        self.readers = first_readers(graph, tables, order)
        with_dbt = set(ownership.owner.values())
        self.fallback = next((product for product in order if product in with_dbt), None)

    def of(self, test: Test) -> str | None:
        """None if it runs nowhere."""
        home = self.natural_home(test)
        for product in (home, self.owner_of(test.declared_on)):
            if product and test.id in self.ownership.excluded[product]:
                return None
        if home and test.id in self.ownership.passed_over[home] and test.id not in self.ownership.selected_by:
            return None
        parse = self.graph.manifest.of_product.get(home or "")
        is_disabled = parse and not test.rule_at and test.id not in parse.nodes
        return None if is_disabled else home

    def of_function(self, key: str) -> str | None:
        """Of one that no model calls: the product whose tables it reads, or else the one that selects it."""
        owners = {self.owner_of(read.table) for read in self.graph.upstream(key).reads}
        home = min(owners, key=str, default=self.ownership.selected_by.get(key) or self.fallback)
        return home if home and len(owners) < 2 and key not in self.ownership.excluded[home] else None

    def owner_of(self, key: str | None) -> str | None:
        return self.tables.by_id[key].product if key in self.tables.by_id else None

    def natural_home(self, test: Test) -> str | None:
        tables = {read.table for read in test.upstream.reads}
        unowned = {key for key in tables if key not in self.tables.by_id}
        if unowned - self.ownership.external:
            return None  # nothing builds what it reads
        candidates = {self.tables.by_id[key].product for key in tables - unowned}
        declared = self.owner_of(test.declared_on)
        subjects = [key for key in test.parents if key in self.readers and test.declared_on in (None, key)]
        if subjects and not declared and (not candidates or self.graph.nodes[subjects[0]].is_inlined):
            declared = min((self.readers[key] for key in subjects), key=self.rank.__getitem__)
            candidates.add(declared)
        if len(candidates) > 1:
            candidates = self.most_downstream(candidates)

        selected_by = self.ownership.selected_by.get(test.id)
        if not candidates:
            return None if unowned else selected_by or self.fallback
        for product in (declared, selected_by):
            if product in candidates:
                return product
        return max(candidates, key=self.rank.__getitem__)

    def most_downstream(self, products: set[str]) -> set[str]:
        above = {other for product in products for other in self.inputs.upstream(product) if other != product}
        return products - above


def place_tests(
    graph: Graph, ownership: Ownership, tables: Tables, inputs: Inputs, checks: list[Check]
) -> Placement:
    homes = Homes(graph, ownership, tables, inputs)
    placement = Placement(
        defaultdict(list), defaultdict(list), defaultdict(list), homes.fallback, defaultdict(list)
    )
    for key in graph.nodes:
        if key.startswith("function.") and key not in homes.readers and (home := homes.of_function(key)):
            placement.functions[home].append(key)
    for key, product in sorted(homes.readers.items()):
        if graph.nodes[key].resource_type == "source":
            placement.sources[product].append(key)

    for test in all_tests(graph, tables, checks):
        for parent in test.parents or [NO_PARENT]:
            placement.on[parent].append(test.id)
        if home := homes.of(test):
            placement.tests[home].append(test)
            for read in test.upstream.reads:
                inputs.read(home, read, f"the test {test.label}", test.rule_at, is_for_tests=True)
    return placement

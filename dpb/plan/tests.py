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


def all_tests(graph: Graph, checks: list[Check]) -> Iterator[Test]:
    for key, node in graph.nodes.items():
        if node.is_test:
            joins = []
            if (generic := node.test_metadata) and generic.name == "relationships":
                field = str((generic.kwargs or {}).get("field"))
                column = node.column_name or ""
                joins = [(one, column if one == node.attached_node else field) for one in node.parents]
            upstream = graph.upstream(key)
            yield Test(key, node.name, node.parents, upstream, node.attached_node, joins=tuple(joins))

    source_of = {link: source for source, link in graph.links.items()}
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
                for key in (*inlined, *sources, *unowned):
                    readers.setdefault(key, product)
    return readers


class Placement(NamedTuple):
    tests: dict[str, list[Test]]  # by product
    on: dict[str, list[str]]  # node -> every test of which it is a parent, whether it runs or not
    sources: dict[str, list[str]]  # product -> the outside sources that it tests
    fallback: str | None  # the product for tests that no other has a claim to


def place_tests(
    graph: Graph, ownership: Ownership, tables: Tables, inputs: Inputs, checks: list[Check]
) -> Placement:
    order = inputs.order()
    rank = {product: number for number, product in enumerate(order)}
    readers = first_readers(graph, tables, order)
    with_dbt = (product for product in order if any(one.node for one in tables.of(product).values()))
    fallback = next(with_dbt, None)
    placement = Placement(defaultdict(list), defaultdict(list), defaultdict(list), fallback)
    for key, product in sorted(readers.items()):
        if graph.nodes[key].resource_type == "source":
            placement.sources[product].append(key)

    def home(test: Test) -> str | None:
        owned = [tables.by_id[read.table] for read in test.upstream.reads if read.table in tables.by_id]
        unowned = {read.table for read in test.upstream.reads} - {table.id for table in owned}
        if unowned - ownership.external:
            return None  # nothing builds what it reads
        candidates = {table.product for table in owned}
        declared = tables.by_id[test.declared_on].product if test.declared_on in tables.by_id else None
        subjects = [key for key in test.parents if key in readers and test.declared_on in (None, key)]
        if subjects and not declared and (not candidates or graph.nodes[subjects[0]].is_inlined):
            declared = min((readers[key] for key in subjects), key=rank.__getitem__)
            candidates.add(declared)
        if len(candidates) > 1:
            # The most downstream; of several that are unrelated, the one that declares it.
            candidates -= {
                above for product in candidates for above in inputs.upstream(product) if above != product
            }
        if not candidates:
            return None if unowned else ownership.selected_by.get(test.id, fallback)
        preferred = [one for one in (declared, ownership.selected_by.get(test.id)) if one in candidates]
        return preferred[0] if preferred else max(candidates, key=rank.__getitem__)

    for test in all_tests(graph, checks):
        for parent in test.parents or [NO_PARENT]:
            placement.on[parent].append(test.id)
        if runs_in := home(test):
            placement.tests[runs_in].append(test)
            for read in test.upstream.reads:
                inputs.read(runs_in, read, f"the test {test.label}", test.rule_at)
    return placement

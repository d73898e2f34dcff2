"""A product's dbt nodes, cut into as few `dbt build`s as the edges that dbt cannot see allow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from dpb.errors import Problems
from dpb.plan.graph import Graph, Read
from dpb.plan.inputs import Inputs
from dpb.plan.model import Check, DbtStage, Port, Table, View
from dpb.plan.tests import NO_PARENT, Placement, Test
from dpb.plan.turns import turns_of
from dpb.runtime.graphs import reachable
from dpb.spec.settings import Settings


class Work(NamedTuple):
    """All that one product builds and checks."""

    name: str
    settings: Settings
    tables: dict[str, Table]  # by id
    needs: Mapping[str, tuple[Table, ...]]
    checks: tuple[Check, ...]
    tests: list[Test]
    ports: dict[str, Port]


def stage_numbers(work: Work, graph: Graph, problems: Problems) -> dict[str, int] | None:
    """Of each dbt table and test. None if the tables form a cycle."""

    def edges(reads: Iterable[Read]) -> list[tuple[str, int]]:
        return [(read.table, int(bool(read.source))) for read in reads if read.table in work.tables]

    # A Python table is two steps, so that two may check each other: `built`, then its id once audited.
    def built(table: Table) -> str:
        return table.id if table.node else f"{table.id} built"

    after: dict[str, list[tuple[str, int]]] = {test.id: edges(test.upstream.reads) for test in work.tests}
    for key, table in work.tables.items():
        if table.node:
            after[key] = edges(graph.upstream(key).reads)
        else:
            after[built(table)] = [(needed.id, 0) for needed in work.needs[key]]
            after[key] = [(built(table), 0)]
    for check in work.checks:
        if not check.test and isinstance(check.to, Table) and check.to.id != check.table.id:
            # On Dagster, whatever reads a table waits for its checks.
            other = check.to.id if work.settings.orchestrator == "dagster" else built(check.to)
            after[check.table.id].append((other, 0))

    parents = {key: [parent for parent, _ in above] for key, above in after.items()}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        keys = dict.fromkeys(step.removesuffix(" built") for step in error.args[1])
        cycle = [work.tables[key] for key in keys]
        names = " -> ".join(table.name for table in [*cycle, cycle[0]])
        at = next((table.build.line_of("needs") for table in cycle if table.build), cycle[0].at)
        problems.error(
            at, f"the tables {names} form a cycle; remove one of these needs, reads or relationships"
        )
        return None
    numbers: dict[str, int] = {}
    for key in order:
        least = 0 if key.startswith("python.") else 1
        numbers[key] = max([least, *(numbers[above] + gap for above, gap in after[key])])
    return {key: number for key, number in numbers.items() if not key.startswith("python.")}


def plan_stages(
    work: Work, numbers: dict[str, int], graph: Graph, inputs: Inputs, placement: Placement
) -> list[DbtStage]:
    tables = defaultdict(list)
    tests = defaultdict(list)
    for key, table in work.tables.items():
        if table.node:
            tables[numbers[key]].append(table)
    for test in work.tests:
        tests[numbers[test.id]].append(test)
    watched = upstream_of_ports(work, numbers, graph)
    reads_ports = work.settings.warehouse != "other"

    def targets(reads: Iterable[Read]) -> tuple[Table | View, ...]:
        found = (work.tables.get(read.table) or inputs.view_of(work.name, read) for read in reads)
        return tuple(target for target in found if target)

    def stage_of_function(key: str) -> int:
        return max((numbers.get(read.table, 1) for read in graph.upstream(key).reads), default=1)

    def stage(number: int) -> DbtStage:
        own = tables[number]
        placed = tests[number]
        functions = [key for key in placement.functions[work.name] if stage_of_function(key) == number]
        upstreams = [graph.upstream(key) for key in (*(table.id for table in own), *functions)]
        inlined = {key for upstream in upstreams for key in upstream.inlined}
        nodes = [table.id for table in own] + sorted(inlined.union(functions))
        sources = placement.sources[work.name] if number == 1 else []
        inside = set(nodes)
        selected = {*nodes, *sources}
        here = {test.id for test in placed}

        by_models = [read for upstream in upstreams for read in upstream.reads]
        by_tests = [read for test in placed for read in test.upstream.reads]
        refs = sorted({read.table for read in by_models + by_tests if not read.source and reads_ports})
        crossing = {read.table for read in by_models if (work.name, read.table) in inputs.views}
        roots = sorted(watched[number] | crossing)

        has_strays = number == 1 and work.name == placement.fallback
        parents = [*selected, NO_PARENT] if has_strays else selected
        nearby = {test for key in parents for test in placement.on.get(key, ())}
        implied = {test.id for test in placed if test.parents and selected.issuperset(test.parents)}
        return DbtStage(
            tables=tuple(own),
            nodes={key: tuple(sorted(graph.nodes[key].parents)) for key in nodes},
            reads={table.id: targets(graph.upstream(table.id).reads) for table in own},
            tested=targets(by_tests),
            sources=tuple(sources),
            listed_tests=tuple(test.id for test in placed if test.rule_at or test.id not in implied),
            tests_elsewhere=tuple(sorted(nearby - here)),
            has_stray_tests=has_strays,
            ports={key: view for key in refs if (view := inputs.views.get((work.name, key)))},
            links={
                read.source or read.table: target
                for read in by_models + by_tests
                if (read.source or read.table) not in inside
                for target in targets([read])
            },
            upstream_of_ports=tuple(roots),
            turn=turns_of(graph.manifest).of(nodes),
            marks={key: graph.marks[key] for key in sorted(graph.marked_among([*roots, *nodes]))},
        )

    return [stage(number) for number in range(1, max(numbers.values(), default=0) + 1)]


def upstream_of_ports(work: Work, numbers: dict[str, int], graph: Graph) -> dict[int, set[str]]:
    """For each stage, the dbt nodes above which a new PII mark could reach a port under another name."""
    roots: dict[int, set[str]] = defaultdict(set)
    published = {view.table.id for port in work.ports.values() for view in port.views}

    def own_parents(key: str) -> list[str]:
        if not work.tables[key].node:
            return [table.id for table in work.needs[key]]
        return [read.table for read in graph.upstream(key).reads if read.table in work.tables]

    for key in reachable(published, own_parents):
        if key in published and work.tables[key].node:
            roots[numbers[key]].update(graph.nodes[key].parents)
        for parent in own_parents(key):
            if parent in numbers and numbers[parent] != numbers.get(key):
                roots[numbers[parent]].add(parent)
    return roots

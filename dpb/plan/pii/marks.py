"""The marks that people wrote, and the PII that comes of them."""

from collections import defaultdict
from collections.abc import Mapping
from graphlib import CycleError
from pathlib import Path
from typing import TypeVar

from dpb.errors import Position, Problems
from dpb.plan.graph import Graph
from dpb.plan.model import Mark, Plan, Table, View
from dpb.plan.pii.second_names import share_own_marks
from dpb.plan.pii.settling import spread_marks
from dpb.plan.pii.spreading import Pii, Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.marks import folded
from dpb.spec.project import Project
from dpb.tracing.tracer import Tracer

Fact = TypeVar("Fact")


def real_pii(plan: Plan, table: Table) -> Pii:
    """A table's PII, less the names that it inherits and is known not to have."""
    marks = plan.pii.get(table.id, {})
    names = plan.known_columns.among(table.id, marks) if plan.known_columns else []
    declared = set(map(folded, table.declared_columns))
    return {name: marks[name] for name in names if name in declared or not declared}


def real_view_pii(plan: Plan, view: View) -> Pii:
    return dict(view_pii(view, {view.table.id: real_pii(plan, view.table)}))


def view_pii(view: View, pii: Mapping[str, Mapping[str, Fact]]) -> Mapping[str, Fact]:
    """What is known of a view's PII, by the view's own names for its columns."""
    of_table = pii.get(view.table.id, {})
    if view.columns is None:
        return of_table
    return {
        folded(name): of_table[folded(column)]
        for name, column in view.columns.items()
        if folded(column) in of_table
    }


def plan_pii(
    project: Project, wiring: PlanWiring, foreign: Mapping[str, Pii], problems: Problems, cache: Path | None
) -> Spread | None:
    """All that is PII, or None if nothing is marked. `foreign` has the PII of other projects' tables."""
    graph = wiring.graph
    own = own_marks(graph, wiring.tables)
    for key, marks in foreign.items():
        own[key].update(marks)
    share_own_marks(wiring, own)
    if not any(mark for marks in own.values() for mark in marks.values()):
        return None
    tracer = Tracer(project, wiring, cache and cache / "traces")
    try:
        spread = spread_marks(tracer, wiring, own)
    except CycleError as error:
        if not problems.errors:  # most cycles have been reported, and better
            first = next(graph.nodes[key] for key in error.args[1] if key in graph.nodes)
            problems.error(
                graph.position(first), f"{' -> '.join(map(graph.label, error.args[1]))} form a cycle"
            )
        return None
    return spread


def own_marks(graph: Graph, tables: Mapping[str, Table]) -> dict[str, dict[str, Mark | None]]:
    """Each table's own marks, where None clears. A table file has the last word over dbt."""
    own: dict[str, dict[str, Mark | None]] = defaultdict(dict)
    for key, marks in graph.marks.items():
        node = graph.nodes[key]
        at = Position(graph.properties_file(node))
        classes = node.classes
        for column, is_pii in marks.items():
            entry = (*map(folded, filter(None, (node.source_name, node.name))), column)
            own[key][column] = (
                Mark(f"{node.label}.{column}", at, entry=entry, pii_class=classes.get(column))
                if is_pii
                else None
            )
    for key, table in tables.items():
        columns = table.spec.file.columns if table.spec else ()
        lines = {folded(column.name): column.line_of("pii") for column in columns}
        classes = {name: mark.pii_class for name, mark in own.get(key, {}).items() if mark and mark.pii_class}
        classes |= table.classes
        for column, is_pii in table.marks.items():
            mark = Mark(f"{table.name}.{column}", lines.get(column, table.at), pii_class=classes.get(column))
            own[key][column] = mark if is_pii else None
    return own

"""The class of each PII column, and where its values come from. A class follows renames alone."""

from collections.abc import Iterable
from pathlib import Path

from dpb.errors import Position, Problems
from dpb.plan.graph import Graph
from dpb.plan.model import Mark, PiiSource
from dpb.plan.pii.positions import mark_position
from dpb.plan.pii.spreading import Spread
from dpb.runtime.marks import folded, said_classes
from dpb.runtime.pii.lineage import summed_up
from dpb.tracing.table_columns import NOTHING, Flow, Index
from dpb.tracing.wiring import Place

Sources = dict[str, dict[str, PiiSource]]  # by table id and column


def pii_sources(spread: Spread) -> Sources:
    """For each column that PII, or a value that is made from it, can really be in."""
    sources: Sources = {}
    for key in spread.wiring.order:
        if spread.present.get(key):
            sources[key] = sources_in(key, spread, sources)
    return sources


def sources_in(key: str, spread: Spread, above: Sources) -> dict[str, PiiSource]:
    trace = spread.traces.get(key)
    has_sql = spread.tracer.has_code(key) or key in spread.wiring.aliases
    is_traced = has_sql and key not in spread.obstacles
    index = Index(trace.relation) if trace and has_sql else None

    found = {}
    for column in spread.present[key]:
        flow = index.flow_of(column) if index else NOTHING
        # An incremental model may read the column back from its own table.
        flow = frozenset(origin for origin in flow if not origin.is_rename or origin[:2] != (key, column))
        mark = spread.own.get(key, {}).get(column)
        if is_traced and not flow and not mark and column not in spread.lifted.get(key, ()):
            continue  # it is masked for its name alone
        source = source_of(spread.wiring.label_of(Place(key, column)), flow, is_traced, above)
        if mark and mark.pii_class:
            source = PiiSource(source.origins, mark.pii_class, is_own_class=True)
        found[column] = source
    return found


def source_of(label: str, flow: Flow, is_traced: bool, above: Sources) -> PiiSource:
    feeders = [above.get(origin.table, {}).get(origin.column) for origin in flow]
    origins = {origin for feeder in feeders if feeder for origin in feeder.origins}
    is_renamed = is_traced and flow and all(feeders) and all(origin.is_rename for origin in flow)
    if not is_renamed:
        return PiiSource(tuple(sorted({*summed_up(origins), label})))
    return PiiSource(tuple(sorted(origins)), only(feeder.pii_class for feeder in feeders if feeder))


def only(classes: Iterable[str | None]) -> str | None:
    distinct = set(classes)
    return distinct.pop() if len(distinct) == 1 else None


def agreed(ours: Sources, theirs: Sources) -> Sources:
    """What holds under both of two ways to read the project."""
    sources = {key: dict(columns) for key, columns in ours.items()}
    for key, columns in theirs.items():
        for column, other in columns.items():
            own = sources.setdefault(key, {}).get(column) or other._replace(pii_class=None)
            sources[key][column] = own._replace(
                origins=tuple(sorted({*own.origins, *other.origins})),
                pii_class=only([own.pii_class, other.pii_class]),
            )
    return sources


def check_dbt_classes(graph: Graph, root: Path, problems: Problems) -> None:
    for key, node in graph.nodes.items():
        for column, said in said_classes((node.columns or {}).values()).items():
            if mistake := class_mistake(said, graph.marks.get(key, {}).get(column, False)):
                entry = (*map(folded, filter(None, (node.source_name, node.name))), column)
                mark = Mark(column, Position(graph.properties_file(node)), entry=entry)
                problems.error(mark_position(root, mark), f"{node.label}.{column} {mistake}")


def class_mistake(said: list[object], is_pii: bool) -> str | None:
    if not all(isinstance(name, str) and name.strip() for name in said):
        return "has a pii_class that is no name; write one such as `pii_class: birth`"
    if len(said) > 1:
        return f"has two classes, {said[0]} and {said[1]}; keep one"
    if not is_pii:
        return "has a pii_class and no `pii: true`; add that, or remove the class"
    return None

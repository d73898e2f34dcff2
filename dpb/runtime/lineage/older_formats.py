"""The log of a product that earlier versions have built, from what those recorded in its place."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..graphs import reachable
from ..records.lineage import ANY_COLUMN, Edge, Lineage, OriginLog
from ..records.tables import Build, Generation
from ..shapes.column_steps import Steps
from .edges import unknown_edge
from .later_marks import NO_STEP, TodaysPii

# Times, before any real one. Today's code says nothing of the generations that were replaced.
OF_KEPT_GENERATIONS = 0.0
OF_LAST_BUILDS = 1.0


def built_at(generation: Generation) -> float:
    if generation.built_at is not None:
        return generation.built_at
    return OF_LAST_BUILDS if generation.is_current and not generation.restored_by else OF_KEPT_GENERATIONS


def log_of_older_format(
    builds: list[Build], generations: list[Generation], nodes: Mapping[str, str], steps: Steps
) -> OriginLog:
    """`nodes` has the id of each of the product's tables."""
    edges = []
    for generation in generations:
        for table in {*generation.lineage, *generation.copies}:
            lineage = generation.lineage.get(table)
            kept = edges_into(table, lineage and without_guesses(lineage), nodes, steps)
            node = nodes.get(table, table)
            has_sql = lineage and lineage.columns is None
            own = (
                Edge(node, node, moved=moves_in(lineage)) if lineage and has_sql else unknown_edge(node, node)
            )
            edges += [replace(edge, since=OF_KEPT_GENERATIONS, until=OF_LAST_BUILDS) for edge in (*kept, own)]
            if lineage and generation.is_current:
                edges += edges_into(table, lineage, nodes, steps)
    for build in builds:
        node = nodes.get(build.table_name, build.table_name)
        edges += edges_into(build.table_name, build.lineage, nodes, steps)
        if build.materialized in ("incremental", "snapshot"):
            edges.append(Edge(node, node, star=[], since=OF_LAST_BUILDS))
    distinct = list({repr(edge): edge for edge in edges}.values())
    return OriginLog(distinct, known_then(distinct, builds, generations, nodes, steps))


def without_guesses(lineage: Lineage) -> Lineage:
    """It has no equality between two tables' columns, and nothing above an input, which is `port.view`."""
    is_whole = len(lineage.parents) < 2 and not any(parent.count(".") == 1 for parent in lineage.parents)
    return lineage if is_whole else replace(lineage, unplaced=[ANY_COLUMN])


def edges_into(table: str, lineage: Lineage | None, nodes: Mapping[str, str], steps: Steps) -> Iterator[Edge]:
    child = nodes.get(table, table)
    if not lineage:
        parents = steps.get(child, NO_STEP).get("flows", {}).keys() - {child}
        yield from (replace(unknown_edge(parent, child), since=OF_LAST_BUILDS) for parent in sorted(parents))
        return
    moved = moves_in(lineage)
    for parent in lineage.parents:
        yield Edge(nodes.get(parent, parent), child, moved=moved, star=[], since=OF_LAST_BUILDS)


def moves_in(lineage: Lineage) -> dict[str, list[str]]:
    used_by = defaultdict(list)
    for name, sources in [*lineage.made_from.items(), (ANY_COLUMN, lineage.unplaced)]:
        for source in sources:
            used_by[source].append(name)
    return {name: sorted(reachable(used_by[name], lambda made: used_by.get(made, ()))) for name in used_by}


def known_then(
    edges: list[Edge],
    builds: list[Build],
    generations: list[Generation],
    nodes: Mapping[str, str],
    steps: Steps,
) -> dict[str, dict[str, float]]:
    """With no new mark above, all that is PII today counts as known: tracing may have become sharper."""
    records = [{build.table_name: build.pii_columns for build in builds}]
    records += [generation.known_pii for generation in generations]
    anywhere = {column for known in records for columns in known.values() for column in columns}
    above = reachable(nodes.values(), lambda node: steps.get(node, NO_STEP).get("flows", ()))
    marks = (steps.get(node, NO_STEP).get("marks", {}) for node in above)
    has_new_mark = any(is_pii and name not in anywhere for own in marks for name, is_pii in own.items())

    names = {node: table for table, node in nodes.items()}
    today = TodaysPii(steps)
    found = {}
    for parent in {edge.parent for edge in edges}:
        times = dict.fromkeys(today.of(parent) & anywhere if has_new_mark else today.of(parent), 0.0)
        # A generation that has a lineage knows the PII of each parent. The last builds knew no less.
        for number, generation in enumerate(found for found in generations if found.lineage):
            known = {*generation.known_pii.get(names.get(parent, parent), ())}
            known.update(steps.get(parent, NO_STEP).get("undecided", ()))
            for column in times.keys() - known:
                if number:
                    times[column] = OF_LAST_BUILDS
                else:
                    del times[column]
        found[parent] = times
    return found

"""The next generation, and what becomes of the earlier ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..digests import digest_of
from ..marks import folded
from ..product import Port, View
from ..records.comments import policy_of
from ..records.ownership import generation_views
from ..records.tables import Generation, PublishedView, ViewColumn
from ..warehouses.catalog import Column, Place
from ..warehouses.copy import Copy
from ..warehouses.store import Load
from .masks import classify, is_pii, pii_names, port_masks, reclassified, with_todays_policy
from .observe import Observation
from .published_pii import is_marked_since, published_pii
from .request import Mode, Request
from .row_filters import declared_filter


def next_number(seen: Observation) -> int:
    return max((generation.number for generation in seen.generations), default=0) + 1


def picked_columns(view: View, columns: Sequence[Column]) -> list[tuple[str, Column]]:
    """The table's columns that a view shows, each with its name there. One that it lacks is left out."""
    if "columns" not in view:
        return [(column.name, column) for column in columns]
    by_name = {column.name.lower(): column for column in reversed(columns)}
    by_name |= {column.name: column for column in columns}
    return [
        (pick.get("as", column.name), column)
        for pick in view["columns"]
        if (column := by_name.get(pick["name"]) or by_name.get(pick["name"].lower()))
    ]


def next_generation(request: Request, seen: Observation, copies: Mapping[str, Copy]) -> Generation:
    """It is the current one again, if the cache has kept all that its views show."""
    views = [declared_view(port, view, request, seen, copies) for port, view in request.views()]
    current = seen.current
    if not current or not request.keeps_unchanged or current.restored_by:
        return new_generation(request, seen, copies, views)

    earlier = {(view.place, view.version): view for view in current.views}
    for position, view in enumerate(views):
        if old := earlier.get((view.place, view.version)):
            views[position] = replace(view, run_id=old.run_id, changed_at=old.changed_at)
    if earlier.keys() == {(view.place, view.version) for view in views} and current.copies == copies:
        views = [with_consumers_of(earlier[view.place, view.version], view) for view in views]
        return replace(current, views=views, built_at=request.time.timestamp())
    return new_generation(request, seen, copies, views)


def with_consumers_of(old: PublishedView, view: PublishedView) -> PublishedView:
    """A consumer that has left the YAML loses its grant, but its dbt views may still hold the generation."""
    return replace(
        view,
        has_consumers=view.has_consumers or old.has_consumers,
        has_pii_consumers=view.has_pii_consumers or old.has_pii_consumers,
    )


def new_generation(
    request: Request, seen: Observation, copies: Mapping[str, Copy], views: list[PublishedView]
) -> Generation:
    return Generation(
        number=next_number(seen),
        run_id=request.run_id,
        copies=dict(copies),
        views=views,
        published_at=request.time,
        built_at=request.time.timestamp(),
        nodes={
            view.table_name: request.nodes[view.table_name]
            for view in views
            if view.table_name in request.nodes
        },
    )


def declared_view(
    port: Port, view: View, request: Request, seen: Observation, copies: Mapping[str, Copy]
) -> PublishedView:
    table = view["table"]
    build = seen.builds[table]
    copy = copies[table] if view["commit"] == "copy" else None
    types = {column.name: column.type for column in copy.columns} if copy else {}
    pii = pii_names(table, request, seen)
    descriptions = build.column_descriptions | view.get("column_descriptions", {})
    columns = [
        ViewColumn(
            name=name,
            source=column.name,
            type=types.get(column.name, column.type),
            is_masked=is_pii(column.name, pii),
            description=descriptions.get(folded(column.name), ""),
            is_null=folded(column.name) in build.null_columns,
            **classify(table, column.name, request, seen)._asdict(),
        )
        for name, column in picked_columns(view, seen.built[table].columns)
    ]
    pii_readers = sorted(port.get("pii_readers", ()))
    shape = [(column.name, column.source, column.type, column.is_masked) for column in columns]
    nulls = [column.name for column in columns if column.is_null]
    declared = PublishedView(
        port=port["name"],
        view_name=view["name"],
        table_name=table,
        copy_name=view["copy"],
        view_columns=in_readers_order(columns, seen.columns.get(Place(port["name"], view["name"]), [])),
        built_order=[column.name for column in columns],
        pii_readers=pii_readers,
        run_id=request.run_id,
        description=view.get("description", build.description),
        masks=port_masks(port, columns),
        row_filter=declared_filter(view),
        has_row_security=seen.built[table].relation.has_row_security,
        is_live=not copy,
        has_consumers="consumers" in port,
        has_pii_consumers="pii_consumers" in port,
        row_count=copy.rows if copy else None,
        warnings=[warning for warnings in build.warnings.values() for warning in warnings],
        changed_at=request.time,
        published_at=request.time,
    )
    slot = copy.slot if copy else None
    return replace(
        declared, version=digest_of(build.build_id, shape, pii_readers, slot, *policy_of(declared), *nulls)
    )


def in_readers_order(columns: list[ViewColumn], existing: Sequence[Column]) -> list[ViewColumn]:
    """New columns go after those that the view has."""
    positions = {column.name.lower(): position for position, column in enumerate(existing)}
    return sorted(columns, key=lambda column: positions.get(column.name.lower(), len(positions)))


def is_held(generation: Generation, request: Request, seen: Observation) -> bool:
    """Whether a consumer's run, or one of its dbt views, reads it."""
    return any(
        seen.dependents.get(place)
        for view in generation.views
        for place in generation_views(request.home, generation, view)
    )


def expiring_generations(request: Request, seen: Observation) -> list[Generation]:
    """Those that a new generation would leave no use for."""
    kept = [generation for generation in seen.generations if generation.is_kept][: request.keep]
    return [found for found in seen.generations if found not in kept and not is_held(found, request, seen)]


def earlier_generations(
    request: Request, seen: Observation, current: Generation, loads: Sequence[Load]
) -> list[Generation]:
    """All that stay on record. One that has expired goes after the commit, unless its copy is used up."""
    updated = [load.base for load in loads if load.base]
    earlier = []
    kept = 0
    for generation in seen.generations:
        if generation.number != current.number and not any(
            copy in updated for copy in generation.copies.values()
        ):
            is_whole = all(number != generation.number for number, _ in seen.lost_copies)
            is_kept = generation.is_kept and is_whole and kept < request.keep
            kept += is_kept
            earlier.append(replace(generation, is_current=False, is_kept=is_kept))
    return earlier


def is_as_declared(view: PublishedView, request: Request) -> bool:
    """Whether it shows no more than the YAML now does. If it shows more, it gains no reader."""
    if request.mode == Mode.RESTRICT:
        return False
    shown = {column.name.lower() for column in view.view_columns}
    for port, declared in request.views():
        is_of_its_table = declared["table"] == (view.stands_in_for or view.table_name)
        if is_of_its_table and Place(port["name"], declared["name"]) == view.place:
            listed = {pick.get("as", pick["name"]).lower() for pick in declared.get("columns", ())}
            return "columns" not in declared or shown <= listed
    return False


def with_todays_masks(generation: Generation, request: Request, seen: Observation) -> Generation:
    pii_readers = {port["name"]: port.get("pii_readers", []) for port in request.ports}
    pii_by_table = published_pii(generation, request, seen)

    def tightened_copy(copy: Copy) -> Copy:
        columns = []
        for column in copy.columns:
            if is_marked_since(column.name, copy.table, generation, request, seen):
                column = replace(column, is_pii=True, pii_class=None)
            elif is_pii(column.name, pii_by_table[copy.table]):
                column = replace(column, is_pii=True)
            columns.append(reclassified(column, copy.table, column.name, request))
        return replace(copy, columns=columns)

    def tightened_column(column: ViewColumn, table: str) -> ViewColumn:
        if column.source and is_marked_since(column.source, table, generation, request, seen):
            return replace(column, is_masked=True, pii_class=None)
        return replace(column, is_masked=column.is_masked or is_pii(column.source, pii_by_table[table]))

    def tightened_view(view: PublishedView) -> PublishedView:
        columns = [tightened_column(column, view.table_name) for column in view.view_columns]
        readers = set(pii_readers.get(view.port, ()))
        may_widen = generation.is_current and is_as_declared(view, request)
        if not may_widen:
            readers &= set(view.pii_readers)
        tightened = replace(view, view_columns=columns, pii_readers=sorted(readers))
        return with_todays_policy(tightened, generation.number, may_widen, request, seen)

    return replace(
        generation,
        copies={table: tightened_copy(copy) for table, copy in generation.copies.items()},
        views=[tightened_view(view) for view in generation.views],
    )

"""The views that a product should have, and the fewest changes that make it so.

<port>.<view>                      what readers use; it masks
<product>_dpb.<port>__<view>       the same rows, unmasked: the current copy, or a live view's table
<product>_dpb._masked7_...         generation 7 alone, for consumers; and `_unmasked7_...`

A subquery's alias starts with `dpb_`: on BigQuery, a column of the same name would stand for its whole row.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

from ..digests import digest_of
from ..records.comments import column_comment, marked_product, masks_digest, view_comment
from ..records.ownership import generation_views
from ..records.tables import Generation, PublishedView, ViewColumn
from ..warehouses.catalog import Column, Kind, Place
from ..warehouses.copy import Copy
from ..warehouses.dialect import Dialect
from ..warehouses.masks import MaskSql, null_of
from ..warehouses.stepwise.dialect import POINTER, ROWS_VIEW
from .masks import mask_of
from .observe import Observation
from .request import Request
from .row_filters import conditions_of, copied_table, live_table


@dataclass(frozen=True)
class WantedView:
    place: Place
    table: str
    query: str
    columns: list[ViewColumn]
    comment: str
    column_comments: Mapping[str, str] = field(default_factory=dict)
    masks: str = ""  # a digest of what it hides from whom
    reads: Place | None = None  # another of these views
    is_filtered: bool = False

    @property
    def hides_something(self) -> bool:
        return self.is_filtered or any(column.is_masked for column in self.columns)

    def statement(self, dialect: Dialect) -> str:
        create = dialect.create_filtered_view if self.is_filtered else dialect.create_view
        return create(self.place, self.query)


class Action(Enum):
    CREATE = auto()
    REPLACE = auto()  # which keeps its grants, and the views on it
    RECREATE = auto()
    DROP = auto()


@dataclass(frozen=True)
class ViewChange:
    action: Action
    place: Place
    kind: Kind = Kind.VIEW  # of what is there
    wanted: WantedView | None = None
    changes_columns: bool = True
    is_urgent: bool = False  # until it is made, the view may show what it should not


def masked_query(view: PublishedView, columns: Sequence[ViewColumn], rows: str, sql: MaskSql) -> str:
    items = {
        column.name: sql.masked(column.name, column.type, mask_of(column, view), view.pii_readers)
        if column.is_masked
        else sql.dialect.quoted(column.name)
        for column in columns
    }
    return sql.dialect.select(items, rows)


def values_of(
    columns: Sequence[ViewColumn], value_of: Callable[[str], str], dialect: Dialect
) -> dict[str, str]:
    """By the view's names. `value_of` takes the table's."""
    return {
        column.name: value_of(column.source) if column.source else null_of(column.type, dialect)
        for column in columns
    }


def filtered_rows(view: PublishedView, table: str, sql: MaskSql) -> str:
    """The rows of `table` that the reader may see, under the view's names for its columns."""
    dialect = sql.dialect
    is_allowed = sql.allowed_rows(view.row_filter or {})
    items = values_of(view.view_columns, partial(dialect.quoted, view.table_name), dialect)
    if not dialect.has_barrier_views:
        # A reader's condition may then meet a hidden row, but none of its values.
        items = {name: f"case when {is_allowed} then {value} end" for name, value in items.items()}
    return f"({dialect.select(items, table)} where {is_allowed}) as dpb_allowed"


def filtered_copy(view: PublishedView, copy: Copy, rows: str, sql: MaskSql) -> str:
    shown = {column.source for column in view.view_columns}
    table = copied_table(copy, rows, shown, conditions_of(view.row_filter), sql.dialect)
    return filtered_rows(view, table, sql)


def copy_query(columns: Sequence[ViewColumn], copy: Copy, rows: str, dialect: Dialect) -> str:
    copied = {column.name: column for column in copy.columns}
    return dialect.select(values_of(columns, lambda name: dialect.copied_value(copied[name]), dialect), rows)


def wanted_views(
    request: Request, seen: Observation, generations: Sequence[Generation], dialect: Dialect
) -> list[WantedView]:
    """Each after the one that it reads. With no new rows, only views that are there are looked after."""
    wanted = []
    for generation in generations:
        for view in generation.views:
            is_new = generation.is_current and (request.mode.moves_ports or view.port in request.taken_ports)
            views = [unmasked_view(view, generation, request, seen, dialect)] if is_new else []
            if generation.is_current:
                views.append(port_view(view, generation, request, seen, dialect))
            views += consumers_views(view, generation, request, dialect)
            wanted += [found for found in views if is_new or is_ours(found.place, request, seen)]
    return wanted


def unmasked_query(
    view: PublishedView, generation: Generation, home: str, seen: Observation, dialect: Dialect
) -> str:
    if view.is_live:
        rows = dialect.relation_in_view(seen.builds[view.table_name].place)
        return dialect.select(
            {column.name: dialect.quoted(column.source) for column in view.view_columns}, rows
        )
    copy = generation.copies[view.table_name]
    return copy_query(view.view_columns, copy, dialect.published_rows(home, copy), dialect)


def unmasked_view(
    view: PublishedView, generation: Generation, request: Request, seen: Observation, dialect: Dialect
) -> WantedView:
    query = unmasked_query(view, generation, request.home, seen, dialect)
    return WantedView(
        Place(request.home, view.copy_name), view.table_name, query, view.view_columns, request.mark
    )


def port_rows(view: PublishedView, generation: Generation, seen: Observation, sql: MaskSql) -> str:
    """A filter may read columns that the view does not show, so it goes past the unmasked view."""
    dialect = sql.dialect
    unmasked = dialect.relation_in_view(Place(sql.home, view.copy_name))
    # Two views cannot be replaced at once there, and the masks must change with the rows.
    if not dialect.has_transactions and (not view.is_live or view.table_name in seen.builds):
        unmasked = f"({unmasked_query(view, generation, sql.home, seen, dialect)}) as dpb_unmasked"
    if view.row_filter is None:
        return unmasked
    if view.row_filter and not view.is_live:
        copy = generation.copies[view.table_name]
        return filtered_copy(view, copy, dialect.published_rows(sql.home, copy), sql)
    if view.row_filter and view.table_name in seen.builds:
        return filtered_rows(view, live_table(seen.builds[view.table_name], dialect), sql)
    return f"{unmasked} where false"


def port_view(
    view: PublishedView, generation: Generation, request: Request, seen: Observation, dialect: Dialect
) -> WantedView:
    sql = MaskSql(dialect, request.home)
    named_generation = generation.number if dialect.has_transactions else None
    return WantedView(
        place=view.place,
        table=view.table_name,
        query=masked_query(view, view.view_columns, port_rows(view, generation, seen, sql), sql),
        columns=view.view_columns,
        comment=view_comment(request.mark, named_generation, view, dialect),
        column_comments={
            column.name: column_comment(column, dialect.max_column_comment_length)
            for column in view.view_columns
        },
        masks=masks_digest(view),
        reads=Place(request.home, view.copy_name),
        is_filtered=view.row_filter is not None,
    )


def masked_for_all(view: PublishedView) -> PublishedView:
    """A consumer that reads masked must get the same rows, whichever role it connects as."""
    masks = {name: replace(mask, readers=[]) for name, mask in view.masks.items()}
    return replace(view, pii_readers=[], masks=masks)


def consumers_views(
    view: PublishedView, generation: Generation, request: Request, dialect: Dialect
) -> Iterator[WantedView]:
    by_name = {column.name: column for column in view.view_columns}
    columns = [by_name[name] for name in view.built_order]
    for_all = masked_for_all(view)
    for place, is_masked in generation_views(request.home, generation, view).items():
        copy = generation.copies[view.table_name]
        rows = dialect.copy_rows(request.home, copy)
        query = copy_query(columns, copy, rows, dialect)
        if not is_masked:
            yield WantedView(place, view.table_name, query, columns, request.mark)
            continue
        sql = MaskSql(dialect, request.home)
        is_filtered = view.row_filter is not None
        rows = filtered_copy(view, copy, rows, sql) if is_filtered else f"({query}) as dpb_copied"
        query = masked_query(for_all, columns, rows, sql)
        masks = masks_digest(for_all)
        yield WantedView(
            place, view.table_name, query, columns, request.mark, masks=masks, is_filtered=is_filtered
        )


def is_ours(place: Place, request: Request, seen: Observation) -> bool:
    is_marked = place in seen.relations and marked_product(seen.relations[place].comment) == request.product
    return is_marked or place in seen.unmarked


def view_changes(
    request: Request, seen: Observation, wanted: Sequence[WantedView], dialect: Dialect
) -> list[ViewChange]:
    changes: dict[Place, ViewChange] = {}
    if request.mode.moves_ports:
        places = {view.place for view in wanted}
        # Where names have no case, the warehouse may spell one otherwise.
        places |= {seen.relations[place].place for place in places & seen.relations.keys()}
        for place, relation in seen.relations.items():
            # Format 1 had a table where the unmasked view now is.
            is_a_view = relation.kind == Kind.VIEW or not place.name.startswith(("_slot", "_copy_", "_dpb_"))
            if place.schema == request.home and place.name.startswith((POINTER, ROWS_VIEW)):
                continue  # the switch looks after those
            if place not in places and is_a_view and is_ours(place, request, seen):
                changes[place] = ViewChange(Action.DROP, place, relation.kind)
    for view in wanted:
        below = changes.get(view.reads) if view.reads else None
        if change := view_change(view, below, seen, dialect):
            changes[view.place] = change
    return list(changes.values())


def view_change(
    view: WantedView, below: ViewChange | None, seen: Observation, dialect: Dialect
) -> ViewChange | None:
    """`below` is the change to the view that it reads."""
    relation = seen.relations.get(view.place)
    if not relation:
        return ViewChange(Action.CREATE, view.place, wanted=view)

    existing = seen.columns.get(view.place, [])
    keeps_columns = starts_with(view.columns, existing)
    changes_columns = not keeps_columns or len(existing) != len(view.columns)
    loses_its_base = below is not None and below.action == Action.RECREATE
    must_go = relation.kind != Kind.VIEW or (dialect.binds_views and (loses_its_base or not keeps_columns))

    made = seen.made_views.get(view.place)
    if made and made.definition != digest_of(relation.definition):  # someone has changed it
        made = None
    if made and made.query == digest_of(view.query) and not changes_columns and not must_go:
        return None
    action = Action.RECREATE if must_go else Action.REPLACE
    is_urgent = not made or made.masks != view.masks
    return ViewChange(action, view.place, relation.kind, view, changes_columns, is_urgent)


def starts_with(wanted: Sequence[ViewColumn], existing: Sequence[Column]) -> bool:
    start = [(column.name, column.type) for column in wanted[: len(existing)]]
    return start == [(column.name, column.type) for column in existing]

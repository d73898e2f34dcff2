"""The copy that each published table gets: its columns, its slot, and how it is filled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from ..digests import digest_of
from ..records.tables import Build, Generation
from ..warehouses.catalog import Column, ColumnType, Index, Kind, Place
from ..warehouses.copy import Copy, CopyColumn
from ..warehouses.dialect import SLOTS_PER_SHELF, Dialect, shelf_of, shortened
from ..warehouses.store import Load, Shelf
from .generations import expiring_generations, next_number, picked_columns
from .masks import classify, is_pii, pii_names
from .observe import Observation
from .request import Request


class PlannedCopies(NamedTuple):
    copies: dict[str, Copy]  # by table
    loads: list[Load]  # of those that are not there yet
    warnings: list[str]


def plan_copies(request: Request, seen: Observation, dialect: Dialect, may_update: bool) -> PlannedCopies:
    planned = PlannedCopies({}, [], [])
    dropped = {name for build in seen.builds.values() for name in build.dropped_by_hooks}
    for table in request.copied_tables():
        planner = CopyPlanner(table, request, seen, dialect)
        columns = planner.columns(dropped)
        planned.warnings.extend(planner.type_warnings(columns))
        if planner.published and table in seen.intact_copies and has_columns(planner.published, columns):
            planned.copies[table] = replace(planner.published, columns=columns)
            continue
        load = (may_update and planner.update(columns)) or planner.whole_load(columns)
        planned.copies[table] = load.copy
        planned.loads.append(load)
    return planned


def has_columns(copy: Copy, columns: Sequence[CopyColumn]) -> bool:
    def layout(its_columns: Sequence[CopyColumn]) -> list[tuple[str, str, ColumnType]]:
        return [(column.name, column.stored_as, column.type) for column in its_columns]

    return layout(copy.columns) == layout(columns)


def lasting_type(column: Column, dropped_by_hooks: set[str]) -> ColumnType:
    """A `drop ... cascade` of its type would take the copy's column along, and the port with it."""
    user_type = column.user_type
    if user_type and (user_type.is_row_of_table or not user_type.names.isdisjoint(dropped_by_hooks)):
        return user_type.stand_in
    return column.type


class CopyPlanner:
    """For one table."""

    def __init__(self, table: str, request: Request, seen: Observation, dialect: Dialect) -> None:
        self.table = table
        self.request = request
        self.seen = seen
        self.dialect = dialect
        self.build: Build = seen.builds[table]
        self.built = seen.built[table]
        self.shelf = seen.shelves.get(table, Shelf())
        self.published = seen.current.copies.get(table) if seen.current else None
        views = (view for _, view in request.views() if view["table"] == table and view["commit"] == "copy")
        self.shown = {column.name for view in views for _, column in picked_columns(view, self.built.columns)}

    def columns(self, dropped_by_hooks: set[str]) -> list[CopyColumn]:
        """All of the table's, since its tests may read any."""
        earlier = {column.name: column for column in self.published.columns} if self.published else {}
        pii = pii_names(self.table, self.request, self.seen)
        columns = []
        for column in self.built.columns:
            is_masked = is_pii(column.name, pii)
            pii_class, origins = classify(self.table, column.name, self.request, self.seen)
            column_type = lasting_type(column, dropped_by_hooks)
            new = CopyColumn(column.name, column.name, column_type, is_masked, pii_class, origins)
            if self.dialect.partitions_copies:
                new = replace(new, stored_as=self.shared_column(new, earlier.get(column.name)))
            columns.append(new)
        return columns

    def shared_column(self, column: CopyColumn, earlier: CopyColumn | None) -> str:
        """Where it is stored, among the columns that all slots share.

        A reader with an old snapshot reads old rows through today's view. So a column that changes its type,
        loses its mask or gets another class moves to a new one, in which the old rows have NULL.
        """
        if earlier and earlier.type.stored == column.type.stored and hides_old_rows(column, earlier):
            return earlier.stored_as
        if column.name not in self.shelf.columns:
            return column.name
        # The same for each try at this generation, so that tries do not use up the shelf's columns.
        of_type = digest_of(self.dialect.type(column.type.stored))[:6]
        return shortened(f"_{next_number(self.seen)}_{of_type}_{column.name}")

    def type_warnings(self, columns: Sequence[CopyColumn]) -> Iterator[str]:
        for built, copied in zip(self.built.columns, columns, strict=True):
            if built.type != copied.type and built.name in self.shown:
                yield (
                    f"{self.table}.{built.name} is published as {copied.type.name}, since a hook drops its "
                    f"type, {built.type.name}, and would take the port along"
                )

    def indexes(self, slot: int, columns: Sequence[CopyColumn]) -> list[Index]:
        """The built table's, but on no PII: an index would show a plain reader the rows in its order."""
        allowed = {
            copied.name
            for built, copied in zip(self.built.columns, columns, strict=True)
            if copied.name in self.shown and not copied.is_pii and copied.type == built.type
        }
        place = self.dialect.slot_place(self.request.home, self.table, slot)
        wanted = (index for index in self.built.indexes if index.columns <= allowed)
        on_copy = (self.dialect.index_on_copy(index, place, columns) for index in wanted)
        return list({index.name: index for index in on_copy}.values())

    def load(self, slot: int, columns: list[CopyColumn]) -> Load:
        copy = Copy(self.table, slot, columns, self.build.build_id)
        indexes = self.indexes(slot, columns)
        is_of_table = self.built.relation.kind == Kind.TABLE
        return Load(self.build.place, copy, indexes, self.build.session_settings, is_of_table=is_of_table)

    def slots_of(self, generations: Iterable[Generation]) -> set[int]:
        return {found.copies[self.table].slot for found in generations if self.table in found.copies}

    def shelf_for(self, columns: Sequence[CopyColumn]) -> int:
        """The newest, if the published copy is on it and the new columns fit. Otherwise a new one."""
        newest = shelf_of(max((slot.number for slot in self.shelf.slots), default=0))
        carried = {column.stored_as for column in self.published.columns} if self.published else set()
        added = sum(column.stored_as not in carried for column in columns)
        has_room = self.shelf.room is None or added <= self.shelf.room
        if has_room and (not self.published or shelf_of(self.published.slot) == newest):
            return newest
        return max([newest, *map(shelf_of, self.slots_of(self.seen.generations))]) + 1

    def whole_load(self, columns: list[CopyColumn]) -> Load:
        if not self.dialect.partitions_copies:
            return self.load(next_number(self.seen), columns)
        start = self.shelf_for(columns) * SLOTS_PER_SHELF
        taken = {start, *self.slots_of(self.seen.generations)}  # 0 is format 1's
        for slot in (slot for slot in self.shelf.slots if slot.number > start):
            load = self.load(slot.number, columns)
            # An index that is gone could refuse the new rows, and a new one the rows that were deleted.
            is_clean = slot.is_empty and not slot.indexes
            if slot.number not in taken and (is_clean or same_indexes(slot.indexes, load.indexes)):
                return load
        taken.update(slot.number for slot in self.shelf.slots)
        return self.load(next(number for number in count(start) if number not in taken), columns)

    def update(self, columns: list[CopyColumn]) -> Load | None:
        """Bring a copy that this publish would drop up to date, if one is near enough."""
        expiring = expiring_generations(self.request, self.seen)
        staying = self.slots_of(found for found in self.seen.generations if found not in expiring)
        indexes = {slot.number: slot.indexes for slot in self.shelf.slots}
        for old in (found.copies[self.table] for found in expiring if self.table in found.copies):
            if (self.table, old.slot) not in self.seen.near_copies or old.slot in staying:
                continue
            if shelf_of(old.slot) != self.shelf_for(columns):
                continue
            load = self.load(old.slot, columns)
            key = unique_key(self.build, columns)
            if key and has_columns(old, columns) and same_indexes(indexes.get(old.slot, []), load.indexes):
                return replace(load, base=old, key=key)
        return None


def hides_old_rows(column: CopyColumn, earlier: CopyColumn) -> bool:
    """Whether the column's mask is right for the values that the earlier one had."""
    if not earlier.is_pii:
        return True
    if not column.pii_class:
        return column.is_pii
    return column.pii_class == earlier.pii_class and set(earlier.origins).issubset(column.origins)


def same_indexes(present: Sequence[Index], wanted: Sequence[Index]) -> bool:
    return {index.name for index in present} == {index.name for index in wanted}


def unique_key(build: Build, columns: Sequence[CopyColumn]) -> list[str]:
    """Empty unless it is made of columns alone."""
    written = ["dbt_scd_id"] if build.materialized == "snapshot" else build.unique_key
    parts = [part.strip(' "').lower() for key in written for part in key.split(",")]
    names = {column.name.lower(): column.name for column in columns}
    return [names[part] for part in parts] if names.keys() >= set(parts) else []


def indexes_on_pii(
    request: Request, seen: Observation, generations: Sequence[Generation]
) -> dict[Place, str]:
    """Those that a copy has on a column that has since been marked, each with its table."""
    found = {}
    for copy in (copy for generation in generations for copy in generation.copies.values()):
        masked = {column.stored_as for column in copy.columns if column.is_pii}
        for slot in seen.shelves.get(copy.table, Shelf()).slots:
            for index in slot.indexes if slot.number == copy.slot else ():
                if index.columns & masked:
                    found[Place(request.home, index.name)] = copy.table
    return found

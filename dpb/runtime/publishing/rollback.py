"""The plan of a rollback: which kept generation becomes the current one, and what its views show today."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..marks import folded
from ..product import Port, View
from ..records.lineage import ANY_COLUMN
from ..records.tables import Build, Generation, PublishedView, ViewColumn
from ..reporting import TaskError, listed
from ..warehouses.catalog import Column, Kind, Place, Relation
from ..warehouses.copy import Copy, CopyColumn
from ..warehouses.dialect import Dialect
from .generations import declared_view, in_readers_order, picked_columns, with_todays_masks
from .observe import BuiltTable, Observation
from .refusals import readers_of, ways_round
from .request import Request


class Rollback(NamedTuple):
    generations: list[Generation]  # the restored one is first
    warnings: list[str]
    refusals: list[str]


def generation_to_restore(generations: Sequence[Generation], request: Request) -> Generation:
    """`generations` has the current one first, and then the one that was current most recently."""
    if not generations:
        raise TaskError(f"{request.product} has not been published, so there is nothing to roll back")
    current, *others = generations
    if current.restored_by == request.run_id:  # a retry must not go further back
        return current
    if current.number == request.generation:
        raise TaskError(f"generation {current.number} is the current one already")
    kept = [generation for generation in others if generation.is_kept]
    for generation in kept:
        is_earlier = generation.number < current.number
        if generation.number == request.generation or (is_earlier and not request.generation):
            return generation
    missing = f"generation {request.generation} is not" if request.generation else "no earlier generation is"
    numbers = listed(str(generation.number) for generation in kept) or "none"
    raise TaskError(
        f"{missing} kept. The current one is {current.number}, and kept beside it: {numbers}. "
        f"To keep more from now on, raise `keep`, which is {request.keep}."
    )


def plan_rollback(request: Request, seen: Observation, dialect: Dialect) -> Rollback:
    old = with_todays_masks(generation_to_restore(seen.generations, request), request, seen)
    planner = RollbackPlanner(old, request, seen, dialect)
    views = [view for port, declared in request.views() if (view := planner.view(port, declared))]
    if all(view.is_live for view in views):
        planner.refusals.append(f"generation {old.number} has the rows of none of today's views")
    restored = replace(
        old,
        copies=planner.copies,
        views=views,
        is_current=True,
        announced_on=[],
        published_at=request.time,
        restored_by=request.run_id,
    )
    others = [replace(other, is_current=False) for other in seen.generations if other.number != old.number]
    return Rollback([restored, *others], planner.warnings, planner.refusals)


class RollbackPlanner:
    def __init__(self, old: Generation, request: Request, seen: Observation, dialect: Dialect) -> None:
        self.old = old
        self.request = request
        self.seen = seen
        self.sharing_columns = seen.generations if dialect.partitions_copies else []
        self.warnings: list[str] = []
        self.refusals: list[str] = []
        self.copies = {table: self.masked_copy(copy) for table, copy in old.copies.items()}

    def masked_copy(self, copy: Copy) -> Copy:
        return replace(copy, columns=[self.masked_column(copy.table, column) for column in copy.columns])

    def masked_column(self, table: str, column: CopyColumn) -> CopyColumn:
        """A reader's old snapshot sees another generation's rows through this view, so their masks count."""
        sharing = [
            other
            for generation in self.sharing_columns
            if table in generation.copies
            for other in generation.copies[table].columns
            if other.stored_as == column.stored_as and other.is_pii
        ]
        if any(other.pii_class != column.pii_class for other in sharing):
            return replace(column, is_pii=True, pii_class=None)
        return replace(column, is_pii=column.is_pii or bool(sharing))

    def view(self, port: Port, declared: View) -> PublishedView | None:
        place = Place(port["name"], declared["name"])
        published = next((view for view in self.seen.generations[0].views if view.place == place), None)
        is_live = declared["commit"] == "live"
        if is_live and published and published.is_live and published.table_name in self.seen.builds:
            self.warnings.append(f"{place} is live: it has no generations, so it is left as it is")
            return published if place in self.seen.relations else None

        as_then = self.in_old_names(place, declared)
        copy = self.copies.get(as_then["table"])
        columns = [Column(column.name, column.type) for column in copy.columns] if copy else []
        if not copy or not picked_columns(as_then, columns):
            if published:
                self.warnings.append(
                    f"{place} is gone until the next publish: generation {self.old.number} lacks it"
                )
            return None
        build = self.seen.builds.get(declared["table"]) or Build(copy.table, self.request.run_id)
        view = self.restored_view(port, as_then | {"commit": "copy"}, build, copy, columns)
        if copy.table != declared["table"]:
            view = replace(view, stands_in_for=declared["table"])
        if published:
            view = self.with_room_for_readers(view, published)
        self.refusals += self.reasons_against(view)
        self.warnings += self.differences(view, published)
        return view

    def in_old_names(self, place: Place, declared: View) -> View:
        """A table or column that the old generation lacks may be one that its view had by another name."""
        old = next((view for view in self.old.views if view.place == place and not view.is_live), None)
        if not old:
            return declared
        table = declared["table"] if declared["table"] in self.copies else old.table_name
        if table != old.table_name:
            return declared
        sources = {folded(column.name): column.source for column in old.view_columns if column.source}
        if "columns" not in declared:
            if table == declared["table"]:
                return declared
            by_name = {column.name: column.source for column in old.view_columns}
            picks = [{"name": by_name[name], "as": name} for name in old.built_order]
            return declared | {"table": table, "columns": picks}
        # Of another table, only what the view showed: the YAML says nothing of its other columns.
        copied = self.copies[table].columns if table == declared["table"] else []
        present = {folded(column.name) for column in copied}
        picks = []
        for pick in declared["columns"]:
            name = pick.get("as", pick["name"])
            if folded(pick["name"]) in present:
                picks.append(pick)
            elif folded(name) in sources:
                picks.append({"name": sources[folded(name)], "as": name})
        return declared | {"table": table, "columns": picks}

    def with_room_for_readers(self, view: PublishedView, published: PublishedView) -> PublishedView:
        """A newer column stays, as NULL, under someone's view. A view that uses it would get wrong rows."""
        names = {folded(column.name) for column in view.view_columns}
        newer = [column for column in published.view_columns if folded(column.name) not in names]
        readers = readers_of(view.place, self.request, self.seen)
        if not newer or not readers:
            return view
        had_values = {column.name.lower() for column in newer if column.source}
        for reader in readers:
            if used := sorted(reader.columns & had_values):
                self.refusals.append(
                    f"{reader.title} reads {listed(used)} of {view.place}, which generation "
                    f"{self.old.number} lacks. {ways_round(self.request)}"
                )
        nulls = [ViewColumn(column.name, "", column.type, False, column.description) for column in newer]
        columns = in_readers_order([*view.view_columns, *nulls], self.seen.columns.get(view.place, []))
        return replace(view, view_columns=columns)

    def restored_view(
        self, port: Port, declared: View, latest: Build, copy: Copy, columns: list[Column]
    ) -> PublishedView:
        """As a publish would declare it, had the copy just been built."""
        table = copy.table
        earlier = [view for view in self.old.views if view.table_name == table]
        shown = [column for view in earlier for column in view.view_columns]
        build = replace(
            latest,
            build_id=copy.build_id,
            pii_columns=[folded(column.name) for column in copy.columns if column.is_pii],
            null_columns=[folded(column.source) for column in shown if column.is_null],
            pii_origins={folded(column.name): column.origins for column in copy.columns if column.pii_class},
            warnings={"": list(dict.fromkeys(warning for view in earlier for warning in view.warnings))},
        )
        has_row_security = any(view.has_row_security for view in earlier)
        built = BuiltTable(Relation(build.place, Kind.TABLE, has_row_security=has_row_security), columns)
        as_then = replace(self.seen, builds={table: build}, built={table: built})
        view = declared_view(port, declared, self.request, as_then, self.copies)

        own_masks = {
            name: str(mask) for old in earlier if old.port == view.port for name, mask in old.masks.items()
        }
        differing = {name for name, mask in view.masks.items() if own_masks.get(name) != str(mask)}
        view_columns = [
            replace(column, pii_class=None) if column.pii_class in differing else column
            for column in view.view_columns
        ]
        return replace(
            view,
            view_columns=view_columns,
            published_at=min(
                (old.published_at for old in earlier), default=view.published_at
            ),  # for freshness
        )

    def reasons_against(self, view: PublishedView) -> Iterator[str]:
        number = self.old.number
        if (number, view.table_name) in self.seen.lost_copies:
            yield (
                f"the copy of {view.table_name} in generation {number} was dropped or emptied, "
                "or has lost a column"
            )
        if view.has_row_security and view.row_filter is None:
            yield f"{view.table_name} had row-level security in generation {number}; give {view.place} `rows`"

    def differences(self, view: PublishedView, published: PublishedView | None) -> Iterator[str]:
        before = {column.name: column for column in published.view_columns} if published else {}
        after = {column.name: column for column in view.view_columns}
        if lost := [name for name in before if name not in after]:
            yield f"{view.place} is without {listed(lost)} until the next publish"
        if nulls := [name for name in after if not after[name].source]:
            yield f"{view.place} has NULL in {listed(nulls)} until the next publish"
        masked = [
            name for name in after if after[name].is_masked and name in before and not before[name].is_masked
        ]
        if masked and ANY_COLUMN in self.seen.later_pii.get(self.old.number, {}).get(view.table_name, ()):
            yield (
                f"{view.place} masks {listed(masked)}: dpb cannot tell that generation {self.old.number} "
                "kept them apart from what has been marked as PII since"
            )
        elif masked:
            yield f"{view.place} masks {listed(masked)}, where generation {self.old.number} may hold PII"

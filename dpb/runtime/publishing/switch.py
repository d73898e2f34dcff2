"""Moving all of a product's ports with one statement, where DDL has no transactions.

A port reads a table's copy through its rows view. To move, each rows view becomes a union of the old copy
and the new, of which a one-row view, the pointer, picks one. Replacing the pointer then moves them all. A
query looks its views up one after another, so there is a pause on either side of that.
"""

import time
from collections.abc import Callable, Iterable, Mapping

from ..records.comments import generation_line
from ..records.tables import Generation
from ..warehouses.base import Session, seconds_from_environment
from ..warehouses.catalog import Kind, Place
from ..warehouses.copy import Copy
from ..warehouses.stepwise.dialect import POINTER, ROWS_VIEW, rows_view
from .observe import Observation
from .request import Request


class Switch:
    def __init__(self, session: Session, request: Request, seen: Observation) -> None:
        self.session = session
        self.dialect = session.dialect
        self.home = request.home
        self.mark = request.mark
        self.seen = seen
        self.pointer = Place(request.home, POINTER)
        self.pointer_comment = seen.relations[self.pointer].comment if self.pointer in seen.relations else ""
        self.rows_views = {
            place: relation
            for place, relation in seen.relations.items()
            if place.schema == request.home and place.name.startswith(ROWS_VIEW)
        }
        self.unions: dict[Place, Copy] = {}  # each, and the copy that it moves to
        self.pause_seconds = seconds_from_environment("DPB_SWITCH_PAUSE", 2)
        self.pause_ends = 0.0

    def recover(self, require_claim: Callable[[], None]) -> None:
        """Finish or undo a move that was cut short, whichever brings the ports to the recorded generation.

        If this run has lost its claim, the move may be another's, and still under way.
        """
        unions = {
            place: view for place, view in self.rows_views.items() if POINTER in view.definition.lower()
        }
        current = self.seen.current
        if not unions or not current:
            return
        require_claim()
        self.require_pointer(current)
        time.sleep(self.pause_seconds)
        require_claim()
        for place, view in unions.items():
            copy = current.copies[view.comment.partition("\n")[2]]
            self.replace(place, copy, self.query(copy, [column.name for column in self.seen.columns[place]]))

    def shown_copy(self, table: str) -> Copy | None:
        """The one that the ports read now."""
        copy = self.seen.current.copies.get(table) if self.seen.current else None
        return copy if copy and rows_view(self.home, copy) in self.rows_views else None

    def make_unions(self, new: Generation) -> None:
        """Unless they are made. A table whose columns or PII change gets none, and moves later."""
        if self.unions or not self.seen.current:
            return
        for table, copy in new.copies.items():
            shown = self.shown_copy(table)
            if shown and shown.slot != copy.slot and can_follow(shown, copy):
                self.require_pointer(self.seen.current)
                self.unite(shown, copy, new.number)
        self.start_pause()

    def make_rows_views(self, new: Generation) -> None:
        """For the tables that are new, or whose columns are."""
        for table, copy in new.copies.items():
            place = rows_view(self.home, copy)
            shown = self.shown_copy(table)
            if not shown or rows_view(self.home, shown) != place:
                self.replace(place, copy, self.query(copy, names_of(copy)))

    def wait_to_move(self) -> None:
        if self.unions:
            self.end_pause()

    def start_pause(self) -> None:
        """Other work may go on during it."""
        self.pause_ends = time.monotonic() + self.pause_seconds

    def end_pause(self) -> None:
        time.sleep(max(0, self.pause_ends - time.monotonic()))

    def unite(self, old: Copy, new: Copy, number: int) -> None:
        place = rows_view(self.home, old)
        pointed = f"(select generation from {self.dialect.relation_in_view(self.pointer)})"
        old_rows = f"{self.query(old, names_of(old))} where {pointed} <> {number}"
        new_rows = f"{self.query(new, names_of(old))} where {pointed} = {number}"
        self.replace(place, new, f"{old_rows} union all {new_rows}")
        self.unions[place] = new

    def require_pointer(self, generation: Generation) -> None:
        if self.pointer_comment != self.comment(generation, is_settled=True):
            self.point_at(generation, is_settled=False)

    def comment(self, generation: Generation, is_settled: bool) -> str:
        """Consumers learn the generation from the comment, once the ports' own views are all its own."""
        line = f"Moving to generation {generation.number}"
        if is_settled:
            times = (view.changed_at for view in generation.views)
            line = generation_line(generation.number, max(times, default=generation.published_at))
        return f"{self.mark}\n{line}"

    def point_at(self, generation: Generation, is_settled: bool) -> None:
        comment = self.comment(generation, is_settled)
        if comment != self.pointer_comment:
            query = f"select {generation.number} as generation"
            self.session.execute_all(self.dialect.create_marked_view(self.pointer, query, comment))
            self.pointer_comment = comment

    def finish(self, copies: Mapping[str, Copy]) -> None:
        """After a move: make the unions plain, and drop the rows views that no port reads now."""
        wanted = {rows_view(self.home, copy) for copy in copies.values()}
        unwanted = self.rows_views.keys() - wanted
        if self.unions or unwanted:
            self.end_pause()
        for place, copy in self.unions.items():
            if place in wanted:
                self.replace(place, copy, self.query(copy, names_of(copy)))
        self.session.execute_all(self.dialect.drop(Kind.VIEW, place) for place in unwanted)

    def query(self, copy: Copy, names: Iterable[str]) -> str:
        columns = {column.name: column for column in copy.columns}
        items = {name: self.dialect.copied_value(columns[name]) for name in names}
        return self.dialect.select(items, self.dialect.copy_rows(self.home, copy))

    def replace(self, place: Place, copy: Copy, query: str) -> None:
        self.session.execute_all(self.dialect.create_marked_view(place, query, f"{self.mark}\n{copy.table}"))


def names_of(copy: Copy) -> list[str]:
    return [column.name for column in copy.columns]


def can_follow(old: Copy, new: Copy) -> bool:
    """Whether views that were made for the old copy are right for the new one, masks and all."""
    return all(column in new.columns for column in old.columns)

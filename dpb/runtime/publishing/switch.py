"""Moving all of a product's ports with one statement, where DDL has no transactions.

A port reads a table's copy through its rows view. To move, each rows view becomes a union of the old copy
and the new, of which a one-row view, the pointer, picks one. Replacing the pointer then moves them all. A
query looks its views up one after another, so there is a pause on either side of that.
"""

import time
from collections.abc import Iterable, Mapping

from ..records.tables import Copy, Generation
from ..warehouses.base import Session, seconds_from_environment
from ..warehouses.catalog import Kind, Place
from ..warehouses.stepwise.dialect import POINTER, ROWS_VIEW, rows_view
from .comments import generation_line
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

    def recover(self) -> None:
        """Finish or undo a move that was cut short, whichever brings the ports to the recorded generation."""
        unions = {
            place: view for place, view in self.rows_views.items() if POINTER in view.definition.lower()
        }
        current = self.seen.current
        if not unions or not current:
            return
        self.require_pointer(current)
        time.sleep(self.pause_seconds)
        for place, view in unions.items():
            copy = current.copies[view.comment.partition("\n")[2]]
            self.replace(place, copy, self.query(copy, [column.name for column in self.seen.columns[place]]))

    def prepare(self, new: Generation) -> None:
        """Make the rows views ready for the move. Readers still see what they saw."""
        old = self.seen.current
        for table, copy in new.copies.items():
            place = rows_view(self.home, copy)
            before = old.copies.get(table) if old else None
            if before and rows_view(self.home, before) not in self.rows_views:
                before = None
            if not before or rows_view(self.home, before) != place:
                self.replace(place, copy, self.query(copy, names_of(copy)))
            # A port whose columns or PII change cannot follow. It moves when its own view is replaced.
            if old and before and before.slot != copy.slot and can_follow(before, copy):
                if not self.unions:
                    self.require_pointer(old)
                self.unite(before, copy, new.number)
        if self.unions:
            time.sleep(self.pause_seconds)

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
            time.sleep(self.pause_seconds)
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

"""Statements that each make a whole object, comment and all, since a run may be killed after any."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar

from ...digests import digest_of
from ..catalog import Kind, Place
from ..dialect import Dialect, Scalar, shortened

if TYPE_CHECKING:
    from ..copy import Copy

POINTER = "_dpb_pointer"
ROWS_VIEW = "_dpb_rows"


def rows_view(home: str, copy: "Copy") -> Place:
    """The view through which ports read a table's copies. Other columns, or other PII, get another."""
    return Place(home, shortened(f"{ROWS_VIEW}{digest_of(copy.columns)[:8]}_{copy.table.lower()}"))


class StepwiseDialect(Dialect):
    has_transactions = False
    replacing_loses_grants: ClassVar[bool] = False  # of a view, as a new comment on it then does
    # Its planner reads the pointer, and leaves the other copy out of a query of a union.
    folds_pointer: ClassVar[bool] = False
    # A view is quicker to make than a table, but most warehouses limit the length of its text.
    keeps_records_in_views: ClassVar[bool] = False
    counts_created_rows: ClassVar[bool] = False  # in its answer to `create table as`
    type_names: ClassVar[Mapping[str, str]] = {}  # Postgres's name -> its own, where they differ
    comment_clause: ClassVar[str]  # of a `create`, with {} for the text
    column_comment_clause: ClassVar[str | None] = None  # if `create view` has one

    def relation(self, place: Place) -> str:
        return self.quoted(self.database, *filter(None, place))

    def spelled(self, type_name: str) -> str:
        return self.type_names.get(type_name, type_name)

    def time(self, moment: datetime) -> str:
        return "timestamp " + self.text(f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f} UTC")

    def literal_rows(self, types: Mapping[str, str], rows: Sequence[Sequence[Scalar]]) -> str:
        """A query of these rows. `types` are by column."""
        tuples = ", ".join(f"({', '.join(map(self.literal, row))})" for row in rows or [[None] * len(types)])
        query = self.typed_rows(types, f"(values {tuples})")
        return query if rows else f"{query} where false"

    def typed_rows(self, types: Mapping[str, str], rows: str) -> str:
        """A query that gives these names and types to the columns of `rows`."""
        items = {name: f"cast({self.quoted(name)} as {kind})" for name, kind in types.items()}
        return self.select(items, f"{rows} as recorded ({', '.join(map(self.quoted, types))})")

    def published_rows(self, home: str, copy: "Copy") -> str:
        return self.relation_in_view(rows_view(home, copy))

    # Statements

    def described(self, comment: str) -> str:
        return self.comment_clause.format(self.text(comment))

    def create_schema(self, schema: str, comment: str) -> list[str]:
        return [f"create schema if not exists {self.relation(Place(schema))} {self.described(comment)}"]

    def view_head(self, view: str, is_secure: bool) -> str:
        """What comes before the comment. A secure view hides what it reads from a plan."""
        return f"create or replace view {view}"

    def create_marked_view(self, place: Place, query: str, comment: str) -> list[str]:
        return self.create_port_view(place, query, comment, {}, is_secure=False)

    def create_port_view(
        self, place: Place, query: str, comment: str, column_comments: Mapping[str, str], is_secure: bool
    ) -> list[str]:
        """`column_comments` has every column, or none."""
        view = self.relation(place)
        afterwards = []
        if not (clause := self.column_comment_clause):
            described = ((name, text) for name, text in column_comments.items() if text)
            afterwards = [self.column_comment(place, name, text) for name, text in described]
        elif column_comments:
            columns = [
                f"{self.quoted(name)} {clause.format(self.text(text))}" if text else self.quoted(name)
                for name, text in column_comments.items()
            ]
            view += f" ({', '.join(columns)})"
        return [f"{self.view_head(view, is_secure)} {self.described(comment)} as {query}", *afterwards]

    def create_record(self, place: Place, query: str, comment: str) -> list[str]:
        """One statement, which puts these rows in the place of all that were there."""
        if self.keeps_records_in_views:
            return self.create_marked_view(place, query, comment)
        return [f"create or replace table {self.relation(place)} {self.described(comment)} as {query}"]

    def create_copy(self, place: Place, query: str, comment: str) -> list[str]:
        create = f"create table {self.relation(place)} {self.described(comment)} as {query}"
        return [self.drop(Kind.TABLE, place), create]

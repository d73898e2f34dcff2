"""What a warehouse can do, and how it spells what the publisher asks for. All of it is pure."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from ..quoting import sql_name, sql_text
from ..shared_sql import sql_folder
from ..sql_tokens import STANDARD, Lexicon
from .catalog import ColumnType, Index, Kind, Place

if TYPE_CHECKING:
    from .copy import Copy, CopyColumn

Scalar = str | int | float | datetime | None
MACRO = re.compile(r"\{% macro \w+?__(\w+)\(.*?\) -%\}\n(.*?)\n\{%- endmacro %\}", re.DOTALL)
MAX_NAME_BYTES = 63  # Postgres's limit, which dpb's own names keep everywhere
SLOTS_PER_SHELF = 2**15  # as many as a smallint can number


def shelf_of(slot: int) -> int:
    """Where copies are partitions, a slot's number says which of the table's shelves it is on."""
    return slot // SLOTS_PER_SHELF


def shortened(name: str, most_bytes: int = MAX_NAME_BYTES) -> str:
    """For dpb's own names only. The digest keeps two long ones apart."""
    whole = name.encode()
    if len(whole) <= most_bytes:
        return name
    return f"{whole[: most_bytes - 9].decode(errors='ignore')}_{hashlib.sha256(whole).hexdigest()[:8]}"


@cache
def mask_macros(warehouse: str) -> dict[str, str]:
    """The SQL of each mask, which the dbt package shares."""
    return dict(MACRO.findall((sql_folder() / warehouse / "masks.sql").read_text("utf-8")))


class Dialect:
    """The standard way. A warehouse overrides what it does otherwise."""

    name: ClassVar[str]
    # It has roles, and so grants. Without them, PII is masked for everyone.
    has_roles: ClassVar[bool] = True
    # DDL and writes can be part of a transaction. Otherwise the warehouse is built on `stepwise/`.
    has_transactions: ClassVar[bool] = True
    has_schema_grants: ClassVar[bool] = True  # a reader of a view needs one on its schema too
    # Otherwise a grant opens a whole schema, and a view needs one of its own on the schema that it reads.
    has_view_grants: ClassVar[bool] = True
    # A filtered view's condition comes before any of the reader's. Otherwise each column repeats it.
    has_barrier_views: ClassVar[bool] = True
    max_comment_length: ClassVar[int | None] = None  # of a view, in characters
    max_column_comment_length: ClassVar[int | None] = None
    keeps_capitals: ClassVar[bool] = True  # in the names that dpb gives
    drops_only_empty_schemas: ClassVar[bool] = True  # otherwise dpb drops none
    # A view holds on to what it reads: that cannot be dropped, and can only gain columns at its end.
    # Otherwise a view finds what it reads by name, and may break without a word.
    binds_views: ClassVar[bool] = False
    # All copies of a table are partitions of one, so they share its columns, and are filled again and
    # again. Otherwise each copy is a table of its own.
    partitions_copies: ClassVar[bool] = False
    # Up to so many rules of a table are faster as a query each than in one scan.
    rules_counted_apart: ClassVar[int] = 0
    max_name_bytes: ClassVar[int | None] = None  # beyond which it cuts a name short
    lexicon: ClassVar[Lexicon] = STANDARD

    def __init__(self, database: str) -> None:
        self.database = database

    # Names and text

    @classmethod
    def quoted(cls, *parts: str) -> str:
        return sql_name(*parts)

    @classmethod
    def text(cls, value: str) -> str:
        return sql_text(value)

    @classmethod
    def stored(cls, name: str) -> str:
        """One of dpb's names, as the warehouse's catalog spells it."""
        return name

    @classmethod
    def from_stored(cls, name: str) -> str:
        return name

    @classmethod
    def typed(cls, name: str) -> str:
        """dpb's name for the column or table that a user wrote so."""
        return name

    @classmethod
    def role(cls, name: str) -> str:
        """The same, for a role."""
        return cls.typed(name)

    @classmethod
    def role_mistake(cls, name: str, is_tested: bool) -> str | None:
        """Why no role can have this name. A mask or a filter `is_tested` for it."""
        return None

    @classmethod
    def place_of(cls, node: Mapping[str, Any]) -> Place:
        """Where dbt has built a node of its manifest."""
        return Place(node["schema"], node["alias"])

    @classmethod
    def as_dbt_writes(cls, database: str, place: Place) -> str:
        return cls.quoted(database, *place)

    def relation(self, place: Place) -> str:
        return self.quoted(*filter(None, place))

    def relation_in_view(self, place: Place) -> str:
        return self.relation(place)

    def type(self, column_type: ColumnType) -> str:
        return column_type.name + (f" collate {column_type.collation}" if column_type.collation else "")

    # Expressions

    def spelled(self, type_name: str) -> str:
        """A type of dpb's own, which has Postgres's name for it."""
        return type_name

    def epoch(self, time: str) -> str:
        return f"extract(epoch from {time})"

    def time(self, moment: datetime) -> str:
        return f"to_timestamp({moment.timestamp()})"

    def literal(self, value: Scalar) -> str:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, datetime):
            return self.time(value)
        return "null" if value is None else str(value).lower()

    def select(self, items: Mapping[str, str], rows: str) -> str:
        """`items` has each column's value, by its name."""
        listed = ", ".join(f"{value} as {self.quoted(name)}" for name, value in items.items())
        return f"select {listed} from {rows}"

    def as_text(self, value: str) -> str:
        """Of any type."""
        return f"cast({value} as text)"

    def digest(self, text: str) -> str:
        return f"md5({text})"

    def row_after(self, rows: int) -> str:
        """The end of a query that skips so many rows, and gives the next."""
        return f"limit 1 offset {rows}"

    # Copies

    def slot_place(self, home: str, table: str, slot: int) -> Place:
        return Place(home, shortened(f"_slot{slot}_{table}"))

    def copy_rows(self, home: str, copy: "Copy") -> str:
        """What follows `from` in a query of that very copy."""
        return self.relation_in_view(self.slot_place(home, copy.table, copy.slot))

    def published_rows(self, home: str, copy: "Copy") -> str:
        """The same for a port's view, which may instead follow a pointer, and so never need replacing."""
        return self.copy_rows(home, copy)

    def copied_value(self, column: "CopyColumn") -> str:
        return self.quoted(column.stored_as)

    def index_on_copy(self, index: Index, slot: Place, columns: Sequence["CopyColumn"]) -> Index:
        """An index of the built table, as its copy gets it."""
        return index

    # Masks

    def macro(self, name: str, **arguments: str) -> str:
        return re.sub(r"\{\{ (\w+) \}\}", lambda gap: arguments[gap[1]], mask_macros(self.name)[name])

    def has_role(self, roles: Sequence[str]) -> str:
        return self.macro("has_role", roles=", ".join(map(self.text, roles)))

    # Statements

    def create_record_table(self, place: Place, columns: str) -> list[str]:
        return [f"create table {self.relation(place)} ({columns})", *self.prepare_record_table(place)]

    def prepare_record_table(self, place: Place) -> list[str]:
        """What lets its rows be updated and deleted."""
        return []

    def create_schema(self, schema: str, comment: str) -> list[str]:
        name = self.relation(Place(schema))
        return [f"create schema {name}", f"comment on schema {name} is {self.text(comment)}"]

    def drop_schema(self, schema: str) -> str:
        return f"drop schema if exists {self.relation(Place(schema))}"

    def create_view(self, place: Place, query: str) -> str:
        return f"create or replace view {self.relation(place)} as {query}"

    def create_marked_view(self, place: Place, query: str, comment: str) -> list[str]:
        """With no transactions, this must be one statement."""
        return [self.create_view(place, query), self.comment(Kind.VIEW, place, comment)]

    def create_filtered_view(self, place: Place, query: str) -> str:
        """A view whose own condition comes before anything of the reader's that could tell a value."""
        return self.create_view(place, query)

    def rename_view(self, place: Place, name: str) -> str:
        return f"alter view {self.relation(place)} rename to {self.quoted(name)}"

    def drop(self, kind: Kind, place: Place) -> str:
        return f"drop {kind} if exists {self.relation(place)}"

    def drop_index(self, place: Place) -> str:
        return f"drop index {self.relation(place)}"

    def comment(self, kind: Kind, place: Place, text: str) -> str:
        return f"comment on {kind} {self.relation(place)} is {self.text(text)}"

    def column_comment(self, place: Place, column: str, text: str) -> str:
        comment = self.text(text) if text else "null"
        return f"comment on column {self.relation(place)}.{self.quoted(column)} is {comment}"

    def grant(self, place: Place, role: str) -> str:
        privilege = "select on table" if place.name else "usage on schema"
        return f"grant {privilege} {self.relation(place)} to {self.quoted(role)}"

    def revoke(self, place: Place, role: str | None) -> str:
        """The cascade reaches only the grants that the role passed on."""
        kind = "table" if place.name else "schema"
        grantee = "public" if role is None else self.quoted(role)
        return f"revoke all on {kind} {self.relation(place)} from {grantee} cascade"

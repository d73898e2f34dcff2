"""Postgres's SQL."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...quoting import sql_name, sql_text
from ..catalog import Index, Place
from ..dialect import MAX_NAME_BYTES, SLOTS_PER_SHELF, Dialect, shelf_of

if TYPE_CHECKING:
    from ..copy import Copy, CopyColumn

SLOT_COLUMN = "_dpb_slot"
POINTER = "_dpb_slots"
# Every shelf has these. A view may have columns of the same names.
RESERVED_COLUMNS = frozenset({SLOT_COLUMN, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
# Raises an error that quotes this text. A view has no other way to do that with no function of its own.
MOVED = "(select current_setting('the port has moved since this transaction began, so start a new one')::int)"
NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^."]+)')
# In an index's definition: what is no column (a literal, a type, a function), or else a name.
INDEX_PIECE = re.compile(r"""'[^']*'|::[\w ."]+|\w+ ?\((?!\w)|\w+\(|("(?:[^"]|"")+"|\w+)""")


def md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def parent_place(home: str, table: str, shelf: int = 0) -> Place:
    """The partitioned table whose partitions are the slots of that shelf."""
    if shelf:
        return Place(home, f"_copy_{md5(table)}_{shelf}")
    name = f"_copy_{table}"
    return Place(home, name if len(name.encode()) <= MAX_NAME_BYTES else f"_copy_{md5(table)}")


def parent_of(home: str, copy: "Copy") -> Place:
    return parent_place(home, copy.table, shelf_of(copy.slot))


class PostgresDialect(Dialect):
    name = "postgres"
    binds_views = True
    partitions_copies = True
    max_name_bytes = MAX_NAME_BYTES

    @classmethod
    def place_of(cls, node: Mapping[str, Any]) -> Place:
        """Only `relation_name` shows which names the project quotes. Postgres folds the others' ASCII."""
        if not node.get("relation_name"):
            return super().place_of(node)
        *_, schema, name = (
            quoted.replace('""', '"') or bare.encode().lower().decode()
            for quoted, bare in NAME_PART.findall(node["relation_name"])
        )
        return Place(schema, name)

    def copy_rows(self, home: str, copy: "Copy") -> str:
        return f"{self.relation(parent_of(home, copy))} where {SLOT_COLUMN} = {copy.slot}"

    def published_rows(self, home: str, copy: "Copy") -> str:
        """The pointer is read in the reader's own snapshot. One from before format 2 finds none: slot 0."""
        pointer = self.relation(Place(home, POINTER))
        current = f"select slot from {pointer} where table_name = {sql_text(copy.table)} and is_current"
        slot = f"coalesce(({current}), 0)"
        if shelf := shelf_of(copy.slot):  # a snapshot from before the move would find no rows here
            slot = f"coalesce(({current} and slot / {SLOTS_PER_SHELF} = {shelf}), {MOVED})"
        return f"{self.relation(parent_of(home, copy))} where {SLOT_COLUMN} = {slot}"

    def copied_value(self, column: "CopyColumn") -> str:
        stored = sql_name(column.stored_as)
        if not column.type.base:
            return stored
        value = f"{stored}::{self.type(column.type)}"
        # Rows from before the column was added have NULL in it.
        return f"(select {value} where {stored} is not null)" if column.type.refuses_null else value

    def index_on_copy(self, index: Index, slot: Place, columns: Sequence["CopyColumn"]) -> Index:
        renamed = {column.name: column.stored_as for column in columns if column.stored_as != column.name}

        def as_stored(piece: re.Match[str]) -> str:
            name = (piece[1] or "").removeprefix('"').removesuffix('"').replace('""', '"')
            return sql_name(renamed[name]) if name in renamed and name in index.columns else piece[0]

        definition = INDEX_PIECE.sub(as_stored, index.definition)
        stored = frozenset(renamed.get(name, name) for name in index.columns)
        return Index(f"_index_{md5(slot.name + definition)}", stored, definition)

    def create_filtered_view(self, place: Place, query: str) -> str:
        return f"create or replace view {self.relation(place)} with (security_barrier) as {query}"

    def prepare_record_table(self, place: Place) -> list[str]:
        """A publication `for all tables` forbids a delete from a table with no replica identity."""
        return [f"alter table {self.relation(place)} replica identity full"]

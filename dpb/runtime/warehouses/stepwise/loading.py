"""A returned table by `insert`, for a warehouse with no bulk load. A new table takes the old one's name.

Others may read the warehouse's log of statements, so the rows travel encrypted. The warehouse makes the key,
keeps it in a table beside the new one, and drops it when the load ends.
"""

import base64
import hmac
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ...reporting import TaskError
from ..base import Session
from ..catalog import Kind, Place
from ..dialect import shortened
from ..loading.table_load import unknown_type
from ..loading.text_load import TextLoad, Texts
from ..loading.values import TargetColumn

BYTES_A_STATEMENT = 600_000  # in base64, that stays under the megabyte that most warehouses allow
WORD_BYTES = 8  # those of a bigint, which is what SQL can xor
MISFIT = "dpb_misfit_"  # and a column's number
FAMILIES = {
    r"boolean": "boolean",
    r"(tiny|small|big)?int(eger)?": "integer",
    r"double.*": "double",
    r"(var)?char.*": "text",
    r"date": "date",
    r"timestamp.* with time zone": "timestamptz",
    r"timestamp.*": "timestamp",
    r"varbinary": "binary",
}
# For values whose own type few warehouses store.
STAND_INS = {"json": "varchar", "jsonb": "varchar", "interval": "varchar", "numeric": "decimal(38, 18)"}


class InsertLoad(TextLoad):
    families = FAMILIES

    def __init__(self, session: Session, schema: str, table: str) -> None:
        super().__init__(session, schema, table)
        self.dialect = session.dialect
        self.new_table = Place(schema, shortened(f"_dpb_new_{table}"))
        self.key_table = Place(schema, shortened(f"_dpb_key_{table}"))
        self.key = b""
        self.words_sent = 0

    @abstractmethod
    def full_type(self, type_name: str) -> str:
        """With the sizes that the warehouse gives it. The driver raises if there is no such type."""

    @abstractmethod
    def cast(self, text: str, column: TargetColumn, message: str) -> str:
        """If the value does not fit, the error has this message, and not the value."""

    @abstractmethod
    def rows_in(self, json_text: str) -> str:
        """A table to join, for a list of rows that are each a list of texts."""

    def spelled(self, suggested_type: str) -> str:
        name = STAND_INS.get(suggested_type) or self.dialect.spelled(suggested_type)
        return name.replace("numeric", "decimal")

    def begin(self, types: Mapping[str, str]) -> None:
        for name, text in types.items():
            try:
                self.add_column(name, self.full_type(self.spelled(self.scalar_type(name, text))))
            except self.session.error as error:
                if self.session.is_interruption(error):
                    raise
                raise unknown_type(name, text) from None
        columns = ", ".join(f"{self.dialect.quoted(column.name)} {column.type}" for column in self.columns)
        self.create(self.new_table, f"({columns})")
        self.create(self.key_table, f"as select {self.dialect.macro('random_key')} as secret")
        self.key = self.session.value(f"select secret from {self.dialect.relation(self.key_table)}").encode()

    def create(self, table: Place, definition: str) -> None:
        """One that lasts as long as the load."""
        self.session.execute(self.dialect.drop(Kind.TABLE, table))
        self.session.execute(f"create table {self.dialect.relation(table)} {definition}")
        self.opened.callback(self.discard, table)

    def discard(self, table: Place) -> None:
        with suppress(self.session.error):  # or the next load drops it
            self.session.execute(self.dialect.drop(Kind.TABLE, table))

    def add_texts(self, columns: Sequence[Texts]) -> None:
        rows = (json.dumps(row, ensure_ascii=False).encode() for row in zip(*columns, strict=True))
        for batch in batches(rows):
            self.insert(b"[" + b",".join(batch) + b"]")

    def insert(self, json_rows: bytes) -> None:
        padded = json_rows + b" " * (-len(json_rows) % WORD_BYTES)
        decrypted = self.dialect.macro(
            "decrypted",
            cipher=self.dialect.text(base64.b64encode(encrypted(padded, self.key, self.words_sent)).decode()),
            words_before=str(self.words_sent),
            key_table=self.dialect.relation(self.key_table),
        )
        self.words_sent += len(padded) // WORD_BYTES
        numbered = list(enumerate(self.columns))
        names = ", ".join(f"c{number}" for number, _ in numbered)
        casts = ", ".join(self.cast(f"c{number}", column, f"{MISFIT}{number}") for number, column in numbered)
        rows = (
            f"({decrypted}) as sent (json_text) cross join {self.rows_in('json_text')} as returned ({names})"
        )
        table = self.dialect.relation(self.new_table)
        try:
            self.session.execute(f"insert into {table} select {casts} from {rows}")
        except self.session.error as error:
            if self.session.is_interruption(error):
                raise
            if blamed := re.search(rf"{MISFIT}(\d+)", str(error)):
                raise self.columns[int(blamed[1])].misfit() from None
            raise TaskError(f"the warehouse refused it with {self.session.withheld(error)}") from None

    def finish(self) -> None:
        self.session.execute(self.dialect.drop(Kind.TABLE, self.place))
        self.session.execute(f"alter table {self.dialect.relation(self.new_table)} rename to {self.relation}")


def encrypted(words: bytes, key: bytes, words_before: int) -> bytes:
    """HMAC-SHA256 in counter mode: each word is xored with the start of the HMAC of its number, from 1 on."""
    numbers = range(words_before + 1, words_before + 1 + len(words) // WORD_BYTES)
    pad = b"".join(hmac.digest(key, number.to_bytes(WORD_BYTES), "sha256")[:WORD_BYTES] for number in numbers)
    return (int.from_bytes(words) ^ int.from_bytes(pad)).to_bytes(len(words))


def batches(rows: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for row in rows:
        if len(row) > BYTES_A_STATEMENT:
            raise TaskError(f"it has a row of more than {BYTES_A_STATEMENT:,} bytes, which fits no statement")
        if size + len(row) > BYTES_A_STATEMENT:
            yield batch
            batch = []
            size = 0
        batch.append(row)
        size += len(row) + 1
    if batch:
        yield batch

"""A returned table into Postgres, where a view holds on to the very table that it was made on."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...quoting import sql_name, sql_text
from ...reporting import TaskError, first_line
from ..loading.table_load import TableLoad, unknown_type
from ..loading.values import MisfitError, TargetColumn, column_texts, is_native
from .swapping import has_attachments, passing_name, swap

POSTGRES_FAMILIES = {
    r".*\[\]": "array",
    r"smallint|integer|bigint": "integer",
    r"boolean": "boolean",
    r"double precision": "double",
    r"text|character varying.*": "text",
    r"date": "date",
    r"timestamp.* without time zone": "timestamp",
    r"timestamp.* with time zone": "timestamptz",
    r"jsonb?": "json",
    r"bytea": "binary",
}
INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
BATCHES_A_COPY = 25  # only at its end does a COPY say that a value did not fit
COPY_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


class PostgresLoad(TableLoad):
    """Loads a new table and swaps it in, which is fastest, unless something hangs on the old one."""

    form = ""  # of the COPY that is open
    batches = 0  # that it has taken

    def old_types(self) -> dict[str, str]:
        return self.types_of(self.relation)

    def types_of(self, relation: str) -> dict[str, str]:
        return dict(
            self.session.rows(
                "select attname, format_type(atttypid, atttypmod) from pg_attribute where attnum > 0 "
                f"and attrelid = to_regclass({sql_text(relation)}) and not attisdropped order by attnum"
            )
        )

    def spelled(self, suggested_type: str) -> str:
        return "jsonb" if suggested_type == "json" else suggested_type  # which can be compared

    def begin(self, types: Mapping[str, str]) -> None:
        import psycopg

        for name, text in types.items():
            try:
                self.session.rows(f"select {sql_text(text)}::regtype")  # a type's name, and nothing more
            except (psycopg.ProgrammingError, psycopg.DataError):
                raise unknown_type(name, text) from None
        self.session.execute("set local client_encoding = utf8")
        self.destination = sql_name(self.schema, passing_name("loading"))
        columns = ", ".join(f"{sql_name(name)} {text}\n" for name, text in types.items())
        self.session.execute(f"create table {self.destination} ({columns})")
        parsed = self.types_of(self.destination)
        self.columns = [TargetColumn(name, kind, postgres_family(kind)) for name, kind in parsed.items()]
        self.names = ", ".join(map(sql_name, parsed))
        if parsed == self.old_types() and has_attachments(self.session, self.relation, self.destination):
            self.session.execute(f"drop table {self.destination}; delete from {self.relation}")
            self.destination = self.relation

    def add_values(self, columns: Sequence[list[Any]]) -> None:
        pairs = list(zip(self.columns, columns, strict=True))
        if all(goes_as_binary(column, values) for column, values in pairs):
            copy = self.copy_in("binary")
            copy.set_types([re.sub(r"\(\d+\)", "", column.type) for column in self.columns])
            deque(map(copy.write_row, zip(*columns, strict=True)), maxlen=0)  # a loop, in C
        else:
            fields = [copy_fields(column, column_texts(column, values)) for column, values in pairs]
            self.copy_in("text").write("\n".join(map("\t".join, zip(*fields, strict=True))) + "\n")

    def add_arrow(self, table: Any) -> None:
        copy = self.copy_in("csv")
        for chunk in csv_chunks(self.columns, table):
            copy.write(chunk)

    def copy_in(self, form: str) -> Any:
        """A COPY stays open, so that the server reads one batch while Python makes the next."""
        if form != self.form or self.batches == BATCHES_A_COPY:
            self.end_copy()
            # Frozen rows are there even for a repeatable-read transaction that began before the swap.
            options = f"format {form}, freeze {self.destination != self.relation}"
            sql = f"copy {self.destination} ({self.names}) from stdin ({options})"
            self.copy = self.opened.enter_context(self.session.cursor.copy(sql))
            self.form = form
            self.batches = 0
        self.batches += 1
        return self.copy

    def end_copy(self) -> None:
        import psycopg

        try:
            self.opened.close()
        except psycopg.OperationalError:
            raise
        except psycopg.Error as error:
            raise self.refusal(error) from None

    def refusal(self, error: Any) -> TaskError:
        """Postgres quotes the value, so nothing of its own wording is passed on."""
        place = "".join(re.findall(r"^COPY .*", error.diag.context or "", re.MULTILINE)[-1:])
        named = [
            (re.search(rf"\d\W+\w+ {re.escape(column.name)}( ?:|$)", place), column)
            for column in self.columns
        ]
        if blamed := [(found.start(), column) for found, column in named if found]:
            return min(blamed)[1].misfit()
        if error.diag.column_name:
            return MisfitError(error.diag.column_name, "has a NULL, which the table does not allow")
        return TaskError(f"Postgres refused it with {error.diag.constraint_name or type(error).__name__}")

    def finish(self) -> None:
        self.end_copy()
        if self.destination == self.relation:
            return
        types = {column.name: column.type for column in self.columns}
        if not swap(self.session, self.schema, self.table, self.destination, types == self.old_types()):
            self.refill(types)

    def attempt(self, sql: str) -> bool:
        """False if someone is reading the table."""
        import psycopg

        try:
            self.session.execute(f"savepoint attempt; {sql}")
        except psycopg.errors.LockNotAvailable:
            self.session.execute("rollback to attempt")
            return False
        return True

    def refill(self, types: Mapping[str, str]) -> None:
        import psycopg

        self.session.execute("set local lock_timeout = '1s'")  # readers queue up behind a change that waits
        self.session.execute(f"delete from {self.relation}")
        for name, change in column_changes(self.old_types(), types):
            try:
                if not any(self.attempt(f"alter table {self.relation} {change}") for _ in range(30)):
                    raise MisfitError(name, "cannot be changed while another transaction reads the table")
            except (psycopg.errors.DependentObjectsStillExist, psycopg.errors.FeatureNotSupported) as error:
                blocker = error.diag.message_detail or first_line(error)
                fix = "To rename it under a live view, return it under both names for one run."
                raise MisfitError(name, f"cannot be dropped or retyped: {blocker}. {fix}") from None
        try:
            self.session.execute(f"insert into {self.relation} ({self.names}) table {self.destination}")
        except (psycopg.IntegrityError, psycopg.DataError) as error:
            raise self.refusal(error) from None
        self.session.execute(f"drop table {self.destination}")


def postgres_family(sql_type: str) -> str:
    families = (family for pattern, family in POSTGRES_FAMILIES.items() if re.fullmatch(pattern, sql_type))
    return next(families, "other")


def column_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, kind in new.items():
        if name not in old:
            yield name, f"add {sql_name(name)} {kind}"
        elif kind != old[name]:
            yield name, f"alter {sql_name(name)} type {kind} using null"
    yield from ((name, f"drop {sql_name(name)}") for name in old if name not in new)


def goes_as_binary(column: TargetColumn, values: list[Any]) -> bool:
    if not is_native(column, values):
        return False
    if column.family == "text":
        return is_storable("".join(filter(None, values)))
    if column.family == "integer":
        return int(max(map(abs, filter(None, values)), default=0)).bit_length() < INTEGER_BITS[column.type]
    return True


def is_storable(text: str) -> bool:
    return "\0" not in text and (text.isascii() or not re.search(r"[\ud800-\udfff]", text))


def copy_fields(column: TargetColumn, texts: list[Any]) -> list[str]:
    """In COPY's text format. Most columns need no escape, which one look at the whole shows."""
    if not is_storable(whole := "".join(filter(None, texts))):
        raise column.misfit(": Postgres stores no NUL, and no half of a surrogate pair")
    if any(chr(special) in whole for special in COPY_ESCAPES):
        texts = [text and text.translate(COPY_ESCAPES) for text in texts]
    return ["\\N" if text is None else text for text in texts]


def csv_chunks(columns: Sequence[TargetColumn], table: Any) -> Iterator[bytes]:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import csv

    for part in table.to_batches(max_chunksize=2048):  # small, so that the server is never idle
        arrays = [
            array.cast(pyarrow.string()) if array.type == pyarrow.string_view() else array
            for array in part.columns
        ]
        sink = pyarrow.BufferOutputStream()
        csv.write_csv(
            pyarrow.record_batch(arrays, part.column_names), sink, csv.WriteOptions(include_header=False)
        )
        if b"\0" in (chunk := sink.getvalue().to_pybytes()):  # for which Postgres would name no column
            for column, array in zip(columns, arrays, strict=True):
                copy_fields(column, array.cast(pyarrow.string()).to_pylist())
        yield chunk

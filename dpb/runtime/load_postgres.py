"""A returned table into Postgres, where a view holds on to the very table that it was made on."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dpb.runtime.build_table import step_build_table
from dpb.runtime.product import BuildSpec
from dpb.runtime.quoting import sql_name, sql_text
from dpb.runtime.reporting import TaskError, first_line
from dpb.runtime.returned_values import MisfitError, TargetColumn
from dpb.runtime.run import Run
from dpb.runtime.table_load import TableLoad, unknown_type

POSTGRES_FAMILIES = {
    r".*\[\]": "array",
    r"smallint|integer|bigint": "integer",
    r"date": "date",
    r"timestamp.* without time zone": "timestamp",
    r"timestamp.* with time zone": "timestamptz",
    r"jsonb?": "json",
    r"bytea": "binary",
}
COPY_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
# Whether dropping the table would lose a view, an index, a grant or the like.
HAS_ATTACHMENTS = """
select exists (select from pg_depend
               where (refclassid, refobjid) = (pg_class.tableoid, pg_class.oid) and deptype <> 'i')
    or exists (select from pg_attribute where attrelid = pg_class.oid and attacl is not null)
    or relrowsecurity or relacl is distinct from (select relacl from pg_class where oid = to_regclass({new}))
from pg_class where oid = to_regclass({old})
"""


def step_build_in_postgres(spec: BuildSpec, run: Run) -> None:
    step_build_table(spec, run, PostgresLoad)


class PostgresLoad(TableLoad):
    """Loads a new table and swaps it in, which is fastest, unless something hangs on the old one."""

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
        self.destination = sql_name(
            self.schema, f"_dpb_loading_{self.session.cursor.connection.info.backend_pid}"
        )
        columns = ", ".join(f"{sql_name(name)} {text}\n" for name, text in types.items())
        self.session.execute(f"create table {self.destination} ({columns})")
        parsed = self.types_of(self.destination)
        self.columns = [TargetColumn(name, kind, postgres_family(kind)) for name, kind in parsed.items()]
        self.names = ", ".join(map(sql_name, parsed))
        if parsed == self.old_types() and self.has_attachments():
            self.session.execute(f"drop table {self.destination}; delete from {self.relation}")
            self.destination = self.relation

    def has_attachments(self) -> bool:
        sql = HAS_ATTACHMENTS.format(old=sql_text(self.relation), new=sql_text(self.destination))
        return self.session.rows(sql) == [(True,)]

    def add_texts(self, columns: Sequence[list[str | None]]) -> None:
        fields = [copy_fields(column, texts) for column, texts in zip(self.columns, columns, strict=True)]
        self.copy("text", ["\n".join(map("\t".join, zip(*fields, strict=True))).encode(), b"\n"])

    def add_arrow(self, table: Any) -> None:
        self.copy("csv", csv_chunks(self.columns, table))

    def copy(self, form: str, chunks: Iterable[bytes | memoryview]) -> None:
        import psycopg

        # Frozen rows are there even for a repeatable-read transaction that began before the swap.
        options = f"format {form}, freeze {self.destination != self.relation}"
        try:
            with self.session.cursor.copy(
                f"copy {self.destination} ({self.names}) from stdin ({options})"
            ) as copy:
                for chunk in chunks:
                    copy.write(chunk)
        except psycopg.OperationalError:
            raise
        except psycopg.Error as error:
            raise self.refusal(error) from None

    def refusal(self, error: Any) -> TaskError:
        """Postgres quotes the value, so nothing of its own wording is passed on."""
        place = "".join(re.findall(r"^COPY .*", error.diag.context or "", re.MULTILINE)[-1:])
        named = [(re.search(rf"\d\W+\w+ {re.escape(one.name)} ?:", place), one) for one in self.columns]
        if blamed := [(found.start(), column) for found, column in named if found]:
            return min(blamed)[1].misfit()
        if error.diag.column_name:
            return MisfitError(error.diag.column_name, "has a NULL, which the table does not allow")
        return TaskError(f"Postgres refused it with {error.diag.constraint_name or type(error).__name__}")

    def finish(self) -> None:
        if self.destination == self.relation:
            return
        self.session.execute("set local lock_timeout = '1s'")  # readers queue up behind a waiting swap
        rename = f"alter table {self.destination} rename to {sql_name(self.table)}"
        if self.has_attachments() or not self.attempt(f"drop table if exists {self.relation}; {rename}"):
            self.refill()

    def attempt(self, sql: str) -> bool:
        """False if someone is reading the table."""
        import psycopg

        try:
            self.session.execute(f"savepoint attempt; {sql}")
        except psycopg.errors.LockNotAvailable:
            self.session.execute("rollback to attempt")
            return False
        return True

    def refill(self) -> None:
        import psycopg

        self.session.execute(f"delete from {self.relation}")
        for name, change in column_changes(self.old_types(), {one.name: one.type for one in self.columns}):
            try:
                if not any(self.attempt(f"alter table {self.relation} {change}") for _ in range(30)):
                    raise MisfitError(name, "cannot be changed while another transaction reads the table")
            except (psycopg.errors.DependentObjectsStillExist, psycopg.errors.FeatureNotSupported) as error:
                blocker = error.diag.message_detail or first_line(error)
                raise MisfitError(name, f"cannot be dropped or retyped: {blocker}") from None
        try:
            self.session.execute(f"insert into {self.relation} ({self.names}) table {self.destination}")
        except (psycopg.IntegrityError, psycopg.DataError) as error:
            raise self.refusal(error) from None
        self.session.execute(f"drop table {self.destination}")


def postgres_family(sql_type: str) -> str:
    return next(
        (one for pattern, one in POSTGRES_FAMILIES.items() if re.fullmatch(pattern, sql_type)), "other"
    )


def column_changes(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, kind in new.items():
        if name not in old:
            yield name, f"add {sql_name(name)} {kind}"
        elif kind != old[name]:
            yield name, f"alter {sql_name(name)} type {kind} using null"
    yield from ((name, f"drop {sql_name(name)}") for name in old if name not in new)


def copy_fields(column: TargetColumn, texts: list[Any]) -> list[str]:
    """In COPY's text format. Most columns need no escape, which one look at the whole shows."""
    whole = "".join(filter(None, texts))
    if "\0" in whole or not (whole.isascii() or re.search("[\ud800-\udfff]", whole) is None):
        raise column.misfit(": Postgres stores no NUL, and no half of a surrogate pair")
    if any(chr(special) in whole for special in COPY_ESCAPES):
        texts = [text and text.translate(COPY_ESCAPES) for text in texts]
    return ["\\N" if text is None else text for text in texts]


def csv_chunks(columns: Sequence[TargetColumn], table: Any) -> Iterator[bytes]:
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import csv

    for part in table.to_batches(max_chunksize=2048):  # small, so that the server is never idle
        arrays = [
            one.cast(pyarrow.string()) if one.type == pyarrow.string_view() else one for one in part.columns
        ]
        sink = pyarrow.BufferOutputStream()
        csv.write_csv(
            pyarrow.record_batch(arrays, part.column_names), sink, csv.WriteOptions(include_header=False)
        )
        if b"\0" in (chunk := sink.getvalue().to_pybytes()):  # for which Postgres would name no column
            for column, array in zip(columns, arrays, strict=True):
                copy_fields(column, array.cast(pyarrow.string()).to_pylist())
        yield chunk

"""A returned table into DuckDB, whose views find a replaced table by its name."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...quoting import sql_name, sql_text
from ...reporting import TaskError
from ..loading.table_load import TableLoad, unknown_type
from ..loading.values import TargetColumn, column_texts, is_native

DUCKDB_FAMILIES = {
    "BOOLEAN": "boolean",
    "DOUBLE": "double",
    "VARCHAR": "text",
    "DATE": "date",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "JSON": "json",
    "BLOB": "binary",
    **{f"TIMESTAMP{unit}": "timestamp" for unit in ("", "_S", "_MS", "_NS")},
    **{
        f"{sign}{size}": "integer"
        for sign in ("", "U")
        for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
    },
}


class DuckDBLoad(TableLoad):
    def old_types(self) -> dict[str, str]:
        place = f"current_database(), lower({sql_text(self.schema)}), lower({sql_text(self.table)})"
        return dict(
            self.session.rows(
                "select column_name, data_type from duckdb_columns() "
                f"where (database_name, lower(schema_name), lower(table_name)) = ({place}) "
                "order by column_index"
            )
        )

    def spelled(self, suggested_type: str) -> str:
        return "numeric(38, 18)" if suggested_type == "numeric" else suggested_type  # or it keeps 3 places

    def begin(self, types: Mapping[str, str]) -> None:
        import duckdb

        for name, text in types.items():
            try:
                self.session.cursor.extract_statements(f"select cast(null as {text}\n)")  # parsed, not run
                parsed = str(self.session.cursor.sqltype(text))
            except duckdb.Error:
                raise unknown_type(name, text) from None
            self.columns.append(TargetColumn(name, parsed, DUCKDB_FAMILIES.get(parsed, "other")))
        columns = ", ".join(f"{sql_name(column.name)} {column.type}" for column in self.columns)
        self.session.execute(f"create or replace table {self.relation} ({columns})")

    def add_values(self, columns: Sequence[list[Any]]) -> None:
        pairs = zip(self.columns, columns, strict=True)
        try:
            import pyarrow  # type: ignore[import-untyped]
        except ImportError:
            self.add_json([json.dumps(column_texts(column, values)) for column, values in pairs])
        else:
            self.add_arrow(pyarrow.table({f"c{n}": arrow_array(*pair) for n, pair in enumerate(pairs)}))

    def add_json(self, arrays: list[str]) -> None:
        """DuckDB reads JSON many times faster than it takes Python's own values."""
        columns = [f"""unnest(from_json(${n + 1}, '["varchar"]')) as c{n}""" for n in range(len(arrays))]
        self.insert(self.session.cursor.sql(f"select {', '.join(columns)}", params=arrays))

    def add_arrow(self, table: Any) -> None:
        # Not by `register`, whose view would keep each batch in memory until the transaction ends.
        self.insert(self.session.cursor.from_arrow(table))

    def insert(self, batch: Any) -> None:
        import duckdb

        casts = [duckdb_cast(f"c{number}", column) for number, column in enumerate(self.columns)]
        try:
            batch.project(", ".join(casts)).insert_into(self.relation)
        except (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError) as error:
            # DuckDB names the value and not the column, so each column is tried alone.
            self.session.execute("rollback; begin")
            for column, cast in zip(self.columns, casts, strict=True):
                try:
                    batch.aggregate(f"max(hash({cast}))").fetchall()
                except duckdb.Error:
                    raise column.misfit() from None
            raise TaskError(f"DuckDB refused it with a {type(error).__name__}") from None

    def finish(self) -> None:
        """The commit does it."""


def arrow_array(column: TargetColumn, values: list[Any]) -> Any:
    import pyarrow

    if is_native(column, values):
        names = {"integer": "int64", "text": "large_string", "date": "date32", "timestamp": "timestamp[us]"}
        names["timestamptz"] = names["timestamp"]  # which Arrow fills in UTC
        with suppress(OverflowError, UnicodeError):
            return pyarrow.array(values, names.get(column.family, column.family))
    try:
        return pyarrow.array(column_texts(column, values), pyarrow.large_string())
    except UnicodeError:
        raise column.misfit() from None


def duckdb_cast(value: str, column: TargetColumn) -> str:
    if column.family == "binary":
        return f"from_hex({value}[3:])"
    is_nested = column.type.endswith("]") or column.type.startswith(("STRUCT", "MAP"))
    return f"{value}{'::json' * is_nested}::{column.type}"

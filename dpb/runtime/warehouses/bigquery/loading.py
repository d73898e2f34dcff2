"""A returned table into BigQuery: one load job, which replaces the table whole or not at all."""

import base64
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...reporting import TaskError
from ..loading.table_load import unknown_type
from ..loading.text_load import TextLoad, Texts
from ..loading.values import TargetColumn

if TYPE_CHECKING:
    from .warehouse import BigQuerySession

FAMILIES = {
    "bool": "boolean",
    "int64": "integer",
    "float64": "double",
    r"string.*": "text",
    "date": "date",
    "datetime": "timestamp",
    "timestamp": "timestamptz",
    r"bytes.*": "binary",
    "json": "json",
}
# Each type that a load can make, and the names that a table file may give it.
TYPE_NAMES = {
    "bool": "bool|boolean",
    "int64": "int64|(tiny|small|big|byte)?int(eger)?",
    "float64": "float64|double( precision)?|float|real",
    "string": "string|text|(var)?char|character varying|uuid|interval",
    "numeric": "numeric|decimal",
    "bignumeric": "bignumeric|bigdecimal",
    "bytes": "bytes|bytea",
    "json": "jsonb?",
    "timestamp": "timestamp|timestamptz|timestamp with time zone",
    "datetime": "datetime|timestamp without time zone",
    "date": "date",
    "time": "time",
    "geography": "geography",
}
SUGGESTED_TYPES = {"timestamp": "datetime", "numeric": "bignumeric"}  # with no zone, and with no limit
BLAMED_COLUMN = re.compile(r"Field: ([^;]+);")


def field_of(column: TargetColumn) -> dict[str, str]:
    """As the API has it."""
    kind, *sizes = re.findall(r"\w+", column.type)
    keys = ("precision", "scale") if kind.endswith("numeric") else ("maxLength",)
    return {"name": column.name, "type": kind.upper(), **dict(zip(keys, sizes, strict=False))}


def json_value(column: TargetColumn, text: str) -> Any:
    try:
        if column.family == "binary":
            return base64.b64encode(bytes.fromhex(text)).decode()
        return json.loads(text) if column.family == "json" else text
    except ValueError:
        raise column.misfit() from None


class BigQueryLoad(TextLoad):
    families = FAMILIES
    session: "BigQuerySession"

    def spelled(self, suggested_type: str) -> str:
        return SUGGESTED_TYPES.get(suggested_type, suggested_type)

    def begin(self, types: Mapping[str, str]) -> None:
        for name, text in types.items():
            written, bracket, sizes = self.scalar_type(name, text).partition("(")
            kinds = (kind for kind, names in TYPE_NAMES.items() if re.fullmatch(names, written.strip()))
            if not (kind := next(kinds, None)):
                raise unknown_type(name, text)
            has_size = kind in ("string", "bytes", "numeric", "bignumeric")
            self.add_column(name, kind + bracket + sizes if has_size else kind)
        self.file = self.opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def add_texts(self, columns: Sequence[Texts]) -> None:
        for texts in zip(*columns, strict=True):
            pairs = zip(self.columns, texts, strict=True)
            row = {column.name: json_value(column, text) for column, text in pairs if text is not None}
            self.file.write(json.dumps(row).encode() + b"\n")

    def finish(self) -> None:
        from google.cloud import bigquery

        config = bigquery.LoadJobConfig(
            schema=[bigquery.SchemaField.from_api_repr(field_of(column)) for column in self.columns],
            source_format="NEWLINE_DELIMITED_JSON",
            write_disposition="WRITE_TRUNCATE",
        )
        table = f"{self.session.database}.{self.place}"
        try:
            with self.session.as_driver_errors():
                self.session.client.load_table_from_file(
                    self.file, table, rewind=True, job_config=config
                ).result()
        except self.session.error as error:
            if self.session.is_interruption(error):
                raise
            blamed = BLAMED_COLUMN.findall(str(error))
            for column in self.columns:
                if column.name in blamed:
                    raise column.misfit() from None
            raise TaskError(f"BigQuery refused it with {self.session.withheld(error)}") from None

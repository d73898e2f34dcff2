"""A table that was returned as an Arrow stream: from pandas, Polars, DuckDB or Arrow itself."""

import re
from contextlib import suppress
from typing import Any

from ...reporting import TaskError
from .table_load import TableLoad
from .values import MisfitError, TargetColumn, column_texts

BYTES_A_BATCH = 128 * 2**20
ARROW_TYPES = {  # a pattern for the name of an Arrow type -> the SQL type that it suggests
    r"bool": "boolean",
    r"int(8|16|32)|uint(8|16)": "integer",
    r"int64|uint32": "bigint",
    r"uint64": "numeric(20, 0)",
    r"double": "double precision",
    r"(half)?float": "real",
    r"decimal\d+(\(.*\))": r"numeric\1",
    r"(large_)?string(_view)?": "text",
    r"(large_|fixed_size_)?binary.*": "bytea",
    r"date.*": "date",
    r"timestamp.*tz=.*": "timestamptz",
    r"timestamp.*": "timestamp",
    r"time.*": "time",
    r"duration.*": "interval",
    r"extension<arrow.uuid>": "uuid",
    r"(large_|fixed_size_)?list.*|struct.*|map.*|extension<arrow.json>": "json",
}


class ReturnedArrow:
    """One batch of it at a time."""

    def __init__(self, stream: Any) -> None:
        self.reader = arrow_reader(stream)
        self.batch: Any = None
        self.names: dict[str, str] = {}  # lower-case name -> field
        for name in self.reader.schema.names:
            if name.lower() in self.names:
                raise MisfitError(name, "is there twice")
            if not re.fullmatch(r"__index_level_\d+__", name):  # what a filter left of pandas' row numbers
                self.names[name.lower()] = name

    def advance(self) -> int:
        import pyarrow  # type: ignore[import-untyped]

        parts = []
        size = 0
        for part in self.reader:
            parts.append(part)
            if (size := size + part.get_total_buffer_size()) >= BYTES_A_BATCH:
                break
        self.batch = pyarrow.Table.from_batches(parts, self.reader.schema)
        return len(self.batch)

    def values(self, column: str) -> Any:
        import pyarrow

        values = self.batch[self.names[column.lower()]]
        if pyarrow.types.is_dictionary(values.type):
            labels = values.type.value_type
            labels = pyarrow.large_string() if labels == pyarrow.string_view() else labels
            return values.cast(pyarrow.dictionary(values.type.index_type, labels)).cast(labels)
        return values

    def types(self, column: str) -> set[str]:
        if (name := str(self.values(column).type)) == "null":
            return set()
        for pattern, sql_type in ARROW_TYPES.items():
            if found := re.fullmatch(pattern, name, re.DOTALL):
                return {found.expand(sql_type)}
        raise MisfitError(column, f"holds Arrow's {name}, which no SQL type stands for")

    def add_to(self, load: TableLoad) -> None:
        import pyarrow

        arrays = [loadable_array(column, self.values(column.name)) for column in load.columns]
        load.add_arrow(pyarrow.table(arrays, names=[f"c{number}" for number in range(len(arrays))]))


def arrow_reader(stream: Any) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise TaskError(
            f"writing a {type(stream).__name__} takes pyarrow; install it on the worker"
        ) from None
    if isinstance(stream, pyarrow.RecordBatchReader):
        return stream  # so that what its generator raises arrives as it is
    try:
        return pyarrow.RecordBatchReader.from_stream(stream)
    except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:  # whose message may quote a value
        if found := re.fullmatch(r"Conversion failed for column (.*) with type .*", str(error.args[-1])):
            raise MisfitError(found[1], "has values that Arrow cannot give one type") from None
        raise TaskError(f"the {type(stream).__name__} has no Arrow form: {type(error).__name__}") from None


def loadable_array(column: TargetColumn, values: Any) -> Any:
    """The values as they are, where both warehouses read them alike; else as text, like those of dicts."""
    import pyarrow
    from pyarrow import compute, types

    kind = values.type
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if types.is_floating(kind):
        values = values.cast(pyarrow.float32()) if types.is_float16(kind) else values
        if compute.any(is_nan := compute.is_nan(values)).as_py():
            values = compute.if_else(is_nan, None, values)

    if column.family == "integer":
        if types.is_integer(kind):
            return values
        if is_number or is_text:
            with suppress(pyarrow.ArrowException):
                return values.cast(pyarrow.int64())
    elif types.is_timestamp(kind):
        if column.family in ("date", "timestamp", "timestamptz"):
            values = compute.local_timestamp(values) if column.family == "date" else values
            return values.cast(pyarrow.timestamp("us"), safe=False)
    elif is_text:
        if column.family not in ("binary", "timestamp"):
            return values
    elif column.family not in ("binary", "json") and (is_number or types.is_date(kind) or kind == "bool"):
        return values
    texts = column_texts(column, values.to_pylist(maps_as_pydicts="lossy"))
    return pyarrow.array(texts, pyarrow.large_string())

"""Python values as the text that either warehouse reads, and the types that they suggest."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple
from uuid import UUID

from ...reporting import TaskError

SUGGESTED_TYPES: dict[type | tuple[type, ...], str] = {  # a subclass comes before its base
    bool: "boolean",
    int: "bigint",
    float: "double precision",
    Decimal: "numeric",
    str: "text",
    datetime: "timestamp",
    date: "date",
    time: "time",
    timedelta: "interval",
    UUID: "uuid",
    bytes: "bytea",
    (Mapping, list, tuple): "json",
}
# A column's family -> the class of value that drivers take for it with no conversion.
NATIVE_CLASSES: dict[str, type] = {
    "boolean": bool,
    "integer": int,
    "double": float,
    "text": str,
    "date": date,
    "timestamp": datetime,
    "timestamptz": datetime,
}
# A column's family -> the classes whose `str` it can read, where that is not most of them.
LEGIBLE_CLASSES: dict[str, set[type]] = {
    "integer": {int},
    "date": {str, date},
    "timestamp": {date},
    "json": {str, int},
    "binary": set(),
}


class MisfitError(TaskError):
    """Names the column and never the value, which may be PII."""

    def __init__(self, column: str, problem: str) -> None:
        super().__init__(f"the column {column} {problem}")


class TargetColumn(NamedTuple):
    name: str
    type: str  # as the warehouse spells it
    family: str  # one of NATIVE_CLASSES, or json, binary, array or other

    def misfit(self, hint: str = "") -> MisfitError:
        return MisfitError(self.name, f"has a value that does not fit its type, {self.type}{hint}")


def plain_value(value: Any) -> Any:
    """Without the wrappers of NumPy, pandas and enums. Each of their ways to say "missing" is None."""
    if type(value).__module__ == "numpy":
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind)
        value = (value.astype(unit) if unit else value).tolist()  # nanoseconds would become an int
    elif isinstance(value, Enum):
        value = value.value
    elif isinstance(value, bytearray | memoryview):
        value = bytes(value)
    is_nan = isinstance(value, float | Decimal | datetime) and value != value
    return None if is_nan or type(value).__name__ == "NAType" else value


def suggested_types(column: str, values: list[Any]) -> set[str]:
    samples = list(dict(zip(map(type, values), values, strict=True)).values())
    if not set(map(type, samples)) <= {NoneType, bool, int, str, date}:  # each value has its own say
        present = (value for value in map(plain_value, values) if value is not None)
        samples = list(
            {(type(value), not getattr(value, "tzinfo", None)): value for value in present}.values()
        )
    return {suggested_type(column, value) for value in samples if value is not None}


def suggested_type(column: str, value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return "timestamptz"
    for classes, name in SUGGESTED_TYPES.items():
        if isinstance(value, classes):
            return name
    raise MisfitError(column, f"holds a Python {type(value).__name__}, which no SQL type stands for")


def is_native(column: TargetColumn, values: list[Any]) -> bool:
    if column.family not in NATIVE_CLASSES or set(map(type, values)) - {
        NATIVE_CLASSES[column.family],
        NoneType,
    }:
        return False
    if column.family in ("timestamp", "timestamptz"):
        zones = map(attrgetter("tzinfo"), filter(None, values))
        return all(zones) if column.family == "timestamptz" else not any(zones)
    return column.family != "double" or not math.isnan(sum(filter(None, values)))


def column_texts(column: TargetColumn, values: list[Any]) -> list[str | None]:
    classes = set(map(type, values))
    present = classes - {NoneType}
    if present <= LEGIBLE_CLASSES.get(column.family, {str, int, float, Decimal, date, datetime, UUID}):
        if present <= {str}:
            return values
        if NoneType in classes:
            texts = [None if value is None else str(value) for value in values]
        else:
            texts = list(map(str, values))
        if not ((float in present and "nan" in texts) or (Decimal in present and "NaN" in texts)):
            return texts
    try:
        return [value_text(column, value) for value in values]
    except (ArithmeticError, TypeError, ValueError):
        raise column.misfit() from None


def value_text(column: TargetColumn, value: Any) -> str | None:
    if type(value) not in (str, bool, int) and (value := plain_value(value)) is None:
        return None
    if column.family == "integer":  # DuckDB would round a fraction, and Postgres refuse 1.0
        number = Decimal(str(value))
        if number != number.to_integral_value() or number.adjusted() > 40:
            raise column.misfit()
        return str(int(number))
    if column.family == "binary":
        return "\\x" + memoryview(value.encode() if isinstance(value, str) else value).hex()
    if column.family == "timestamp":  # Postgres would drop an offset, and not apply it
        with suppress(TypeError, ValueError):
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
    if column.family == "date" and isinstance(value, datetime):
        value = value.date()
    if isinstance(value, str):
        return value
    if column.family == "array" and isinstance(value, list | tuple):
        return array_text(column, value)
    if column.family == "json" or isinstance(value, Mapping | list | tuple):
        return json.dumps(json_ready(column, value), ensure_ascii=False, allow_nan=False)
    return scalar_text(column, value)


def scalar_text(column: TargetColumn, value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    if isinstance(value, str | int | float | Decimal | date | time | UUID):
        return str(value)
    raise column.misfit(f": a Python {type(value).__name__}")


def json_ready(column: TargetColumn, value: Any) -> object:
    value = plain_value(value)
    if isinstance(value, Mapping):
        return {
            scalar_text(column, plain_value(key)): json_ready(column, item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [json_ready(column, item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    return value if isinstance(value, str | int | float | NoneType) else scalar_text(column, value)


def array_text(column: TargetColumn, value: Any) -> str:
    """As Postgres writes an array."""
    value = plain_value(value)
    if isinstance(value, list | tuple):
        return "{" + ",".join(array_text(column, item) for item in value) + "}"
    text = value_text(column, value)
    return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

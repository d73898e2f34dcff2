"""A table whose rows are dataclasses. A field that has no SQL type of its own is stored as JSON."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin, get_type_hints

from ..warehouses.catalog import Kind, Place
from ..warehouses.dialect import Scalar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from ..warehouses.base import Session

Row = TypeVar("Row", bound="DataclassInstance")
SQL_TYPES: dict[object, str] = {
    str: "text",
    int: "bigint",
    float: "double precision",
    bool: "boolean",
    datetime: "timestamptz",
}


@cache
def field_types(row_type: type) -> dict[str, Any]:
    """By field, with no `| None`."""
    return {name: without_none(kind) for name, kind in get_type_hints(row_type).items()}


@cache
def required_fields(row_type: type) -> list[str]:
    """Those with no default, for which NULL is a value."""
    fields = dataclasses.fields(row_type)
    return [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]


def without_none(kind: Any) -> Any:
    if get_origin(kind) is not UnionType:
        return kind
    [other] = (option for option in get_args(kind) if option is not NoneType)
    return other


def is_enum(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Enum)


def decoded(kind: Any, value: Any) -> Any:
    """A value of that type, from what JSON made of it. A field that it lacks gets its default."""
    return None if value is None else decoder(kind)(value)


@cache
def decoder(kind: Any) -> Callable[[Any], Any]:
    """Made once for each type, since a product's receipts hold thousands of values."""
    kind = without_none(kind)
    if is_enum(kind):
        return kind  # type: ignore[no-any-return]
    if kind is datetime:
        return datetime.fromisoformat
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = field_types(kind)
        return lambda value: kind(
            **{name: decoded(fields[name], value[name]) for name in fields if name in value}
        )
    container = get_origin(kind)
    if container not in (dict, list, tuple):
        return as_it_is
    item_kind = get_args(kind)[1 if container is dict else 0]
    if decoder(item_kind) is as_it_is:
        return container  # type: ignore[no-any-return]
    if container is dict:
        return lambda value: {key: decoded(item_kind, item) for key, item in value.items()}
    return lambda value: container(decoded(item_kind, item) for item in value)


def as_it_is(value: Any) -> Any:
    return value


def plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else vars(value)


def stored_value(value: object) -> Scalar:
    return value if isinstance(value, Scalar) else json.dumps(value, default=plain, ensure_ascii=False)


class RecordTable(Generic[Row]):
    def __init__(self, session: "Session", schema: str, name: str, row_type: type[Row]) -> None:
        self.session = session
        self.dialect = session.dialect
        self.place = Place(schema, name)
        self.row_type = row_type
        self.relation = session.relation(schema, name)
        self.types = field_types(row_type)
        self.names = ", ".join(map(self.dialect.quoted, self.types))

    def is_known_to_exist(self) -> bool:
        """With no query. Taking a claim lists the schema's comments, and the session remembers them."""
        return (self.place, "comment") in self.session.memory(self.place.schema)

    def column_types(self) -> dict[str, str]:
        spelled = self.dialect.spelled
        return {name: spelled(SQL_TYPES.get(kind, "text")) for name, kind in self.types.items()}

    def create(self) -> None:
        columns = ", ".join(
            f"{self.dialect.quoted(name)} {kind}" for name, kind in self.column_types().items()
        )
        self.session.execute_all(self.dialect.create_record_table(self.place, columns))

    def add_columns(self) -> None:
        """Those of the fields that are newer than the table."""
        present = self.session.columns(self.relation)
        self.session.execute_all(
            f"alter table {self.relation} add column {self.dialect.quoted(name)} {kind}"
            for name, kind in self.column_types().items()
            if name not in present
        )

    def present_comment(self) -> str:
        return self.session.catalog.relations([self.place])[self.place].comment

    def comment(self, text: str) -> None:
        self.session.execute(self.dialect.comment(Kind.TABLE, self.place, text))

    def read(self, **equal: object) -> list[Row]:
        """The rows whose fields have these values."""
        items = [
            self.dialect.epoch(self.dialect.quoted(name)) if kind is datetime else self.dialect.quoted(name)
            for name, kind in self.types.items()
        ]
        rows = self.session.rows(
            f"select {', '.join(items)} from {self.relation} where {self.conditions(equal)}"
        )
        return [self.row_of(values) for values in rows]

    def distinct(self, name: str) -> set[Any]:
        """The values of one column, but for NULL. The other columns may be those of any format."""
        rows = self.session.rows(f"select distinct {self.dialect.quoted(name)} from {self.relation}")
        return {value for (value,) in rows} - {None}

    def row_of(self, values: tuple[Any, ...]) -> Row:
        fields: dict[str, Any] = dict.fromkeys(required_fields(self.row_type))
        for (name, kind), value in zip(self.types.items(), values, strict=True):
            if value is None:
                continue
            if kind is datetime:
                fields[name] = datetime.fromtimestamp(float(value), UTC)
            elif kind in SQL_TYPES or is_enum(kind):
                fields[name] = decoded(kind, value)
            else:
                fields[name] = decoded(kind, json.loads(value))
        return self.row_type(**fields)

    def insert(self, rows: Iterable[Row]) -> None:
        tuples = [", ".join(self.literal(getattr(row, name)) for name in self.types) for row in rows]
        if tuples:
            self.session.execute(f"insert into {self.relation} ({self.names}) values ({'), ('.join(tuples)})")

    def delete(self, **equal: object) -> None:
        """A list stands for any of its values."""
        self.session.execute(f"delete from {self.relation} where {self.conditions(equal)}")

    def update(self, changes: Mapping[str, object], **equal: object) -> None:
        assignments = ", ".join(
            f"{self.dialect.quoted(name)} = {self.literal(value)}" for name, value in changes.items()
        )
        self.session.execute(f"update {self.relation} set {assignments} where {self.conditions(equal)}")

    def replace(self, rows: Iterable[Row], **equal: object) -> None:
        """Put `rows` in the place of those whose fields have these values."""
        with self.session.transaction():
            self.delete(**equal)
            self.insert(rows)

    def literal(self, value: object) -> str:
        return self.dialect.literal(stored_value(value))

    def conditions(self, equal: Mapping[str, object]) -> str:
        parts = ["true"]
        for name, wanted in equal.items():
            values = wanted if isinstance(wanted, list) else [wanted]
            listed = ", ".join(map(self.literal, values))
            parts.append(f"{self.dialect.quoted(name)} in ({listed or 'null'})")
        return " and ".join(parts)

"""A returned table for a warehouse that is sent its values as text, and has only scalar types for them."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

from ...reporting import TaskError
from ..base import Session
from ..catalog import Place
from .table_load import TableLoad
from .values import TargetColumn, column_texts

SCALAR_TYPE = re.compile(r"[a-z][a-z0-9_ ]*(\(\d+(, ?\d+)?\))?[a-z ]*")
Texts = Sequence[str | None]


class TextLoad(TableLoad):
    families: ClassVar[Mapping[str, str]]  # a pattern of types -> their family

    def __init__(self, session: Session, schema: str, table: str) -> None:
        super().__init__(session, schema, table)
        self.place = Place(schema, table)

    @abstractmethod
    def add_texts(self, columns: Sequence[Texts]) -> None:
        """Binary values are in hex."""

    def old_types(self) -> dict[str, str]:
        columns = self.session.catalog.columns([self.place]).get(self.place, [])
        return {column.name: column.type.name for column in columns}

    def scalar_type(self, name: str, text: str) -> str:
        """The user's text, once it is known to be no more than a type's name."""
        plain = " ".join(text.lower().split())
        if not SCALAR_TYPE.fullmatch(plain):
            raise TaskError(f"the column {name} has the type {text!r}; here it must be a scalar type")
        return plain

    def add_column(self, name: str, type_name: str) -> None:
        families = (family for pattern, family in self.families.items() if re.fullmatch(pattern, type_name))
        self.columns.append(
            TargetColumn(self.session.dialect.typed(name), type_name, next(families, "other"))
        )

    def add_values(self, columns: Sequence[list[Any]]) -> None:
        self.add_legible([column_texts(*pair) for pair in zip(self.columns, columns, strict=True)])

    def add_arrow(self, table: Any) -> None:
        texts = []
        for column, array in zip(self.columns, table.columns, strict=True):
            values = array.to_pylist()
            texts.append(values if column.family == "binary" else column_texts(column, values))
        self.add_legible(texts)

    def add_legible(self, columns: Sequence[Texts]) -> None:
        self.add_texts(
            [
                [None if text is None else legible(column, text) for text in texts]
                for column, texts in zip(self.columns, columns, strict=True)
            ]
        )


def legible(column: TargetColumn, text: str) -> str:
    """A warehouse might cut a long text short, or take a time as local."""
    if column.family == "text" and (size := re.search(r"\d+", column.type)) and len(text) > int(size[0]):
        raise column.misfit()
    if column.family in ("timestamp", "timestamptz"):
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise column.misfit() from None
        if column.family == "timestamptz":
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        return time.isoformat(" ")
    if column.family == "binary":
        return text.removeprefix("\\x")
    if column.family == "double" or column.type == "real":
        return {"inf": "Infinity", "-inf": "-Infinity"}.get(text, text)
    return text

"""What writing a returned table asks of a warehouse."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from ..base import Session
from .values import MisfitError, TargetColumn


class TableLoad(ABC):
    """New rows for one table. It all happens in one transaction, in UTC."""

    def __init__(self, session: Session, schema: str, table: str) -> None:
        self.session = session
        self.schema = schema
        self.table = table
        self.relation = session.relation(schema, table)
        self.columns: list[TargetColumn] = []
        self.opened = ExitStack()  # to be closed before the transaction can end

    @abstractmethod
    def old_types(self) -> dict[str, str]:
        """By column, in the table's order; empty if there is no table yet."""

    @abstractmethod
    def spelled(self, suggested_type: str) -> str:
        """The warehouse's best type for a column that has none declared."""

    @abstractmethod
    def begin(self, types: Mapping[str, str]) -> None:
        """Set `columns`. A type is the user's text, to be parsed before it goes into SQL."""

    @abstractmethod
    def add_values(self, columns: Sequence[list[Any]]) -> None: ...

    @abstractmethod
    def add_arrow(self, table: Any) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Put the new rows in the place of the old."""


def unknown_type(column: str, text: str) -> MisfitError:
    return MisfitError(column, f"has the type {text!r}, which the warehouse does not know")

"""A table that was returned as dicts."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from ...reporting import TaskError
from .table_load import TableLoad
from .values import MisfitError, suggested_types

ROWS_A_BATCH = 10_000


class ReturnedRows:
    """One batch of them at a time."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self.rows = iter(rows)
        self.batch: list[Any] = []
        self.names: dict[str, str] = {}  # lower-case name -> key, of all that have been seen

    def advance(self) -> int:
        # Each row is copied as it comes, since a generator may fill one dict again and again.
        rows = islice(self.rows, ROWS_A_BATCH)
        self.batch = [row.copy() if type(row) is dict else row_as_dict(row) for row in rows]
        if set().union(*self.batch).difference(self.names.values()):
            for key in dict.fromkeys(chain.from_iterable(self.batch)):
                if not isinstance(key, str):
                    raise TaskError(f"a row has a key of type {type(key).__name__}; keys are column names")
                if self.names.setdefault(key.lower(), key) != key:
                    raise MisfitError(key, f"is also spelled {self.names[key.lower()]}")
        return len(self.batch)

    def values(self, column: str) -> list[Any]:
        key = self.names.get(column.lower())
        try:
            return list(map(itemgetter(key), self.batch))
        except KeyError:
            return [row.get(key) for row in self.batch]

    def types(self, column: str) -> set[str]:
        return suggested_types(column, self.values(column))

    def add_to(self, load: TableLoad) -> None:
        load.add_values([self.values(column.name) for column in load.columns])


def row_as_dict(row: object) -> dict[Any, Any]:
    if not isinstance(row, Mapping):
        raise TaskError(f"a row is a {type(row).__name__}; each must be a dict from column to value")
    return dict(row)

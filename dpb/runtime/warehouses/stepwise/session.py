"""A connection on which each statement commits at once."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from ..base import BATCH_ROWS, Session
from ..catalog import Place
from .catalog import ListedCatalog
from .claims import WRITER
from .dialect import StepwiseDialect
from .store import StepwiseStore

if TYPE_CHECKING:
    from .warehouse import StepwiseWarehouse


class StepwiseSession(Session):
    store_type = StepwiseStore
    dialect: StepwiseDialect
    catalog: ListedCatalog

    def __init__(self, cursor: Any, warehouse: "StepwiseWarehouse") -> None:
        self.warehouse = warehouse
        self.turns: ExitStack | None = None
        super().__init__(cursor, warehouse.error)

    @abstractmethod
    def ask_identity(self) -> tuple[str, str]:
        """The database, and who owns what the session makes."""

    def clone(self, source: Place, clone: Place, comment: str) -> bool:
        """Copy a table without reading its rows, if the warehouse can. Says whether it did."""
        return False

    def as_driver_errors(self) -> AbstractContextManager[None]:
        """For a driver that raises others than `self.error`."""
        return nullcontext()

    def identity(self) -> tuple[str, str]:
        if not self.warehouse.identity:
            self.warehouse.identity = self.ask_identity()
        return self.warehouse.identity

    def clock(self) -> float:
        """The server's time, on which all runs agree."""
        if self.warehouse.clock_offset is None:
            server_time = float(self.value(f"select {self.dialect.epoch('current_timestamp')}"))
            self.warehouse.clock_offset = server_time - time.time()
        return time.time() + self.warehouse.clock_offset

    def execute(self, sql: str) -> None:
        self.rows(sql)  # a statement may not have ended until its last row is fetched

    def execute_all(self, statements: Iterable[str]) -> None:
        for statement in statements:
            self.execute(statement)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(self.stream(sql))

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with self.as_driver_errors():
            self.cursor.execute(sql)
            while batch := self.cursor.fetchmany(BATCH_ROWS):
                yield from map(tuple, batch)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """It undoes nothing, and only bounds the turns that are taken within it."""
        if self.turns is not None:
            yield
            return
        try:
            with ExitStack() as self.turns:
                yield
        finally:
            self.turns = None

    def with_settings(self, settings: Mapping[str, str]) -> AbstractContextManager[object]:
        return nullcontext()

    def take_turn(self, schema: str) -> None:
        assert self.turns is not None
        self.turns.enter_context(self.warehouse.claimed(schema, WRITER))

    def memory(self, schema: str) -> dict[object, Any]:
        claim = self.warehouse.claims.get(schema, {}).get(WRITER)
        return claim.memory if claim else {}

    def ensure_schema(self, schema: str) -> None:
        if not self.catalog.schemas([schema]):
            self.execute(f"create schema if not exists {self.relation(schema)}")

    def can_hold(self, view: Place) -> bool:
        return self.is_readable(view)

"""What the steps ask of a warehouse: its sessions and its locks.

A session brings the rest: the `Dialect`, the `Catalog` and the `Store`.
"""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from ..quoting import sql_name
from ..reporting import Log, TaskError, first_line
from .catalog import Catalog, Place, Privilege
from .dialect import Dialect
from .store import Store

if TYPE_CHECKING:
    from .loading.table_load import TableLoad
    from .watching import Watcher

BATCH_ROWS = 10_000
SECONDS_IN = {"s": 1, "m": 60, "h": 3600}


class BlockedError(TaskError):
    """Someone's open transaction kept a change from getting its locks."""


class LostLockError(TaskError):
    """Another run may have the product by now."""


class Finding(NamedTuple):
    subject: str
    text: str
    is_sound: bool = True


class Session(ABC):
    """One connection, in autocommit."""

    dialect_type: ClassVar[type[Dialect]]
    catalog_type: ClassVar[type[Catalog]]
    store_type: ClassVar[type[Store]]
    begin: ClassVar[str] = "begin"

    def __init__(self, cursor: Any, error: type[Exception]) -> None:
        self.cursor = cursor
        self.error = error  # what the driver raises
        self.is_in_transaction = False
        database, user = self.identity()
        self.database: str = database
        self.user: str = user
        self.dialect = self.dialect_type(database)
        self.catalog = self.catalog_type(self)

    def identity(self) -> tuple[str, str]:
        """The database and the user."""
        [(database, user)] = self.rows("select current_database(), current_user")
        return database, user

    def store(self, home: str, mark: str) -> Store:
        return self.store_type(self, home, mark)

    def execute(self, sql: str) -> None:
        self.cursor.execute(sql)

    def execute_all(self, statements: Iterable[str]) -> None:
        if script := ";\n".join(statements):
            self.execute(script)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        self.execute(sql)
        return list(self.cursor.fetchall()) if self.cursor.description else []

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """The rows, a batch in memory at a time. The session can do nothing else meanwhile."""
        self.execute(sql)
        while batch := self.cursor.fetchmany(BATCH_ROWS):
            yield from batch

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def relation(self, *parts: str) -> str:
        return self.dialect.relation(Place(*parts))

    def columns(self, relation: str) -> list[str]:
        self.rows(f"select * from {relation} limit 0")
        return self.result_columns()

    def result_columns(self) -> list[str]:
        """Of the last query."""
        return [self.dialect.from_stored(column[0]) for column in self.cursor.description]

    def mistake_in(self, query: str) -> str | None:
        """What is wrong with a query, whatever its rows. Not within a transaction, which this could end."""
        try:
            self.rows(f"select * from ({query}\n) as tried limit 0")
        except self.error as error:
            if self.is_interruption(error):
                raise
            return first_line(error)
        return None

    def is_readable(self, place: Place) -> bool:
        return not self.mistake_in(f"select * from {self.dialect.relation(place)}")

    def without_values(self, query: str, error: Exception) -> str:
        """Why a query failed. An error that comes from a row may quote it; one with no row read cannot."""
        if self.is_interruption(error):
            return first_line(error)
        if self.is_in_transaction:  # which the error has ended
            return self.withheld(error)
        return self.mistake_in(query) or self.withheld(error)

    def withheld(self, error: Exception) -> str:
        return f"{type(error).__name__} while reading the rows (the message is withheld: it may quote one)"

    @abstractmethod
    def is_interruption(self, error: Exception) -> bool:
        """Whether the error is about the server or the connection, and so quotes no row."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within another, this is part of that one."""
        if self.is_in_transaction:
            yield
            return
        self.execute(self.begin)
        self.is_in_transaction = True
        try:
            yield
        except Exception:
            with suppress(self.error):  # a lost connection has rolled back, and the first error says why
                self.execute("rollback")
            raise
        finally:
            self.is_in_transaction = False
        self.execute("commit")

    @abstractmethod
    def with_settings(self, settings: Mapping[str, str]) -> AbstractContextManager[object]:
        """A transaction, or a part of one, under these session settings."""

    def insert_secret(self, table: str) -> None:
        """Add a row of random text to a table of one column. It is in no statement, which may be logged."""
        self.execute(f"insert into {table} select {self.dialect.macro('random_key')}")

    def can_hold(self, view: Place) -> bool:
        """Within a transaction: whether this role can read the view, which then stays until that ends."""
        return bool(self.catalog.relations([view]))

    def can_replace_view(self, view: Place, query: str) -> bool:
        """Whether `create or replace` would take this query."""
        return True

    def take_turn(self, schema: str) -> None:  # noqa: B027 (with one writer there is nothing to do)
        """Keep other tasks from setting up this schema until the transaction ends."""

    def memory(self, schema: str) -> dict[object, Any]:
        """Where what was read from a product's records can stay, for as long as no one else can write."""
        return {}

    def change(self, statements: Sequence[str], locks: Collection[Place], patience: float) -> None:
        """Run statements that lock readers out of `locks`, or raise `BlockedError` and change nothing."""
        self.execute_all(statements)

    def change_grants(self, revoked: Sequence[Privilege], granted: Sequence[Privilege]) -> None:
        statements = [self.dialect.revoke(place, role) for place, role in revoked]
        statements += [self.dialect.grant(place, role) for place, role in granted if role]
        self.execute_all(statements)

    def create_schema(self, schema: str, comment: str) -> None:
        self.execute_all(self.dialect.create_schema(schema, comment))

    def ensure_schema(self, schema: str) -> None:
        with self.transaction():
            self.take_turn(schema)
            found = self.catalog.schemas([schema]).get(schema)
            if not found:
                self.execute(f"create schema {self.relation(schema)}")
            elif not found.is_owned:
                raise NotOwnerError(schema, found.owner, self.user)


class NotOwnerError(TaskError):
    def __init__(self, schema: str, owner: str, user: str) -> None:
        super().__init__(f"the schema {schema} belongs to {owner}, and this run is by {user}")
        self.remedy = f"grant {plain_name(owner)} to {plain_name(user)}"


def plain_name(name: str) -> str:
    return name if name.isidentifier() and name.islower() else sql_name(name)


def seconds_from_environment(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    with suppress(ValueError):
        seconds = float(text[:-1]) * SECONDS_IN[text[-1]] if text[-1] in SECONDS_IN else float(text)
        if 0 <= seconds < math.inf:
            return seconds
    raise TaskError(f"{variable} must be a time such as 20, 90s or 5m, not {text!r}")


class Warehouse(ABC):
    dialect_type: ClassVar[type[Dialect]]
    tasks_at_once: ClassVar[int]
    url_schemes: ClassVar[tuple[str, ...]]
    url_form: ClassVar[str]  # for a message
    offline_profile: ClassVar[Mapping[str, Any]] = {}  # what `dbt parse` demands of a profile
    forkable_modules: ClassVar[tuple[str, ...]] = ()  # of its driver, which a parent of tasks may import
    error: type[Exception]  # what the driver raises
    dbt_folder: Path | None = None  # from which a dbt view may name files
    dbt_program: str | None = None  # whose environment may have another version of the driver

    @classmethod
    @abstractmethod
    def from_url(cls, url: str, log: Log) -> Self: ...

    @classmethod
    @abstractmethod
    def from_hook(cls, hook: Any, log: Log) -> Self:
        """From the hook of an Airflow connection."""

    @classmethod
    @abstractmethod
    def url_from_profile(cls, output: Mapping[str, Any], project_dir: Path) -> str:
        """The connection that this target of a dbt profile has."""

    def file(self) -> str | None:
        """Its path, if it is a file, which takes one session at a time."""
        return None

    def exists(self) -> bool:
        """False if connecting would create it."""
        return True

    @abstractmethod
    def connect(self) -> Any:
        """A new DB-API connection."""

    @abstractmethod
    def session(self) -> AbstractContextManager[Session]: ...

    def read_session(self) -> AbstractContextManager[Session]:
        """A session that is no task's, and needs no lock on a product."""
        return self.session()

    @abstractmethod
    def write_lock(self, home: str, task: str | None) -> AbstractContextManager[tuple[int, ...]]:
        """Wait until a task of the product may write; `None` is publishing, which excludes them all.

        Yields the file descriptors that a child process must hold on to.
        """

    @abstractmethod
    def whole_run(self, home: str) -> AbstractContextManager[object]:
        """What an orchestrator's one-run-at-a-time is for runs that have none."""

    def dbt_turn(self, is_alone: bool) -> AbstractContextManager[object]:
        """Wait until no other product's dbt runs alone, and with `is_alone`, until none runs at all."""
        return nullcontext()

    def require_locks(self, session: Session, home: str) -> None:  # noqa: B027 (a file's cannot be lost)
        """Raise if a lock that this run took on the product is gone, since another run may then have it."""

    @abstractmethod
    def table_load(self, session: Session, schema: str, table: str) -> "TableLoad":
        """What writes the table that a build function returned."""

    @abstractmethod
    def watcher(self, session: Session, home: str) -> "Watcher":
        """What tells a retry or the cache whether a relation has changed."""

    def findings(self, session: Session) -> list[Finding]:
        """What `dpb doctor` says of the server, and of the way to it."""
        return []

    @abstractmethod
    def dbt_output(self, session: Session) -> dict[str, Any]:
        """The same connection, as a dbt profile has it."""

    @abstractmethod
    def mismatch(
        self,
        session: Session,
        dbt_target: Mapping[str, str],
        replaced: Sequence[Sequence[str]],
    ) -> str | None:
        """Say how dbt's target differs from this warehouse, given the tables that dbt just `replaced`."""


@contextmanager
def named_errors(warehouse: Warehouse | None, what: str) -> Iterator[None]:
    errors = (warehouse.error,) if warehouse else ()
    try:
        yield
    except errors as error:
        raise TaskError(f"the warehouse stopped {what}: {error}") from error

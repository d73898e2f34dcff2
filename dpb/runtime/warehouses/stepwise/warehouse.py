"""Connecting by the keys of a dbt profile, and locking by claims."""

import pkgutil
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from ...reporting import Log, TaskError
from ..base import Session, Warehouse
from ..catalog import Place
from ..loading.text_load import TextLoad
from ..watching import Watcher
from .claims import WRITER, Claim
from .profiles import Profile, UrlForm, present
from .session import StepwiseSession
from .watching import BlindWatcher


class StepwiseWarehouse(Warehouse):
    session_type: ClassVar[type[StepwiseSession]]
    url: ClassVar[UrlForm]
    driver_error: ClassVar[str]  # by name, since the driver is imported only where it is used
    connection_type: ClassVar[str]  # in Airflow
    load_type: ClassVar[type[TextLoad]]
    watcher_type: ClassVar[type[Watcher]] = BlindWatcher

    tasks_at_once = 1  # since a record is replaced whole
    # By product and purpose: those that this process holds. A forked task inherits those of its run.
    claims: ClassVar[dict[str, dict[str, Claim]]] = {}

    def __init__(self, profile: Profile, log: Log, hook: Any = None) -> None:
        self.profile = profile
        self.log = log
        self.hook = hook
        self.error = pkgutil.resolve_name(self.driver_error)
        self.clock_offset: float | None = None
        self.identity: tuple[str, str] | None = None  # of all its sessions

    @staticmethod
    @abstractmethod
    def completed(profile: Profile) -> Profile:
        """What a URL says, with its defaults. Raises if dpb cannot log in so."""

    @staticmethod
    @abstractmethod
    def profile_from_hook(hook: Any) -> Profile:
        """A key may have no value."""

    @abstractmethod
    def log_in(self) -> Any:
        """A new DB-API connection, made from the profile as dbt makes its own."""

    @classmethod
    def from_url(cls, url: str, log: Log) -> Self:
        return cls(cls.completed(cls.url.read(url)), log)

    @classmethod
    def from_hook(cls, hook: Any, log: Log) -> Self:
        if hook.conn_type != cls.connection_type:
            raise TaskError(
                f"this DAG needs a connection of the type {cls.connection_type}, and has {hook.conn_type}"
            )
        return cls(present(cls.profile_from_hook(hook)), log, hook)

    @classmethod
    def url_from_profile(cls, output: Mapping[str, Any], project_dir: Path) -> str:
        return cls.url.written(output, project_dir)

    def connect(self) -> Any:
        return self.hook.get_conn() if self.hook else self.log_in()

    @contextmanager
    def session(self) -> Iterator[StepwiseSession]:
        with closing(self.connect()) as connection:
            yield self.session_type(connection.cursor(), self)

    def table_load(self, session: Session, schema: str, table: str) -> TextLoad:
        return self.load_type(session, schema, table)

    def watcher(self, session: Session, home: str) -> Watcher:
        return self.watcher_type(session, self.error)

    def dbt_output(self, session: Session) -> dict[str, Any]:
        return {"type": self.dialect_type.name, **self.profile}

    def mismatch(
        self, session: Session, dbt_target: Mapping[str, str], replaced: Sequence[Sequence[str]]
    ) -> str | None:
        is_same_database = dbt_target["database"].strip('"').lower() == session.database.lower()
        if dbt_target["type"] != self.dialect_type.name or not is_same_database:
            return f"dbt wrote to {dbt_target['database']}, and the connection is to {session.database}"
        if replaced and not session.catalog.existing([Place(*replaced[0])]):
            return f"dbt has just built {'.'.join(replaced[0])}, but not where the connection looks"
        return None

    # Locks

    def write_lock(self, home: str, task: str | None) -> AbstractContextManager[tuple[int, ...]]:
        return self.claimed(home, WRITER, is_publisher=task is None)

    def whole_run(self, home: str) -> AbstractContextManager[object]:
        return self.claimed(home, "run")

    @contextmanager
    def claimed(self, home: str, purpose: str, is_publisher: bool = False) -> Iterator[tuple[int, ...]]:
        claims = self.claims.setdefault(home, {})
        if purpose in claims:
            yield ()
            return
        claim = Claim(self, home, purpose, is_publisher)
        with claim.held():
            claims[purpose] = claim
            try:
                yield ()
            finally:
                del claims[purpose]

    def require_locks(self, session: Session, home: str) -> None:
        assert isinstance(session, StepwiseSession)
        if claims := self.claims.get(home):
            comments = session.catalog.comments_in(home)
            for claim in claims.values():
                claim.require(comments, session.clock())

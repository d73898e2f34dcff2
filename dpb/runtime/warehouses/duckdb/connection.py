"""DuckDB: one file, and one writer at a time."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ...dbt_project.surroundings import installed_version
from ...quoting import sql_name, sql_text
from ...reporting import Log, TaskError
from ..base import Finding, Session, Warehouse, seconds_from_environment
from .catalog import DuckDBCatalog
from .dialect import DuckDBDialect
from .profile import apply_settings, split_url, url_from_profile
from .storage import create_file
from .store import DuckDBStore
from .watching import DuckDBWatcher

if TYPE_CHECKING:
    from ..loading.table_load import TableLoad


class DuckDBSession(Session):
    dialect_type = DuckDBDialect
    catalog_type = DuckDBCatalog
    store_type = DuckDBStore

    def is_interruption(self, error: Exception) -> bool:
        import duckdb

        return isinstance(
            error, duckdb.OutOfMemoryException | duckdb.ConnectionException | duckdb.InterruptException
        )

    @contextmanager
    def with_settings(self, settings: Mapping[str, str]) -> Iterator[None]:
        """They stay until the session ends."""
        self.execute_all(f"set {sql_name(name)} = {sql_text(value)}" for name, value in settings.items())
        with self.transaction():
            yield


class DuckDB(Warehouse):
    dialect_type = DuckDBDialect
    tasks_at_once = 1
    url_schemes = ("duckdb",)
    url_form = "duckdb:PATH"
    url_from_profile = staticmethod(url_from_profile)

    def __init__(
        self, path: str, open_file: Callable[[], Any], log: Log, settings: Mapping[str, Any]
    ) -> None:
        import duckdb

        if not path or path.startswith((":memory:", "md:", "motherduck:")):
            raise TaskError("the DuckDB connection needs the path of a file, or the views would vanish")
        self.path = Path(path).resolve()
        if not self.path.parent.is_dir():
            raise TaskError(f"the folder of the DuckDB file {self.path} does not exist")
        self.open_file = open_file
        self.log = log
        self.settings = settings
        self.error = duckdb.Error

    @classmethod
    def from_url(cls, url: str, log: Log) -> Self:
        import duckdb

        if not url.startswith("duckdb:"):
            raise TaskError("this file was generated for DuckDB, so its connection must be duckdb:PATH")
        path, settings = split_url(url)
        path = os.path.expanduser(path)  # noqa: PTH111 (Path makes "" into ".")
        absolute = Path(path).absolute()  # build code may change the working directory
        return cls(path, lambda: duckdb.connect(absolute), log, settings)

    @classmethod
    def from_hook(cls, hook: Any, log: Log) -> Self:
        if hook.conn_type != "duckdb":
            raise TaskError(f"this DAG was generated for DuckDB, but its connection is {hook.conn_type}")
        return cls(hook.get_database(), hook.get_conn, log, hook.settings)

    def file(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def connect(self) -> Any:
        patience = seconds_from_environment("DPB_DUCKDB_WAIT", 60)
        deadline = None
        while True:
            try:
                if self.dbt_program and not self.path.exists():
                    create_file(self.path, installed_version(self.dbt_program, "duckdb"))
                connection = self.open_file()
                connection.execute(f"set file_search_path = {sql_text(str(self.dbt_folder or ''))}")
                self.settings = apply_settings(connection, self.settings, self.log)
                return connection
            except self.error as error:
                if "Could not set lock" not in str(error):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + patience
                    self.log.warning(f"another program has {self.path} open; waiting up to {patience:g} s")
                if time.monotonic() > deadline:
                    raise TaskError(
                        f"another program still has {self.path} open after {patience:g} s; "
                        f"close it and run again. DuckDB says: {error}"
                    ) from None
                time.sleep(0.2)

    @contextmanager
    def session(self) -> Iterator[Session]:
        with closing(self.connect()) as connection:
            yield DuckDBSession(connection, self.error)

    @contextmanager
    def read_session(self) -> Iterator[Session]:
        with self.write_lock("", None), self.session() as session:
            yield session

    def write_lock(self, home: str, task: str | None) -> AbstractContextManager[tuple[int, ...]]:
        return self.locked("writer", f"another task to finish with {self.path.name}")

    def whole_run(self, home: str) -> AbstractContextManager[object]:
        return self.locked(home, "another run of this product")

    @contextmanager
    def locked(self, name: str, rival: str) -> Iterator[tuple[int, ...]]:
        folder = Path(f"{self.path}.locks")
        if not folder.is_dir():
            folder.mkdir(exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        # flock belongs to the open file, so a dbt that inherits it holds the turn even if we are killed.
        lock = os.open(folder / name, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.log.info(f"waiting for {rival}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield (lock,)
        finally:
            os.close(lock)

    def table_load(self, session: Session, schema: str, table: str) -> "TableLoad":
        from .loading import DuckDBLoad  # only for: build_table

        return DuckDBLoad(session, schema, table)

    def watcher(self, session: Session, home: str) -> DuckDBWatcher:
        return DuckDBWatcher(session, self.error, self.dbt_folder or Path())

    def findings(self, session: Session) -> list[Finding]:
        version = session.value("select version()").removeprefix("v")
        return [Finding("server", f"DuckDB {version}, in {self.path}")]

    def dbt_output(self, session: Session) -> dict[str, Any]:
        return {"type": "duckdb", "path": str(self.path), "settings": self.settings}

    def mismatch(
        self,
        session: Session,
        dbt_target: Mapping[str, str],
        replaced: Sequence[Sequence[str]],
    ) -> str | None:
        theirs = dbt_target["path"]
        if theirs and Path(self.dbt_folder or "", Path(theirs).expanduser()).resolve() == self.path:
            return None
        return f"dbt wrote to {theirs or dbt_target['type']}, and the connection is to {self.path}"

"""Postgres: many writers, who take turns on advisory locks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ...quoting import sql_name, sql_text
from ...reporting import Log, TaskError
from ..base import Finding, LostLockError, Session, Warehouse
from .dialect import PostgresDialect
from .findings import findings
from .profile import profile_from_session, url_from_profile
from .session import PostgresSession
from .watching import PostgresWatcher

if TYPE_CHECKING:
    from ..loading.table_load import TableLoad

# Has the server drop a query whose task was killed or timed out.
WATCH_FOR_LOST_CLIENT = "set client_connection_check_interval = '1s'"
# A lock lasts as long as its transaction, which no timeout may end.
NO_TIMEOUTS = """
select set_config(name, '0', true) from pg_settings
where name in ('idle_in_transaction_session_timeout', 'transaction_timeout',
               'lock_timeout', 'statement_timeout')
"""


def with_psycopg_3(connection: Any) -> Any:
    """On Airflow 3.0, and with older providers, the hook connects with psycopg2."""
    import psycopg

    if isinstance(connection, psycopg.Connection):
        return connection
    with closing(connection):
        return psycopg.connect(connection.dsn, password=connection.info.password)


class Postgres(Warehouse):
    dialect_type = PostgresDialect
    tasks_at_once = 4
    url_schemes = ("postgresql", "postgres")
    url_form = "postgresql://..."
    url_from_profile = staticmethod(url_from_profile)
    offline_profile = MappingProxyType(
        {"host": "", "port": 5432, "user": "", "password": "", "dbname": "warehouse"}
    )
    forkable_modules = ("psycopg",)
    # By product: the server processes that hold its locks for us. A forked task inherits those of its run.
    lock_holders: ClassVar[dict[str, set[int]]] = {}

    def __init__(self, open_connection: Callable[[], Any], log: Log) -> None:
        import psycopg

        self.open_connection = open_connection
        self.log = log
        self.error = psycopg.Error
        self.first_transaction = 0

    @classmethod
    def from_url(cls, url: str, log: Log) -> Self:
        import psycopg

        if not url.startswith(("postgresql://", "postgres://")):
            raise TaskError(
                "this file was generated for Postgres, so its connection must be postgresql://..."
            )
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # whose message may quote the password
            raise TaskError("the connection is no valid URL; percent-encode the user and password") from None
        return cls(lambda: psycopg.connect(url, fallback_application_name="dpb"), log)

    @classmethod
    def from_hook(cls, hook: Any, log: Log) -> Self:
        if hook.conn_type != "postgres":
            raise TaskError(f"this DAG was generated for Postgres, but its connection is {hook.conn_type}")
        return cls(lambda: with_psycopg_3(hook.get_conn()), log)

    def connect(self) -> Any:
        connection = self.open_connection()
        with suppress(self.error), connection.transaction():  # as before Postgres 14, or on Windows
            connection.execute(WATCH_FOR_LOST_CLIENT)
        return connection

    @contextmanager
    def session(self) -> Iterator[Session]:
        from psycopg.rows import tuple_row

        with closing(self.connect()) as connection:
            connection.autocommit = True
            connection.prepare_threshold = None
            session = PostgresSession(connection.cursor(row_factory=tuple_row), self.error)
            if connection.info.parameter_status("standard_conforming_strings") != "on":
                session.execute("set standard_conforming_strings = on")
            yield session

    def write_lock(self, home: str, task: str | None) -> AbstractContextManager[tuple[int, ...]]:
        if task:
            return self.locked(home, {f"dpb {home}": "_shared", f"dpb {home} {task}": ""})
        return self.locked(home, {f"dpb {home}": ""})

    def whole_run(self, home: str) -> AbstractContextManager[object]:
        return self.locked(home, {f"dpb run {home}": ""})

    @contextmanager
    def dbt_turn(self, is_alone: bool) -> Iterator[None]:
        with self.session() as session:
            locks = {"dpb dbt": "" if is_alone else "_shared"}
            self.take_locks(session, locks, "another product's dbt, for its hooks")
            yield

    def take_locks(self, session: Session, locks: Mapping[str, str], holder: str) -> None:
        """Advisory locks, in a transaction that does nothing else: even a pooler ends them with us."""
        session.execute(f"{session.begin}; {NO_TIMEOUTS}")
        for name, kind in locks.items():
            key = f"hashtextextended({sql_text(name)}, 0)"
            if not session.value(f"select pg_try_advisory_xact_lock{kind}({key})"):
                self.log.info(f"waiting for {holder}")
                session.execute(f"select pg_advisory_xact_lock{kind}({key})")

    @contextmanager
    def locked(self, home: str, locks: Mapping[str, str]) -> Iterator[tuple[int, ...]]:
        with self.session() as session:
            self.first_transaction = session.value("select txid_current() % 4294967296")
            self.take_locks(session, locks, "another run of this product")
            holder = session.value("select pg_backend_pid()")
            self.lock_holders.setdefault(home, set()).add(holder)
            try:
                yield ()
            finally:
                self.lock_holders[home].discard(holder)
                with suppress(self.error):
                    session.execute("rollback")

    def require_locks(self, session: Session, home: str) -> None:
        holding = session.rows("select distinct pid from pg_locks where locktype = 'advisory' and granted")
        if not self.lock_holders.get(home, set()) <= {pid for (pid,) in holding}:
            raise LostLockError(
                "this run has lost its lock on the product, since the server ended that session; run it again"
            )

    def table_load(self, session: Session, schema: str, table: str) -> "TableLoad":
        from .loading import PostgresLoad  # only for: build_table

        return PostgresLoad(session, schema, table)

    def watcher(self, session: Session, home: str) -> PostgresWatcher:
        return PostgresWatcher(session, self.error)

    def findings(self, session: Session) -> list[Finding]:
        return findings(session)

    def dbt_output(self, session: Session) -> dict[str, Any]:
        return profile_from_session(session)

    def mismatch(
        self,
        session: Session,
        dbt_target: Mapping[str, str],
        replaced: Sequence[Sequence[str]],
    ) -> str | None:
        if dbt_target["type"] != "postgres" or dbt_target["database"] != session.database:
            return f"dbt wrote to {dbt_target['database']}, and the connection is to {session.database}"
        # Two servers may each have a database of that name, and one server may go by many names.
        if replaced:
            names = ", ".join(f"to_regclass({sql_text(sql_name(*place))})" for place in replaced[:100])
            since = f"age('{self.first_transaction}'::xid)"
            if not session.rows(f"select 1 from pg_class where oid in ({names}) and age(xmin) <= {since}"):
                return f"dbt has just built {'.'.join(replaced[0])}, but not on the connection's server"
        return None

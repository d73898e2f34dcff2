"""Running a product's tests and rules on its new copies, so that the rows published are the rows tested.

Someone may have written to a table since its checks, and a view gives other rows each time that it is read.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ..audits import Audit
from ..dbt.copy_tests import test_with_dbt
from ..product import AuditSpec
from ..records.tables import Build, RecordedTest, Records
from ..reporting import TaskError, counted
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Kind, Place
from ..warehouses.copy import Copy
from ..warehouses.dialect import shortened
from ..warehouses.grants import give_to
from ..warehouses.store import Load
from ..warehouses.watching import Unsure
from .request import Mode, Request

TESTS_A_QUERY = 25  # Trino allows a query 150 stages


def signature_of(session: Session, run: Run, place: Place) -> str | None:
    """Changes with any write to the table. None if it is no plain table."""
    relation = session.catalog.relations([place]).get(place)
    if relation and relation.kind == Kind.TABLE:
        with suppress(Unsure):
            watcher = run.warehouse.watcher(session, run.product["dpb_schema"])
            return watcher.signature(session.dialect.relation(place))
    return None


def signature_for_checks(session: Session, run: Run, build: Build) -> str | None:
    """Taken before a table's checks, it spares its copy from being checked again."""
    is_published = build.table_name in run.tasks.published_tables
    is_checked = build.table_name in run.product["checked_by"]
    return signature_of(session, run, build.place) if is_published and is_checked else None


@dataclass
class CopyTests:
    """The checks whose failure would stop a publish."""

    run: Run
    request: Request
    builds: Mapping[str, Build]
    tests: list[RecordedTest]  # which dpb's own session can run
    dbt_tests: list[RecordedTest]  # which need a secret, a plugin or a privilege that only dbt has
    audits: list[AuditSpec]
    untested: set[str]  # the tables whose copies may hold rows that no check saw

    @classmethod
    def of(
        cls, session: Session, run: Run, request: Request, builds: Mapping[str, Build], loads: Sequence[Load]
    ) -> "CopyTests":
        found = cls(run, request, builds, [], [], [], {load.copy.table for load in loads})
        if request.mode != Mode.PUBLISH or not loads:
            return found
        recorded = Records(session, request.home).tests.read(task=list(run.tasks.dbt))
        tests = [test for test in found.due(recorded) if test.relations.keys() <= builds.keys()]
        runnable = cleared_together(session, tests, lambda test: test.sql, "limit 0")
        for test in tests:
            can_run = test.test_id in runnable or found.can_run(session, test)
            (found.tests if can_run else found.dbt_tests).append(test)
        for spec in run.tasks.audits.values():
            if rules := [rule for rule in spec["rules"] if rule["severity"] == "error"]:
                found.audits.append(spec | {"rules": rules})
        return found

    def settings(self, test: RecordedTest) -> Mapping[str, str]:
        return {
            key: value
            for table in test.relations
            for key, value in self.builds[table].session_settings.items()
        }

    def can_run(self, session: Session, test: RecordedTest) -> bool:
        if not test.sql:
            return False
        try:
            with session.with_settings(self.settings(test)):
                session.execute(f"select * from ({test.sql}\n) as tried limit 0")
        except session.error as error:
            if session.is_interruption(error):
                raise
            return False
        return True

    def note_copy(self, session: Session, copy: Copy) -> None:
        """A copy needs no test if its table is still as it was before its checks."""
        build = self.builds[copy.table]
        if not build.signature or signature_of(session, self.run, build.place) != build.signature:
            return
        # Or a row came and went while the copy was made.
        if session.value(f"select count(*) from {session.dialect.relation(build.place)}") == copy.rows:
            self.untested.discard(copy.table)

    def due(self, tests: Sequence[RecordedTest]) -> list[RecordedTest]:
        return [test for test in tests if self.untested & test.relations.keys()]

    def due_audits(self) -> Iterator[AuditSpec]:
        for audit in self.audits:
            rules = [rule for rule in audit["rules"] if self.untested & {audit["table"], rule.get("to")}]
            if rules:
                yield audit | {"rules": rules}

    def run_here(self, session: Session, copies: Mapping[str, Copy]) -> None:
        """Within the transaction that publishes."""
        tests = self.due(self.tests)
        audits = list(self.due_audits())
        tables = {table for test in tests for table in test.relations}
        tables |= {rule.get("to", audit["table"]) for audit in audits for rule in audit["rules"]}
        tables |= {audit["table"] for audit in audits}
        with self.views_of(session, {table: copies[table] for table in tables & copies.keys()}) as places:
            relations = {table: session.dialect.relation(place) for table, place in places.items()}
            passed = cleared_together(
                session, tests, lambda test: on_copies(test, relations), "where should_error"
            )
            others = [test for test in tests if test.test_id not in passed]
            failures = [failure for test in others if (failure := self.failure_of(session, test, relations))]
            for audit in audits:
                failures += Audit(audit, self.run, session, relations).findings().failures
            refuse(self.run, failures)

    def failure_of(self, session: Session, test: RecordedTest, relations: Mapping[str, str]) -> str | None:
        try:
            with session.with_settings(self.settings(test)):
                [(failures, is_error)] = session.rows(on_copies(test, relations))
        except session.error as error:
            if session.is_interruption(error):
                raise
            raise TaskError(f"{test.name} could not run on the copy: {session.withheld(error)}") from None
        return f"{test.name} is broken by {counted(int(failures), 'row')}" if is_error else None

    def run_with_dbt(self, copies: Mapping[str, Copy], lock: Sequence[int]) -> None:
        """On copies that are committed, with no session open."""
        if not (tests := self.due(self.dbt_tests)):
            return
        self.run.log.info(
            f"dbt runs {counted(len(tests), 'test')} on the copies, since dpb's own session cannot"
        )
        read = {table: copies[table] for test in tests for table in test.relations if table in copies}
        with self.run.warehouse.session() as session, session.transaction():
            places = self.create_views(session, read)
            give_to(session, list(places.values()), self.request.own_role)
        try:
            refuse(self.run, test_with_dbt(self.run, tests, places, lock))
        finally:
            with self.run.warehouse.session() as session:
                session.execute_all(session.dialect.drop(Kind.VIEW, place) for place in places.values())

    @contextmanager
    def views_of(self, session: Session, copies: Mapping[str, Copy]) -> Iterator[dict[str, Place]]:
        places = self.create_views(session, copies)
        yield places
        session.execute_all(session.dialect.drop(Kind.VIEW, place) for place in places.values())

    def create_views(self, session: Session, copies: Mapping[str, Copy]) -> dict[str, Place]:
        """Each looks like its table, and bears its name if it can, since a test may say `orders.id`."""
        dialect = session.dialect
        home = self.request.home
        places = {table: Place(home, self.builds[table].identifier) for table in copies}
        taken = {place.name.lower() for place in session.catalog.existing(places.values())}
        for table, copy in copies.items():
            if places[table].name.lower() in taken:
                places[table] = Place(home, shortened(f"_tested_{table}"))
            taken.add(places[table].name.lower())
            items = {column.name: dialect.copied_value(column) for column in copy.columns}
            query = dialect.select(items, dialect.copy_rows(home, copy))
            session.execute_all(dialect.create_marked_view(places[table], query, self.request.mark))
        return places


def on_copies(test: RecordedTest, relations: Mapping[str, str]) -> str:
    copies = {written: relations[table] for table, written in test.relations.items() if table in relations}
    names = re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, copies))})(?![\w$])")
    return names.sub(lambda name: copies[name[0]], test.sql or "")


def cleared_together(
    session: Session, tests: Sequence[RecordedTest], sql_of: Callable[[RecordedTest], str | None], ending: str
) -> set[str]:
    """Where each statement costs: the tests that one query of many finds no fault with."""
    cleared: set[str] = set()
    if session.dialect.has_transactions:  # which a query that fails would end
        return cleared
    queries = [(test.test_id, sql) for test in tests if (sql := sql_of(test))]
    for start in range(0, len(queries), TESTS_A_QUERY):
        batch = dict(queries[start : start + TESTS_A_QUERY])
        union = " union all ".join(f"select should_error from ({sql}\n) as tested" for sql in batch.values())
        try:
            if not session.rows(f"select 1 from ({union}) as together {ending}"):
                cleared.update(batch)
        except session.error as error:
            if session.is_interruption(error):
                raise
    return cleared


def refuse(run: Run, failures: Sequence[str]) -> None:
    for failure in failures:
        run.report_failure(failure.partition(": ")[0])  # what follows may be the warehouse's words
    if failures:
        heading = "the rows have changed since they were checked, and the copy that would be published fails:"
        raise TaskError("\n  ".join([heading, *failures]))

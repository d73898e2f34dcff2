"""`_dpb_builds`: where each table was built, by which run, and how far it got."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..reporting import TaskError
from ..run import Run
from ..warehouses.base import Session
from .tables import Build, Records, State, now


def records_of(session: Session, run: Run) -> Records:
    return Records(session, run.product["dpb_schema"])


def read_builds(session: Session, run: Run) -> dict[str, Build]:
    return {build.table_name: build for build in records_of(session, run).builds.read()}


def record_builds(session: Session, run: Run, builds: Iterable[Build]) -> None:
    rows = [replace(build, run_id=run.id, updated_at=now()) for build in builds]
    if not rows:
        return
    identities = session.catalog.identities([row.place for row in rows if row.state != State.BUILDING])
    rows = [replace(row, identity=identities.get(row.place)) for row in rows]
    run.warehouse.require_locks(session, run.product["dpb_schema"])
    records_of(session, run).builds.replace(rows, table_name=[row.table_name for row in rows])


def start_builds(session: Session, run: Run, tables: Iterable[str]) -> None:
    """From here until they pass, nothing publishes these tables. Their places and masks stay on record."""
    names = list(tables)
    earlier = {build.table_name: build for build in records_of(session, run).builds.read(table_name=names)}
    started = []
    for name in names:
        build = earlier.get(name) or Build(name, run.id)
        started.append(replace(build, state=State.BUILDING, task_failed=False, build_id=None, receipt=None))
    record_builds(session, run, started)
    record_checks(session, run, passed=False)


def new_build(run: Run, table: str, database: str, schema: str, identifier: str, code: str) -> Build:
    return Build(
        table_name=table,
        run_id=run.id,
        build_id=uuid.uuid4().hex,
        code=code,
        database_name=database,
        schema_name=schema,
        identifier=identifier,
    )


def finished_build(run: Run, build: Build, passed: bool) -> Build:
    """A new build, or an earlier one that this run keeps, as it stands when its task ends."""
    table = build.table_name
    marks = build.dbt_marks | run.product["marks"].get(table, {})
    marked = {column for column, is_pii in marks.items() if is_pii}
    # A partial run leaves out some tests, so nothing may publish what it has built.
    awaits_checks = table in run.product["checked_by"] or run.options.is_partial
    return replace(
        build,
        state=State.PASSED if passed and not awaits_checks else State.BUILT,
        task_failed=not passed,
        checks_passed=0,
        pii_columns=sorted(marked.union(run.product["pii"].get(table, ()), build.lingering_pii)),
        marked_columns=sorted(marked),
        warnings={run.task: build.warnings.get(run.task, [])},
    )


def record_checks(session: Session, run: Run, passed: bool, warnings: Mapping[str, list[str]] = {}) -> None:
    """Note that this task has started, or passed, its checks of the tables that other tasks built.

    A check counts only for the run that built the table, and only after the checks before it.
    """
    checked = {table: tasks for table, tasks in run.product["checked_by"].items() if run.task in tasks}
    if not checked or run.options.is_partial:
        return
    run.warehouse.require_locks(session, run.product["dpb_schema"])
    builds = records_of(session, run).builds
    for build in builds.read(table_name=list(checked), run_id=run.id):
        tasks = checked[build.table_name]
        before = tasks.index(run.task)
        if build.state == State.BUILDING or build.task_failed or build.checks_passed < before:
            continue
        changes = {
            "state": State.PASSED if passed and run.task == tasks[-1] else State.BUILT,
            "checks_passed": before + 1 if passed else before,
            "warnings": build.warnings | {run.task: warnings.get(build.table_name, [])},
            "updated_at": now(),
        }
        builds.update(changes, table_name=build.table_name, run_id=run.id)


def built_relations(session: Session, run: Run, tables: Iterable[str]) -> dict[str, str]:
    """Where these tables of the product are now."""
    names = list(tables)
    builds = records_of(session, run).builds.read(table_name=names, state=[State.BUILT, State.PASSED])
    built = {build.table_name: session.relation(build.schema_name, build.identifier) for build in builds}
    for name in names:
        if name not in built:
            raise TaskError(f"the table {name} is not built; run the tasks before {run.task} first")
    return {name: built[name] for name in names}

"""`_dpb_builds`: where each table was built, by which run, and how far it got."""

from collections.abc import Iterable, Mapping
from typing import Any

from dpb.runtime.product import Marks
from dpb.runtime.reporting import TaskError, first_line
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def create_schema(session: Session, run: Run, schema: str) -> None:
    try:
        session.call(run.sql["create_schema"], schema, {"schema": schema})
    except run.warehouse.error as error:
        raise TaskError(f"this run may not touch {run.product['name']}: {first_line(error)}") from None


def open_records(session: Session, run: Run, publishing: Iterable[str] = ()) -> None:
    """Fails if someone else publishes the product, or if the tables for `publishing` come from elsewhere."""
    home = run.product["dpb_schema"]
    request = {
        "dbt_schema": run.product.get("dbt_schema"),
        "tables": dict.fromkeys(publishing),
        "take_over": run.options.take_over,
    }
    with session.transaction():
        create_schema(session, run, home)
        for (reason,) in session.call(run.sql["open_records"], home, request):
            raise TaskError(f"this run may not touch {run.product['name']}: {reason}")


def record_builds(session: Session, run: Run, builds: Mapping[str, Mapping[str, Any]]) -> None:
    if builds:
        rows = {table: {**build, "run_id": run.id} for table, build in builds.items()}
        with session.transaction():
            session.call(run.sql["record_builds"], run.product["dpb_schema"], rows)


def start_builds(session: Session, run: Run, tables: Iterable[str]) -> None:
    """From here until they pass, nothing publishes these tables."""
    open_records(session, run)
    record_builds(session, run, {table: {"state": "building"} for table in tables})
    record_checks(session, run, passed=False)


def finished_build(
    run: Run, table: str, place: tuple[str, str], code: str, passed: bool, dbt_marks: Marks
) -> dict[str, Any]:
    marks = dbt_marks | run.product["marks"].get(table, {})
    marked = {column for column, is_pii in marks.items() if is_pii}
    return {
        "state": "passed" if passed and table not in run.product["checked_by"] else "built",
        "checks_passed": 0 if passed else -1,
        "schema": place[0],
        "identifier": place[1],
        "code": code,
        "pii": sorted(marked.union(run.product["pii"].get(table, ()))),
        "marked": sorted(marked),
    }


def record_checks(session: Session, run: Run, passed: bool) -> None:
    """For the tables that this task checks, and another built: it has started, or it has passed."""
    checks = {}
    for table, tasks in run.product["checked_by"].items():
        if run.task in tasks:
            state = "passed" if passed and run.task == tasks[-1] else "built"
            before = tasks.index(run.task)
            checks[table] = {"state": state, "run_id": run.id, "before": before, "after": before + passed}
    if checks:
        session.call(run.sql["record_checks"], run.product["dpb_schema"], checks)


def built_relations(session: Session, run: Run, tables: Iterable[str]) -> dict[str, str]:
    """Where these tables of the product are now."""
    builds = session.relation(run.product["dpb_schema"], "_dpb_builds")
    rows = session.rows(f"select table_name, schema_name, identifier from {builds} where state <> 'building'")
    built = {table: session.relation(schema, identifier) for table, schema, identifier in rows}
    try:
        return {table: built[table] for table in tables}
    except KeyError as table:
        raise TaskError(f"the table {table} is not built; run the tasks before {run.task} first") from None


def input_relations(session: Session, run: Run) -> dict[str, str]:
    inputs = run.product["inputs"]
    return {name: session.relation(place["schema"], place["name"]) for name, place in inputs.items()}

"""`_dpb_builds`: where each table was built, by which run, and how far it got."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from dpb.runtime.digests import digest_of
from dpb.runtime.product import Location
from dpb.runtime.quoting import sql_text
from dpb.runtime.reporting import TaskError, first_line
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session

Build = dict[str, Any]  # a row, by the names that the SQL `read_builds` gives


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
        label_records(session, run, {})


def label_records(session: Session, run: Run, dbt_tables: Mapping[str, str]) -> None:
    """Say whose records these are, and where dbt builds for them, in a comment that every role can read."""
    product, home = run.product, run.product["dpb_schema"]
    old = json.loads(session.comment(home, "_dpb_builds") or "{}")
    label: dict[str, Any] = {key: product.get(key) or old.get(key) for key in ("project", "instance")}
    ours = {table for spec in product["tasks"].values() if "nodes" in spec for table in spec["tables"]}
    places = {table: place for table, place in old.get("dbt_tables", {}).items() if table in ours}
    label |= {"prefix": product["prefix"], "product": product["name"]}
    label |= {"dbt_tables": places | dict(dbt_tables), "origin": digest_of(run.root)}
    if old.get("instance") and label["instance"] not in (None, old["instance"]) and not run.options.take_over:
        raise TaskError(
            f"this run may not touch {product['name']}: the instance {old['instance']} builds it here. Give "
            f"{label['instance']} a prefix or a database of its own; if it is a new name, use take_over."
        )
    if label != old:
        records = session.relation(home, "_dpb_builds")
        session.rows(f"comment on table {records} is {sql_text(json.dumps(label))}")


def read_builds(session: Session, run: Run) -> dict[str, Build]:
    rows = session.call(run.sql["read_builds"], run.product["dpb_schema"])
    keys = [column[0] for column in session.cursor.description]
    builds = [dict(zip(keys, row, strict=True)) for row in rows]
    for build in builds:
        build |= {key: json.loads(build[key] or "{}") for key in ("receipt", "warnings", "dbt_marks")}
    return {build["table_name"]: build for build in builds}


def record_builds(session: Session, run: Run, builds: Mapping[str, Build]) -> None:
    if builds:
        rows = {table: {**build, "run_id": run.id} for table, build in builds.items()}
        with session.transaction():
            session.call(run.sql["record_builds"], run.product["dpb_schema"], rows)


def start_builds(session: Session, run: Run, tables: Iterable[str]) -> None:
    """From here until they pass, nothing publishes these tables."""
    record_builds(session, run, {table: {"state": "building"} for table in tables})
    record_checks(session, run, passed=False)


def new_build(schema: str, identifier: str, code: str) -> Build:
    return {"schema": schema, "identifier": identifier, "code": code, "build_id": uuid.uuid4().hex}


def finished_build(run: Run, table: str, build: Build, passed: bool) -> Build:
    """A new build, or an earlier one that this run keeps."""
    marks = build.get("dbt_marks", {}) | run.product["marks"].get(table, {})
    marked = {column for column, is_pii in marks.items() if is_pii}
    return build | {
        "state": "passed" if passed and table not in run.product["checked_by"] else "built",
        "checks_passed": 0 if passed else -1,
        "pii": sorted(marked.union(run.product["pii"].get(table, ()))),
        "marked": sorted(marked),
        "warnings": {run.task: build.get("warnings", {}).get(run.task, [])},
    }


def record_checks(session: Session, run: Run, passed: bool, warnings: Mapping[str, list[str]] = {}) -> None:
    """For the tables that this task checks, and another built: it has started, or it has passed."""
    checked = {table: tasks for table, tasks in run.product["checked_by"].items() if run.task in tasks}
    if not checked:
        return
    builds, checks = read_builds(session, run), {}
    for table in checked.keys() & builds.keys():
        tasks, before = checked[table], checked[table].index(run.task)
        checks[table] = {
            "state": "passed" if passed and run.task == tasks[-1] else "built",
            "run_id": run.id,
            "before": before,
            "after": before + passed,
            "warnings": builds[table]["warnings"] | {run.task: warnings.get(table, [])},
        }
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


def input_places(session: Session, run: Run) -> dict[str, Location]:
    borrow = run.addons.borrow_inputs
    return borrow(session, run) if borrow else run.product["inputs"]


def input_relations(session: Session, inputs: Mapping[str, Location]) -> dict[str, str]:
    return {name: session.relation(place["schema"], place["name"]) for name, place in inputs.items()}

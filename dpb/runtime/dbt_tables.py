"""Recording what a `dbt build` made, from its manifest and results alone."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .dbt.commands import DbtBuild
from .dbt.drift import DbtNodes
from .dbt.recorded_tests import record_tests
from .dbt.verdict import BUILT_STATUSES, NodeReports, dbt_failure, dbt_warnings, node_reports
from .history.dbt_findings import report_dbt_build, report_kept_tests
from .marks import folded, pii_marks
from .pii.dbt_guard import check_dbt_builds
from .product import DbtSpec
from .records.builds import finished_build, new_build, record_builds, record_checks, records_of
from .records.opening import label_records
from .records.receipts import Verdict
from .records.tables import Build
from .reporting import TaskError
from .run import Run
from .warehouses.base import Session


class KeptTables(NamedTuple):
    """The tables and tests that dbt was not asked to run, since their last results still hold."""

    builds: Mapping[str, Build] = {}  # by node
    verdicts: Mapping[str, Verdict] = {}  # by test

    def reports(self, results: DbtNodes, nodes: DbtNodes) -> NodeReports:
        """Of these, and of the nodes that dbt ran."""
        breaking_rows = {test: verdict.breaking_rows for test, verdict in self.verdicts.items()}
        return node_reports(results, nodes, self.builds, breaking_rows)

    def warnings(self, of_dbt: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """By node: those of the tests that dbt ran, and those that still stand."""
        warnings = {node: list(found) for node, found in of_dbt.items()}
        for verdict in self.verdicts.values():
            for node, warning in verdict.warnings.items():
                warnings.setdefault(node, []).append(warning)
        return warnings


class DbtOutcome(NamedTuple):
    reports: NodeReports
    failure: str | None
    builds: dict[str, Build]  # by node, as they were recorded


NOTHING_KEPT = KeptTables()


def record_dbt_build(
    spec: DbtSpec, run: Run, session: Session, build: DbtBuild, kept: KeptTables = NOTHING_KEPT
) -> DbtOutcome:
    """Record each table that dbt built or that was kept, and whether the task has passed."""
    nodes = build.manifest.nodes
    target = build.manifest.target
    reports = kept.reports(build.results, nodes)
    failure = dbt_failure(spec, build, {*kept.builds, *kept.verdicts})
    warnings = kept.warnings(dbt_warnings(build))
    report_dbt_build(run, build)

    built = {
        node: table
        for table, node in spec["tables"].items()
        if node in reports and reports[node]["status"] in BUILT_STATUSES
    }
    written = [nodes[node] for node in built if reports[node]["status"] == "success"]
    was_under_our_lock = build.reads_ports  # a plain dbt ran before it was taken
    require_same_database(run, session, target, written if was_under_our_lock else ())

    dropped = sorted({name for names in spec.get("dropped_types", {}).values() for name in names})
    builds = dict(kept.builds)
    for node, table in built.items():
        builds[node] = new_dbt_build(run, session, table, nodes[node], target["schema"])
        count_rows(session, run, builds[node], reports[node])
    for node, made in builds.items():
        columns = nodes.get(node, {}).get("columns", {})
        made = replace(
            made,
            description=build.secrets.scrub(nodes.get(node, {}).get("description") or ""),
            column_descriptions=column_descriptions(columns.values(), build),
            session_settings={name: str(value) for name, value in target.get("settings", {}).items()},
            dropped_by_hooks=dropped,
        )
        builds[node] = replace(made, receipt=None, dbt_marks=pii_marks(columns.values()))

    places = {made.table_name: f"{made.schema_name}.{made.identifier}" for made in builds.values()}
    label_records(session, run, places)
    record_tests(records_of(session, run), spec, run.task, build, built.values())
    return finish_task(spec, run, session, DbtOutcome(reports, failure, builds), warnings, build)


def record_kept_tables(spec: DbtSpec, run: Run, session: Session, kept: KeptTables) -> DbtOutcome:
    """Record a task that kept every table, and never started dbt."""
    outcome = DbtOutcome(kept.reports({}, {}), None, dict(kept.builds))
    return finish_task(spec, run, session, outcome, kept.warnings({}), None)


def finish_task(
    spec: DbtSpec,
    run: Run,
    session: Session,
    outcome: DbtOutcome,
    warnings: Mapping[str, list[str]],
    build: DbtBuild | None,
) -> DbtOutcome:
    report_kept_tests(run, outcome.reports, warnings)
    checked = check_dbt_builds(spec, run, session, outcome.builds, build, bool(outcome.failure))
    failure = "\n".join(filter(None, (outcome.failure, checked.failure))) or None
    outcome = DbtOutcome(outcome.reports, failure, checked.builds)

    passed = not outcome.failure
    builds = {
        node: finished_build(run, replace(made, warnings={run.task: warnings.get(node, [])}), passed)
        for node, made in outcome.builds.items()
    }
    record_builds(session, run, builds.values())
    if passed:
        links = spec.get("links", {})
        of_other_tasks = {links[node]: found for node, found in warnings.items() if node in links}
        record_checks(session, run, True, of_other_tasks)
    return outcome._replace(builds=builds)


def new_dbt_build(run: Run, session: Session, table: str, node: Mapping[str, Any], dbt_schema: str) -> Build:
    place = session.dialect.place_of(node)
    build = new_build(run, table, node["database"], *place, node["checksum"]["checksum"])
    unique_key = node["config"].get("unique_key") or []
    return replace(
        build,
        dbt_schema=dbt_schema,
        materialized=node["config"]["materialized"],
        unique_key=[unique_key] if isinstance(unique_key, str) else unique_key,
    )


def column_descriptions(columns: Iterable[Mapping[str, Any]], build: DbtBuild) -> dict[str, str]:
    described = (column for column in columns if column.get("description"))
    return {
        folded(column["name"].strip('"`')): build.secrets.scrub(column["description"]) for column in described
    }


def count_rows(session: Session, run: Run, build: Build, report: dict[str, Any]) -> None:
    """Where the adapter does not say how many it wrote, as DuckDB's does not."""
    if report["rows"] is None and build.materialized == "table":
        with suppress(run.warehouse.error):
            relation = session.relation(build.schema_name, build.identifier)
            [(report["rows"],)] = session.rows(f"select count(*) from {relation}")


def require_same_database(
    run: Run, session: Session, target: Mapping[str, str], built: Iterable[Mapping[str, Any]]
) -> None:
    replaced = [
        session.dialect.place_of(node)
        for node in built
        if node["config"]["materialized"] in ("table", "view")
    ]
    if mismatch := run.warehouse.mismatch(session, target, replaced):
        raise TaskError(
            f"dbt's profile points at another database than the connection {run.product['connection']}: "
            f"{mismatch}. Make them the same."
        )

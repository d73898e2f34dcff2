"""The step `build_dbt`: one `dbt build` of the product's nodes, tests included.

It starts once `perform` has found the repo to be as generation saw it, or harmlessly stale.
"""

from collections.abc import Collection

from ..dbt.commands import DbtCommands
from ..dbt.freshness import check_source_freshness
from ..dbt.own_tables import claim_dbt_tables
from ..dbt.state import whole_selection
from ..dbt.verdict import NodeReports, dbt_failure, node_reports, report_text
from ..dbt_tables import DbtOutcome, record_dbt_build, record_kept_tables
from ..history.dbt_findings import report_dbt_build
from ..inputs.places import input_places
from ..pii.dbt_guard import check_before_dbt
from ..pii.masked_inputs import require_clear_inputs, warnings_of_borrowed_pii
from ..product import DbtSpec
from ..records.builds import start_builds
from ..records.opening import open_records
from ..reporting import TaskError
from ..reuse.dbt_plan import DbtPlan, observe_code, observe_records, plan_dbt_task
from ..reuse.dbt_receipts import record_receipts
from ..reuse.decision import Rebuild
from ..reuse.savings import report_savings
from ..run import Run
from .dbt_checks import failed_by_late_edits, refuse_fresh_input, refuse_new_same_tables, require_ports


def build_dbt(spec: DbtSpec, run: Run) -> NodeReports | None:
    if run.options.builds_nothing:
        run.log.info("nothing is built")
        return None
    outcome = build_and_record(spec, run) if run.connection else build_with_no_records(spec, run)
    if outcome.failure:
        raise TaskError(outcome.failure, outcome.reports)
    return outcome.reports


def build_and_record(spec: DbtSpec, run: Run) -> DbtOutcome:
    """Each session ends before dbt may start, since DuckDB's file has one writer at a time."""
    warehouse = run.warehouse
    with warehouse.write_lock(run.product["dpb_schema"], run.task) as lock:
        # 1. Hold one generation of each input, and read what earlier runs recorded.
        with warehouse.session() as session:
            open_records(session, run)
            inputs = input_places(session, run)
            dbt = DbtCommands(spec, run, session, inputs, lock)
            require_ports(spec, run, session, inputs)
            require_clear_inputs(run.product, inputs)
            for warning in warnings_of_borrowed_pii(run.product, inputs):
                run.warn(warning)
            observed = observe_records(dbt, session)
        observed = observe_code(dbt, observed)
        check_source_freshness(dbt)

        # 2. Decide which tables a retry or the cache may keep.
        with warehouse.session() as session:
            plan = plan_dbt_task(run, observed, session)
        explain(plan, run)
        if run.options.cache_mode == "assert_no_fresh_input":
            refuse_fresh_input(spec, plan)

        # 3. Have dbt build and test the others.
        build = None
        if selection := plan.selection(spec):
            prepare_to_write(dbt, plan.kept)
            build = failed_by_late_edits(dbt.build(selection), run)

        # 4. Hold the result against what generation assumed, and record each table for `apply_access`.
        with warehouse.session() as session:
            if build:
                outcome = record_dbt_build(spec, run, session, build, plan.kept_tables())
                record_receipts(dbt, plan, build, outcome, session)
            else:
                outcome = record_kept_tables(spec, run, session, plan.kept_tables())

    run.detail(report_text(outcome.reports))
    if observed.uses_cache or plan.kept:
        receipts = (keep.receipt for keep in plan.kept.values())
        report_savings(run.log, receipts, plan.verdicts.values())
    return outcome


def prepare_to_write(dbt: DbtCommands, kept: Collection[str]) -> None:
    """The last checks, and a record of what dbt is about to write, since the task may be killed meanwhile."""
    spec, run = dbt.spec, dbt.run
    if run.product["prefix"]:
        claim_dbt_tables(dbt)
    refuse_new_same_tables(dbt)
    with run.warehouse.session() as session:
        check_before_dbt(spec, run, session, dbt.settings)
        start_builds(session, run, [table for table, node in spec["tables"].items() if node not in kept])


def build_with_no_records(spec: DbtSpec, run: Run) -> DbtOutcome:
    """Where only dbt connects to the warehouse."""
    dbt = DbtCommands(spec, run, None, {}, ())
    check_source_freshness(dbt)
    build = failed_by_late_edits(dbt.build(whole_selection(spec)), run)
    reports = node_reports(build.results, build.manifest.nodes)
    report_dbt_build(run, build)
    run.detail(report_text(reports))
    return DbtOutcome(reports, dbt_failure(spec, build, ()), {})


def explain(plan: DbtPlan, run: Run) -> None:
    """Say why each table is built that might have been kept."""
    to_build = plan.decisions.keys() - plan.kept.keys()
    for node, decision in plan.decisions.items():
        table = plan.observed.tables[node]
        if isinstance(decision, Rebuild) and table.receipt and (table.is_cached or table.code):
            follows_parent = any(parent in to_build for parent in table.receipt.basis.inputs)
            say = run.detail if follows_parent else run.log.info
            say(f"{node} is built again: {decision.reason}")

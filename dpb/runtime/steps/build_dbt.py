"""The step `build_dbt`: one `dbt build` of the product's nodes, tests included."""

from collections.abc import Mapping

from ..dbt.commands import DbtBuild, DbtCommands
from ..dbt.freshness import check_source_freshness
from ..dbt.own_tables import claim_dbt_tables
from ..dbt.same_tables import new_same_tables
from ..dbt.state import whole_selection
from ..dbt.verdict import NodeReports, dbt_failure, node_reports, report_text
from ..dbt_tables import DbtOutcome, record_dbt_build, record_kept_tables
from ..history.dbt_findings import report_dbt_build
from ..inputs.places import input_places, input_relations
from ..pii.dbt_guard import check_before_dbt
from ..pii.masked_inputs import require_clear_inputs
from ..product import DbtSpec, Location
from ..records.builds import start_builds
from ..records.opening import open_records
from ..reporting import TaskError, first_line, listed
from ..reuse.dbt_plan import DbtPlan, observe_code, observe_records, plan_dbt_task
from ..reuse.dbt_receipts import record_receipts
from ..reuse.decision import Rebuild
from ..reuse.savings import report_savings
from ..run import Run
from ..staleness import edited_files
from ..warehouses.base import Session


def build_dbt(spec: DbtSpec, run: Run) -> NodeReports | None:
    if run.options.builds_nothing:
        run.log.info("nothing is built")
        return None
    outcome = build_what_changed(spec, run) if run.connection else build_with_no_records(spec, run)
    if outcome.failure:
        raise TaskError(outcome.failure, outcome.reports)
    return outcome.reports


def build_with_no_records(spec: DbtSpec, run: Run) -> DbtOutcome:
    """Where only dbt connects to the warehouse."""
    dbt = DbtCommands(spec, run, None, {}, ())
    check_source_freshness(dbt)
    build = with_late_edits(dbt.build(whole_selection(spec)), run)
    reports = node_reports(build.results, build.manifest.nodes)
    report_dbt_build(run, build)
    run.detail(report_text(reports))
    return DbtOutcome(reports, dbt_failure(spec, build, ()), {})


def build_what_changed(spec: DbtSpec, run: Run) -> DbtOutcome:
    """Observe, decide, build, record. Each session ends before dbt may start, for DuckDB's sake."""
    warehouse = run.warehouse
    with warehouse.write_lock(run.product["dpb_schema"], run.task) as lock:
        with warehouse.session() as session:
            open_records(session, run)
            dbt = DbtCommands(spec, run, session, input_places(session, run), lock)
            require_ports(spec, run, session, dbt.inputs)
            require_clear_inputs(run.product, dbt.inputs)
            observed = observe_records(dbt, session)
        observed = observe_code(dbt, observed)
        check_source_freshness(dbt)

        with warehouse.session() as session:
            plan = plan_dbt_task(run, observed, session)
        explain(plan, run)
        if run.options.cache_mode == "assert_no_fresh_input":
            refuse_fresh_input(spec, plan)

        build = carry_out(plan, dbt)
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


def carry_out(plan: DbtPlan, dbt: DbtCommands) -> DbtBuild | None:
    """None if dbt had nothing to do."""
    run = dbt.run
    selection = plan.selection(dbt.spec)
    if not selection:
        return None

    if run.product["prefix"]:
        claim_dbt_tables(dbt)
    refuse_new_same_tables(dbt)
    kept = plan.kept
    with run.warehouse.session() as session:
        check_before_dbt(dbt.spec, run, session, dbt.settings)
        start_builds(session, run, [table for table, node in dbt.spec["tables"].items() if node not in kept])
    return with_late_edits(dbt.build(selection), run)


def with_late_edits(build: DbtBuild, run: Run) -> DbtBuild:
    """A model that changed while dbt ran fails the build, whichever version dbt has read."""
    if run.is_stale or not (edited := edited_files(run.root, run.product.get("models", {}))):
        return build
    message = f"{listed(edited)} changed while dbt ran; run dpb generate, and then the product again"
    return build._replace(exit=build.exit._replace(code=build.exit.code or 1, last_lines=message))


def refuse_new_same_tables(dbt: DbtCommands) -> None:
    """It costs a parse, so only where PII would stay, or be seen, once dbt has written it."""
    spec = dbt.spec
    if spec.get("assumed", {}).get("parses_first") and (
        found := list(new_same_tables(spec, dbt.parsed.nodes))
    ):
        raise TaskError("\n  ".join(["nothing is built; run dpb generate:", *map(str, found)]))


def explain(plan: DbtPlan, run: Run) -> None:
    """Say why each table is built that might have been kept."""
    to_build = plan.decisions.keys() - plan.kept.keys()
    for node, decision in plan.decisions.items():
        table = plan.observed.tables[node]
        if isinstance(decision, Rebuild) and table.receipt and (table.is_cached or table.code):
            follows_parent = any(parent in to_build for parent in table.receipt.basis.inputs)
            say = run.detail if follows_parent else run.log.info
            say(f"{node} is built again: {decision.reason}")


def refuse_fresh_input(spec: DbtSpec, plan: DbtPlan) -> None:
    to_build = set(spec.get("reading_outside", ())) - plan.kept.keys()
    if tables := [table for table, node in spec["tables"].items() if node in to_build]:
        raise TaskError(f"assert_no_fresh_input: building {listed(tables)} would read an outside source")


def require_ports(spec: DbtSpec, run: Run, session: Session, inputs: Mapping[str, Location]) -> None:
    relations = input_relations(session, inputs)
    for name in spec.get("ports", {}).values():
        try:
            session.columns(relations[name])
        except run.warehouse.error as error:
            raise TaskError(
                f"cannot read the input {name}; run the product that publishes it first (--upstream "
                f"does), or ask to be among its readers. The warehouse says: {first_line(error)}"
            ) from None

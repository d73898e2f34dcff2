"""Steps as Dagster assets and checks. An asset's key is written `product/table`, or is a port's name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import dagster

from ..connections import connection_from_environment
from ..options import RUN_PARAMETERS, Options, run_options
from ..processes import failing_after
from ..reporting import TaskError, listed
from ..run import Deployment, Run
from ..steps import STEPS, perform
from .dagster_tests import dbt_test_checks

NO_NEWS = "dpb/no_news"  # the tag of a port's observation, when a run has left it unchanged


class DagsterCheck(NamedTuple):
    asset: str
    name: str
    counted_as: str  # its key in the step's result
    severity: str


class DagsterTask(NamedTuple):
    id: str
    op: str
    step: str
    assets: Mapping[str, Sequence[str]] = {}  # each with what it reads; parents first
    nodes: Mapping[str, str] = {}  # asset -> its dbt node
    checks: Sequence[DagsterCheck] = ()
    reads: Sequence[str] = ()  # of an audit, which has no asset of its own
    retries: int = 0
    retry_delay: float = 0
    timeout: float | None = None


def asset_key(text: str) -> dagster.AssetKey:
    return dagster.AssetKey(text.split("/"))


def options_in(tags: Mapping[str, str]) -> Options:
    given: dict[str, Any] = {}
    for name, text in tags.items():
        if name.startswith("dpb/") and name not in ("dpb/trigger", "dpb/triggered"):
            if (name := name.removeprefix("dpb/")) not in RUN_PARAMETERS or name == "access_only":
                known = listed(f"dpb/{other}" for other in RUN_PARAMETERS if other != "access_only")
                raise TaskError(f"there is no run tag dpb/{name}; choose from {known}")
            given[name] = text
            with suppress(ValueError):
                given[name] = json.loads(text)
    return run_options(given)


def dagster_run(task: DagsterTask, deployment: Deployment, context: Any, access_only: bool) -> Run:
    tick = context.run.tags.get("dagster/scheduled_execution_time")
    options = options_in(context.run.tags)._replace(access_only=access_only)
    run_id = context.run.root_run_id or context.run.run_id  # a re-execution carries the first run on
    record = context.instance.get_run_record_by_id(run_id)
    started = record.create_timestamp if record else datetime.now(UTC)
    date = datetime.fromisoformat(tick) if tick else None
    run = Run(deployment, run_id, task.id, date, options, None, context.log, started)
    run = run._replace(will_retry=context.retry_number < task.retries)
    return run._replace(connection=connection_from_environment(run))


def perform_on_dagster(task: DagsterTask, deployment: Deployment, context: Any, access_only: bool) -> Any:
    run = dagster_run(task, deployment, context, access_only)
    with failing_after(task.timeout):
        result = perform(STEPS[task.step], run)
        return perform(STEPS["publish_outputs"], run) if task.id == "apply_access" else result


def is_passed_over(task: DagsterTask, deployment: Deployment, context: Any) -> bool:
    """A rollback builds nothing, and leaves alone the products that run inline with the job's own."""
    name = deployment.product["prefix"] + deployment.product["name"]
    is_inline = context.run.tags.get("datapatchbay", name) != name
    moves_ports = task.id in ("apply_access", "publish_outputs") and not is_inline
    return bool(options_in(context.run.tags).rollback) and not moves_ports


def events_of_no_work(task: DagsterTask, context: Any) -> Iterator[Any]:
    """Dagster goes on only with an event for each asset and check. A check repeats its last verdict."""
    note = {"dpb": "nothing was built or checked, since this run is a rollback"}
    for asset in task.assets:
        yield dagster.MaterializeResult(asset_key=asset_key(asset), metadata=note)
    for check in task.checks:
        key = dagster.AssetCheckKey(asset_key(check.asset), check.name)
        history = context.instance.event_log_storage.get_asset_check_execution_history(key, limit=20)
        verdicts = [entry.status.value for entry in history if entry.status.value != "PLANNED"]
        yield dagster.AssetCheckResult(
            asset_key=key.asset_key,
            check_name=check.name,
            passed=verdicts[:1] == ["SUCCEEDED"],
            severity=dagster.AssetCheckSeverity.WARN,  # which holds nothing back
            metadata=note,
        )


def task_events(task: DagsterTask, deployment: Deployment, context: Any) -> Iterator[Any]:
    chosen = context.run.asset_selection
    if chosen and task.id == "publish_outputs":  # which has no records to ask
        for table in (asset_key(table) for tables in task.assets.values() for table in tables):
            if table not in chosen:
                raise dagster.Failure(
                    f"a port is announced only with its tables; select {table.to_user_string()} too"
                )
    try:
        if is_passed_over(task, deployment, context):
            yield from events_of_no_work(task, context)
            return
        result = perform_on_dagster(task, deployment, context, access_only=False)
        failure = None
    except TaskError as error:
        result = error.result
        failure = error
    reports = result if isinstance(result, dict) else {}
    for asset in task.assets if not failure and result is not False else ():
        report = reports.get(task.nodes.get(asset), {})
        yield dagster.MaterializeResult(asset_key=asset_key(asset), metadata=report)
    for port in task.assets if result is False else ():
        context.log_event(dagster.AssetObservation(asset_key(port), tags={NO_NEWS: "true"}))
    if task.id == "apply_access" and result is True:
        perform(STEPS["mark_announced"], dagster_run(task, deployment, context, access_only=False))
    for check in task.checks:
        count = reports.get(check.counted_as)
        if isinstance(count, dict):  # dbt's
            count = count["rows"] if count["status"] in ("pass", "warn", "fail", "kept") else None
        if count is not None:
            yield dagster.AssetCheckResult(
                asset_key=asset_key(check.asset),
                check_name=check.name,
                passed=count == 0,
                severity=dagster.AssetCheckSeverity("ERROR" if check.severity == "error" else "WARN"),
                metadata={"breaking rows" if isinstance(count, int) else "error": count},
            )
    if task.nodes:
        rules = {check.counted_as for check in task.checks}
        others = {node: report for node, report in reports.items() if node not in rules}
        assets = {node: asset_key(asset) for asset, node in task.nodes.items()}
        declared = [dagster.AssetCheckKey(asset_key(check.asset), check.name) for check in task.checks]
        yield from dbt_test_checks(others, assets, declared, context.instance)
    if failure:
        raise dagster.Failure(str(failure)) from failure.__cause__


def task_definition(task: DagsterTask, deployment: Deployment, group: str) -> dagster.AssetsDefinition:
    def compute(context):  # type: ignore[no-untyped-def]  # Dagster wants another annotation for each kind
        yield from task_events(task, deployment, context)

    # Dagster waits only for checks that block, and even an audit of warnings alone must be waited for.
    reads = list(map(asset_key, task.reads))
    only_warns = all(check.severity != "error" for check in task.checks)
    checks = [
        dagster.AssetCheckSpec(
            check.name,
            asset=asset_key(check.asset),
            blocking=check.severity == "error" or only_warns,
            additional_deps=reads,
        )
        for check in task.checks
    ]
    retries = dagster.RetryPolicy(task.retries, task.retry_delay) if task.retries else None
    if not task.assets:
        return dagster.multi_asset_check(name=task.op, specs=checks, retry_policy=retries)(compute)
    may_skip = task.id == "apply_access" and "cached" in deployment.product
    specs = [
        dagster.AssetSpec(
            asset_key(asset),
            deps=[asset_key(parent) for parent in parents],
            group_name=group,
            skippable=may_skip,
        )
        for asset, parents in task.assets.items()
    ]
    return dagster.multi_asset(name=task.op, specs=specs, check_specs=checks, retry_policy=retries)(compute)


def access_only_job(task: DagsterTask, deployment: Deployment, name: str) -> dagster.JobDefinition:
    """A job of its own, since it must not count as an update of the ports."""

    @dagster.op(name=f"{task.op}_only")
    def apply_access(context: dagster.OpExecutionContext) -> None:
        perform_on_dagster(task, deployment, context, access_only=True)

    return dagster.GraphDefinition(name=f"{name}__access_only", node_defs=[apply_access]).to_job()


def product_definitions(
    deployment: Deployment, name: str, tasks: Sequence[DagsterTask], inline: Sequence[str] = ()
) -> dagster.Definitions:
    """`name` is that of the product's job and its group of assets; `inline` are groups that it runs too."""
    assets = [asset_key(asset) for task in tasks for asset in task.assets]
    definitions = {task.id: task_definition(task, deployment, name) for task in tasks}
    selection = dagster.AssetSelection.groups(name, *inline) if inline else assets
    jobs = (
        [dagster.define_asset_job(name, selection=selection, tags={"datapatchbay": name})] if assets else []
    )
    return dagster.Definitions(
        assets=[definitions[task.id] for task in tasks if task.assets],
        asset_checks=[definitions[task.id] for task in tasks if not task.assets],
        jobs=[
            *jobs,
            *(access_only_job(task, deployment, name) for task in tasks if task.id == "apply_access"),
        ],
    )

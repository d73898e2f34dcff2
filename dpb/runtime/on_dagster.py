"""Steps as Dagster assets and checks. An asset's key is written `product/table`, or is a port's name."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import dagster

from dpb.runtime.from_environment import connection_from_environment
from dpb.runtime.processes import failing_after
from dpb.runtime.reporting import TaskError
from dpb.runtime.run import Deployment, Options, Run, Step, perform


class DagsterCheck(NamedTuple):
    asset: str
    name: str
    counted_as: str  # its key in the step's result
    severity: str


class DagsterTask(NamedTuple):
    id: str
    op: str
    step: Step
    assets: Mapping[str, Sequence[str]] = {}  # each with what it reads; parents first
    checks: Sequence[DagsterCheck] = ()
    reads: Sequence[str] = ()  # of an audit, which has no asset of its own
    retries: int = 0
    retry_delay: float = 0
    timeout: float | None = None


def asset_key(text: str) -> dagster.AssetKey:
    return dagster.AssetKey(text.split("/"))


def perform_on_dagster(task: DagsterTask, deployment: Deployment, context: Any, access_only: bool) -> Any:
    tags = context.run.tags
    tick = tags.get("dagster/scheduled_execution_time")
    options = Options(
        full_refresh=tags.get("dpb/full_refresh") == "true",
        vars=json.loads(tags.get("dpb/vars", "{}")),
        access_only=access_only,
        take_over=tags.get("dpb/take_over") == "true",
    )
    run_id = context.run.root_run_id or context.run.run_id  # a re-execution carries the first run on
    run = Run(
        deployment,
        run_id,
        task.id,
        datetime.fromisoformat(tick) if tick else None,
        options,
        None,
        context.log,
    )
    with failing_after(task.timeout):
        return perform(task.step, run._replace(connection=connection_from_environment(run)))


def task_events(task: DagsterTask, deployment: Deployment, context: Any) -> Iterator[Any]:
    chosen = context.run.asset_selection
    if chosen and task.id == "publish_outputs":  # which has no records to ask
        for table in (asset_key(table) for tables in task.assets.values() for table in tables):
            if table not in chosen:
                raise dagster.Failure(
                    f"a port is announced only with its tables; select {table.to_user_string()} too"
                )
    try:
        counts, failure = perform_on_dagster(task, deployment, context, access_only=False), None
    except TaskError as error:
        counts, failure = error.result, error
    if not failure:
        yield from (dagster.MaterializeResult(asset_key=asset_key(asset)) for asset in task.assets)
    for check in task.checks:
        if (count := (counts or {}).get(check.counted_as)) is not None:
            yield dagster.AssetCheckResult(
                asset_key=asset_key(check.asset),
                check_name=check.name,
                passed=count == 0,
                severity=dagster.AssetCheckSeverity("ERROR" if check.severity == "error" else "WARN"),
                metadata={"breaking rows" if isinstance(count, int) else "error": count},
            )
    if failure:
        raise dagster.Failure(str(failure)) from failure.__cause__


def task_definition(task: DagsterTask, deployment: Deployment, group: str) -> dagster.AssetsDefinition:
    def compute(context):  # type: ignore[no-untyped-def]  # Dagster wants another annotation for each kind
        yield from task_events(task, deployment, context)

    # Dagster waits only for checks that block, and even an audit of warnings alone must be waited for.
    reads, only_warns = list(map(asset_key, task.reads)), all(one.severity != "error" for one in task.checks)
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
    specs = [
        dagster.AssetSpec(asset_key(asset), deps=[asset_key(parent) for parent in parents], group_name=group)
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
    deployment: Deployment, name: str, tasks: Sequence[DagsterTask]
) -> dagster.Definitions:
    """`name` is that of the product's job and of its group of assets."""
    assets = [asset_key(asset) for task in tasks for asset in task.assets]
    definitions = {task.id: task_definition(task, deployment, name) for task in tasks}
    jobs = [dagster.define_asset_job(name, selection=assets, tags={"datapatchbay": name})] if assets else []
    return dagster.Definitions(
        assets=[definitions[task.id] for task in tasks if task.assets],
        asset_checks=[definitions[task.id] for task in tasks if not task.assets],
        jobs=[
            *jobs,
            *(access_only_job(task, deployment, name) for task in tasks if task.id == "apply_access"),
        ],
    )

"""Steps as Airflow tasks. The steps are imported when a task runs, not each time that a DAG is parsed."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.lineage.entities import Table
from airflow.sdk import BaseOperator, Context, Param

from .airflow_rounds import HAS_NO_NEWS, CarryOverOperator, ReportUnchangedOperator, round_with_news
from .airflow_versions import hook_of, on_cron, on_cron_once_updated, on_update, skipping

if TYPE_CHECKING:
    from ..steps import Step

# What a generated DAG uses.
__all__ = [
    "CarryOverOperator",
    "Deployment",
    "PublishOutputsOperator",
    "ReportUnchangedOperator",
    "StepOperator",
    "callback",
    "moment",
    "on_cron",
    "on_cron_once_updated",
    "on_update",
    "round_with_news",
    "run_parameters",
    "tables",
]
from ..options import CACHE_MODES, RUN_PARAMETERS, Options, run_options
from ..reporting import TaskError
from ..run import Deployment, Run

STEP_TITLES = {  # under each task's name in the graph
    "build_dbt": "dbt build",
    "audit_table": "Audit",
    "apply_access": "Views, masks and grants",
    "publish_outputs": "Start the consumers",
}
REPORTING_ITSELF: set[tuple[str, str, str]] = set()  # the tasks whose step has begun in this process


def run_parameters(with_cache: bool = False) -> dict[str, Any]:
    def switch(title: str, description: str) -> Param:
        return Param(False, type=["boolean", "null"], title=title, description=description)

    def time(title: str, description: str) -> Param:
        return Param(None, type=["string", "null"], title=title, description=description)

    modes = Param("normal", enum=list(CACHE_MODES), title="Cache mode", description="What may be skipped.")
    return {
        "full_refresh": switch("Full refresh", "Rebuild incremental models from nothing."),
        "access_only": switch("Access only", "Apply masks, grants and revocations; build nothing."),
        "vars": Param(
            {}, type=["object", "null"], title="dbt vars", description='For this run only: {"region": "emea"}'
        ),
        "event_time_start": time("Backfill from", "For microbatch models: 2025-01-31, or a time. In UTC."),
        "event_time_end": time("Backfill until", "The first day or time that is left as it is."),
        **({"cache_mode": modes} if with_cache else {}),
        "rollback": Param(
            None,
            type=["boolean", "integer", "string", "null"],
            title="Roll back",
            description="Build nothing, and move the ports to a kept generation: its number, or true.",
        ),
        "accept_row_change": switch("Accept row change", "Publish though a row_change rule is broken."),
        "take_over": switch("Take over", "Publish the ports of another user, dbt schema or product name."),
    }


def options_of(deployment: Deployment, context: Context) -> Options:
    from difflib import get_close_matches

    for name in context["params"].keys() - {*RUN_PARAMETERS, *context["dag"].params}:
        for meant in get_close_matches(name, RUN_PARAMETERS, n=1, cutoff=0.8):
            raise TaskError(f"there is no run parameter {name}; did you mean {meant}?")
    options = run_options(context["params"])
    if options.event_time or context["dag_run"].run_type != "backfill":
        return options
    start = context.get("data_interval_start")
    end: datetime | None = context.get("data_interval_end")
    if start and start == end and "cron" in deployment.product:  # a tick stands for the time until the next
        from croniter import croniter

        cron, timezone = deployment.product["cron"]
        end = croniter(cron, start.in_timezone(timezone)).get_next(datetime)
    if not (start and end and start < end):
        return options
    interval = {"event_time_start": start.isoformat(), "event_time_end": end.isoformat()}
    return options._replace(event_time=run_options(interval).event_time)


def airflow_run(deployment: Deployment, task: str, operator: BaseOperator, context: Context) -> Run:
    """With no options or connection yet, since either may be at fault."""
    run_id = (
        f"{operator.dag_id}/{context['run_id']}" if is_inline(deployment, operator) else context["run_id"]
    )
    started = context["dag_run"].start_date or context["dag_run"].run_after
    logical_date = context.get("logical_date")
    return Run(deployment, run_id, task, logical_date, Options(), None, operator.log, started, context)


def is_inline(deployment: Deployment, operator: BaseOperator) -> bool:
    """Whether the product runs in another's DAG. Both DAGs may have runs of the same name."""
    return operator.dag_id != deployment.product["prefix"] + deployment.product["name"]


def connected(run: Run) -> Run:
    from ..warehouses import WAREHOUSES

    if warehouse := WAREHOUSES.get(run.product["warehouse"]):
        return run._replace(connection=warehouse.from_hook(hook_of(run.product["connection"]), run.log))
    return run


def perform_on_airflow(
    step: "Step", deployment: Deployment, task: str, operator: BaseOperator, context: Context
) -> object:
    from ..steps import perform

    run = connected(airflow_run(deployment, task, operator, context))
    options = options_of(deployment, context)
    if is_inline(deployment, operator):
        options = options.for_upstream()
    attempt = context.get("ti")
    will_retry = attempt is not None and attempt.try_number <= (attempt.max_tries or 0)
    REPORTING_ITSELF.add((operator.dag_id, context["run_id"], operator.task_id))
    return perform(step, run._replace(options=options, will_retry=will_retry))


def report_unreported_failure(context: Context) -> None:
    """A callback, for a task that was killed, or that failed before its step began."""
    operator: Any = context["task"]
    if (operator.dag_id, context["run_id"], operator.task_id) in REPORTING_ITSELF:
        return
    from ..history.recording import report_failure

    run = airflow_run(operator.deployment, operator.step_id, operator, context)
    with suppress(Exception):  # `notify` needs no connection
        run = connected(run)
    report_failure(None, run)


class StepOperator(BaseOperator):
    """Runs one step. It has no templated field, so the user's text stays as written."""

    def __init__(self, *, task_id: str, step: str, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(task_id=task_id, **kwargs)
        self.step = step
        self.deployment = deployment
        self.step_id = task_id  # which a task group leaves as it is
        self.custom_operator_name = STEP_TITLES.get(step, "Python")
        self.on_failure_callback = [*self.on_failure_callback, report_unreported_failure]

    def execute(self, context: Context) -> object:
        from ..steps import STEPS

        try:
            return perform_on_airflow(STEPS[self.step], self.deployment, self.step_id, self, context)
        except TaskError as error:
            if error.result:
                context["ti"].xcom_push("return_value", error.result)
            raise error.with_traceback(None) from error.__cause__  # the message says it all


class PublishOutputsOperator(StepOperator):
    """Succeeds, which updates its outlets and so starts the products downstream."""

    def execute(self, context: Context) -> None:
        if not super().execute(context):
            if not context["params"].get("access_only"):
                context["ti"].xcom_push(HAS_NO_NEWS, True)
            raise skipping("there is no new data to announce")
        # Airflow tells the consumers as it marks the task a success, and calls back after that.
        self.on_success_callback = [*self.on_success_callback, self.mark_announced]

    def mark_announced(self, context: Context) -> None:
        from ..steps import STEPS

        perform_on_airflow(STEPS["mark_announced"], self.deployment, self.step_id, self, context)


def tables(deployment: Deployment, *names: str) -> list[Any]:
    """For OpenLineage, which drops an asset that has only a name."""
    places = (name.split(".", 1) for name in names)
    return [
        Table(cluster=deployment.product["connection"], database=schema, name=name) for schema, name in places
    ]


def callback(dotted_path: str) -> Callable[..., object]:
    """A function that is imported when it is called, not each time that this file is parsed."""

    def call(*arguments: object) -> object:
        import pkgutil

        return pkgutil.resolve_name(dotted_path)(*arguments)

    return call


def moment(text: str, timezone: str) -> datetime:
    import pendulum

    return pendulum.instance(datetime.fromisoformat(text), tz=timezone)

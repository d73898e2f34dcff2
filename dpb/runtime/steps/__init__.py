"""What a task does. Each step is `step(spec, run)`, on every orchestrator."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..dbt.program import dbt_program, sharing_start
from ..findings import with_findings
from ..history.recording import report_failure, reporting_to_history
from ..options import Options
from ..product import BuildSpec, DbtSpec
from ..publishing.take_over import settle_ports
from ..reporting import TaskError
from ..run import Deployment, Run
from ..warehouses.base import named_errors
from .apply_access import apply_access
from .audit_table import audit_table
from .publish_outputs import mark_announced, publish_outputs
from .stale_files import find_staleness, going_on

Step = Callable[[Any, Run], object]


def dbt_step(spec: DbtSpec, run: Run) -> object:
    from .build_dbt import build_dbt  # only for: build_dbt

    return build_dbt(spec, run)


def table_step(spec: BuildSpec, run: Run) -> None:
    from .build_table import build_table  # only for: build_table

    build_table(spec, run)


STEPS: dict[str, Step] = {
    "build_dbt": dbt_step,
    "build_table": table_step,
    "audit_table": audit_table,
    "apply_access": apply_access,
    "publish_outputs": publish_outputs,
    "mark_announced": mark_announced,  # no task: an orchestrator calls it once the consumers are told
    "report_failure": report_failure,  # nor this: it is called for a task that was killed
}


def perform(step: Step, run: Run) -> object:
    """Run a step on the spec of the run's task, and record what became of it."""
    if step is report_failure:
        return step(None, run)
    run = run._replace(deployment=with_findings(run.deployment))
    if run.connection and "dbt" in run.product:
        run.connection.dbt_folder = run.root / run.product["dbt"]["project_dir"]
    if run.connection:
        run.connection.dbt_program = dbt_program(run)
    warming = warming_dbt(run.deployment, run.options) if step is dbt_step else nullcontext()
    reporting = nullcontext(run) if step is mark_announced else reporting_to_history(run)
    with reporting as run, warming, named_errors(run.connection, run.task):
        if run.connection:
            settle_ports(run)
        is_building = step not in (publish_outputs, mark_announced) and not run.options.builds_nothing
        if is_building and (staleness := find_staleness(run, runs_dbt=step is dbt_step)):
            run = going_on(run, staleness)
        result = step(run.product["tasks"].get(run.task), run)
    # A revocation or a rollback must not wait for `dpb generate`, and must not seem to have done all.
    if step is apply_access and not is_building and (staleness := find_staleness(run, runs_dbt=False)):
        raise TaskError(
            f"what was generated has been applied, but it is stale; run dpb generate: {staleness}"
        )
    return result


def warming_dbt(deployment: Deployment, options: Options) -> AbstractContextManager[None]:
    """dbt does its imports while the task connects and reads its records."""
    product = deployment.product
    if "dbt" not in product or options.builds_nothing:
        return nullcontext()
    is_sure = "cached" not in product
    return sharing_start(deployment.root, product["dbt"], product["warehouse"], is_sure)

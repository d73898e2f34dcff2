"""A product as a Prefect flow, with a task for each step."""

import runpy
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import prefect
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.states import Completed

from ..options import run_options
from ..reporting import TaskError, listed
from ..run import Deployment, Run
from .prefect_triggers import NO_NEWS, Triggers, announce, product_deployment, reason_to_skip
from .step_server import StepServer, step_request

# What a generated module uses.
__all__ = ["Deployment", "PrefectTask", "Triggers", "product_deployment", "product_flow"]

CacheMode = Literal[
    "normal", "ignore_fresh_input", "assert_no_fresh_input", "force_fresh_input", "force_caches_invalid"
]


class PrefectTask(NamedTuple):
    step: str
    after: Sequence[str] = ()
    retries: int = 0
    retry_delay: float = 0
    timeout: float | None = None
    ports: Sequence[str] = ()  # that it announces


def product_flow(
    deployment: Deployment, tasks: Mapping[str, PrefectTask], triggers: Triggers, description: str | None
) -> Any:
    product = deployment.product

    # Prefect makes the form of a run from this signature.
    def flow(
        full_refresh: bool = False,
        access_only: bool = False,
        vars: dict[str, Any] | None = None,
        event_time_start: str | None = None,
        event_time_end: str | None = None,
        cache_mode: CacheMode = "normal",
        take_over: bool = False,
        accept_row_change: bool = False,
        rollback: bool | int = False,
        started_by_port: bool = False,
    ) -> Any:
        options = run_options(locals())
        flow_run = FlowRunContext.get().flow_run
        if reason := reason_to_skip(flow_run, product["prefix"] + product["name"], triggers, started_by_port):
            if reason == NO_NEWS:
                announce([port for task in tasks.values() for port in task.ports], has_news=False)
            # Prefect would log a cancelled run as an error, with a traceback.
            return Completed(name="Skipped", message=reason)
        tick = flow_run.expected_start_time if flow_run.auto_scheduled else None
        log = prefect.get_run_logger()
        run = Run(
            deployment, str(flow_run.id), "", plain(tick), options, None, log, plain(flow_run.start_time)
        )
        with closing(StepServer()) as server:
            for name in product.get("upstream", ()) if "inline" in product and not rollback else ():
                other = runpy.run_path(str(Path(deployment.file).resolve().with_name(f"{name}.py")))
                run_tasks(server, run._replace(deployment=other["DEPLOYMENT"]), other["TASKS"], f"{name}.")
            run_tasks(server, run, tasks, "")
        return None

    return prefect.flow(flow, name=product["prefix"] + product["name"], description=description)


def run_tasks(server: StepServer, run: Run, tasks: Mapping[str, PrefectTask], group: str) -> None:
    """`tasks` has parents first."""
    futures: dict[str, Any] = {}
    for name, task in tasks.items():
        defined = prefect_task(server, run._replace(task=name), task, group + name)
        futures[name] = defined.submit(wait_for=[futures[parent] for parent in task.after])
    for future in futures.values():
        future.wait()
    if failed := [name for name, future in futures.items() if not future.state.is_completed()]:
        causes = [
            futures[name].result(raise_on_failure=False) for name in failed if futures[name].state.is_failed()
        ]
        raise TaskError(
            "\n".join([f"{run.product['name']} failed; not done: {listed(failed)}", *map(str, causes)])
        )


def prefect_task(server: StepServer, run: Run, task: PrefectTask, name: str) -> Any:
    def perform() -> Any:
        # The server keeps the time, since Prefect cannot stop a thread that waits.
        will_retry = TaskRunContext.get().task_run.run_count <= task.retries
        request = step_request(task.step, run)._replace(timeout=task.timeout, will_retry=will_retry)
        result = server.perform(request, prefect.get_run_logger())
        if task.ports and not run.options.access_only:
            announce(task.ports, has_news=bool(result))
        if task.step == "publish_outputs" and result:
            server.perform(step_request("mark_announced", run), prefect.get_run_logger())
        return result

    return prefect.task(
        perform,
        name=name,
        retries=task.retries,
        retry_delay_seconds=task.retry_delay,
        retry_condition_fn=lambda *_, **__: not server.is_closed,
        cache_policy=NO_CACHE,
        persist_result=False,
    )


def plain(time: datetime | None) -> datetime | None:
    """In UTC, and of Python's own class."""
    return time and datetime.fromtimestamp(time.timestamp(), UTC)

"""Steps on this machine. Each task is a process, as on an orchestrator, so none can harm another."""

import argparse
import json
import multiprocessing
import multiprocessing.connection
import os
import runpy
import signal
import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from functools import partial
from graphlib import TopologicalSorter
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from ..connections import connection_from_environment
from ..findings import with_findings
from ..history.recording import report_failure
from ..options import CACHE_MODES, Options, run_options
from ..processes import dying_with_parent, failing_on_sigterm
from ..reporting import TaskError, listed
from ..reuse.savings import adding_up_savings
from ..run import Deployment, Run
from ..steps import STEPS, perform, warming_dbt
from ..warehouses import WAREHOUSES
from ..warehouses.base import named_errors
from .side_by_side import import_for_tasks

# What does a task's step, given its name: `perform_here`, or a Dask cluster's `perform`.
Performer = Callable[[str, Run], object]


def perform_here(step: str, run: Run) -> object:
    return perform(STEPS[step], run._replace(connection=connection_from_environment(run)))


def performer(dask: str | None, files: Mapping[str, bytes] | None = None) -> Performer:
    if dask is None:
        return perform_here
    from .dask import DaskCluster

    return DaskCluster.at(dask, files).perform


class LocalTask(NamedTuple):
    step: str
    after: Sequence[str] = ()
    retries: int = 0
    retry_delay: float = 0
    timeout: float | None = None


class LocalLog(NamedTuple):
    name: str

    def info(self, message: str) -> None:
        for line in message.splitlines():  # a write each, so that no other process gets in between
            sys.stderr.write(f"{self.name} | {line}\n")
            sys.stderr.flush()

    def warning(self, message: str) -> None:
        self.info(f"warning: {message}")


def run_script(deployment: Deployment, tasks: Mapping[str, LocalTask], arguments: Sequence[str]) -> int:
    """The command line of a generated script."""
    parser = argparse.ArgumentParser(description=f"Run the data product {deployment.product['name']} once.")
    parser.add_argument("--upstream", action="store_true", help="first run the products that it reads")
    parser.add_argument("--full-refresh", action="store_true", help="rebuild incremental models")
    parser.add_argument("--vars", type=parse_vars, default={}, metavar="YAML", help="vars for dbt")
    parser.add_argument("--access-only", action="store_true", help="apply masks and grants; build nothing")
    parser.add_argument("--take-over", action="store_true", help="publish as a new user, dbt schema or name")
    parser.add_argument("--accept-row-change", action="store_true", help="publish though row_change breaks")
    parser.add_argument(
        "--rollback", nargs="?", const=True, metavar="GENERATION", help="move the ports back; build nothing"
    )
    parser.add_argument("--cache-mode", choices=CACHE_MODES, help="what may be skipped, with cache: true")
    parser.add_argument("--event-time-start", metavar="TIME", help="backfill microbatch models from here")
    parser.add_argument("--event-time-end", metavar="TIME", help="up to here")
    parser.add_argument("--dask", metavar="ADDRESS", help="run the steps on this Dask scheduler's workers")
    given = vars(parser.parse_args(arguments))
    wants_upstream = (given["upstream"] or "inline" in deployment.product) and not given["rollback"]
    upstream = deployment.product.get("upstream", []) if wants_upstream else []
    try:
        options = run_options(given)
    except TaskError as error:
        parser.error(str(error))
    try:
        perform_step = performer(given["dask"])
        import_for_tasks(deployment.product["warehouse"])
        warming = warming_dbt(deployment, options) if not given["dask"] else nullcontext()
        with warming, adding_up_savings(partial(print, file=sys.stderr)):
            for product in upstream:
                script = Path(deployment.file).resolve().with_name(f"{product}.py")
                if not script.is_file():
                    raise TaskError(f"--upstream needs {script.name} beside this script; run dpb generate")
                there = runpy.run_path(str(script))
                if not run_product(with_findings(there["DEPLOYMENT"]), there["TASKS"], options, perform_step):
                    return 1
            return 0 if run_product(with_findings(deployment), tasks, options, perform_step) else 1
    except (TaskError, KeyboardInterrupt) as error:
        print(f"error: {str(error) or 'interrupted'}", file=sys.stderr)
        return 1


def parse_vars(text: str) -> dict[str, Any]:
    import yaml  # wherever dbt is, this is

    try:
        return dict(json.loads(json.dumps(yaml.safe_load(text), default=str)).items())
    except (yaml.YAMLError, AttributeError):
        raise argparse.ArgumentTypeError("expected a mapping, such as '{region: emea}'") from None


def run_product(
    deployment: Deployment,
    tasks: Mapping[str, LocalTask],
    options: Options,
    perform_step: Performer = perform_here,
) -> bool:
    """Run the tasks in order, side by side where the warehouse allows. Say whether all passed."""
    product = deployment.product
    log = LocalLog(deployment.product["name"])
    started = time.monotonic()
    now = datetime.now(UTC)
    run = Run(deployment, f"local__{now:%FT%TZ}_{uuid.uuid4().hex[:6]}", "", now, options, None, log, now)
    passed: list[str] = []
    with ExitStack() as held:
        try:
            if warehouse := connection_from_environment(run):
                with named_errors(warehouse, "the run"):
                    held.enter_context(warehouse.whole_run(product["dpb_schema"]))
        except (TaskError, OSError) as error:
            log.info(f"error: {error}")
            report_failure(None, run)
        else:
            with failing_on_sigterm(KeyboardInterrupt):
                passed = LocalScheduler(run, tasks, perform_step).run_all()
    if unfinished := [task for task in tasks if task not in passed]:
        log.info(f"failed; not done: {listed(unfinished)}")
    verdict = "failed" if unfinished else "passed"
    print(f"{product['name']}: {verdict} in {time.monotonic() - started:.1f} s", flush=True)
    return not unfinished


class LocalAttempt(NamedTuple):
    task: str
    number: int
    starts: float
    process: BaseProcess


class LocalScheduler:
    def __init__(self, run: Run, tasks: Mapping[str, LocalTask], perform_step: Performer) -> None:
        self.run = run
        self.tasks = tasks
        self.perform_step = perform_step
        self.running: list[LocalAttempt] = []
        self.overdue: set[LocalAttempt] = set()

    def run_all(self) -> list[str]:
        warehouse = WAREHOUSES.get(self.run.product["warehouse"])
        fail_fast = self.run.product.get("fail_fast")
        order = TopologicalSorter({name: task.after for name, task in self.tasks.items()})
        order.prepare()
        ready = list(order.get_ready())
        passed = list[str]()
        try:
            while ready or self.running:
                while ready and len(self.running) < (warehouse.tasks_at_once if warehouse else 1):
                    self.start(ready.pop(0), 0, 0)
                for attempt in self.finished():
                    if self.judge(attempt, f"[{len(passed) + 1}/{len(self.tasks)}]"):
                        passed.append(attempt.task)
                        order.done(attempt.task)
                        ready += order.get_ready()
                    elif fail_fast and attempt.number == self.tasks[attempt.task].retries:
                        return passed
        finally:
            for attempt in self.running:
                attempt.process.terminate()
            for attempt in self.running:
                attempt.process.join()
        return passed

    def start(self, task: str, number: int, delay: float) -> None:
        run = self.run._replace(task=task, log=LocalLog(f"{self.run.product['name']}.{task}"))
        run = run._replace(will_retry=number < self.tasks[task].retries)
        process = self.fork(self.tasks[task].step, run, delay)
        self.running.append(LocalAttempt(task, number, time.monotonic() + delay, process))

    def fork(self, step: str, run: Run, delay: float = 0) -> BaseProcess:
        process = multiprocessing.get_context("fork").Process(
            target=run_local_task, args=(self.perform_step, step, run, delay)
        )
        process.start()
        return process

    def finished(self) -> list[LocalAttempt]:
        multiprocessing.connection.wait([attempt.process.sentinel for attempt in self.running], timeout=0.2)
        for attempt in self.running:
            timeout = self.tasks[attempt.task].timeout
            late = time.monotonic() - attempt.starts - timeout if timeout else 0
            if late > 40:  # by now even dbt has been given up on
                attempt.process.kill()
            elif late > 0 and attempt not in self.overdue:
                self.overdue.add(attempt)
                attempt.process.terminate()
        done = [attempt for attempt in self.running if not attempt.process.is_alive()]
        self.running = [attempt for attempt in self.running if attempt not in done]
        return done

    def judge(self, attempt: LocalAttempt, progress: str) -> bool:
        task = self.tasks[attempt.task]
        code = attempt.process.exitcode or 0
        log = self.run.log
        seconds = time.monotonic() - attempt.starts
        if code == 0:
            log.info(f"{progress} {attempt.task} passed in {seconds:.1f} s")
            return True
        how = "failed" if code > 0 else f"was killed by signal {-code}"
        log.info(f"{attempt.task} {'timed out' if attempt in self.overdue else how} after {seconds:.1f} s")
        if attempt.number < task.retries:
            log.info(f"trying {attempt.task} again in {task.retry_delay:g} s")
            self.start(attempt.task, attempt.number + 1, task.retry_delay)
        elif code != 1:  # so its step had no chance to report
            self.fork("report_failure", self.run._replace(task=attempt.task)).join()
        return False


def run_local_task(perform_step: Performer, step: str, run: Run, delay: float) -> None:
    dying_with_parent(signal.SIGTERM)()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent passes it on, as SIGTERM
    os.dup2(2, 1)  # what build code prints is progress, not a result
    time.sleep(delay)
    try:
        if perform_step(step, run) and step == "publish_outputs":
            perform_step("mark_announced", run)
    except (TaskError, OSError) as error:
        run.log.info(f"error: {error}")
        sys.exit(1)

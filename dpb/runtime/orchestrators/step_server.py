"""A process for each step, for engines that run their tasks in threads.

A step needs a process of its own: it hears signals, and loads users' code. Forking among threads is
unsafe, and a new Python for each step is slow. So one server is started, which has no threads, and forks.
"""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from ..options import Options
from ..processes import dying_with_parent
from ..reporting import Log, TaskError, stream_lines
from ..run import Deployment, Run

LOADER = Path(__file__).resolve().parents[1] / "loader.py"
START = (
    "import runpy, sys; runpy.run_path(sys.argv[1])['load']('orchestrators.step_server').serve(sys.argv[2])"
)
STOP_SECONDS = 40  # by then even dbt has been given up on
WARNING = "warning: "


class StepRequest(NamedTuple):
    """A `Run` as plain values, which another copy of this package can read."""

    step: str
    product: Any
    file: str
    run_id: str
    task: str
    logical_date: datetime | None
    started: datetime | None
    options: dict[str, Any]
    timeout: float | None = None
    env: Mapping[str, str] = {}
    folder: str | None = None  # to work in
    will_retry: bool = False


def step_request(step: str, run: Run) -> StepRequest:
    product = json.loads(json.dumps(run.product))
    file = os.path.abspath(run.deployment.file)  # noqa: PTH100
    options = run.options._asdict()
    request = StepRequest(
        str(step), product, file, run.id, str(run.task), run.logical_date, run.started, options
    )
    return request._replace(will_retry=run.will_retry)


class StepServer:
    """Any thread may use it. If this process dies, the server ends, and stops its steps."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-c", START, str(LOADER), str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.is_closed = False
        self.sending = threading.Lock()

    def close(self) -> None:
        """Stops the steps that are running."""
        self.is_closed = True
        with self.sending:
            self.socket.close()
        self.process.terminate()
        self.process.wait()

    def perform(
        self, request: StepRequest, log: Log, is_cancelled: Callable[[], bool] = lambda: False
    ) -> Any:
        """Run a step, and wait for its result. What it prints goes to the log."""
        control, their_control = multiprocessing.Pipe()
        output, their_output = multiprocessing.Pipe(duplex=False)
        with control, output:
            try:
                with their_control, their_output, self.sending:
                    socket.send_fds(self.socket, [b"."], [their_control.fileno(), their_output.fileno()])
                control.send(tuple(request))
                stream_lines(self.printed(output, control, is_cancelled), LevelledLog(log))
                result, error = control.recv()
            except (EOFError, OSError):
                raise TaskError(
                    "the task was stopped" if self.is_closed else "the task's process died"
                ) from None
        if error:
            raise TaskError(error)
        return result

    def printed(
        self, output: Connection, control: Connection, is_cancelled: Callable[[], bool]
    ) -> Iterator[bytes]:
        """Until the step has ended. A process that it left behind may hold the output open."""
        sources = [output, control]
        is_stopping = False
        while True:
            ready = wait(sources, timeout=0.25)
            if output in ready and (chunk := os.read(output.fileno(), 65536)):
                yield chunk
            elif output in ready:
                sources.remove(output)
            elif ready:
                return
            if not is_stopping and (self.is_closed or is_cancelled()):
                is_stopping = True
                with suppress(OSError):
                    control.send("stop")


class PrintedLog:
    def info(self, message: str) -> None:
        print(message, flush=True)

    def warning(self, message: str) -> None:
        self.info(WARNING + message)


class LevelledLog(NamedTuple):
    """The other end of a `PrintedLog`."""

    log: Log

    def info(self, message: str) -> None:
        if message.startswith(WARNING):
            self.warning(message.removeprefix(WARNING))
        else:
            self.log.info(message)

    def warning(self, message: str) -> None:
        self.log.warning(message)


def serve(descriptor: str) -> None:
    from .. import steps  # noqa: F401  # once, for all that are forked

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no one waits for a supervisor
    requests = socket.socket(fileno=int(descriptor))
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        with Connection(descriptors[0]) as control, Connection(descriptors[1]) as output, suppress(EOFError):
            request = StepRequest(*control.recv())
            import_driver(request)
            if os.fork() == 0:
                try:
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    control.send(supervise(request, control, output))
                finally:
                    os._exit(0)


def import_driver(request: StepRequest) -> None:
    from ..connections import connection_variable
    from ..warehouses import WAREHOUSES
    from .side_by_side import import_for_tasks

    import_for_tasks(request.product["warehouse"])
    with suppress(Exception):  # the step will say what is wrong
        url = {**os.environ, **request.env}[connection_variable(request.product["connection"])]
        WAREHOUSES[request.product["warehouse"]].from_url(url, PrintedLog())


def supervise(request: StepRequest, control: Connection, output: Connection) -> tuple[Any, str | None]:
    """The step's result and error. It is stopped when its time is up, or `control` speaks or closes."""
    outcome, their_outcome = multiprocessing.Pipe(duplex=False)
    arguments = (request, output, their_outcome)
    step = multiprocessing.get_context("fork").Process(target=perform_request, args=arguments)
    step.start()
    their_outcome.close()
    ready = wait([outcome, step.sentinel, control], timeout=request.timeout)
    if outcome in ready:
        with suppress(EOFError):
            answer: tuple[Any, str | None] = outcome.recv()
            step.join(STOP_SECONDS)
            step.kill()
            return answer
    step.terminate()
    step.join(STOP_SECONDS)
    step.kill()
    step.join()
    if not request.will_retry and request.step != "report_failure" and control not in ready:
        supervise(request._replace(step="report_failure", timeout=None), control, output)
    if not ready:
        return None, f"the task timed out after {request.timeout:g} s"
    if control in ready:
        return None, "the task was stopped"
    code = step.exitcode or 0
    return (
        None,
        f"the task was killed by signal {-code}" if code < 0 else f"the task ended with exit code {code}",
    )


def perform_request(request: StepRequest, output: Connection, outcome: Connection) -> None:
    from ..connections import connection_from_environment
    from ..steps import STEPS, perform

    dying_with_parent(signal.SIGTERM)()
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.environ.update(request.env)
    if request.folder:
        os.chdir(request.folder)
    deployment = Deployment(request.product, request.file)
    options = Options(**request.options)
    run = Run(
        deployment,
        request.run_id,
        request.task,
        request.logical_date,
        options,
        None,
        PrintedLog(),
        request.started,
        will_retry=request.will_retry,
    )
    try:
        result = perform(STEPS[request.step], run._replace(connection=connection_from_environment(run)))
    except (TaskError, OSError) as error:
        outcome.send((None, str(error)))
    else:
        outcome.send((json.loads(json.dumps(result, default=str)), None))

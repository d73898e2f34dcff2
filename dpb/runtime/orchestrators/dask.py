"""Steps on a Dask cluster. The run's own process still orders the tasks, times them and tries them again."""

import hashlib
import os
import socket
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..connections import connection_from_environment
from ..findings import read_steps
from ..history.recording import report_failure
from ..processes import failing_on_sigterm
from ..reporting import Log, TaskError
from ..run import Run
from .step_server import STOP_SECONDS, StepRequest, StepServer, step_request

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 300  # enough for a cluster that scales up from nothing
SENT_VARIABLES = ("DPB_CONNECTION_", "DPB_DUCKDB_WAIT")


class UnfinishedError(TaskError):
    """The step was stopped, lost or never started, so it could not report its own failure."""


class DaskCluster(NamedTuple):
    address: str
    files: Mapping[str, bytes]  # this package's, for the workers, which have no dpb

    @classmethod
    def at(cls, address: str, files: Mapping[str, bytes] | None = None) -> Self:
        """With no `files`, those of the folder `_dpb` that this module is in."""
        try:
            from distributed.comm import get_address_host_port
        except ImportError:
            raise TaskError(
                "--dask needs the Python package distributed; install it in this Python"
            ) from None
        try:  # with no client, whose threads the tasks' forks would lack
            socket.create_connection(get_address_host_port(address), CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            fix = "start one, or give its address, such as tcp://127.0.0.1:8786"
            raise TaskError(f"no Dask scheduler answers at {address} ({error}); {fix}") from None
        if files is None:
            folder = Path(__file__).parents[1]
            paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return cls(address, files)

    def perform(self, step: str, run: Run) -> Any:
        """Run a step on a worker, and wait for its result. SIGTERM stops the step there."""
        try:
            return self.submit(step, run)
        except UnfinishedError:
            if not run.will_retry:
                report_failure(None, run._replace(connection=connection_from_environment(run)))
            raise

    def submit(self, step: str, run: Run) -> Any:
        from distributed import Client

        key = f"{run.product['name']}.{run.task}-{uuid.uuid4().hex}"
        env = {name: value for name, value in os.environ.items() if name.startswith(SENT_VARIABLES)}
        read_steps(run.product)  # which go with it, since the worker's repo may be elsewhere
        file = str(Path(run.deployment.file).resolve())
        request = step_request(step, run)._replace(env=env, folder=str(Path.cwd()), file=file)
        try:
            client = Client(self.address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise UnfinishedError(f"no Dask scheduler answers at {self.address}: {error}") from None
        with client, failing_on_sigterm(UnfinishedError):
            channel = Channel(key, client)
            future = client.submit(travelling(self.files, key, tuple(request), str(run.root)), key=key)
            try:
                return follow(future, channel, run.log)
            finally:
                with suppress(Exception):  # the first failure says more
                    channel.close(future)


class Channel:
    """What a task and its run share, on the scheduler."""

    def __init__(self, key: str, client: Any) -> None:
        from distributed import Event, Queue

        self.lines = Queue(key, client)
        self.started = Event(f"{key}-started", client)
        self.stop = Event(f"{key}-stop", client)

    def info(self, message: str) -> None:
        self.lines.put(("info", message))

    def warning(self, message: str) -> None:
        self.lines.put(("warning", message))

    def close(self, future: Any) -> None:
        if not future.done() and self.started.is_set():
            self.stop.set()
            future.result(timeout=STOP_SECONDS)  # so that a retry never runs beside it
        future.cancel()
        self.lines.close()
        self.started.clear()
        self.stop.clear()


def follow(future: Any, channel: Channel, log: Log) -> Any:
    from distributed import wait

    had_workers = time.monotonic()
    is_done = False
    try:
        while not is_done:
            with suppress(TimeoutError):
                wait(future, timeout=0.25)
            is_done = future.done()
            for level, message in channel.lines.get(batch=True):
                getattr(log, level)(message)
            if is_done or future.client.nthreads():
                had_workers = time.monotonic()
            elif time.monotonic() - had_workers > NO_WORKER_SECONDS:
                raise UnfinishedError(f"the Dask cluster has had no worker for {NO_WORKER_SECONDS} s")
        result, error, has_run = future.result()
    except TaskError:
        raise
    except Exception as lost:  # Dask has many, for a scheduler or a worker that is gone
        raise UnfinishedError(f"Dask could not run the task: {type(lost).__name__}: {lost}") from None
    if error:
        raise TaskError(error) if has_run else UnfinishedError(error)
    return result


def travelling(files: Mapping[str, bytes], *arguments: object) -> Callable[[], Any]:
    """`perform_on_worker`, with this package. Dask sends an inner function whole, and logs none of it."""
    version = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]

    def dpb_task() -> Any:
        import runpy
        import tempfile

        from distributed import get_worker

        home = Path(get_worker().local_directory, f"dpb-{version}")
        if not home.exists():
            unpacked = Path(tempfile.mkdtemp(dir=home.parent))
            for name, content in files.items():
                (unpacked / name).parent.mkdir(parents=True, exist_ok=True)
                (unpacked / name).write_bytes(content)
            with suppress(OSError):  # another thread was quicker
                unpacked.rename(home)
        load = runpy.run_path(str(home / "loader.py"))["load"]
        return load("orchestrators.dask").perform_on_worker(*arguments)

    return dpb_task


def perform_on_worker(key: str, fields: tuple[Any, ...], root: str) -> tuple[Any, str | None, bool]:
    """The step's result, its error, and whether it ran to its end."""
    from distributed import get_client, get_worker

    worker = get_worker()
    channel = Channel(key, get_client())
    if channel.started.is_set():  # Dask repeats the task of a lost worker, but retries are for dpb to count
        return None, "the Dask worker that ran the task was lost", False
    channel.started.set()

    def is_cancelled() -> bool:
        """Dask marks the task of a client that is gone, and lets it run on."""
        task = worker.state.tasks.get(key)
        return not task or task.state == "cancelled" or channel.stop.is_set()

    try:
        request = in_workers_repo(StepRequest(*fields), Path(root), worker.name)
        channel.info(f"on the Dask worker {worker.name}")
        if step_server().process.poll() is not None:
            step_server.cache_clear()
        return step_server().perform(request, channel, is_cancelled), None, True
    except TaskError as error:
        return None, str(error), not isinstance(error, UnfinishedError)


def in_workers_repo(request: StepRequest, root: Path, worker: object) -> StepRequest:
    repo = Path(os.environ.get("DPB_REPO") or root).resolve()
    if not any(repo.glob("datapatchbay.y*ml")):
        raise UnfinishedError(
            f"the Dask worker {worker} has no repo at {repo}; put it there, or set DPB_REPO on it"
        )
    file = Path(request.file)
    file = repo / (file.relative_to(root) if file.is_relative_to(root) else file.name)
    product = request.product | {"root": os.path.relpath(repo, file.parent)}
    folder = request.folder if repo == root and Path(request.folder or "").is_dir() else str(repo)
    return request._replace(product=product, file=str(file), folder=folder)


@cache
def step_server() -> StepServer:
    return StepServer()

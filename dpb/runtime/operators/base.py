"""What a container's operator, dpb's or the user's own, needs in order to build a table."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from ..containers.command import container_command
from ..orchestrators.airflow import perform_on_airflow
from ..reporting import TaskError
from ..run import Deployment
from ..tasks import tasks_of
from ..user_code import plain_context


class ContainerBuild:
    def __init__(self, deployment: Deployment, task_id: str) -> None:
        self.deployment = deployment
        self.task_id = task_id
        self.spec = tasks_of(deployment.product).builds[task_id]
        self.arguments: dict[str, Any] = dict(self.spec["container"])  # with `image`
        # To show, not to run.
        self.command = container_command(self.spec, plain_context(self.spec, deployment.product))

    @property
    def folder(self) -> Path:
        """The product's, on this machine."""
        root = Path(self.deployment.file).resolve().parent / self.deployment.product["root"]
        return Path(root, self.spec["folder"]).resolve()

    def execute(
        self, operator: BaseOperator, context: Context, launch: Callable[[list[str]], object]
    ) -> None:
        """`launch` runs a command in the container, waits for it, and raises if it fails."""
        from ..containers.build import build_in_container  # late, like every step

        perform_on_airflow(
            lambda spec, run: build_in_container(spec, run, launch),
            self.deployment,
            self.task_id,
            operator,
            context,
        )


class CloudJob:
    """A mixin for an operator whose job would go on without it: the job ends when the task does."""

    build: ContainerBuild
    is_killed = False

    def run_job(self, command: list[str], context: Context) -> None:
        raise NotImplementedError

    def cancel_job(self) -> None:
        """Called whether or not a job has been started, or has ended."""
        raise NotImplementedError

    def execute(self: Any, context: Context) -> None:
        def launch(command: list[str]) -> None:
            try:
                self.require_alive()
                self.run_job(command, context)
                self.require_alive()
            except BaseException:  # a time-out or an interrupt too
                self.cancel_quietly()
                raise

        self.build.execute(self, context, launch)

    def on_kill(self) -> None:
        self.is_killed = True
        self.cancel_quietly()

    def require_alive(self) -> None:
        """After `on_kill`, Airflow lets the task go on."""
        if self.is_killed:
            raise TaskError("the task was killed")

    def cancel_quietly(self: Any) -> None:
        try:
            self.cancel_job()
        except Exception as error:  # the task's own failure says more
            self.log.warning("the job could not be cancelled: %s", error)


def job_arguments(build: ContainerBuild) -> dict[str, Any]:
    """A copy of `container`, without the keys that are set to null, and without the image."""
    given = {key: value for key, value in build.arguments.items() if value is not None and key != "image"}
    return dict(json.loads(json.dumps(given)))


def as_text(value: object) -> str:
    """YAML has numbers and booleans where the services want text."""
    return value if isinstance(value, str) else json.dumps(value)


def with_text_values(variables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: as_text(value) for key, value in variable.items()} for variable in variables]

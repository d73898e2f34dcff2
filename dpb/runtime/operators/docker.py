"""The step `build_<table>` as a DockerOperator."""

from typing import Any

from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import Context
from airflow.sdk.definitions.template import literal

from ..run import Deployment
from .base import ContainerBuild


class DockerStepOperator(DockerOperator):
    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        build = ContainerBuild(deployment, task_id)
        given = {"auto_remove": "force", "mount_tmp_dir": False, "entrypoint": [""], **build.arguments}
        # The operator would take a value such as `prod.env` for the name of a template.
        given["environment"] = {
            name: literal(value) if value.endswith(tuple(self.template_ext)) else value
            for name, value in given.get("environment", {}).items()
        }
        super().__init__(task_id=task_id, command=build.command, **kwargs | given)
        self.build = build

    def execute(self, context: Context) -> None:
        def launch(command: list[str]) -> None:
            self.command = command
            super(DockerStepOperator, self).execute(context)

        self.build.execute(self, context, launch)

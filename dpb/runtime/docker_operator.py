"""The step `build_<table>` as a DockerOperator."""

from typing import Any

from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import Context, literal

from dpb.runtime.container_command import build_in_container, container_command
from dpb.runtime.on_airflow import perform_on_airflow
from dpb.runtime.product import BuildSpec
from dpb.runtime.python_table import plain_context
from dpb.runtime.run import Deployment, Run


class DockerStepOperator(DockerOperator):
    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        spec = deployment.product["tasks"][task_id]
        given = {"auto_remove": "force", "mount_tmp_dir": False, "entrypoint": [""], **spec["container"]}
        # The operator would take a value such as `prod.env` for the name of a template.
        given["environment"] = {
            name: literal(value) if value.endswith(tuple(self.template_ext)) else value
            for name, value in given.get("environment", {}).items()
        }
        command = container_command(spec, plain_context(spec, deployment.product["private_schema"]))
        super().__init__(task_id=task_id, command=command, **kwargs | given)
        self.deployment = deployment

    def execute(self, context: Context) -> None:
        def launch(command: list[str]) -> None:
            self.command = command
            super(DockerStepOperator, self).execute(context)

        def step(spec: BuildSpec, run: Run) -> None:
            build_in_container(spec, run, launch)

        perform_on_airflow(step, self.deployment, self, context)

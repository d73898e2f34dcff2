"""The step `build_<table>` as an execution of a Cloud Run job."""

import re
from typing import Any

from airflow.providers.google.cloud.operators.cloud_run import CloudRunExecuteJobOperator
from airflow.sdk import Context

from ..run import Deployment
from .base import CloudJob, ContainerBuild, job_arguments, with_text_values

PYTHON = re.compile(r"(.*/)?python[\d.]*")


class CloudRunStepOperator(CloudJob, CloudRunExecuteJobOperator):
    overrides: dict[str, Any] | None

    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        build = ContainerBuild(deployment, task_id)
        super().__init__(task_id=task_id, **kwargs | job_arguments(build) | {"deferrable": False})
        self.build = build

    def run_job(self, command: list[str], context: Context) -> None:
        overrides = self.overrides or {}
        own, *others = overrides.get("container_overrides") or [{}]
        # An execution can replace the arguments of the job's command, but not the command.
        job_command = self.job_command(own.get("name"))
        starts_python = bool(job_command and PYTHON.fullmatch(job_command[-1]))
        own = own | {"args": command[1:] if starts_python else command}
        own["env"] = with_text_values(own.get("env", []))
        # Each task of an execution would build the whole table.
        self.overrides = overrides | {"container_overrides": [own, *others], "task_count": 1}
        CloudRunExecuteJobOperator.execute(self, context)

    def job_command(self, container_name: str | None) -> list[str]:
        job = self.hook.get_job(
            job_name=self.job_name,
            region=self.region,
            project_id=self.project_id,
            use_regional_endpoint=self.use_regional_endpoint,
        )
        for container in job.template.template.containers:
            if container_name in (None, container.name):
                return list(container.command)
        return []

    def cancel_job(self) -> None:
        """The provider's operator leaves its execution running."""
        from google.cloud.run_v2 import ExecutionsClient

        if not self.operation or self.operation.operation.done:
            return
        executions = ExecutionsClient(
            credentials=self.hook.get_credentials(),
            client_options={"api_endpoint": self.hook.get_conn().api_endpoint},
            transport=self.transport,
        )
        executions.cancel_execution(name=self.operation.metadata.name)

"""The step `build_<table>` as a task on AWS Fargate."""

import re
from datetime import timedelta
from typing import Any

from airflow.providers.amazon.aws.operators.ecs import EcsRunTaskOperator
from airflow.sdk import Context

from ..reporting import TaskError
from ..run import Deployment
from .base import CloudJob, ContainerBuild, job_arguments, with_text_values


class FargateStepOperator(CloudJob, EcsRunTaskOperator):
    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        build = ContainerBuild(deployment, task_id)
        given = {"launch_type": "FARGATE", "overrides": {}} | job_arguments(build)
        if "awslogs_fetch_interval" in given:
            given["awslogs_fetch_interval"] = timedelta(seconds=given["awslogs_fetch_interval"])
        # The step must see the container end, so the task neither defers nor returns early.
        waiting = {"deferrable": False, "wait_for_completion": True}
        super().__init__(task_id=task_id, **kwargs | given | waiting)
        self.build = build

    def run_job(self, command: list[str], context: Context) -> None:
        self.container_name = self.container_name or self.only_container()
        self.overrides = {**self.overrides, "containerOverrides": self.container_overrides(command)}
        # The operator would send the DAG's owner, and ECS refuses a space or an @ there.
        self._started_by = re.sub(r"[^A-Za-z0-9_-]", "_", self.owner)[:128]
        self.arn = None
        EcsRunTaskOperator.execute(self, context)

        # The operator passes a task that was stopped before it had a container.
        [task] = self.client.describe_tasks(cluster=self.cluster, tasks=[self.arn])["tasks"]
        codes = {container["name"]: container.get("exitCode") for container in task.get("containers", ())}
        if codes.get(self.container_name) != 0:
            why = task.get("stoppedReason", "ECS gives no reason")
            raise TaskError(f"the container {self.container_name} did not finish: {why}")

    def only_container(self) -> str:
        definition = self.client.describe_task_definition(taskDefinition=self.task_definition)
        names = [container["name"] for container in definition["taskDefinition"]["containerDefinitions"]]
        if len(names) != 1:
            raise TaskError(f"{self.task_definition} has the containers {names}; set container_name to one")
        return str(names[0])

    def container_overrides(self, command: list[str]) -> list[dict[str, Any]]:
        """An override with no name is for the build's container."""
        overrides: dict[str | None, dict[str, Any]] = {self.container_name: {"name": self.container_name}}
        for override in self.overrides.get("containerOverrides", ()):
            merged = overrides.setdefault(override.get("name", self.container_name), {})
            merged.update(override)
            if "environment" in merged:
                merged["environment"] = with_text_values(merged["environment"])
        overrides[self.container_name]["command"] = command
        return list(overrides.values())

    def cancel_job(self) -> None:
        EcsRunTaskOperator.on_kill(self)

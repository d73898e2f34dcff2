"""The step `build_<table>` as a serverless PySpark batch on Dataproc."""

import re
import uuid
from contextlib import ExitStack
from typing import Any

from airflow.providers.google.cloud.operators.dataproc import DataprocCreateBatchOperator
from airflow.sdk import Context

from ..run import Deployment
from .base import CloudJob, ContainerBuild, as_text, job_arguments


class DataprocStepOperator(CloudJob, DataprocCreateBatchOperator):
    batch: dict[str, Any]
    template_fields = (*DataprocCreateBatchOperator.template_fields, "staging_bucket")

    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        build = ContainerBuild(deployment, task_id)
        given = {"batch": {}} | job_arguments(build)
        staging_bucket = given.pop("staging_bucket")
        super().__init__(task_id=task_id, **kwargs | given | {"deferrable": False, "asynchronous": False})
        self.build = build
        self.staging_bucket = staging_bucket

    def run_job(self, command: list[str], context: Context) -> None:
        from .spark_files import driver_program, executor_modules

        # The operator takes an earlier batch of the same id for its own, so each try has a new one.
        table = re.sub(r"[^a-z0-9]", "-", f"{self.dag_id}-{self.build.spec['table']}".lower())
        self.batch_id = f"dpb-{table[:45]}-{uuid.uuid4().hex[:12]}"
        with ExitStack() as staged:
            driver = self.stage("main.py", driver_program(self.build.folder, command), staged)
            modules = self.stage(
                "code.zip", executor_modules(self.build.folder, self.build.spec["file"]), staged
            )
            spark = self.batch.setdefault("pyspark_batch", {})
            spark["main_python_file_uri"] = driver
            spark["python_file_uris"] = [modules, *spark.get("python_file_uris", ())]
            runtime = self.batch.setdefault("runtime_config", {})
            runtime["properties"] = {
                key: as_text(value) for key, value in runtime.get("properties", {}).items()
            }
            if "version" in runtime:
                runtime["version"] = as_text(runtime["version"])
            if image := self.build.arguments.get("image"):
                runtime.setdefault("container_image", image)
            DataprocCreateBatchOperator.execute(self, context)

    def stage(self, file: str, content: bytes, staged: ExitStack) -> str:
        """Put a file in the bucket until `staged` closes. Returns its URI."""
        from airflow.providers.google.cloud.hooks.gcs import GCSHook

        storage = GCSHook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain)
        bucket, _, folder = self.staging_bucket.removeprefix("gs://").partition("/")
        name = f"{folder.strip('/') or 'dpb'}/{self.batch_id}/{file}"

        def remove() -> None:
            try:
                storage.delete(bucket, name)
            except Exception as error:  # which is no reason to fail a build
                self.log.warning("gs://%s/%s is left over: %s", bucket, name, error)

        storage.upload(bucket, name, data=content, mime_type="application/octet-stream")
        staged.callback(remove)
        return f"gs://{bucket}/{name}"

    def cancel_job(self) -> None:
        DataprocCreateBatchOperator.on_kill(self)

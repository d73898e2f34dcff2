"""Steps as Airflow tasks."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from airflow.sdk import BaseHook, BaseOperator, Context, Param
from airflow.sdk.exceptions import AirflowSkipException

from dpb.runtime.run import Deployment, Options, Run, Step, perform


def run_parameters() -> dict[str, Any]:
    def switch(title: str, description: str) -> Param:
        return Param(False, type="boolean", title=title, description=description)

    return {
        "full_refresh": switch("Full refresh", "Rebuild incremental models from nothing."),
        "vars": Param({}, type=["object", "null"], title="dbt vars", description="For this run only."),
        "access_only": switch("Access only", "Apply masks, grants and revocations; build nothing."),
        "take_over": switch("Take over", "Publish though another user or dbt schema did last time."),
    }


def options_of(context: Context) -> Options:
    given = context["params"]
    return Options(**{name: given[name] for name in Options._fields if given.get(name)})


def perform_on_airflow(step: Step, deployment: Deployment, task: BaseOperator, context: Context) -> object:
    connection = None
    if warehouse := deployment.warehouse:
        connection = warehouse.from_hook(BaseHook.get_hook(deployment.product["connection"]), task.log)
    date, options = context.get("logical_date"), options_of(context)
    return perform(
        step, Run(deployment, context["run_id"], task.task_id, date, options, connection, task.log)
    )


class StepOperator(BaseOperator):
    """Runs one step. It has no templated field, so the user's text stays as written."""

    def __init__(self, *, step: Step, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step, self.deployment = step, deployment

    def execute(self, context: Context) -> object:
        return perform_on_airflow(self.step, self.deployment, self, context)


class PublishOutputsOperator(BaseOperator):
    """Succeeds, which updates its outlets and so starts the products downstream."""

    def execute(self, context: Context) -> None:
        if options_of(context).access_only:
            raise AirflowSkipException("access_only: there is no new data to announce")


def callback(dotted_path: str) -> Callable[..., object]:
    """A function that is imported when it is called, not each time that this file is parsed."""

    def call(*arguments: object) -> object:
        import pkgutil

        return pkgutil.resolve_name(dotted_path)(*arguments)

    return call


def moment(text: str, timezone: str) -> datetime:
    import pendulum

    return pendulum.instance(datetime.fromisoformat(text), tz=timezone)

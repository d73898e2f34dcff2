"""One task of one run. An orchestrator makes a `Run`, and calls `step(spec, run)`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from dpb.runtime.product import Product
from dpb.runtime.reporting import Log, TaskError
from dpb.runtime.warehouse import Warehouse


class Deployment(NamedTuple):
    """All that a generated file holds for one product."""

    product: Product
    sql: Mapping[str, str]
    warehouse: type[Warehouse] | None  # None where only dbt connects
    file: str


class Options(NamedTuple):
    full_refresh: bool = False
    vars: Mapping[str, Any] = {}
    access_only: bool = False
    take_over: bool = False


class Run(NamedTuple):
    deployment: Deployment
    id: str
    task: str
    logical_date: datetime | None
    options: Options
    connection: Warehouse | None
    log: Log

    @property
    def product(self) -> Product:
        return self.deployment.product

    @property
    def sql(self) -> Mapping[str, str]:
        return self.deployment.sql

    @property
    def root(self) -> Path:
        return (Path(self.deployment.file).resolve().parent / self.product["root"]).resolve()

    @property
    def warehouse(self) -> Warehouse:
        if self.connection is None:
            raise TaskError(f"{self.task} needs a connection, which dpb has only to Postgres and DuckDB")
        return self.connection


Step = Callable[[Any, Run], object]


def step_publish_outputs(spec: None, run: Run) -> None:
    """There is nothing to do: that the task passes is the news."""


def perform(step: Step, run: Run) -> object:
    if run.connection and "dbt" in run.product:
        run.connection.dbt_folder = run.root / run.product["dbt"]["project_dir"]
    with named_errors(run.connection, run.task):
        return step(run.product["tasks"].get(run.task), run)


@contextmanager
def named_errors(warehouse: Warehouse | None, what: str) -> Iterator[None]:
    errors = (warehouse.error,) if warehouse else ()
    try:
        yield
    except errors as error:
        raise TaskError(f"the warehouse stopped {what}: {error}") from error

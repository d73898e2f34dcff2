"""One task of one run. An orchestrator makes a `Run`, and calls `step(spec, run)`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from dpb.runtime.options import Options
from dpb.runtime.product import Product
from dpb.runtime.reporting import Log, TaskError
from dpb.runtime.warehouse import Warehouse

Addon = Callable[..., Any] | None


class Addons(NamedTuple):
    """The code of the optional settings. A generated file has only that of the ones that it uses."""

    render_params: Addon = None
    render_vars: Addon = None
    make_profile: Addon = None
    check_freshness: Addon = None
    keep_artifacts: Addon = None
    claim_tables: Addon = None
    borrow_inputs: Addon = None
    dbt_cache: Addon = None
    python_cache: Addon = None
    has_news: Addon = None


class Deployment(NamedTuple):
    """All that a generated file holds for one product."""

    product: Product
    sql: Mapping[str, str]
    warehouse: type[Warehouse] | None  # None where only dbt connects
    file: str
    addons: Addons = Addons()


class Run(NamedTuple):
    deployment: Deployment
    id: str
    task: str
    logical_date: datetime | None
    options: Options
    connection: Warehouse | None
    log: Log
    started: datetime | None = None
    context: Mapping[str, Any] = {}  # the orchestrator's own names, for templates

    @property
    def addons(self) -> Addons:
        return self.deployment.addons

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


def step_publish_outputs(spec: None, run: Run) -> bool:
    """Says whether to start the products downstream."""
    if run.options.access_only:
        return False
    if run.addons.has_news and not run.addons.has_news(run):
        run.log.info("nothing has changed, so no product downstream is started")
        return False
    return True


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

"""One task of one run. An orchestrator makes a `Run`, and has `steps.perform` do the rest."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .options import Options
from .product import Product
from .reporting import Log, TaskError
from .tasks import Tasks, tasks_of

if TYPE_CHECKING:  # parsing a DAG needs no warehouse
    from .run_records import BrokenCheck
    from .task_report import TaskReport
    from .warehouses.base import Warehouse


class Deployment(NamedTuple):
    """A product, and the generated file that holds it."""

    product: Product
    file: str

    @property
    def root(self) -> Path:
        """The repo."""
        return (Path(self.file).resolve().parent / self.product["root"]).resolve()


class Run(NamedTuple):
    deployment: Deployment
    id: str
    task: str
    logical_date: datetime | None
    options: Options
    connection: "Warehouse | None"  # None where only dbt connects
    log: Log
    started: datetime | None = None
    context: Mapping[str, Any] = {}  # the orchestrator's own names, for templates
    will_retry: bool = False  # if this try of the task fails
    report: "TaskReport | None" = None  # for the history and `notify`; `steps.perform` brings it

    @property
    def product(self) -> Product:
        return self.deployment.product

    @property
    def root(self) -> Path:
        return self.deployment.root

    @property
    def tasks(self) -> Tasks:
        return tasks_of(self.product)

    @property
    def is_stale(self) -> bool:
        """Whether code has changed since generation, so that nothing which it concluded may be relied on."""
        return "is_stale" in self.product

    @property
    def warehouse(self) -> "Warehouse":
        if self.connection is None:
            raise TaskError(f"{self.task} needs a connection, which dpb has none of with warehouse: other")
        return self.connection

    def detail(self, message: str) -> None:
        """Log what a quiet `dpb run` leaves out."""
        if not self.options.is_quiet:
            self.log.info(message)

    def warn(self, message: str) -> None:
        """Log a warning, and report it. What is reported must quote no value, nor an error that may."""
        if self.report:
            if message in self.report.warnings:
                return
            self.report.warnings.append(message)
        self.log.warning(message)

    def report_failure(self, message: str) -> None:
        """Name a cause of the failure that the step is about to raise."""
        if self.report:
            self.report.failures.append(message)

    def report_broken(self, check: "BrokenCheck", message: str | None = None) -> None:
        if self.report:
            self.report.broken_checks.append(check)
        if check.severity == "error":
            self.report_failure(message or str(check))
        else:
            self.warn(message or str(check))

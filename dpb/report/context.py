"""A Plan, with what reports want to know of its tables besides."""

from functools import cached_property
from pathlib import Path

from dpb.dbt.project import DbtProject
from dpb.plan.model import Plan, Table
from dpb.report.contract.checks import TableCheck, checks_by_table
from dpb.report.contract.exposures import Exposure, exposure_of
from dpb.report.contract.selected_columns import SelectedColumns
from dpb.report.contract.table_columns import TableColumns, table_columns


class ReportContext:
    def __init__(self, plan: Plan, dbt: DbtProject | None, cache: Path | None = None) -> None:
        """`cache` is a file in which to keep what tracing finds."""
        self.plan = plan
        self.dbt = dbt
        self.cache = cache
        self.graph = plan.graph
        products = plan.products.values()
        self.tables = {table.id: table for product in products for table in product.tables.values()}
        self.known_columns: dict[str, TableColumns] = {}

    @cached_property
    def selected_columns(self) -> SelectedColumns:
        return SelectedColumns(self.plan, self.graph, self.cache)

    @cached_property
    def checks(self) -> dict[str, list[TableCheck]]:
        """By table id."""
        return checks_by_table(self.plan)

    def columns_of(self, table: Table) -> TableColumns:
        if table.id not in self.known_columns:
            selected = self.selected_columns.names(table.id) if table.node else None
            self.known_columns[table.id] = table_columns(self.plan, table, selected)
        return self.known_columns[table.id]

    def exposures_of(self, table: Table) -> list[Exposure]:
        return [exposure_of(node) for node in self.graph.exposures.get(table.id, ())]

    def save(self) -> None:
        if "selected_columns" in vars(self):
            self.selected_columns.tracer.save()

    def reads(self, table: Table) -> list[str]:
        """The ids of the tables and outside sources that it is made from. Python may read any input."""
        if table.node:
            upstream = self.graph.upstream(table.id)
            return list(dict.fromkeys([*(read.table for read in upstream.reads), *upstream.sources]))
        product = self.plan.products[table.product]
        tasks = [task for task in product.tasks if task.table and task.table.id == table.id]
        needs = [needed.id for task in tasks for needed in task.needs]
        inputs = [view.table.id for entry in product.inputs.values() for view in entry.port.views]
        return list(dict.fromkeys(needs + inputs))

    def label(self, key: str) -> str:
        return self.tables[key].name if key in self.tables else self.graph.label(key)

"""A Plan, with what reports want to know of its tables besides."""

from functools import cached_property
from pathlib import Path

from dpb.dbt.project import DbtProject
from dpb.plan.graph import Graph
from dpb.plan.model import Plan, Table
from dpb.report.dbt_details import DbtDetails
from dpb.report.promises import Promise, promises
from dpb.report.selections import Selections
from dpb.report.shapes import Shape, table_shape


class Survey:
    def __init__(
        self, plan: Plan, details: DbtDetails, dbt: DbtProject | None, cache: Path | None = None
    ) -> None:
        """`cache` is a file in which to keep what tracing finds."""
        self.plan, self.details, self.dbt, self.cache = plan, details, dbt, cache
        self.graph = Graph(plan.project, plan.manifest)
        self.tables = {one.id: one for product in plan.products.values() for one in product.tables.values()}
        self.shapes: dict[str, Shape] = {}

    @cached_property
    def selections(self) -> Selections:
        return Selections(self.plan, self.graph, self.details, self.cache)

    @cached_property
    def promises(self) -> dict[str, list[Promise]]:
        return promises(self.plan, self.details)

    def shape(self, table: Table) -> Shape:
        if table.id not in self.shapes:
            selected = self.selections.names(table.id) if table.node else None
            self.shapes[table.id] = table_shape(self.plan, table, self.details, selected)
        return self.shapes[table.id]

    def save(self) -> None:
        if "selections" in vars(self):
            self.selections.tracer.save()

    def reads(self, table: Table) -> list[str]:
        """The ids of the tables and outside sources that it is made from. Python may read any input."""
        if table.node:
            upstream = self.graph.upstream(table.id)
            return list(dict.fromkeys([*(read.table for read in upstream.reads), *upstream.sources]))
        product = self.plan.products[table.product]
        needs = [
            one for task in product.tasks if task.table and task.table.id == table.id for one in task.needs
        ]
        inputs = [view.table for one in product.inputs.values() for view in one.port.views]
        return list(dict.fromkeys(one.id for one in needs + inputs))

    def label(self, key: str) -> str:
        return self.tables[key].name if key in self.tables else self.graph.label(key)

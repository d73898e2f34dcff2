"""The names of the columns that dbt's tables come out with, as far as their code tells."""

from collections.abc import Iterable
from pathlib import Path

from dpb.plan.graph import Graph
from dpb.plan.model import Plan
from dpb.plan.pii.wiring import PlanWiring
from dpb.report.contract.table_columns import returns_its_table
from dpb.runtime.graphs import reachable
from dpb.runtime.marks import folded
from dpb.tracing.table_columns import Column
from dpb.tracing.tracer import Tracer


class SelectedColumns:
    def __init__(self, plan: Plan, graph: Graph, cache: Path | None) -> None:
        self.plan = plan
        self.graph = graph
        self.wiring = PlanWiring(graph, plan.products)
        self.tracer = Tracer(plan.project, self.wiring, cache)
        self.rank = {key: number for number, key in enumerate(self.wiring.order)}

    def names(self, table: str) -> list[str] | None:
        """None unless every one is known."""
        for key in sorted(self.unvisited(table), key=self.rank.__getitem__):
            if stated := self.stated(key):
                self.tracer.shapes[key] = tuple(Column(folded(name)) for name in stated)
            elif self.tracer.has_code(key) or key in self.graph.links:
                self.tracer.trace(key, lambda table: ())
        names = [slot.name if isinstance(slot, Column) else "" for slot in self.tracer.shape(table)]
        return names if all(names) else None

    def unvisited(self, table: str) -> list[str]:
        def new_ones(keys: Iterable[str]) -> list[str]:
            return [key for key in keys if key not in self.tracer.shapes]

        return reachable(new_ones([table]), lambda key: new_ones(self.wiring.parent_keys(key)))

    def stated(self, key: str) -> Iterable[str]:
        """Those that need no tracing."""
        node = self.graph.nodes.get(key)
        if not node:
            table = self.wiring.tables.get(key)
            return table.declared_columns if table and returns_its_table(self.plan, table) else []
        if node.has_enforced_contract:
            return [name.strip('"`') for name in node.columns or ()]
        return self.tracer.runner.files.seed_header(node) if node.resource_type == "seed" else []

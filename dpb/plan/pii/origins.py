"""The marks behind each PII column of a table that keeps its rows.

A mask stays with such rows until the column is marked `pii: false`, or every mark that put it there is.
"""

from collections.abc import Iterable
from functools import cached_property

from dpb.dbt.node import Node
from dpb.plan.model import Table
from dpb.plan.pii.marks import own_marks
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.graphs import reachable
from dpb.runtime.shapes.assumed import REBUILT_EACH_TIME
from dpb.tracing.table_columns import Index
from dpb.tracing.wiring import Place


def keeps_rows(node: Node | None) -> bool:
    if not node or node.resource_type not in ("model", "snapshot") or node.is_inlined:
        return False
    return ((node.config and node.config.materialized) or "view") not in REBUILT_EACH_TIME


class Origins:
    def __init__(self, wiring: PlanWiring, spread: Spread | None) -> None:
        self.wiring = wiring
        self.spread = spread
        self.indexes: dict[str, Index] = {}

    @cached_property
    def cleared_places(self) -> list[Place]:
        own = own_marks(self.wiring.graph, self.wiring.tables)
        return [
            Place(key, column) for key, marks in own.items() for column, mark in marks.items() if not mark
        ]

    def cleared_above(self, tables: Iterable[Table]) -> list[str]:
        """The marks on these tables and their ancestors that say `pii: false`."""
        keys = [table.id for table in tables]
        if not keys or not self.cleared_places:
            return []
        ancestors = self.wiring.with_ancestors(keys)
        return sorted(
            self.wiring.label_of(place) for place in self.cleared_places if place.table in ancestors
        )

    def of_table(self, table: Table) -> dict[str, list[str]]:
        if not self.spread:
            return {}
        columns = self.spread.present.get(table.id, ())
        return {column: self.marks_behind(Place(table.id, column), self.spread) for column in columns}

    def marks_behind(self, column: Place, spread: Spread) -> list[str]:
        found = set()
        for place in reachable([column], lambda place: self.feeding(place, spread)):
            if spread.own.get(place.table, {}).get(place.column):
                found.add(self.wiring.label_of(place))
            elif mark := spread.lifted.get(place.table, {}).get(place.column):
                found.add(mark.origin)
        return sorted(found)

    def feeding(self, place: Place, spread: Spread) -> list[Place]:
        """The PII columns that a column is made from, or is named after. In an untraced table, all."""
        inputs = spread.inputs.get(place.table, set())
        if place.table in spread.obstacles or place.table not in spread.traces:
            return list(inputs)
        if place.table not in self.indexes:
            self.indexes[place.table] = Index(spread.traces[place.table].relation)
        flow = self.indexes[place.table].flow_of(place.column)
        namesakes = [above for above in inputs if above.column == place.column]
        return [*namesakes, *(Place(origin.table, origin.column) for origin in flow)]

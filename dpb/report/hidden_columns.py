"""The columns of a built table whose values no report may show."""

from collections.abc import Sequence

from dpb.plan.model import Plan, View
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.lineage.edges import holds
from dpb.runtime.marks import folded
from dpb.runtime.records.comments import read_notice
from dpb.runtime.records.tables import Records
from dpb.runtime.warehouses.catalog import Place


class HiddenColumns:
    """Planning asks about a doubtful column only on the way to a port. Here, every doubt hides it."""

    def __init__(self, plan: Plan, wiring: PlanWiring, spread: Spread | None) -> None:
        self.plan = plan
        self.wiring = wiring
        self.spread = spread

    def among(self, table: View | str, columns: Sequence[str], records: Records) -> list[str]:
        """`table` is an input, or a table's id. `records` are of the product that reads it."""
        key = table.table.id if isinstance(table, View) else table
        if key not in self.wiring.links or self.is_untraced(key):
            return list(columns)
        real = self.wiring.real_table(key)
        names = {*self.plan.pii.get(key, ()), *self.plan.pii.get(real, ())}
        if self.spread:
            names.update(self.spread.doubts.get(key, ()))

        if isinstance(table, View):
            names |= {folded(name) for name, column in (table.columns or {}).items() if holds(names, column)}
            names |= self.masked_in_port(table, records)
        elif (own := self.wiring.tables.get(real)) and records.home.endswith(f"{own.product}_dpb"):
            # Its rows were written under earlier marks and SQL, perhaps.
            for build in records.builds.read(table_name=own.name):
                names.update(build.pii_columns)
            for record in records.pii.read(table_name=own.name):
                names.update(map(folded, columns) if record.untraced else record.columns)
        return [column for column in columns if holds(names, column)]

    def masked_in_port(self, view: View, records: Records) -> set[str]:
        place = Place(self.plan.project.instance.prefix + view.port, view.name)
        columns = records.session.catalog.columns([place]).get(place, [])
        return set(read_notice("", columns).masked)

    def is_untraced(self, key: str) -> bool:
        """Whether PII goes into it, or into a table above it, by ways that no one has reviewed."""
        spread = self.spread
        if not spread:
            return False
        return any(
            above in spread.obstacles or (above not in self.wiring.graph.nodes and spread.inputs.get(above))
            for above in self.wiring.with_ancestors([key]) - set(spread.above_ports)
        )

"""Copies that are each a table: a clone where the warehouse can make one, and else a copy of the rows."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from ..catalog import Kind, Place, Relation
from ..store import Load, Loaded, Store
from .dialect import ROWS_VIEW, StepwiseDialect

if TYPE_CHECKING:
    from ..copy import Copy
    from .session import StepwiseSession


class StepwiseStore(Store):
    session: "StepwiseSession"
    dialect: StepwiseDialect

    def load(self, load: Load) -> Loaded:
        slot = self.place_of(load.copy)
        if not (load.is_of_table and self.session.clone(load.source, slot, self.mark)):
            query = f"select * from {self.dialect.relation(load.source)}"
            *clearing, create = self.dialect.create_copy(slot, query, self.mark)
            self.session.execute_all(clearing)
            answer = self.session.rows(create)
            if self.dialect.counts_created_rows:
                return Loaded(answer[0][0])
        return Loaded(self.session.value(f"select count(*) from {self.dialect.relation(slot)}"))

    def own_tables(self) -> dict[Place, Relation]:
        """Listing one schema costs less than searching them all."""
        catalog = self.session.catalog
        names = [name for name, comment in catalog.comments_in(self.home).items() if comment == self.mark]
        relations = catalog.relations_of({Place(self.home, name): self.mark for name in names})
        return {place: relation for place, relation in relations.items() if relation.kind == Kind.TABLE}

    def tidy(self, copies: Collection["Copy"]) -> None:
        """A publish that was cut short may have left the ports on a copy that is no generation's."""
        needed = {self.place_of(copy) for copy in copies}
        unneeded = {place: table for place, table in self.own_tables().items() if place not in needed}
        readers = self.session.catalog.dependents(unneeded)
        for place, table in unneeded.items():
            if not any(view.place.name.startswith(ROWS_VIEW) for view in readers.get(place, ())):
                self.session.execute(self.dialect.drop(table.kind, place))

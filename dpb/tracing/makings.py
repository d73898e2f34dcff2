"""What earlier models made a parent's columns from, as far as a condition in the child makes that matter."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from dpb.runtime.graphs import reachable
from dpb.tracing.job import COMPARED, Making, Trace
from dpb.tracing.placeholders import LOCAL
from dpb.tracing.table_columns import HASH, Flow, Index, Origin, Relation, named
from dpb.tracing.wiring import Place, Wiring

UNRELATED = Making()


class Makings:
    def __init__(
        self, wiring: Wiring, trace_of: Callable[[str], Trace], is_watched: Callable[[Place], bool]
    ) -> None:
        """`trace_of` traces a table for `Purpose.KIN`, with every column watched."""
        self.wiring = wiring
        self.trace_of = trace_of
        self.is_watched = is_watched
        self.found: dict[str, dict[str, Making]] = {}

    def of(self, parent: Relation, asked: Collection[str]) -> dict[str, Making]:
        """For the `asked` columns of a parent as the child sees it, and all that share a root with one."""
        index = Index(parent)
        on_the_way = defaultdict(set)
        for table, column in self.behind(parent, asked):
            on_the_way[table].add(column)
        for table in self.wiring.parents_first(on_the_way):
            self.found[table] = self.of_table(table, on_the_way[table])
        names = {*asked, *(name for name, _ in named(parent)), *self.names_in(self.found)}
        makings = {name: self.of_flow(index.flow_of(name), "") for name in sorted(names)}
        return {name: making for name, making in makings.items() if making != UNRELATED or name in asked}

    def untraced(self, parent: Relation, names: Collection[str]) -> list[Place]:
        """The columns behind these that are not watched, and may be made from any other."""
        return [
            place
            for place in self.behind(parent, names)
            if self.trace_of(place.table).failure and not self.is_watched(place)
        ]

    def behind(self, parent: Relation, names: Collection[str]) -> list[Place]:
        index = Index(parent)
        return reachable(
            (place for name in names for place in self.places_in(index.flow_of(name))), self.inputs_of
        )

    def places_in(self, flow: Flow) -> list[Place]:
        return [place_of(origin) for origin in flow if origin.table in self.wiring.ranks]

    def inputs_of(self, place: Place) -> list[Place]:
        flow = Index(self.trace_of(place.table).relation).flow_of(place.column)
        return [earlier for earlier in self.places_in(flow) if earlier.table != place.table]

    def names_in(self, tables: Iterable[str]) -> set[str]:
        return {name for table in tables for name in self.found.get(table, ())}

    def of_table(self, table: str, on_the_way: set[str]) -> dict[str, Making]:
        relation = self.trace_of(table).relation
        index = Index(relation)
        names = {*on_the_way, *(name for name, _ in named(relation))}
        makings = {}
        for name in names | self.names_in(self.wiring.parent_keys(table)):
            place = Place(table, name)
            flow = index.flow_of(name)
            making = self.of_flow(flow, table)
            is_first = name in on_the_way and not making.roots and not self.inputs_of(place)
            if any(origin.how == HASH and self.is_watched(place_of(origin)) for origin in flow):
                making = making._replace(roots=())  # an id that is hashed with PII is still an id
            elif is_first and not self.is_watched(place):
                making = Making((f"{table}.{name}",))
            if making != UNRELATED:
                makings[name] = making
        return makings

    def of_flow(self, flow: Flow, table: str) -> Making:
        parts = [self.of_origin(origin, table) for origin in flow]
        compared = {root for part in parts for root in part.compared}
        against = {origin for part in parts for origin in part.against}
        for operands in comparisons(flow).values():
            watched = {origin for origin in operands if self.is_watched(place_of(origin))}
            if watched:
                compared.update(
                    root for other in operands - watched for root in self.of_origin(other, table).roots
                )
                against |= watched
        roots = {root for part in parts for root in part.roots}
        return Making(
            tuple(sorted(roots)), tuple(sorted(compared)), tuple(sorted(against)) if compared else ()
        )

    def of_origin(self, origin: Origin, table: str) -> Making:
        if origin.table.startswith(LOCAL):  # a column of a file or a table function
            return Making((f"{table}.{origin.table}.{origin.column}",))
        return self.found.get(origin.table, {}).get(origin.column, UNRELATED)


def place_of(origin: Origin) -> Place:
    return Place(origin.table, origin.column)


def comparisons(flow: Flow) -> Mapping[str, set[Origin]]:
    """The operands of each."""
    operands = defaultdict(set)
    for origin in flow:
        if origin.how.startswith(COMPARED):
            operands[origin.how].add(Origin(origin.table, origin.column))
    return operands

"""Marks, lifted from a column to the column that it is a copy of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from dpb.plan.pii.spreading import OwnMarks, Pii
from dpb.runtime.graphs import reachable
from dpb.tracing.job import Purpose, Trace
from dpb.tracing.placeholders import LOCAL
from dpb.tracing.table_columns import Certainty, Column, Flow, Index, named
from dpb.tracing.tracer import Tracer, watch_all
from dpb.tracing.wiring import Link, Place


class Copies:
    """Which column is a rename or a cast of which."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer.fork(Purpose.COPIES)
        self.wiring = tracer.wiring
        self.trace = cache(self.trace_of)
        self.index = cache(lambda key: Index(self.trace(key).relation))

    def trace_of(self, key: str) -> Trace:
        if not self.tracer.shapes:
            self.tracer.learn_seeds()
        self.tracer.learn_columns(self.wiring.parent_keys(key))
        return self.tracer.trace_aside(key, watch_all)

    def is_traceable(self, key: str) -> bool:
        return self.tracer.has_code(key) or key in self.wiring.aliases

    def flow(self, place: Place) -> Flow:
        return self.index(place.table).flow_of(place.column)

    def originals(self, place: Place) -> list[Place]:
        """The parents' columns that it copies. `lower(email) as email` is one too, for keeping the name."""
        if not self.is_traceable(place.table):
            return []
        traced = sorted(
            Place(origin.table, origin.column)
            for origin in self.flow(place)
            if origin.table in self.wiring.links
            and (origin.is_copy or (origin.column == place.column and origin.certainty == Certainty.CARRIED))
        )
        return [*traced, *self.namesakes(place)] if self.trace(place.table).failure else traced

    def namesakes(self, place: Place) -> Iterator[Place]:
        """For a model that cannot be traced: the columns of that name that its parents are known to have."""
        for link in self.wiring.parents(place.table):
            node = self.tracer.manifest.nodes[link.parent]
            known = {slot.name for slot in self.tracer.shape(link.parent) if isinstance(slot, Column)}
            known.update(name.lower() for name in node.columns or ())
            for column in sorted(known):
                if place.column in link.names_of(column):
                    yield Place(link.parent, column)

    def siblings(self, place: Place) -> list[Place]:
        """The model's other columns that are made from the same value, where it makes that value itself."""
        if not self.is_traceable(place.table):
            return []
        copied = (origin for origin in self.flow(place) if origin.is_copy and origin.table.startswith(LOCAL))
        values = {(origin.table, origin.column) for origin in copied}
        columns = list(named(self.trace(place.table).relation)) if values else []
        columns += [(name, self.flow(Place(place.table, name))) for _, name in sorted(values) if name]
        return [
            Place(place.table, name)
            for name, flow in columns
            if any((origin.table, origin.column) in values for origin in flow)
        ]


def lifted_marks(tracer: Tracer, own: OwnMarks, unordered: Mapping[str, list[Link]]) -> dict[str, Pii]:
    """For each table, the columns that have no mark of their own, and that a marked column is a copy of."""
    copies = Copies(tracer)

    def has_own_mark(place: Place) -> bool:
        return place.column in own.get(place.table, ())

    def unmarked_originals(place: Place) -> list[Place]:
        same = [
            Place(link.parent, column)
            for link in unordered.get(place.table, ())
            for column in link.columns_called(place.column)
        ]
        return [original for original in [*copies.originals(place), *same] if not has_own_mark(original)]

    marks = {Place(key, name): mark for key in sorted(own) for name, mark in own[key].items() if mark}
    for marked, mark in list(marks.items()):
        for place in reachable([marked], unmarked_originals):
            marks.setdefault(place, mark)

    # A `pii: false` clears the copies below it, so a mark that is lifted towards it holds for none of them.
    cleared = {Place(key, name) for key in own for name, mark in own[key].items() if not mark}
    lifted: dict[str, Pii] = defaultdict(dict)
    for place in sorted(marks, key=lambda place: tracer.wiring.ranks.get(place.table, 0)):
        originals = copies.originals(place)
        if originals and cleared.issuperset(originals) and not has_own_mark(place):
            cleared.add(place)
            continue
        for column in (place, *copies.siblings(place)):
            if not has_own_mark(column):
                lifted[column.table].setdefault(column.column, marks[place])
    return dict(lifted)

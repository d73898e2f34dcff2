"""Marks, spread down from table to table: by name, and wherever SQL carries the value."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from dpb.plan.model import Mark
from dpb.plan.tracing.job import Trace
from dpb.plan.tracing.relation import Certainty, Index, Origin, everything, named
from dpb.plan.tracing.tracer import Tracer
from dpb.plan.tracing.wiring import Link, Place

Pii = dict[str, Mark]


class Doubt(NamedTuple):
    """An undecided column, where it is made."""

    place: Place
    how: str


class Spread:
    def __init__(self, tracer: Tracer, own: Mapping[str, Mapping[str, Mark | None]]) -> None:
        """`own` has each table's own marks, where None clears."""
        self.tracer, self.wiring, self.own = tracer, tracer.wiring, own
        self.written: dict[str, Pii] = {}  # the marks of a table and its ancestors, which hold by name
        self.pii: dict[str, Pii] = {}  # those, and the traced ones
        self.present: dict[str, Collection[str]] = {}  # the PII and undecided names that a table may have
        self.doubts: dict[str, dict[str, frozenset[Doubt]]] = {}
        self.came_from: dict[str, dict[str, Place]] = {}
        self.obstacles: dict[str, str] = {}  # why a model with PII inputs cannot be traced
        self.fed: set[str] = set()  # the models with PII inputs
        self.by_position: set[str] = set()  # those whose PII depends on the order of their parents' columns

        for key in self.wiring.order:
            links = self.wiring.parents(key)
            if key in own or any(link.parent in self.pii or link.parent in self.doubts for link in links):
                self.visit(key, links)

    def inputs(self, key: str) -> Iterator[tuple[Place, str]]:
        """The PII and undecided columns that a node can read, each with the name that it reads it by."""
        for link in self.wiring.parents(key):
            for column in self.present.get(link.parent, ()):
                yield from ((Place(link.parent, column), name) for name in link.names_of(column))

    def visit(self, key: str, links: list[Link]) -> None:
        own = self.own.get(key, {})
        written = with_own(inherited(self.written, links), own)
        pii, doubts, came_from = dict[str, Mark](), dict[str, frozenset[Doubt]](), dict[str, Place]()

        def take(name: str, origin: Origin) -> None:
            place = Place(origin.table, origin.column)
            mark = (written if origin.table == key else self.pii.get(origin.table, {})).get(origin.column)
            if name in own or name in pii or (not mark and name in written):
                return
            if mark and origin.certainty == Certainty.CARRIED:
                renamed = mark._replace(through=f"{self.wiring.label(key)}.{name}")
                pii[name], came_from[name] = mark if name == origin.column else renamed, place
                doubts.pop(name, None)
            elif name not in written:
                made = (
                    {Doubt(Place(key, name), origin.how)} if mark else self.doubts[place.table][place.column]
                )
                if mark and any(one.place.table == key for one in doubts.get(name, ())):
                    return
                doubts[name] = doubts.get(name, frozenset()).union(made)
                if mark or name not in came_from:
                    came_from[name] = place

        inputs = list(self.inputs(key))
        if any(link.parent in self.pii for link in links) or inputs:
            trace = self.trace(key, bool(inputs))
            for name, flow in named(trace.relation):
                for origin in sorted(flow, key=lambda one: (one.certainty, one.column != name, one)):
                    if origin.certainty != Certainty.UNKNOWN:
                        take(name, origin)
        # A traced mark holds by name too, one step at a time: `md5(contact) as contact` is still PII.
        shape = Index(self.tracer.shape(key))
        for place, name in inputs:
            is_pii = place.column in self.pii.get(place.table, ())
            if (is_pii or key in self.obstacles) and shape.may_hold(name):
                take(name, Origin(*place))

        present = [name for name in written if name in own or shape.may_hold(name)]
        if written:
            self.written[key] = written
        if marks := written if pii.items() <= written.items() else pii | written:
            self.pii[key] = marks
        if doubts:
            self.doubts[key] = doubts
        self.present[key], self.came_from[key] = dict.fromkeys(sorted({*present, *pii, *doubts})), came_from

    def trace(self, key: str, is_fed: bool) -> Trace:
        def watch(table: str) -> Collection[str]:
            if table == key:
                return [name for name, mark in self.own.get(key, {}).items() if mark]
            return self.present.get(table, ())

        if not is_fed or not self.tracer.has_code(key):
            return self.tracer.trace(key, watch)
        trace = self.tracer.trace_with_care(key, watch)
        self.fed.add(key)
        if obstacle := trace.obstacle:
            self.obstacles[key] = obstacle
        if any(origin.by_position for origin in everything(trace.relation)):
            self.by_position.add(key)
        return trace

    @property
    def held(self) -> dict[str, Pii]:
        """Each table's PII, but for the inherited names that its SQL shows it not to have."""
        return {
            key: {name: marks[name] for name in self.present[key] if name in marks}
            for key, marks in self.pii.items()
        }

    def path_to(self, place: Place) -> list[Place]:
        """From the mark down."""
        path = [place]
        while above := self.came_from.get(path[-1].table, {}).get(path[-1].column):
            path.append(above)
        return path[::-1]


def inherited(written: Mapping[str, Pii], links: Iterable[Link]) -> Pii:
    found: Pii = {}
    for link in links:
        marks = written.get(link.parent, {})
        if link.ways != (None,):
            marks = {name: mark for column, mark in marks.items() for name in link.names_of(column)}
        if not marks.keys() <= found.keys():
            found = marks | found if found else marks  # most tables share their parent's
    return found


def with_own(marks: Pii, own: Mapping[str, Mark | None]) -> Pii:
    return {name: mark for name, mark in {**marks, **own}.items() if mark} if own else marks

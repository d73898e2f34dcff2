"""Marks, spread down from table to table: by name, and wherever SQL carries the value."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dpb.plan.model import Mark, PiiSource
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.marks import folded
from dpb.tracing.job import Trace
from dpb.tracing.table_columns import (
    ANY_NUMBER,
    Certainty,
    Column,
    Index,
    Origin,
    named,
    wildcards_for,
)
from dpb.tracing.tracer import Tracer, Watch
from dpb.tracing.wiring import Link, Place

Pii = dict[str, Mark]
OwnMarks = Mapping[str, Mapping[str, Mark | None]]  # by table and column; None clears


class Doubt(NamedTuple):
    """An undecided column, where it is made."""

    place: Place
    how: str


class HiddenInput(NamedTuple):
    """PII that may get into a table by a way that dbt's graph does not show."""

    reason: str
    columns: dict[Place, Mark | None]  # an undecided one has no mark


class Spread:
    def __init__(
        self,
        tracer: Tracer,
        wiring: PlanWiring,
        own: OwnMarks,
        lifted: Mapping[str, Pii],
        hidden: Mapping[str, HiddenInput],
    ) -> None:
        self.tracer = tracer
        self.wiring = wiring
        self.own = own
        self.lifted = lifted  # the marks that came up from a copy of the column
        self.hidden = hidden
        self.written: dict[str, Pii] = {}  # the marks of a table and its ancestors, which hold by name
        self.pii: dict[str, Pii] = {}  # those, and the traced ones
        self.present: dict[str, Collection[str]] = {}  # the PII and undecided names that a table may have
        self.inputs: dict[str, set[Place]] = {}  # the PII and undecided columns that a table can read
        self.doubts: dict[str, dict[str, frozenset[Doubt]]] = {}
        self.came_from: dict[str, dict[str, Place]] = {}
        self.by_name_alone: set[Place] = set()  # masked, though no PII flows into them
        self.stopped: dict[Place, set[Origin]] = defaultdict(set)  # what flows into each cleared column
        self.obstacles: dict[str, str] = {}  # why a model with PII inputs cannot be traced
        self.traces: dict[str, Trace] = {}
        self.above_ports = wiring.above_ports  # and, once they are found, the tables behind hidden inputs
        self.fed: set[str] = set()  # the models with PII inputs
        self.by_position: set[str] = set()  # those whose PII depends on the order of their parents' columns
        self.sources: dict[str, dict[str, PiiSource]] = {}  # which `spread_marks` fills in

        for key in wiring.order:
            links = wiring.parents(key)
            is_below = any(link.parent in self.pii or link.parent in self.doubts for link in links)
            if is_below or key in own or key in lifted or key in hidden:
                self.visit(key, links)

    def visit(self, key: str, links: list[Link]) -> None:
        own = self.own.get(key, {})
        inputs = [
            (Place(link.parent, column), name)
            for link in links
            for column in self.present.get(link.parent, ())
            for name in link.names_of(column)
        ]
        self.inputs[key] = {place for place, _ in inputs}
        if written := with_own(inherited(self.written, links), own):
            self.written[key] = self.pii[key] = written
        found = Findings(self, key)

        if inputs or any(link.parent in self.pii for link in links):
            for name, flow in named(self.trace(key, bool(inputs)).relation):
                if not flow:
                    continue
                if name in own and not own[name]:
                    self.stopped[Place(key, name)] |= {origin for origin in flow if origin.table}
                for origin in sorted(
                    flow, key=lambda origin: (origin.certainty, origin.column != name, origin)
                ):
                    found.add(name, origin)
        if key in self.hidden:
            self.add_hidden(found, self.hidden[key])
        # A traced mark holds by name too, one step at a time: `md5(contact) as contact` is still PII.
        shape = Index(self.tracer.shape(key))
        for place, name in inputs:
            if shape.may_hold(name) and (self.mark_of(place) or key in self.obstacles):
                found.add(name, Origin(*place))
        found.add_numbered_copies()

        if not found.pii.keys() <= written.keys():
            self.pii[key] = found.pii | written
        if found.doubts:
            self.doubts[key] = found.doubts
        present = (name for name in written if name in own or shape.may_hold(name))
        self.present[key] = dict.fromkeys(sorted({*present, *found.pii, *found.doubts}))
        self.came_from[key] = found.came_from
        self.note_names_alone(key)

    def add_hidden(self, found: "Findings", hidden: HiddenInput) -> None:
        """Its columns are masked by name, as those of any input that cannot be traced."""
        self.obstacles[found.key] = hidden.reason
        self.inputs[found.key].update(hidden.columns)
        self.tracer.shapes.pop(found.key, None)
        if self.tracer.has_code(found.key):
            self.fed.add(found.key)
        for place, mark in hidden.columns.items():
            if mark and place.column not in found.own:
                found.pii.setdefault(place.column, mark)

    def note_names_alone(self, key: str) -> None:
        if (
            key not in self.traces
            or not self.tracer.has_code(key)
            or self.traces[key].obstacle
            or key in self.hidden
        ):
            return
        unasked = (
            self.pii.get(key, {}).keys() - self.own.get(key, {}).keys() - self.lifted.get(key, {}).keys()
        )
        for slot in self.traces[key].relation:
            if isinstance(slot, Column) and slot.name in unasked and not slot.flow:
                self.by_name_alone.add(Place(key, slot.name))

    def mark_of(self, place: Place) -> Mark | None:
        return self.pii.get(place.table, {}).get(place.column)

    def watch_for(self, key: str) -> Watch:
        """The columns to follow through a table: its parents' PII, and its own marks."""

        def watch(table: str) -> Collection[str]:
            if table != key:
                return self.present.get(table, ())
            marked = [name for name, mark in self.own.get(key, {}).items() if mark]
            return [*marked, *self.lifted.get(key, ())]

        return watch

    def trace(self, key: str, is_fed: bool) -> Trace:
        watch = self.watch_for(key)
        if not is_fed or not self.tracer.has_code(key):
            self.traces[key] = self.tracer.trace(key, watch)
            return self.traces[key]
        trace = self.traces[key] = self.tracer.trace_with_care(key, watch)
        self.fed.add(key)
        if obstacle := trace.obstacle:
            self.obstacles[key] = obstacle
        if any(origin.by_position for origin in trace.origins):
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
        """The columns from the mark down to this one."""
        path = [place]
        while above := self.came_from.get(path[-1].table, {}).get(path[-1].column):
            path.append(above)
        return path[::-1]


class Findings:
    """The PII and undecided columns of one table. Of the origins of each, the surest is added first."""

    def __init__(self, spread: Spread, key: str) -> None:
        self.spread = spread
        self.key = key
        self.own = spread.own.get(key, {})
        self.written = spread.written.get(key, {})
        self.pii: Pii = dict(spread.lifted.get(key, {}))
        self.doubts: dict[str, frozenset[Doubt]] = {}
        self.came_from: dict[str, Place] = {}

    def add(self, name: str, origin: Origin) -> None:
        if name in self.own or name in self.pii or origin.certainty == Certainty.UNKNOWN:
            return
        place = Place(origin.table, origin.column)
        mark = self.spread.mark_of(place)
        earlier = self.doubts.get(name, frozenset())
        if mark and origin.certainty == Certainty.CARRIED:
            if name != place.column:
                mark = mark._replace(through=self.spread.wiring.label_of(Place(self.key, name)))
            self.pii[name] = mark
            self.came_from[name] = place
            self.doubts.pop(name, None)
        elif name in self.written:
            return
        elif not mark:  # it is undecided already, and is asked about where it was made
            self.doubts[name] = earlier | self.spread.doubts[place.table][place.column]
            self.came_from.setdefault(name, place)
        elif not any(doubt.place.table == self.key for doubt in earlier):
            self.doubts[name] = earlier | {Doubt(Place(self.key, name), origin.how)}
            self.came_from[name] = place

    def add_numbered_copies(self) -> None:
        """A port that picks `phone_2` by name needs a mark by that name."""
        for view in self.spread.wiring.holding.get(self.key, ()):
            for name in map(folded, (view.columns or {}).values()):
                for wildcard in self.pii.keys() & wildcards_for(name):
                    if name not in self.own:
                        self.pii.setdefault(name, self.pii[wildcard])
        for name, mark in self.own.items():
            if not mark and name.endswith("_1"):  # whoever clears the first copy knows that there is none
                self.pii.pop(name.removesuffix("_1") + ANY_NUMBER, None)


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

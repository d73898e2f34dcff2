"""Which rows hold PII that was not marked when they were written, and that today's tracing does not show."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from math import inf
from typing import NamedTuple

from ..marks import folded
from ..records.lineage import ANY_COLUMN, Edge, OriginLog
from ..shapes.column_steps import Step, Steps
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from .edges import ANY_TABLE, edge_of, outputs

NO_STEP = Step(node="")


class Exposure(NamedTuple):
    """A column that holds PII, in the rows that a table had before some time."""

    node: str
    column: str
    until: float
    marked_at: float  # when the product's builds learned of the mark


class TodaysPii:
    """Of a node that the project may no longer have, or of a name that earlier versions recorded."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps

    @cached_property
    def nodes(self) -> set[str]:
        return {*self.steps, *(parent for step in self.steps.values() for parent in step.get("flows", ()))}

    @cached_property
    def by_name(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for step in self.steps.values():
            found[ANY_TABLE].update(column for column, is_pii in step.get("marks", {}).items() if is_pii)
            for name, columns in step.get("pii_as", {}).items():
                found[name].update(columns)
        return found

    def of(self, node: str) -> set[str]:
        if node in self.nodes and node != ANY_TABLE:
            step = self.steps.get(node, NO_STEP)
            return {*step.get("pii", ()), *step.get("undecided", ())}
        # A source that is gone may be declared again, under another name.
        return self.by_name.get(
            folded(node.rpartition(".")[2]) if node.startswith("source.") else node, set()
        )


class LaterMarks:
    def __init__(
        self, log: OriginLog, steps: Steps, session: Session, followed: Mapping[str, Collection[str]]
    ) -> None:
        """`followed` has the columns of each node that were traced as PII when its children were built."""
        self.followed = followed
        self.log = log
        self.steps = steps
        self.session = session
        self.today = TodaysPii(steps)
        self.leaving: dict[str, list[Edge]] = defaultdict(list)
        for edge in log.edges:
            self.leaving[edge.parent].append(edge)

        # Node -> column -> the time before which its rows hold such PII.
        self.exposed: dict[str, dict[str, float]] = defaultdict(dict)
        self.spread([exposure for edge in log.edges for exposure in self.exposures_by(edge)])

    def in_rows(self, node: str, built_at: float | None = None) -> set[str]:
        """The columns, in a table's rows of that time or of today. `ANY_COLUMN` stands for them all."""
        times = self.exposed.get(node, {}).items()
        return {
            column for column, until in times if until == inf or (built_at is not None and built_at < until)
        }

    def cleared(self, node: str) -> set[str]:
        return {
            column for column, is_pii in self.steps.get(node, NO_STEP).get("marks", {}).items() if not is_pii
        }

    def exposures_by(self, edge: Edge) -> Iterator[Exposure]:
        known = self.log.known_since.get(edge.parent, {})
        for column in self.today.of(edge.parent):
            marked_at = known.get(column, inf)
            if marked_at <= edge.since:
                continue
            until = edge.until or inf
            if edge.columns is not None:
                yield from (
                    Exposure(edge.child, old, until, marked_at) for old in self.renamed_to(column, edge)
                )
            elif self.may_have_had(edge.parent, column):
                for target in outputs(edge, column) - self.traced_today(edge, column):
                    yield Exposure(edge.child, target, min(until, marked_at), marked_at)

    def may_have_had(self, node: str, column: str) -> bool:
        shapes = [edge.columns for edge in self.leaving[node] if edge.columns is not None]
        return not shapes or any(column in columns for columns in shapes)

    def renamed_to(self, column: str, shape: Edge) -> set[str]:
        """With no SQL to tell, a column that is gone may be the one that is marked under a new name."""
        if column in (shape.columns or ()):
            return set()
        place = Place(*shape.place)
        now = {folded(real.name) for real in self.session.catalog.columns([place]).get(place, ())}
        if not now:
            shapes = (edge for edge in self.leaving[shape.child] if edge.until is None)
            now = {name for edge in shapes for name in edge.columns or ()}
        return set(shape.columns or ()) - now if column in now else set()

    def traced_today(self, edge: Edge, column: str) -> set[str]:
        """Where today's code puts the column too. Generation has masked those, or was told not to."""
        flow = self.steps.get(edge.child, NO_STEP).get("flows", {}).get(edge.parent)
        if flow is None:
            return set()
        today = edge_of(edge.parent, edge.child, flow)
        is_same_code = bool(edge.code) and edge.code == today.code
        return outputs(today, column) - (set() if is_same_code else {ANY_COLUMN})

    def spread(self, pending: list[Exposure]) -> None:
        seen = set(pending)
        while pending:
            exposure = pending.pop()
            node, column, until, _ = exposure
            is_cleared = column in self.cleared(node)
            if is_cleared and any(edge.keeps_rows for edge in self.leaving[node]):
                continue  # that mark speaks for all of the rows
            self.exposed[node][column] = max(until, self.exposed[node].get(column, 0))
            for edge in self.leaving[node]:
                further = set(self.passed_on(exposure, edge)) - seen
                seen |= further
                pending += further

    def passed_on(self, exposure: Exposure, edge: Edge) -> Iterator[Exposure]:
        is_followed = exposure.column in self.followed.get(edge.parent, ()) and not edge.keeps_rows
        if is_followed or edge.since >= exposure.until:
            return
        until = edge.until or inf
        if not edge.keeps_rows:
            until = min(until, exposure.until)
        elif edge.is_outside:  # only its own product knows of a refresh, and its port has the mask since
            until = min(until, exposure.marked_at)
        answered = self.cleared(edge.child) & self.traced_today(edge, exposure.column)
        for column in outputs(edge, exposure.column) - answered:
            yield Exposure(edge.child, column, until, exposure.marked_at)

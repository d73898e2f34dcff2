"""The product's log of origins: a task adds the steps by which it builds, and ends those that it replaces."""

import base64
import json
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from math import inf
from typing import NamedTuple

from ..findings import read_steps
from ..graphs import reachable
from ..marks import folded
from ..records.builds import records_of
from ..records.lineage import Edge, OriginLog, PackedLog
from ..records.rows import RecordTable, decoded, plain
from ..records.tables import Generation, Records
from ..run import Run
from ..shapes.column_steps import Steps
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from .edges import edge_of, unknown_edge
from .later_marks import NO_STEP, LaterMarks, TodaysPii
from .older_formats import built_at, log_of_older_format


class Work(NamedTuple):
    """What a task builds, or keeps."""

    nodes: Collection[str]
    untraced: Collection[str] = ()  # those, or ephemeral models, whose code may not be what was traced
    keeping_rows: Collection[str] = ()
    places: Mapping[str, Place] = {}  # of the tables with no SQL that it reads or builds
    renamed: Mapping[str, str] = {}  # node -> the node that last built its table


def unpacked(rows: list[PackedLog]) -> OriginLog | None:
    if not rows:
        return None
    log: OriginLog = decoded(OriginLog, json.loads(zlib.decompress(base64.b64decode(rows[0].packed))))
    return log


def packed(log: OriginLog) -> list[PackedLog]:
    return [PackedLog(base64.b64encode(zlib.compress(json.dumps(log, default=plain).encode())).decode())]


class Origins:
    def __init__(self, session: Session, run: Run) -> None:
        self.session = session
        self.run = run
        self.records = records_of(session, run)
        self.nodes = run.product.get("table_nodes", {})
        self.own = set(self.nodes.values())

    @cached_property
    def steps(self) -> Steps:
        return read_steps(self.run.product)

    def log_in(self, records: Records) -> OriginLog:
        if log := unpacked(records.origins.read()):
            return log
        builds = [build for build in records.builds.read() if build.identifier]
        generations = sorted(records.generations.read(), key=lambda generation: not generation.is_current)
        return log_of_older_format(builds, generations, self.nodes, self.steps)

    def later_marks(self, followed: Mapping[str, Collection[str]] = {}) -> LaterMarks:
        log = self.log_in(self.records) if self.run.product.get("has_pii") else OriginLog()
        return LaterMarks(log, self.steps if log.edges else {}, self.session, followed)

    def in_generations(self, generations: Iterable[Generation]) -> dict[int, dict[str, set[str]]]:
        """What later marks reach, by generation and table."""
        marks = self.later_marks()
        return {
            generation.number: {
                table: marks.in_rows((self.nodes | generation.nodes).get(table, table), built_at(generation))
                for table in {*generation.copies, *(view.table_name for view in generation.views)}
            }
            for generation in generations
        }

    def note(self, work: Work, is_done: bool) -> None:
        """Once before the work too, since a task may not live to record what it wrote."""
        wanted = self.edges_of(work)
        for edge in self.edges_of_producers(wanted.keys() - self.own) if is_done else ():
            if edge.child not in self.own and edge not in wanted.setdefault(edge.child, []):
                wanted[edge.child].append(edge)
        log = self.log_in(self.records)
        elsewhere = list(self.history_elsewhere(set(work.keeping_rows) - built_by(log)))

        def noted(log: OriginLog) -> OriginLog:
            log = reduce(merged, elsewhere, log)
            now = time.time()
            edges = list(self.updated(log, wanted, work, now) if is_done else self.started(log, wanted, now))
            return OriginLog(edges, self.known_since(log, edges, now))

        if not is_same(noted(log), log):
            with self.session.transaction():
                self.session.take_turn(self.records.home)
                self.records.origins.replace(packed(self.pruned(noted(self.log_in(self.records)))))

    def edges_of(self, work: Work) -> dict[str, list[Edge]]:
        """By child: for these nodes, and for all above them that no other task of the product builds."""

        def parents(node: str) -> list[str]:
            return [
                parent for parent in self.steps.get(node, NO_STEP).get("flows", ()) if parent not in self.own
            ]

        wanted: dict[str, list[Edge]] = {}
        for node in reachable(work.nodes, parents):
            edges = wanted[node] = []
            flows = self.steps.get(node, NO_STEP).get("flows", {})
            is_external = "is_external" in self.steps.get(node, NO_STEP)
            for parent, flow in flows.items():
                is_untraced = node in work.untraced and parent != node
                edge = unknown_edge(parent, node) if is_untraced else edge_of(parent, node, flow)
                edges.append(replace(edge, is_outside=node not in self.own and not is_external))
            if node in work.keeping_rows and node not in flows:
                edges.append(Edge(node, node, star=[]))

        columns = self.session.catalog.columns(set(work.places.values()))
        for node, place in work.places.items():
            if names := sorted(folded(column.name) for column in columns.get(place, ())):
                wanted.setdefault(node, []).append(Edge(node, node, columns=names, place=list(place)))
        return wanted

    def edges_of_producers(self, nodes: Collection[str]) -> Iterator[Edge]:
        """An input may have rows of earlier or stale code, which only its producer has logged."""
        product = self.run.product
        for producer in sorted({read["product"] for read in product["inputs"].values()}):
            if log := self.log_at(
                Place(f"{product['prefix']}{producer}_dpb", self.records.origins.place.name)
            ):
                for edge in behind_present_rows(nodes, log):
                    yield replace(edge, is_outside=True, until=None, started_by="")

    def log_at(self, place: Place) -> OriginLog | None:
        """Another product's, if this role may read it."""
        if not self.session.catalog.existing([place]) or not self.session.is_readable(place):
            return None
        return unpacked(RecordTable(self.session, *place, PackedLog).read())

    def started(self, log: OriginLog, wanted: Mapping[str, list[Edge]], now: float) -> Iterator[Edge]:
        yield from log.edges
        current = current_edges(log.edges)
        for node, edges in wanted.items():
            yield from (
                replace(new, since=now, started_by=self.run.id) for new in edges if new not in current[node]
            )

    def updated(
        self, log: OriginLog, wanted: Mapping[str, list[Edge]], work: Work, now: float
    ) -> Iterator[Edge]:
        yield from (edge for edge in log.edges if edge.until is not None or edge.child not in wanted)
        current = current_edges(log.edges)
        for node, new_edges in wanted.items():
            earlier = [
                edge for edge in current[node] if edge.started_by != self.run.id or edge not in new_edges
            ]
            is_refreshed = node in self.own and node not in work.keeping_rows
            rows_since = min((edge.since for edge in earlier if edge.keeps_rows), default=now)
            if former := work.renamed.get(node):
                rows_since = min(rows_since, now - 1)
                yield Edge(former, node, star=[], since=rows_since, until=now)

            has_new_shape = any(edge.columns is not None for edge in new_edges)
            staying = [
                edge
                for edge in earlier
                if (edge in new_edges and not (edge.keeps_rows and is_refreshed))
                or (edge.columns is not None and not has_new_shape)
            ]
            yield from (replace(edge, started_by="") for edge in staying)
            yield from (replace(edge, until=now, started_by="") for edge in earlier if edge not in staying)
            for edge in (edge for edge in new_edges if edge not in staying):
                yield replace(edge, since=rows_since if edge.keeps_rows and not is_refreshed else now)

    def known_since(self, log: OriginLog, edges: list[Edge], now: float) -> dict[str, dict[str, float]]:
        today = TodaysPii(self.steps)
        return {
            parent: {column: log.known_since.get(parent, {}).get(column, now) for column in sorted(columns)}
            for parent in sorted({edge.parent for edge in edges})
            if (columns := today.of(parent))
        }

    def pruned(self, log: OriginLog) -> OriginLog:
        """Without the edges that ended before the oldest rows were written."""
        oldest = min(map(built_at, self.records.generations.read()), default=inf)
        for edge in sorted(log.edges, key=lambda edge: edge.until or inf, reverse=True):
            if edge.keeps_rows and (edge.until or inf) >= oldest:
                oldest = min(oldest, edge.since)
        return replace(log, edges=[edge for edge in log.edges if (edge.until or inf) >= oldest])

    def history_elsewhere(self, tables: set[str]) -> Iterator[OriginLog]:
        """A table may have moved here with its rows, from a product whose records this role can read."""
        own = self.records.origins.place
        for place in self.session.catalog.named(own.name).keys() - {own} if tables else ():
            log = self.log_at(place) if place.schema.startswith(self.run.product["prefix"]) else None
            if log and (moved := tables & built_by(log)):
                yield above(moved, log)

    def take_over(self, former: Records) -> None:
        """The generations of another product come with its log."""
        self.records.origins.replace(packed(merged(self.log_in(self.records), self.log_in(former))))


def is_same(one: OriginLog, other: OriginLog) -> bool:
    return one.known_since == other.known_since and sorted(map(repr, one.edges)) == sorted(
        map(repr, other.edges)
    )


def current_edges(edges: Iterable[Edge]) -> dict[str, list[Edge]]:
    by_child = defaultdict(list)
    for edge in edges:
        if edge.until is None:
            by_child[edge.child].append(edge)
    return by_child


def built_by(log: OriginLog) -> set[str]:
    """The tables that keep their rows, and that the log's own product has built."""
    return {edge.child for edge in log.edges if edge.keeps_rows and not edge.is_outside}


def above(nodes: Collection[str], log: OriginLog) -> OriginLog:
    parents = defaultdict(list)
    for edge in log.edges:
        parents[edge.child].append(edge.parent)
    children = set(reachable(nodes, parents.__getitem__))
    return replace(log, edges=[edge for edge in log.edges if edge.child in children])


def behind_present_rows(nodes: Collection[str], log: OriginLog) -> list[Edge]:
    """The edges from parent to child by which the rows that these tables have now were made."""
    entering = defaultdict(list)
    for edge in log.edges:
        entering[edge.child].append(edge)
    found: list[Edge] = []

    def further(rows: tuple[str, float]) -> Iterator[tuple[str, float]]:
        """From a table, and the time of its oldest rows that count."""
        node, oldest = rows
        for edge in entering[node]:
            if edge.until is not None and edge.until <= oldest:
                continue
            if edge.keeps_rows:
                yield node, min(oldest, edge.since)
            elif edge.parent != node:
                found.append(edge)
                yield edge.parent, oldest

    reachable([(node, inf) for node in sorted(nodes)], further)
    return found


def merged(own: OriginLog, other: OriginLog) -> OriginLog:
    """A mark is known once both have known it."""
    known = own.known_since | other.known_since
    for parent in {edge.parent for edge in own.edges} & {edge.parent for edge in other.edges}:
        ours = own.known_since.get(parent, {})
        theirs = other.known_since.get(parent, {})
        known[parent] = {column: max(ours[column], theirs[column]) for column in ours.keys() & theirs.keys()}
    return OriginLog([*own.edges, *other.edges], known)

"""Traces nodes, parents first, and remembers the columns of each for its children."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dpb.dbt.node import Node
from dpb.runtime.marks import folded
from dpb.spec.project import Project
from dpb.tracing.combining import by_name, either, shuffled, with_one_gap
from dpb.tracing.hooks import Hooks
from dpb.tracing.job import Job, Purpose, Trace
from dpb.tracing.job_runner import JobRunner, parent_of, words_of
from dpb.tracing.makings import Makings
from dpb.tracing.matches import Matches
from dpb.tracing.table_columns import (
    Column,
    Gap,
    Index,
    Relation,
    identified,
    watched,
    without_wildcards,
)
from dpb.tracing.wiring import Link, Wiring, is_foreign

Watch = Callable[[str], Collection[str] | None]  # for a table, the columns to follow; None is all


def watch_nothing(table: str) -> Collection[str]:
    return ()


def watch_all(table: str) -> None:
    return None


def any_of(traces: list[Trace]) -> Trace:
    """Of a model that products render with different vars."""
    if len(traces) == 1:
        return traces[0]
    return Trace(
        either([trace.relation for trace in traces]),
        next((trace.failure for trace in traces if trace.failure), None),
        {macro: checksum for trace in traces for macro, checksum in trace.macros.items()},
        tuple(sorted({name for trace in traces for name in trace.unreferenced})),
        tuple(sorted({use for trace in traces for use in trace.uses})),
        variables={name: default for trace in traces for name, default in trace.variables.items()},
        compares=any(trace.compares for trace in traces),
        matches=tuple(match for trace in traces for match in trace.matches),
    )


class Tracer:
    def __init__(self, project: Project, wiring: Wiring, cache_file: Path | None) -> None:
        self.wiring = wiring
        self.manifest = wiring.manifest
        self.runner = JobRunner(project, wiring, cache_file)
        self.hooks = Hooks(wiring, self.runner)
        self.purpose = Purpose.FLOWS
        self.shapes: dict[str, Relation] = {}
        self.comparing: set[str] = set()  # the tables that may have a comparison of a watched column
        self.matches = Matches()
        self.consulted: set[str] = set()  # the models whose SQL said what a condition further down ties
        self.macros: dict[str, set[str]] = {}  # those that each traced node used

    def fork(self, purpose: Purpose = Purpose.FLOWS, wiring: Wiring | None = None) -> "Tracer":
        """A tracer for another question, which shares the cache but learns the tables' columns anew."""
        tracer = copy(self)
        tracer.purpose = purpose
        tracer.wiring = wiring or self.wiring
        tracer.shapes = {}
        tracer.comparing = set()
        tracer.matches = Matches()
        return tracer

    def save(self) -> None:
        self.runner.save()

    def has_code(self, key: str) -> bool:
        node = self.manifest.nodes.get(key)
        return bool(node and node.resource_type in ("model", "snapshot", "function") and not is_foreign(node))

    def is_sql(self, key: str) -> bool:
        return self.has_code(key) and self.manifest.nodes[key].language in (None, "sql")

    def shape(self, key: str) -> Relation:
        return self.shapes.get(key) or (Gap(key),)

    def trace(self, key: str, watch: Watch) -> Trace:
        """Traces a node, and remembers its columns."""
        trace = self.trace_aside(key, watch)
        shape: Relation = (Gap(key),)
        if not trace.obstacle and key not in self.hooks.changes:
            shape = identified(with_one_gap(trace.relation), key)
        self.shapes[key] = watched(shape, key, ())
        if trace.compares or not self.comparing.isdisjoint(self.wiring.parent_keys(key)):
            self.comparing.add(key)
        if self.purpose == Purpose.FLOWS and watch(key) is not None:
            self.matches.note(key, self.wiring.parents(key), trace)
        return trace

    def trace_aside(self, key: str, watch: Watch) -> Trace:
        """Traces a node. One with no code, such as a Python table, is taken to pass columns on by name."""
        links = self.wiring.parents(key)
        if not self.has_code(key):
            inputs = [self.seen_through(link, watch) for link in links]
            trace = Trace(inputs[0] if key in self.wiring.aliases else by_name([*inputs, (Gap(),)]))
        else:
            trace = self.trace_code(self.manifest.nodes[key], links, watch)
        if watch(key) is None:  # these are for masks, and are no columns to show
            trace = replace(trace, relation=without_wildcards(trace.relation))
        self.macros.setdefault(key, set()).update(trace.macros, self.hooks.macros_of(key))
        return trace

    def trace_code(self, node: Node, links: list[Link], watch: Watch) -> Trace:
        key = node.unique_id
        if node.resource_type == "function":
            failure = "it is a function that reads tables" if links else None
            return Trace((Gap(key),), failure, unreferenced=words_of(node))
        if not self.is_sql(key):
            failure = f"it is written in {str(node.language).capitalize()}"
            return Trace((Gap(key),), failure, unreferenced=words_of(node))
        jobs = [self.job(node, links, watch, passed) for passed in self.runner.passed_vars(node)]
        trace = any_of([self.run(job, links, watch) for job in jobs])
        if reason := self.hooks.rearranging(key):
            return replace(trace, failure=reason)
        return trace

    def run(self, job: Job, links: list[Link], watch: Watch) -> Trace:
        trace = self.runner.run(job)
        if self.purpose != Purpose.FLOWS or watch(job.node.unique_id) is None:
            return trace
        job, trace = self.with_makings(job, trace, links, watch)
        again = self.matches.in_rows_read_again(job, links, trace)
        if again is job or trace.failure:
            return trace
        return replace(self.runner.run(again), matches=trace.matches)

    def with_makings(self, job: Job, trace: Trace, links: list[Link], watch: Watch) -> tuple[Job, Trace]:
        """Traces again if a condition on a parent's column tells of others, by how that column was made."""
        asked: set[tuple[int, str]] = set()
        unknown: list[str] = []
        while True:
            tested = {
                (number, name) for number, name in trace.tested if links[number].parent in self.comparing
            }
            if not (new := {*trace.tied, *tested} - asked):
                return job, replace(trace, failure=trace.failure or min(unknown)) if unknown else trace
            asked |= new
            parents = list(job.parents)
            for number in {number for number, _ in new}:
                names = {name for other, name in asked if other == number}
                link = links[number]
                seen = self.seen_through(link, watch_all)
                makings = self.makings(watch)
                parents[number] = replace(parents[number], makings=makings.of(seen, names))
                tied = [name for other, name in trace.tied if other == number]
                unknown += (
                    f"it matches PII with {self.manifest.nodes[table].name}.{column}, which cannot be traced"
                    for table, column in makings.untraced(seen, tied)
                )
            if tuple(parents) != job.parents:
                job = replace(job, parents=tuple(parents))
                trace = self.runner.run(job)

    def makings(self, watch: Watch) -> Makings:
        tracer = self.fork(Purpose.KIN)
        tracer.shapes = self.shapes

        @cache
        def trace_of(key: str) -> Trace:
            if self.has_code(key):
                self.consulted.add(key)
            return tracer.trace_aside(key, watch_all)

        return Makings(self.wiring, trace_of, lambda place: place.column in (watch(place.table) or ()))

    def trace_with_care(self, key: str, watch: Watch) -> Trace:
        """Tries again if it may help to know the columns of ancestors that there was no need to trace."""
        trace = self.trace(key, watch)
        if trace.obstacle and self.is_sql(key) and self.learn_columns(self.wiring.parent_keys(key)):
            return self.trace(key, watch)
        return trace

    def learn_columns(self, keys: Collection[str]) -> bool:
        """Learns the columns of these tables and their ancestors. Returns whether there was any to learn."""
        untraced = [
            key
            for key in self.wiring.with_ancestors(keys) - self.shapes.keys()
            if self.has_code(key) or key in self.wiring.aliases
        ]
        learner = self.fork()
        learner.shapes = self.shapes
        for key in self.wiring.parents_first(untraced):
            learner.trace(key, watch_nothing)
        return bool(untraced)

    def learn_seeds(self) -> None:
        """Takes the seeds' columns from their files. No checksum guards them, so `Spread` does not."""
        for key, node in self.manifest.tables.items():
            is_plain_seed = node.resource_type == "seed" and key not in self.hooks.changes
            if is_plain_seed and (header := self.runner.files.seed_header(node)):
                self.shapes[key] = tuple(Column(folded(name.strip())) for name in header)

    def seen_through(self, link: Link, watch: Watch) -> Relation:
        table = watched(self.shape(link.parent), link.parent, watch(link.parent))
        if link.ways == (None,):
            return table
        index = Index(table)
        ways = [
            table if way is None else tuple(Column(name, index.flow_of(old)) for name, old in way.items())
            for way in link.ways
        ]
        return ways[0] if len(ways) == 1 else shuffled(by_name(ways))

    def job(
        self, node: Node, links: list[Link], watch: Watch, passed: Mapping[str, Any] | None = None
    ) -> Job:
        key = node.unique_id
        parents = [
            parent_of(self.manifest.nodes[link.parent], self.seen_through(link, watch), link.view_names)
            for link in links
        ]
        return Job(
            node=node,
            adapter=self.runner.adapter,
            variables=self.runner.variables(node, passed),
            parents=tuple(parents),
            this=watched((Gap(key),), key, watch(key) or ()),
            purpose=self.purpose,
            skips_missing_columns=key in self.wiring.may_fail,
        )

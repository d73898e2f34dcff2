"""One step of the origins of every column, marked or not, for the day that a mark is added.

A model is traced as if its parents could have any columns. So its step hangs on its own code alone, and an
edit rewrites no step below it. Only a model that needs its parents' columns is traced with them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from dpb.plan.pii.marks import own_marks, view_pii
from dpb.plan.pii.origins import keeps_rows
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.step_cache import StepCache
from dpb.plan.pii.variables import var_limits
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.digests import digest_of
from dpb.runtime.graphs import reachable
from dpb.runtime.lineage.edges import ANY_TABLE, edge_of, outputs
from dpb.runtime.marks import NUMBERS, folded
from dpb.runtime.records.lineage import ANY_COLUMN
from dpb.runtime.shapes.column_steps import Flow, Step
from dpb.spec.project import Project
from dpb.tracing.job import Job, Trace
from dpb.tracing.job_runner import parent_of
from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.probes import Probes
from dpb.tracing.table_columns import (
    ANY_NUMBER,
    Certainty,
    Gap,
    Origin,
    Relation,
    gaps,
    is_closed,
    named,
    passes_by_name,
    watched,
)
from dpb.tracing.tracer import Tracer
from dpb.tracing.wiring import Link
from dpb.tracing.writes import scripts_of

SOME_COLUMN = "dpb__some"  # shows what a macro does with the columns that are not known
ASKS_FOR_COLUMNS = "columns_in_relation"
THIS = re.compile(r"\bthis\b")

Moves = dict[str, dict[str, set[str]]]  # by parent and its column: the columns that it goes into


@cache
def open_table(key: str) -> Relation:
    return with_some_column(watched((Gap(key),), key, None), key)


def with_some_column(relation: Relation, key: str) -> Relation:
    some = {SOME_COLUMN: frozenset([Origin(key, SOME_COLUMN)])}
    return tuple(
        replace(slot, maybe={**slot.maybe, **some}) if isinstance(slot, Gap) and not slot.is_listed else slot
        for slot in relation
    )


class StepFinder:
    def __init__(
        self, project: Project, wiring: PlanWiring, spread: Spread | None, cache: Path | None
    ) -> None:
        self.project = project
        self.wiring = wiring
        self.spread = spread
        self.nodes = wiring.manifest.nodes
        self.cache = cache

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.project, self.wiring, self.cache and self.cache / "origins")

    @cached_property
    def traced(self) -> StepCache:
        return StepCache(self.cache, self.wiring, self.tracer.runner)

    def above(self, tables: Iterable[str]) -> dict[str, Step]:
        """Those of these tables and of all above them, and the PII of the whole project."""
        above = reachable(tables, lambda key: self.traced_step(key).get("flows", ()))
        self.tracer.save()
        self.traced.save()
        steps = self.pii_steps | {key: self.traced_step(key) | self.pii_steps.get(key, {}) for key in above}
        return {key: step for key, step in steps.items() if len(step) > 1}

    @cached_property
    def pii_steps(self) -> dict[str, Step]:
        if not (spread := self.spread):
            return {}
        marks = own_marks(self.wiring.graph, self.wiring.tables)
        held = spread.held
        steps = {}
        for key in sorted({*spread.present, *marks}):
            step = steps[key] = Step(node=key)
            if held.get(key):
                step["pii"] = sorted(held[key])
            if undecided := sorted(spread.doubts.get(key, ())):
                step["undecided"] = undecided
            if marks.get(key):
                step["marks"] = {column: bool(mark) for column, mark in sorted(marks[key].items())}
            names = {view.label: view_pii(view, spread.pii) for view in self.wiring.holding.get(key, ())}
            if (node := self.nodes.get(key)) and node.source_name:
                names |= {folded(name): held.get(key, {}) for name in (node.name, node.identifier) if name}
            if pii_as := {name: sorted(columns) for name, columns in sorted(names.items()) if columns}:
                step["pii_as"] = pii_as
        return steps

    def traced_step(self, key: str) -> Step:
        if key not in self.traced.steps:
            step = self.traced.steps[key] = Step(node=key)
            if flows := self.flows_of(key, step):
                step["flows"] = dict(sorted(flows.items()))
            has_star = any("star" in flow for parent, flow in flows.items() if parent != key)
            views = self.wiring.holding.get(key, ()) if has_star else ()
            if whole := [view.label for view in views if view.columns is None]:
                step["star_views"] = sorted(whole)
        return self.traced.steps[key]

    def flows_of(self, key: str, step: Step) -> dict[str, Flow]:
        links = self.wiring.parents(key)
        is_lasting = keeps_rows(self.nodes.get(key))
        if is_lasting and key not in self.wiring.tables:
            step["is_external"] = True
        unseen: set[str] = set()  # the tables whose columns may be anywhere
        code = ""
        if self.tracer.is_sql(key):
            job, trace = self.trace(key, is_lasting)
            flows = flows_in(trace)
            if self.is_blind(job, trace):
                unseen.update(self.wiring.parent_keys(key))
                unseen.update([key] if is_lasting and self.mentions(THIS, job, trace) else ())
            elif trace.variables:
                step["vars"] = var_limits(self.tracer, key, Probes(self.tracer.runner, job), trace.macros)
            unseen.update(self.tables_named(trace.unreferenced))
            code = digest_of(job.node.raw_code, trace.macros, scripts_of(job.node))[:12]
        elif key in self.wiring.aliases:
            flows = {links[0].parent: Flow(star=[])}
        else:
            flows = {}
            unseen.update(link.parent for link in links)

        for link in links:
            if link.parent in flows and link.ways != (None,):
                flows[link.parent] = through_views(flows[link.parent], link)
        for table_behind, _ in self.wiring.graph.unordered.get(key, ()):
            flows[table_behind] = Flow(star=[])
        for change in self.tracer.hooks.changes.get(key, ()):
            unseen.update(change.sources, self.wiring.parent_keys(key) if change.is_in_place else ())
            code = digest_of(code, scripts_of(self.nodes[change.by]))[:12]

        flows |= {
            parent: Flow(moved={ANY_COLUMN: [ANY_COLUMN]}) for parent in unseen if parent != key or is_lasting
        }
        if is_lasting:
            flows[key] = Flow(moved=flows.get(key, {}).get("moved", {}), star=[])
        for flow in flows.values():
            if code and any(ANY_COLUMN in targets for targets in flow.get("moved", {}).values()):
                flow["code"] = code
        return flows

    def trace(self, key: str, is_lasting: bool) -> tuple[Job, Trace]:
        runner = self.tracer.runner
        node = self.nodes[key]
        links = self.wiring.parents(key)
        parents = (
            parent_of(self.nodes[link.parent], open_table(link.parent), link.view_names) for link in links
        )
        job = Job(node, runner.adapter, runner.variables(node), tuple(parents), (Gap(key),))
        trace = runner.run(job)
        if self.is_blind(job, trace) or any(
            origin.certainty == Certainty.UNKNOWN for origin in trace.origins
        ):
            self.tracer.learn_columns(self.wiring.parent_keys(key))
            shapes = (self.shape_of(link.parent) for link in links)
            job = replace(
                job, parents=tuple(replace(p, relation=s) for p, s in zip(job.parents, shapes, strict=True))
            )
            trace = runner.run(job)
        if is_lasting and self.mentions(THIS, job, trace):
            own = [name for name, _ in named(trace.relation)]
            job = replace(job, this=watched((Gap(key),), key, own))
            trace = runner.run(job)
        return job, trace

    def shape_of(self, key: str) -> Relation:
        return with_some_column(watched(self.tracer.shape(key), key, None), key)

    def is_blind(self, job: Job, trace: Trace) -> bool:
        """Whether any column may be anywhere, as when Jinja picks by name among unknown columns."""
        if trace.failure or any(not origin.table for origin in trace.origins):
            return True
        asks = any(ASKS_FOR_COLUMNS in text for text in self.texts(job, trace))
        return asks and not all(is_closed(parent.relation) for parent in job.parents)

    def mentions(self, word: re.Pattern[str], job: Job, trace: Trace) -> bool:
        return any(map(word.search, self.texts(job, trace)))

    def texts(self, job: Job, trace: Trace) -> list[str]:
        return [
            job.node.raw_code or "",
            *(self.wiring.manifest.macros[key].macro_sql for key in trace.macros),
        ]

    def tables_named(self, names: Iterable[str]) -> Iterator[str]:
        hooks = self.tracer.hooks
        for name in names:
            bare = name.rpartition(".")[2]
            yield from [ANY_TABLE] if name == UNKNOWN else self.wiring.tables_meant_by(bare)
            yield from hooks.behind([bare])


def flows_in(trace: Trace) -> dict[str, Flow]:
    moves: Moves = defaultdict(lambda: defaultdict(set))
    for name, flow in named(trace.relation):
        is_unnamed = not name or SOME_COLUMN in name
        for origin in flow if not name.endswith(ANY_NUMBER) else ():
            if origin.column == SOME_COLUMN == NUMBERS.sub("", name):
                continue
            column = ANY_COLUMN if SOME_COLUMN in origin.column else origin.column
            is_lost = is_unnamed or origin.certainty == Certainty.UNKNOWN
            moves[origin.table][column].add(ANY_COLUMN if is_lost else name)

    left_out: dict[str, set[str]] = {}
    for gap in gaps(trace.relation):
        for origin in gap.rest:
            if passes_by_name(origin):
                others = {*gap.without, *(name for name in gap.maybe if SOME_COLUMN not in name)}
                left_out[origin.table] = left_out.get(origin.table, others) & others
            else:
                moves[origin.table][origin.column].add(ANY_COLUMN)
    return {parent: flow_of(moves[parent], left_out.get(parent)) for parent in {*moves, *left_out} - {""}}


def flow_of(moves: dict[str, set[str]], left_out: set[str] | None) -> Flow:
    flow = Flow()
    same = {column for column, targets in moves.items() if column in targets and column != ANY_COLUMN}
    if left_out is not None:
        flow["star"] = sorted(name for name in left_out - same if not name.endswith(ANY_NUMBER))
    elif same:
        flow["same"] = sorted(same)
    others = ((column, targets - same.intersection([column])) for column, targets in sorted(moves.items()))
    if moved := {column: sorted(targets) for column, targets in others if targets}:
        flow["moved"] = moved
    return flow


def through_views(flow: Flow, link: Link) -> Flow:
    """A port may rename columns. Plain dbt reads the table itself, so both names count."""
    edge = edge_of("", "", flow)
    moved = dict(edge.moved)
    for name, column in (pick for way in link.ways if way for pick in way.items()):
        if name != column and (targets := outputs(edge, name)):
            moved[column] = sorted(targets.union(moved.get(column, ())))
    return flow | {"moved": moved} if moved else flow

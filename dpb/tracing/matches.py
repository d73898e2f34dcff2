"""Rows that one read of a table has matched with PII, and that another read finds again by their id."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dpb.tracing.job import Job, Trace
from dpb.tracing.table_columns import NOTHING, TIED, Certainty, Flow, Index, Origin, labelled, with_flows
from dpb.tracing.wiring import Link


class Match(NamedTuple):
    """A column that a model has tied to a watched one."""

    table: str
    column: str
    origin: Origin


class Matches:
    def __init__(self) -> None:
        self.equal: dict[str, set[Match]] = {}  # the equalities in each model and its ancestors

    def note(self, key: str, links: Sequence[Link], trace: Trace) -> None:
        own = {match for match in matches_in(trace, links) if match.origin.certainty == Certainty.CARRIED}
        if matches := own | self.above(links):
            self.equal[key] = matches

    def above(self, links: Sequence[Link]) -> set[Match]:
        return {match for link in links for match in self.equal.get(link.parent, ())}

    def in_rows_read_again(self, job: Job, links: Sequence[Link], trace: Trace) -> Job:
        """With a doubt on each matched column of a parent whose rows it picks by another column.

        A calendar that is joined to two dates by the same column is no such parent.
        """
        # The model's own match only counts if both reads use that other column.
        matches = [(match, trace.linked) for match in matches_in(trace, links)]
        matches += ((match, trace.tested) for match in self.above(links))
        if not matches:
            return job
        parents = list(job.parents)
        for number, (link, parent) in enumerate(zip(links, job.parents, strict=True)):
            index = Index(parent.relation)
            flows: dict[str, Flow] = {}
            for (table, column, origin), used in matches:
                for name in link.names_of(column) if table == link.parent else ():
                    is_picked = any(of == number and other != name for of, other in used)
                    if is_picked and not index.flow_of(name):
                        flows[name] = flows.get(name, NOTHING) | {origin}
            if flows:
                doubts = {name: labelled(flows[name], TIED, Certainty.UNDECIDED) for name in sorted(flows)}
                parents[number] = replace(parent, relation=with_flows(parent.relation, doubts))
        return job if tuple(parents) == job.parents else replace(job, parents=tuple(parents))


def matches_in(trace: Trace, links: Sequence[Link]) -> Iterator[Match]:
    for number, name, origin in trace.matches:
        for column in links[number].columns_called(name):
            yield Match(links[number].parent, column, origin)

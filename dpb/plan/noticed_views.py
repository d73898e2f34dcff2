"""The nodes that would give other rows than under dbt, since a ref() across products is a view."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.errors import Position
from dpb.plan.graph import quoted
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.wiring import PlanWiring
from dpb.spec.project import Project
from dpb.tracing.jinja.port_refs import PortJob
from dpb.tracing.job import Purpose, Trace
from dpb.tracing.job_runner import parent_of
from dpb.tracing.names import words_in
from dpb.tracing.port_names import IN_HOOK, IN_SQL, PortNames
from dpb.tracing.table_columns import Gap, gaps, named
from dpb.tracing.tracer import Tracer
from dpb.tracing.writes import scripts_of

# They give one verdict, whatever the names are.
INDIFFERENT_TESTS = ("not_null", "unique", "unique_combination_of_columns")
MAY_SELECT_ALL = re.compile(r"(?<![(/])\*(?![)/])|\bstar\(|union_relations|deduplicate|get_\w*columns")
NOTICING_CODE = (
    r"\.(schema|is_table|is_view|type)\b(?<!target\.schema)(?<!this\.schema)(?!\()|union_relations"
)
AS_TEXT = "only select from the ref(), and write out what you ask it for"
WITHOUT_COLUMN = "label the rows with a text of your own (and give union_relations source_column_name=none)"


class Noticed(NamedTuple):
    at: Position
    parent: str
    what: str  # ends before the parent's name
    consequence: str  # empty, or a clause that follows it
    fix: str


class NoticedViews:
    def __init__(
        self, project: Project, wiring: PlanWiring, cache: Path | None, published: Collection[str]
    ) -> None:
        """`published` are the tables whose place in a port counts."""
        self.wiring = wiring
        self.graph = wiring.graph
        self.published = published
        self.tracer = Tracer(project, wiring, cache and cache / "port_traces").fork(Purpose.USES)
        self.names = PortNames(self.tracer.runner)

    def by(
        self, node: Node, ports: Collection[str], renamed: Collection[str], beside: Collection[str]
    ) -> Iterator[Noticed]:
        """The first that it notices of each of `ports`. `beside` are the nodes that are built with it."""
        if self.names.only_reads(node):
            return
        keys = [key for key in sorted(set(node.parents)) if key in self.graph.nodes]
        runner = self.tracer.runner
        job = PortJob(
            node=node,
            adapter=runner.adapter,
            variables=runner.variables(node),
            parents=tuple(parent_of(self.graph.nodes[key], (Gap(),)) for key in keys),
            this=(Gap(),),
            purpose=Purpose.WRITES,  # so that its queries are collected
            ports=tuple(number for number, key in enumerate(keys) if key in ports),
            renamed=tuple(number for number, key in enumerate(keys) if key in renamed),
        )
        trace = self.names.trace(job)
        # A log that is none of the project's tables is neither used nor published.
        logs = [write for write in trace.writes if write.target in self.wiring.tables_named]
        for number in job.ports:
            parent = keys[number]
            if use := next((use for use in trace.uses if use.table == str(number)), None):
                at = self.position(node, parent, use.column == IN_HOOK)
                yield Noticed(at, parent, use.verb, "", WITHOUT_COLUMN if use.column == IN_SQL else AS_TEXT)
            elif log := next((log for log in logs if str(number) in log.words), None):
                at = self.position(node, parent, True)
                yield Noticed(at, parent, f"writes to {log.target} the name of", "", AS_TEXT)
            elif not node.is_test and (fate := self.fate(node, trace, str(number), beside)):
                at = self.position(node, parent, False)
                yield Noticed(at, parent, "selects the name of", f", and {fate}", WITHOUT_COLUMN)

    def fate(self, node: Node, trace: Trace, origin: str, beside: Collection[str]) -> str | None:
        """How a column that holds a view's name is used or published, here or further down."""
        pending = [(node.unique_id, column) for column in columns_from(trace, origin)]
        seen = set(pending)
        for key, column in pending:  # which grows
            if not column:
                return f"{self.wiring.label(key)} has it in a column that is not named"
            if found := self.publication(key, column) or self.use_beside_queries(key, column):
                return found
            is_inlined = key == node.unique_id and node.is_inlined  # another product has its own copy
            for child in self.children[key]:
                if is_inlined and child not in beside:
                    continue
                verb, columns = self.step(key, column, child)
                if verb:
                    return f"{self.wiring.label(child)} {verb} {column}"
                new = [(child, name) for name in columns if (child, name) not in seen]
                seen.update(new)
                pending += new
        return None

    def step(self, key: str, column: str, child: str) -> tuple[str | None, list[str]]:
        """What a child does with the column, and in which of its own it passes it on."""
        trace = self.tracer.trace_aside(child, lambda table: [column] if table == key else ())
        if trace.uses:
            return trace.uses[0].verb, []
        columns = columns_from(trace, key)
        if trace.obstacle:
            code = "\n".join(self.names.calls.texts(self.graph.nodes[child].raw_code or ""))
            if column in words_in(self.graph.nodes[child].raw_code or ""):
                return "cannot be traced, and reads", []
            if MAY_SELECT_ALL.search(code) or not self.tracer.is_sql(child):
                columns.append(column)
        return None, columns

    def publication(self, key: str, column: str) -> str | None:
        for view in self.wiring.holding.get(key, ()) if key in self.published else ():
            for name in view_pii(view, {key: {column: True}}):
                return f"{view.label}.{name} publishes it"
        return None

    def use_beside_queries(self, key: str, column: str) -> str | None:
        """By a test, a hook or a key."""
        for other in (key, *self.graph.manifest.children.get(key, ())):
            if not (node := self.graph.nodes.get(other)):
                continue
            texts = scripts_of(node)
            if node.test_metadata and node.test_metadata.name not in INDIFFERENT_TESTS:
                texts = [str(node.test_metadata.kwargs)]
            elif node.resource_type == "test" and not node.test_metadata:
                texts = [node.raw_code or ""]
            elif other == key and node.config:
                texts = [*texts, str(node.config.unique_key)]
            if column in words_in(" ".join(texts)):
                return f"{node.label} uses {column}"
        return None

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for key, links in self.wiring.links.items():
            for link in links:
                children[link.parent].append(key)
        return children

    def position(self, node: Node, parent: str, is_in_hook: bool) -> Position:
        graph = self.graph
        if is_in_hook:
            return graph.position_of_hook(node, parent)
        first = graph.position(node, parent)
        name = quoted(graph.nodes[parent].name)
        if node.test_metadata:
            return graph.search(first.file, rf"\b{node.test_metadata.name}\b") or first
        not_only_read = rf"(?im)^(?!.*\b(from|join)\s+\{{\{{\s*ref\({name}\)\s*\}}\}}).*{name}"
        found = (graph.search(first.file, pattern) for pattern in (NOTICING_CODE, not_only_read))
        return next(filter(None, found), first)


def columns_from(trace: Trace, table: str) -> list[str]:
    """Those that something of the table flows into. One with no name is empty."""
    flows = [*named(trace.relation), *(("", gap.rest) for gap in gaps(trace.relation))]
    return list(dict.fromkeys(name for name, flow in flows if any(one.table == table for one in flow)))

"""Which table reads which: through ephemeral models, and through the sources that are really tables."""

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from typing import NamedTuple

from dpb.dbt.manifest import Manifest, Node
from dpb.errors import Position
from dpb.plan.names import python_table_id
from dpb.plan.sources import python_sources
from dpb.spec.project import Project


class Read(NamedTuple):
    table: str
    by: str  # the node whose SQL names it
    source: str | None = None  # an edge through a source is one that dbt cannot see
    view: str | None = None  # `port.view`, where the reader names one


class Upstream(NamedTuple):
    reads: list[Read]
    inlined: list[str]
    sources: list[str]  # those from outside


class Graph:
    def __init__(self, project: Project, manifest: Manifest) -> None:
        self.manifest, self.nodes = manifest, manifest.nodes
        self.folder = str(project.settings.dbt.project_dir)
        self.links: dict[str, tuple[str, str | None]] = {}  # source -> its table, and the view it is
        self.known: dict[str, Upstream] = {}
        self.marks = {key: marks for key, node in self.nodes.items() if (marks := node.marks)}

        self.python_sources = python_sources(project)
        seeds = {place(node): key for key, node in manifest.tables.items() if node.resource_type == "seed"}
        for key, node in self.nodes.items():
            if node.resource_type == "source":
                source = self.python_sources.get(node.source_name or "")
                if source and node.name in source.tables:
                    table = python_table_id(source.product, source.tables[node.name].name)
                    self.links[key] = (table, node.label if source.is_port else None)
                elif place(node) in seeds:
                    self.links[key] = (seeds[place(node)], None)

    def upstream(self, key: str) -> Upstream:
        if key not in self.known:
            self.known[key] = self.above(key, self.nodes[key].parents)
        return self.known[key]

    def above(self, key: str, parents: Iterable[str]) -> Upstream:
        found, seen = Upstream([], [], []), set()
        pending = [(key, parent) for parent in parents]
        for by, parent in pending:  # which grows
            if parent in seen or not (node := self.nodes.get(parent)):
                continue
            seen.add(parent)
            if parent in self.links:
                found.reads.append(Read(self.links[parent][0], by, parent, self.links[parent][1]))
            elif node.resource_type == "source":
                found.sources.append(parent)
            elif node.is_table:
                found.reads.append(Read(parent, by))
            else:
                found.inlined.append(parent)
                pending += [(parent, grandparent) for grandparent in node.parents]
        return found

    def marked_among(self, start: list[str]) -> set[str]:
        """Those of these nodes and their ancestors that have PII marks."""
        bits = reduce(or_, (self.marks_above.get(key, 0) for key in start), 0)
        return {key for index, key in enumerate(self.marks) if bits >> index & 1}

    @cached_property
    def marks_above(self) -> dict[str, int]:
        """For each node, a bit for each marked one among it and its ancestors."""
        bits = {key: 1 << index for index, key in enumerate(self.marks)}
        parents = {key: node.parents for key, node in self.nodes.items() if bits and not node.is_test}
        with suppress(CycleError):  # which is an error of its own
            for key in TopologicalSorter(parents).static_order():
                bits[key] = reduce(or_, (bits[parent] for parent in parents.get(key, ())), bits.get(key, 0))
        return bits

    def label(self, key: str) -> str:
        return self.nodes[key].label if key in self.nodes else key.split(".", 2)[-1]

    def file(self, node: Node, path: str) -> str:
        folder = self.folder
        if node.package_name != self.manifest.project_name:
            folder = posixpath.join(folder, "dbt_packages", node.package_name)
        return posixpath.normpath(posixpath.join(folder, path))

    def properties_file(self, node: Node) -> str:
        return self.file(node, (node.patch_path or node.original_file_path).rpartition("://")[2])

    def position(self, node: Node, mention: str | None = None) -> Position:
        """A node's file, at the line that mentions another node if there is one."""
        name = self.nodes[mention].name if mention in self.nodes else None
        lines = (node.raw_code or "").splitlines() if name else []
        found = (number for number, line in enumerate(lines, 1) if f"'{name}'" in line or f'"{name}"' in line)
        return Position(self.file(node, node.original_file_path), next(found, 1))

    def position_of(self, read: Read) -> Position:
        return self.position(self.nodes[read.by], read.source or read.table)


def place(node: Node) -> tuple[str, ...]:
    parts = (node.database, node.schema, node.identifier or node.alias or node.name)
    return tuple((part or "").strip('"').lower() for part in parts)

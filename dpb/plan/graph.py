"""Which table reads which: through ephemeral models, and through the sources that are really tables."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from typing import NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.namesakes import same_tables
from dpb.dbt.node import Node
from dpb.errors import Position
from dpb.plan.names import python_table_id
from dpb.plan.sources import python_sources
from dpb.runtime.graphs import reachable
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
        self.manifest = manifest
        self.nodes = manifest.nodes
        self.root = project.root
        self.folder = str(project.settings.dbt.project_dir)
        self.links: dict[str, tuple[str, str | None]] = {}  # source -> its table, and the view it is
        self.known: dict[str, Upstream] = {}
        self.marks = {key: marks for key, node in self.nodes.items() if (marks := node.marks)}

        self.python_sources = python_sources(project)
        self.same_tables = same_tables(manifest)
        # As `links`, for a source on another source, or on a table that is built after it is read.
        self.unordered: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
        self.needs = python_needs(project, manifest) if self.same_tables else {}
        for key, node in manifest.sources.items():
            source = self.python_sources.get(node.source_name or "")
            if source and node.name in source.tables:
                table = python_table_id(source.product, source.tables[node.name].name)
                self.links[key] = (table, node.label if source.is_port else None)
        for key in filter(self.is_handwritten, self.same_tables):
            # First, the table that it is in this instance.
            here = self.nodes[key].address
            for other in sorted(self.same_tables[key], key=lambda other: self.nodes[other].address != here):
                if self.is_handwritten(other):
                    self.unordered[key].append((other, None))
                else:
                    self.link(key, *self.links.get(other, (other, None)))

    def is_handwritten(self, key: str) -> bool:
        """Whether it is a source of the project's own, which dbt reads where it is."""
        node = self.manifest.sources.get(key)
        generated = node and self.python_sources.get(node.source_name or "")
        return node is not None and not (generated and node.name in generated.tables)

    def may_read_earlier_rows(self, source: str) -> bool:
        """Of a linked source. A seed can always be loaded first."""
        table, view = self.links[source]
        return self.is_handwritten(source) and bool(view or not table.startswith("seed."))

    def link(self, source: str, table: str, view: str | None) -> None:
        """The table is built before the source is read, unless it is made from that source."""
        if self.links.get(source) == (table, view):
            return
        if source in self.links or source in reachable([table], self.built_after):
            self.unordered[source].append((table, view))
        else:
            self.links[source] = (table, view)
            self.known.clear()

    def unlink(self, source: str) -> None:
        self.unordered[source].append(self.links.pop(source))
        self.known.clear()

    def built_after(self, key: str) -> Sequence[str]:
        if key in self.links:
            return [self.links[key][0]]
        return self.nodes[key].parents if key in self.nodes else self.needs.get(key, ())

    def same_tables_above(self, start: Iterable[str]) -> dict[str, list[str]]:
        """The other names of these nodes and of their ancestors, by any name."""

        def above(key: str) -> list[str]:
            return [*(self.nodes[key].parents if key in self.nodes else ()), *self.same_tables.get(key, ())]

        found = self.same_tables.keys() & reachable(start, above) if self.same_tables else ()
        return {key: self.same_tables[key] for key in sorted(found)}

    def upstream(self, key: str) -> Upstream:
        if key not in self.known:
            self.known[key] = self.find_upstream(key)
        return self.known[key]

    def find_upstream(self, start: str) -> Upstream:
        named_by: dict[str, str] = {}

        def parents_of(key: str) -> list[str]:
            node = self.nodes[key]
            if key != start and (key in self.manifest.tables or node.resource_type == "source"):
                return []
            parents = [parent for parent in node.parents if parent in self.nodes]
            for parent in parents:
                named_by.setdefault(parent, key)
            return parents

        found = Upstream([], [], [])
        for key in reachable(parents_of(start), parents_of):
            if key in self.links:
                table, view = self.links[key]
                found.reads.append(Read(table, named_by[key], key, view))
            elif self.nodes[key].resource_type == "source":
                found.sources.append(key)
            elif key in self.manifest.tables:
                found.reads.append(Read(key, named_by[key]))
            else:
                found.inlined.append(key)
        return found

    @cached_property
    def exposures(self) -> dict[str, list[Node]]:
        """For each table, dbt's exposures that read it: dashboards, applications and the like."""
        found = defaultdict(list)
        for key, node in self.nodes.items():
            if node.resource_type == "exposure":
                for table in dict.fromkeys(read.table for read in self.upstream(key).reads):
                    found[table].append(node)
        return dict(found)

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

    def position_of_constraint(self, node: Node, parent: str) -> Position:
        file = self.properties_file(node)
        pattern = rf"\bto\W.*{quoted(self.nodes[parent].name)}"
        return self.search(file, pattern, after=entry_of(node)) or Position(file)

    def position_of_hook(self, node: Node, parent: str) -> Position:
        """A hook is in the model, its YAML or dbt_project.yml, and a macro may hide its ref()."""
        name = quoted(self.nodes[parent].name)
        own_file = self.file(node, node.original_file_path)
        places = [(self.file(node, "dbt_project.yml"), "")]
        if node.patch_path:
            places.insert(0, (self.properties_file(node), entry_of(node)))
        if not node.is_project_hook:
            places.insert(0, (own_file, ""))
        texts = [(node.raw_code or "")] if node.is_project_hook else node.hooks
        lines = [line.strip() for text in texts for line in text.splitlines() if "{" in line]
        lines.sort(key=lambda line: not re.search(name, line))
        for pattern in [*map(re.escape, lines[:1]), rf"ref\(.*{name}", r"hook|on-run-"]:
            for file, after in places:
                if found := self.search(file, pattern, after):
                    return found
        return Position(own_file)

    def search(self, file: str, pattern: str, after: str = "") -> Position | None:
        """The first line that matches `pattern`, from the first that matches `after`."""
        path = self.root / file
        text = path.read_text("utf-8", "replace") if path.is_file() else ""
        start = re.search(after, text)
        found = re.compile(pattern).search(text, start.start() if start else 0)
        return Position(file, text.count("\n", 0, found.start()) + 1) if found else None


def quoted(name: str) -> str:
    return rf"""['"]{re.escape(name)}\\?['"]"""


def entry_of(node: Node) -> str:
    """A pattern for the start of a model's entry in a YAML file."""
    return rf"""name:\s*['"]?{re.escape(node.name)}(?![\w.])"""


def python_needs(project: Project, manifest: Manifest) -> dict[str, list[str]]:
    """For each Python table, all that the names under its `needs` may mean."""
    named = defaultdict(list)
    for key, node in manifest.tables.items():
        for name in {node.name, node.label, node.alias}:
            named[name].append(key)
    return {
        python_table_id(product.name, table.name): [
            key
            for name in (table.file.build.needs if table.file.build else ())
            for key in (python_table_id(product.name, name), *named[name])
        ]
        for product in project.products.values()
        for table in product.python_tables
    }

"""One parse of a dbt project, as slices need it: its files, and what in it may differ from run to run."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import msgspec

from dpb.dbt.layout import layout_of, package_paths
from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.plan.shortcuts.jinja_signs import VARYING, JinjaSigns, Sign, strings_in, template_of, union
from dpb.plan.shortcuts.properties import Properties, deciding_jinja, read_properties
from dpb.runtime.repo_files import YAML_SUFFIXES, files_in, is_ignored
from dpb.runtime.shapes.shortcuts import entry_name
from dpb.spec.project import Project
from dpb.tracing.project_files import ProjectFiles, mapping

MACRO_SUFFIXES = (".sql", ".j2", ".jinja", ".jinja2")
SECTIONS = {"unit_test": "unit_tests", "test": "data_tests", "function": "functions"}
CONFIG_SECTIONS = (
    "models",
    "seeds",
    "snapshots",
    "sources",
    "tests",
    "data_tests",
    "unit_tests",
    "functions",
)


class Package(NamedTuple):
    """The project itself is one, too. Paths are from the project's folder."""

    folder: str
    paths: dict[str, list[str]]
    settings: dict[str, Any]  # its dbt_project.yml


class Doubt(NamedTuple):
    """Something that another run may parse otherwise."""

    what: str
    signs: Sign


class Disabled(msgspec.Struct):
    disabled: dict[str, list[Node]]


class ProjectOutline:
    def __init__(self, project: Project, manifest: Manifest) -> None:
        self.manifest = manifest
        files = ProjectFiles(project, manifest.project_name, manifest.dbt_version)
        assert files.dbt
        self.dbt = files.dbt
        self.layout = layout_of(project, self.dbt)
        self.root = Package(".", self.dbt.paths, files.root)
        self.packages = {manifest.project_name: self.root}
        for name in self.layout["package_folders"]:
            folder = posixpath.join(self.layout["packages"], name)
            written = package_paths(self.dbt.folder / folder / "dbt_project.yml")
            paths = {kind: [f"{folder}/{path}" for path in paths] for kind, paths in written.items()}
            settings = files.file(name)
            self.packages[str(settings.get("name"))] = Package(folder, paths, settings)
        variables = [files.vars_file(), *(package.settings.get("vars") for package in self.packages.values())]
        self.signs = JinjaSigns(manifest, files.search_orders, variables)
        self.signs_of = cache(lambda key: self.signs.of(template_of(manifest.nodes[key])))
        self.doubt_of = cache(lambda key: self.node_doubt(manifest.nodes[key], self.signs_of(key)))

    def file_of(self, node: Node) -> str:
        return self.path_in(node.package_name, node.original_file_path)

    def path_in(self, package: str, path: str) -> str:
        return posixpath.normpath(f"{self.packages.get(package, self.root).folder}/{path}")

    @cached_property
    def properties(self) -> dict[str, Properties]:
        """But for those that dpb generates, which a slice has whole."""
        folders = {
            path: YAML_SUFFIXES
            for package in self.packages.values()
            for kind, paths in package.paths.items()
            for path in paths
            if kind != "docs-paths"
        }
        skipped = [posixpath.relpath(path, self.layout["project"]) for path in self.layout["skipped"]]
        found = set(files_in(self.dbt.folder, folders, skipped))
        own = (path for path in found if not path.startswith(f"{self.layout['packages']}/"))
        found -= {path for path in own if is_ignored(path, self.layout["ignored"])}
        return read_properties(self.dbt.folder, sorted(found), self.dbt.work_folder / "properties.cache")

    @cached_property
    def describing(self) -> dict[str, list[str]]:
        """By the name of an entry, the YAML files that have it. Those that each slice needs are under ""."""
        files = defaultdict(list)
        for path, file in self.properties.items():
            for name in (*file.entries, *[""] * file.is_shared):
                files[name].append(path)
        return dict(files)

    @cached_property
    def disabled(self) -> list[Node]:
        if not (self.manifest.has_disabled_nodes and self.manifest.path):
            return []
        found = msgspec.json.decode(self.manifest.path.read_bytes(), type=Disabled).disabled
        return [node for nodes in found.values() for node in nodes if not self.is_generated(node)]

    def is_generated(self, node: Node) -> bool:
        return node.resource_type == "test" and node.name.startswith("dpb_") and "dpb" in node.fqn[1:-1]

    @cached_property
    def inseparable(self) -> dict[str, list[Node]]:
        """By name and by file: versions, models that hide one another, and the snapshots of one file."""
        groups = defaultdict(list)
        for node in (*self.manifest.nodes.values(), *self.disabled):
            if node.resource_type in ("model", "seed", "snapshot"):
                groups[node.name].append(node)
            if node.resource_type == "snapshot" and not node.original_file_path.endswith(YAML_SUFFIXES):
                groups[self.file_of(node)].append(node)
        return {name: nodes for name, nodes in groups.items() if len(nodes) > 1}

    def fellows(self, node: Node) -> list[Node]:
        """The nodes, enabled or not, that dbt must parse if it parses this one."""
        if not self.inseparable or node.resource_type not in ("model", "seed", "snapshot"):
            return []
        return [*self.inseparable.get(node.name, ()), *self.inseparable.get(self.file_of(node), ())]

    @cached_property
    def everywhere(self) -> list[str]:
        """The nodes that each slice has: the hooks of dbt_project.yml, and functions."""
        return [key for key in self.manifest.nodes if key.startswith(("operation.", "function."))]

    @cached_property
    def run_wide_signs(self) -> Sign:
        """Of the code that dbt runs for any node."""
        comment = "\n".join(strings_in(self.root.settings.get("query-comment")))
        return self.signs.of_macros(self.signs.called_by_dbt()) | self.signs.of(comment)

    @cached_property
    def shared_folders(self) -> dict[str, list[str]]:
        """Where each slice takes all files with these suffixes."""
        found = defaultdict(set)
        for package in self.packages.values():
            every = [path for paths in package.paths.values() for path in paths]
            for path in package.paths["docs-paths"] or every:
                found[path].add(".md")
            for path in package.paths["macro-paths"]:
                found[path].update(MACRO_SUFFIXES)
            for path in package.paths["test-paths"]:
                found[f"{path}/generic"].update(MACRO_SUFFIXES)
                found[f"{path}/fixtures"].update((".csv", ".sql"))
        for kind in ("model-paths", "macro-paths"):
            if self.dbt.paths[kind]:
                found[self.dbt.generated_folder(kind)].add(".yml")
        return {posixpath.normpath(path): sorted(suffixes) for path, suffixes in sorted(found.items())}

    @cached_property
    def refusal(self) -> str | None:
        """Why the settings allow no task a slice."""
        flags = mapping(self.root.settings.get("flags"))
        options = mapping(flags.get("warn_error_options"))
        if flags.get("warn_error") or options.get("error") or options.get("include"):
            return "warnings are errors, and any file may cause one"
        for name, package in self.packages.items():
            places = [
                value
                for key, value in package.settings.items()
                if str(key).endswith(("-paths", "-install-path"))
            ]
            for path in strings_in(places):
                if "{" in path or path.startswith("/") or (package is not self.root and ".." in path):
                    return f"a path in {self.path_in(name, 'dbt_project.yml')} cannot be moved"
        return None

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Those that concern each task."""
        return [doubt for doubt in self.find_doubts() if doubt and doubt.signs & VARYING]

    def find_doubts(self) -> Iterator[Doubt | None]:
        for name, package in self.packages.items():
            configs = {section: package.settings.get(section) for section in CONFIG_SECTIONS}
            path = self.path_in(name, "dbt_project.yml")
            yield Doubt(f"a node in {path}", union(map(self.signs.of, deciding_jinja(configs))))
        for path, file in self.properties.items():
            yield Doubt(f"a node or mark in {path}", self.signs.with_vars(Sign(file.varying)))
        for name in ("ref", "source"):
            yield Doubt(f"the macro {name}", self.signs.of_macros(self.signs.reach.by_name.get(name, ())))
        for node in self.disabled:
            signs = self.signs.of(template_of(node))
            yield Doubt(f"whether {node.name} is enabled", signs) if Sign.PRESENCE in signs else None
        # Any test could come to read one of a task's nodes.
        yield from (self.doubt_of(key) for key in self.manifest.nodes if key.startswith("test."))

    def node_doubt(self, node: Node, signs: Sign) -> Doubt | None:
        if signs is Sign.NONE or not signs & VARYING:
            return None
        if Sign.PRESENCE in signs:
            return Doubt(f"whether {node.name} is enabled", signs)
        return Doubt(f"a ref in {node.name}", signs) if self.signs.may_gain_parents(node) else None


def entry_of(node: Node) -> str:
    """The name of the YAML entry that may describe it."""
    if node.source_name:
        return entry_name("sources", node.source_name, node.name)
    return entry_name(SECTIONS.get(node.resource_type, "models"), node.name)

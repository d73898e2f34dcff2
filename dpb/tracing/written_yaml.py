"""What dbt's YAML files say of a node, before dbt renders it. That is the same on every machine."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.errors import DpbError
from dpb.tracing.project_files import ProjectFiles, items, mapping

TEST_KEYS = ("tests", "data_tests")
# What a source says that has no say in where it is, or in how it is watched.
BESIDE_A_SOURCE = ("tables", "columns", "description", "freshness", *TEST_KEYS)


class WrittenYaml:
    def __init__(self, manifest: Manifest, files: ProjectFiles) -> None:
        self.manifest = manifest
        self.files = files
        self.file = cache(lambda package, path: files.file(self.folder_of(package), path))
        self.entries = cache(self.entries_by_name)

    def of(self, node: Node) -> list[Any]:
        return [*self.folder_configs(node), *self.own_entries(node)]

    def folder_of(self, package: str) -> str | None:
        return None if package == self.manifest.project_name else package

    def path(self, package: str, path: str) -> Path:
        dbt = self.files.dbt
        return (dbt.packages_path / package if dbt and self.folder_of(package) else self.files.folder) / path

    def paths_of(self, node: Node) -> list[tuple[str, str]]:
        """The files that have an entry for it, each with its package."""
        package, _, patch = (node.patch_path or "").rpartition("://")
        paths = [(node.package_name, node.original_file_path), (package or node.package_name, patch)]
        return [(package, path) for package, path in dict.fromkeys(paths) if path.endswith((".yml", ".yaml"))]

    def folder_configs(self, node: Node) -> Iterator[dict[str, Any]]:
        """Those of dbt_project.yml, from the project down to the node."""
        for package in dict.fromkeys((node.package_name, self.manifest.project_name)):
            for section in sections_of(node):
                level = mapping(self.file(package, "dbt_project.yml").get(section))
                for name in (*node.fqn, None):
                    if config := {key: value for key, value in level.items() if is_setting(key, value)}:
                        yield config
                    level = mapping(level.get(name or ""))

    def own_entries(self, node: Node) -> Iterator[Any]:
        for package, path in self.paths_of(node):
            section, name = sections_of(node)[0], node.source_name or node.name
            if node.test_metadata:
                tested = self.manifest.details_of(node.unique_id).entry.get("file_key_name") or ""
                section, _, name = tested.partition(".")
            entries = self.entries(package, path, section)
            for entry in named(entries, name):
                if node.test_metadata:
                    yield from self.tests_in(entry, node)
                elif node.source_name:
                    for part in (entry, *named(by_name(entry.get("tables")), node.name)):
                        yield {key: value for key, value in part.items() if key not in BESIDE_A_SOURCE}
                else:
                    yield entry

    def tests_in(self, entry: dict[str, Any], test: Node) -> Iterator[Any]:
        """Those that are on the same table and column as a generic test."""
        parents = [self.manifest.nodes[key].name for key in test.parents if key in self.manifest.nodes]
        tables = [table for name in parents for table in named(by_name(entry.get("tables")), name)]
        for table in (entry, *tables, *map(mapping, items(entry.get("versions")))):
            columns = named(by_name(table.get("columns")), (test.column_name or "").strip('"`'))
            for part in (table, *columns) if test.column_name else (table,):
                yield from (part[key] for key in TEST_KEYS if part.get(key))

    def entries_by_name(self, package: str, path: str, section: str) -> dict[str, list[Any]]:
        try:
            return by_name(self.file(package, path).get(section))
        except DpbError:  # dbt has read it all the same, so all of it counts
            return {"": [{"text": self.path(package, path).read_text("utf-8", "replace")}]}


def sections_of(node: Node) -> tuple[str, ...]:
    return ("data_tests", "tests") if node.resource_type == "test" else (f"{node.resource_type}s",)


def is_setting(key: object, value: object) -> bool:
    """Any other key of dbt_project.yml is a folder."""
    return str(key).startswith("+") or not isinstance(value, dict)


def by_name(entries: object) -> dict[str, list[Any]]:
    """An entry whose name is Jinja may be that of any node, and is under the empty name."""
    found: dict[str, list[Any]] = {}
    for entry in map(mapping, items(entries)):
        name = str(entry.get("name")).lower().strip('"`')
        found.setdefault("" if "{" in name else name, []).append(entry)
    return found


def named(entries: dict[str, list[Any]], name: str) -> list[Any]:
    return [*entries.get(name.lower(), ()), *entries.get("", ())]

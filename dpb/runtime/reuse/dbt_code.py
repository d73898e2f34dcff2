"""The code behind each table of a dbt task, by the manifest: its tests, what it reads, and its digest."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..dbt.commands import DbtManifest
from ..dbt.drift import dbt_parents
from ..digests import digest_of, file_digest
from ..graphs import reachable
from ..product import DbtSpec
from ..records.receipts import SourceWatch
from .dbt_files import DbtFiles

# The parts of a node that decide its table or its verdict, and that compiling leaves alone.
DECIDING_KEYS = (
    *("checksum", "raw_code", "config", "columns", "constraints", "description", "meta", "tags", "fqn"),
    *("database", "schema", "alias", "identifier", "test_metadata", "given", "expect", "overrides"),
)


class DbtCode:
    def __init__(self, spec: DbtSpec, manifest: DbtManifest, files: DbtFiles) -> None:
        self.spec = spec
        self.manifest = manifest
        self.nodes = manifest.nodes
        self.files = files
        self.tables = [node for node in spec["tables"].values() if node in self.nodes]
        self.tests = self.tests_by_table()
        # Which macros a model calls is known only once it has run, so all of them count.
        macros = {key: macro["macro_sql"] for key, macro in manifest.macros.items()}
        macros.pop(f"macro.{manifest.project}.dpb_products", None)
        self.shared = digest_of(files.shared, macros)

    def tests_by_table(self) -> dict[str, list[str]]:
        """The tests that each table's receipt holds. A table that nothing reads holds those on no table."""
        tests: dict[str, list[str]] = {table: [] for table in self.tables}
        read = {parent for parents in self.spec["nodes"].values() for parent in parents}
        last = [table for table in self.tables if table not in read][-1:]
        here = {*self.spec["nodes"], *self.spec.get("sources", ())}
        listed = set(self.spec.get("tests", ()))
        for key in sorted(self.nodes.keys() - set(self.spec.get("tests_elsewhere", ()))):
            if self.nodes[key]["resource_type"] not in ("test", "unit_test"):
                continue
            parents = set(dbt_parents(self.nodes[key]))
            if key in listed or parents & here or (not parents and self.spec.get("has_stray_tests")):
                for table in parents & tests.keys() or last:
                    tests[table].append(key)
        return tests

    def is_inlined(self, key: str) -> bool:
        node = self.nodes.get(key, {})
        is_ephemeral = node.get("config", {}).get("materialized") == "ephemeral"
        return is_ephemeral or node.get("resource_type") == "function"

    def parts(self, key: str) -> list[str]:
        """A table or test, and the ephemeral models and functions that go into it."""
        return reachable([key], lambda part: filter(self.is_inlined, dbt_parents(self.nodes[part])))

    def reads(self, key: str) -> list[str]:
        """The tables and sources that a table or test reads."""
        parents = {parent for part in self.parts(key) for parent in dbt_parents(self.nodes[part])}
        return sorted(parent for parent in parents if not self.is_inlined(parent))

    def is_outside(self, key: str) -> bool:
        """Whether no product builds it: a source, or one of `dbt.external`."""
        if key.startswith("source.") and key in self.spec.get("same_tables", {}):
            return True  # it may be another table in this instance, or hold newer rows than the port
        return key not in self.spec["nodes"] and key not in self.spec.get("links", {})

    def watches(self, table: str) -> dict[str, SourceWatch]:
        """For all that the table and its tests read from outside."""
        reads = (read for key in (table, *self.tests[table]) for read in self.reads(key))
        return {read: source_watch(self.nodes.get(read, {})) for read in reads if self.is_outside(read)}

    def own_path(self, table: str) -> str | None:
        """The file that defines this table, and nothing else."""
        node = self.nodes[table]
        if node["resource_type"] in ("model", "seed") and node["package_name"] == self.manifest.project:
            return str(node["original_file_path"])
        return None

    def digest(self, table: str) -> str:
        parts = [part for key in (table, *self.tests[table]) for part in self.parts(key)]
        parents = [read for key in (table, *self.tests[table]) for read in self.reads(key)]
        links = self.spec.get("links", {})
        places = {
            read: self.nodes.get(read, {}).get("relation_name") for read in parents if read not in links
        }
        watches = {source: vars(watch) for source, watch in self.watches(table).items()}
        return digest_of(self.shared, places, watches, [self.deciding(self.nodes[part]) for part in parts])

    def deciding(self, node: Mapping[str, Any]) -> Iterable[object]:
        parts = [node["unique_id"], sorted(dbt_parents(node)), {key: node.get(key) for key in DECIDING_KEYS}]
        if node["resource_type"] == "seed":  # dbt's checksum of a large one is of its name
            folder = Path(node.get("root_path") or self.files.project)
            parts.append(file_digest(folder / node["original_file_path"]))
        return parts


def source_meta(node: Mapping[str, Any]) -> dict[str, Any]:
    """That of the source, under that of its table."""
    config = node.get("config") or {}
    return {**(node.get("source_meta") or {}), **(node.get("meta") or {}), **(config.get("meta") or {})}


def source_watch(node: Mapping[str, Any]) -> SourceWatch:
    meta = source_meta(node)
    if "plugin" in meta:  # the adapter fills its table each time that dbt runs
        return SourceWatch(None)
    loaded_at = node.get("loaded_at_field") or (node.get("config") or {}).get("loaded_at_field")
    is_trusted = meta.get("dpb_watch") == "loaded_at"
    return SourceWatch(node.get("relation_name"), loaded_at if is_trusted else None)

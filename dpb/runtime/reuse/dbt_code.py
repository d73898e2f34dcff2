"""The tests of each table of a dbt task and what they read, by the manifest, and whether they are pure."""

from functools import cached_property

from ..dbt.commands import DbtManifest
from ..dbt.drift import dbt_parents
from ..graphs import reachable
from ..product import DbtSpec
from ..records.receipts import SourceWatch
from ..shapes.node_code import NodeCode, Purity
from ..warehouses.watching import Unsure, Watcher
from .run_values import RunValues


class DbtCode:
    def __init__(self, spec: DbtSpec, manifest: DbtManifest, values: RunValues) -> None:
        self.spec = spec
        self.nodes = manifest.nodes
        self.values = values
        self.tables = [node for node in spec["tables"].values() if node in self.nodes]
        self.tests = self.tests_by_table()

    def tests_by_table(self) -> dict[str, list[str]]:
        """The tests that each table's receipt holds. A table that nothing reads holds those on no table."""
        tests: dict[str, list[str]] = {table: [] for table in self.tables}
        read = {parent for parents in self.spec["nodes"].values() for parent in parents}
        last = sorted(table for table in self.tables if table not in read)[-1:]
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
        if key in self.values.codes:
            return "is_outside" in self.values.codes[key]
        return key not in self.spec["nodes"] and key not in self.spec.get("links", {})

    def watches(self, table: str) -> dict[str, SourceWatch]:
        """For all that the table and its tests read from outside."""
        reads = (read for key in (table, *self.tests[table]) for read in self.reads(key))
        return {read: self.watch(read) for read in reads if self.is_outside(read)}

    def watch(self, source: str) -> SourceWatch:
        node = self.nodes.get(source, {})
        config = node.get("config") or {}
        meta = {**(node.get("source_meta") or {}), **(node.get("meta") or {}), **(config.get("meta") or {})}
        is_trusted = meta.get("dpb_watch") == "loaded_at"
        return SourceWatch(
            # The adapter fills a plugin's table each time that dbt runs.
            relation=None if "plugin" in meta else node.get("relation_name"),
            loaded_at=(node.get("loaded_at_field") or config.get("loaded_at_field")) if is_trusted else None,
            code=self.values.digest(source) if source in self.values.codes else "",
        )


class PurityCheck:
    """What generation has left to the task: the functions that the SQL calls, and the values put into it."""

    def __init__(self, code: DbtCode, watcher: Watcher) -> None:
        self.code = code
        self.watcher = watcher
        self.found: dict[str, tuple[NodeCode, Purity]] = {
            key: (holder, purity)
            for holder in code.values.codes.values()
            for key, purity in holder.get("purity", {}).items()
        }

    @cached_property
    def impure_calls(self) -> set[str] | Unsure:
        names = {name for _, purity in self.found.values() for name in purity.get("functions", ())}
        try:
            with self.watcher.reading():
                return self.watcher.impure_calls(names)
        except Unsure as obstacle:
            return obstacle

    def impurity(self, key: str) -> str | None:
        """Why a table or test that has just run may come out otherwise next time."""
        outside = filter(self.code.is_outside, self.code.reads(key))
        for part in (*self.code.parts(key), *outside, *self.code.values.hooks):
            if reason := self.own_impurity(part):
                return f"{'it' if part == key else part} {reason}"
        return None

    def own_impurity(self, key: str) -> str | None:
        if key not in self.found:
            return "was not there at generation"
        holder, purity = self.found[key]
        if "impurity" in purity or "is_outside" in holder:
            return purity.get("impurity")
        if isinstance(self.impure_calls, Unsure):
            return str(self.impure_calls)
        if called := self.impure_calls.intersection(purity.get("functions", ())):
            return f"calls {min(called).removeprefix('.')}()"
        return next(self.code.values.unsafe_values(holder, purity), None)

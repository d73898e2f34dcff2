"""The tables that get rows from tests, materializations and recorders, which dbt's graph does not show."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.runtime.marks import folded
from dpb.tracing.hooks import Hooks
from dpb.tracing.writes import ASKS_WAREHOUSE, writes_in_jinja

TEST_MATERIALIZATION = re.compile(r"macro\.\w+\.materialization_test_\w+")
MATERIALIZATION = re.compile(r"macro\.\w+\.materialization_(?P<name>\w+)_[^_]+")
READS_MESSAGES = re.compile(r"""\.message\b|["']message["']""")


class Recording(NamedTuple):
    table: str
    reason: str
    sources: frozenset[str]  # the tables whose values it may get


class Recordings:
    def __init__(self, hooks: Hooks) -> None:
        self.hooks = hooks
        self.wiring = hooks.wiring
        self.manifest = hooks.wiring.manifest
        self.tests = [node for node in self.manifest.nodes.values() if node.resource_type == "test"]

    @cached_property
    def all(self) -> list[Recording]:
        return [
            *self.stored_failures(),
            *self.by_test_materializations(),
            *self.by_materializations(),
            *self.by_tests(),
            *self.by_recorders(),
        ]

    @cached_property
    def tests_named(self) -> dict[str, list[Node]]:
        """By the table that each stores its failures in. A flag of any run can have it do so."""
        named = defaultdict(list)
        for test in self.tests:
            named[folded(test.alias or test.name)].append(test)
        return dict(named)

    def read_by(self, tests: Iterable[Node]) -> frozenset[str]:
        return frozenset(parent for test in tests for parent in test.parents if parent in self.wiring.links)

    def stored_failures(self) -> Iterator[Recording]:
        for key, node in self.manifest.nodes.items():
            name = folded((node.identifier or node.name).strip('"`')) if node.source_name else ""
            for test in self.tests_named.get(name, ()):
                # Schemas differ by target, but a custom schema ends alike in each.
                if test.test_metadata or last_word(node.schema) == last_word(test.schema):
                    reason = f"the test {test.name} stores its failing rows in it"
                    yield Recording(key, reason, self.read_by([test]))

    def by_test_materializations(self) -> Iterator[Recording]:
        """One sees the rows of every test, and may leave them for a hook of its package to write."""
        for key in filter(TEST_MATERIALIZATION.fullmatch, self.manifest.macros):
            macro = self.manifest.macros[key]
            package = macro.package_name
            tables = self.written_by(macro.macro_sql, package)
            owners = {package} | {
                self.manifest.macros[called].package_name
                for called in self.hooks.calls.called_by(macro.macro_sql)
                if self.manifest.macros[called].package_name in self.hooks.runner.recorders
            }
            for owner in owners - {self.manifest.project_name}:
                tables |= self.tables_of(owner)
            for statement in self.hooks.statements:
                node, _, write = statement
                if node.is_project_hook and node.package_name == package and "on-run-end" in node.name:
                    tables |= self.hooks.tables_in([write.target] if write.target else write.words, statement)
            reason = f"the test materialization of {package} may copy the failing rows of tests into it"
            tested = self.read_by(self.tests)
            yield from (Recording(table, reason, tested) for table in sorted(tables))

    def by_materializations(self) -> Iterator[Recording]:
        """One for models may copy each to a table that it names, as a hook may."""
        for key, macro in self.manifest.macros.items():
            if not (found := MATERIALIZATION.fullmatch(key)):
                continue
            models = frozenset(
                table for table, node in self.manifest.tables.items() if node.materialized == found["name"]
            )
            code = self.hooks.calls.code(macro.macro_sql, macro.package_name) if models else []
            for name in sorted({write.target for write in writes_in_jinja(code)} - {""}):
                for table in sorted(self.wiring.tables_meant_by(name)):
                    yield Recording(table, f"the materialization {found['name']} writes to it", models)

    def by_tests(self) -> Iterator[Recording]:
        """A test's own macro may write what it finds."""
        written: dict[tuple[str, ...], set[str]] = {}
        for test in self.tests:
            code = test.raw_code or ""
            if not self.hooks.calls.reaches(code, ASKS_WAREHOUSE):
                continue
            kind = tuple(self.hooks.calls.named_in(code)) if test.test_metadata else (test.unique_id,)
            if kind not in written:
                written[kind] = self.written_by(code, test.package_name)
            tested = self.read_by([test])
            for table in sorted(written[kind]):
                yield Recording(table, f"the test {test.name} may write to it", tested - {table})

    def by_recorders(self) -> Iterator[Recording]:
        """The warehouse's error often quotes the value that it failed on."""
        packages = {
            macro.package_name
            for macro in self.manifest.macros.values()
            if macro.package_name in self.hooks.runner.recorders and READS_MESSAGES.search(macro.macro_sql)
        }
        for package in sorted(packages):
            reason = f"{package} records the messages of errors, which may quote any value"
            every = frozenset(self.wiring.links)
            yield from (Recording(table, reason, every) for table in sorted(self.tables_of(package)))

    def written_by(self, template: str, package: str) -> set[str]:
        """A target that is only known at run time may be any table that the code names."""
        writes = writes_in_jinja(
            [code for code in self.hooks.calls.code(template, package) if not code.is_recorder]
        )
        names = {name for write in writes for name in ([write.target] if write.target else write.words)}
        return {table for name in names for table in self.wiring.tables_meant_by(name)}

    def tables_of(self, package: str) -> set[str]:
        return {
            key
            for key, node in self.manifest.tables.items()
            if node.package_name == package and node.materialized not in ("view", "seed")
        }


def last_word(schema: str | None) -> str:
    return folded(schema or "").rpartition("_")[2]

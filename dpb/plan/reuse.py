"""What a dbt task must know of its nodes' code, so that a retry or the cache can keep a table."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple

from dpb.plan.model import DbtStage, ProductPlan, View
from dpb.plan.node_readings import NodeReader, Reading
from dpb.runtime.digests import digest_of
from dpb.runtime.graphs import reachable
from dpb.runtime.shapes.node_code import ANY_NAME, NodeCode
from dpb.tracing.cache import Memo


class Reuse(NamedTuple):
    codes: dict[str, NodeCode]
    dropped_types: dict[str, list[str]]  # by the node whose hooks may drop them, in any product


class StageCodes:
    def __init__(self, reader: NodeReader, product: ProductPlan, stage: DbtStage) -> None:
        self.reader = reader
        self.nodes = reader.manifest.nodes
        self.stage = stage
        self.name = f"{product.name}.{min((table.name for table in stage.tables), default='')}"
        self.given = product.spec.settings.dbt.vars
        self.is_cached = any(table.settings.cache for table in stage.tables)
        self.tables = [table.id for table in stage.tables]
        project = reader.manifest.project_name
        rules = {f"test.{project}.{check.test}": check for check in product.checks if check.test}
        self.checks = {key: rules[key] for key in stage.listed_tests if key in rules}
        self.reading = cache(self.read)

    @cached_property
    def memo(self) -> Memo:
        return self.reader.memo(f"{self.name}.nodes")

    def reuse(self) -> Reuse:
        """dbt writes its manifest again whenever a file changes."""
        manifest = self.reader.manifest
        stamps = [parse.path.stat().st_mtime_ns for parse in (manifest, *manifest.other_parses) if parse.path]
        stage = self.stage
        shape = [stage.nodes, stage.sources, stage.listed_tests, stage.tests_elsewhere, stage.has_stray_tests]
        shape += [list(stage.links), list(stage.same_tables)]
        rules = [self.reader.read_rule(check, is_cached=False) for check in self.checks.values()]
        memo = self.reader.memo(f"{self.name}.whole")
        question = [
            stamps,
            shape,
            rules,
            repr([self.given, self.reader.project.settings.dbt.vars]),
            self.is_cached,
        ]
        reuse = memo.get(question, Reuse, lambda: Reuse(self.codes(), self.reader.dropped_types))
        memo.save()
        return reuse

    def read(self, key: str) -> Reading:
        if key in self.checks:
            return self.reader.read_rule(self.checks[key], self.is_cached)
        node = self.nodes[key]
        is_judged = self.is_cached and (node.resource_type == "source" or not self.is_outside(key))
        memo_key = [self.reader.memo_key(node), repr(self.given), is_judged]
        return self.memo.get(memo_key, Reading, lambda: self.reader.read(node, self.given, is_judged))

    def codes(self) -> dict[str, NodeCode]:
        codes = {}
        tests = self.tests_by_table()
        for table in self.tables:
            codes[table] = self.code([table, *tests[table]])
            if parts := {part for key in (table, *tests[table]) for part in self.parts(key)}:
                codes[table]["parts"] = sorted(parts)
            if self.nodes[table].resource_type == "seed":
                path = self.reader.accounts.path_of(self.nodes[table])
                codes[table]["seed"] = os.path.relpath(path, self.reader.accounts.files.folder)
        for part in sorted({part for code in codes.values() for part in code.get("parts", ())}):
            codes[part] = self.code([part])
            if self.is_outside(part):
                codes[part]["is_outside"] = True
        for key, node in self.nodes.items():
            if node.is_project_hook and node.package_name not in self.reader.recorders:
                codes[key] = self.code([key])
        for key, code in codes.items():
            if not self.is_outside(key) and (touched := self.touched_by(key, codes)):
                code["hook_touches"] = touched
        self.memo.save()
        return codes

    def code(self, keys: list[str]) -> NodeCode:
        """Of the first, with the others as its tests."""
        readings = dict(zip(keys, map(self.reading, keys), strict=True))
        code = NodeCode(digest=digest_of([reading.digest for reading in readings.values()])[:16])
        if names := {name for reading in readings.values() for name in reading.vars}:
            code["vars"] = sorted(names)
        if names := {name for reading in readings.values() for name in reading.env}:
            code["env"] = sorted(names)
        if self.is_cached:
            code["purity"] = {key: reading.purity for key, reading in readings.items()}
            if readings[keys[0]].access:
                code["has_grants"] = True
        return code

    def parents(self, key: str) -> list[str]:
        if check := self.checks.get(key):
            to = check.to.table if isinstance(check.to, View) else check.to
            return [table.id for table in (check.table, to) if table and table.node]
        return [parent for parent in self.nodes[key].parents if parent in self.nodes]

    def parts(self, key: str) -> list[str]:
        above = reachable(
            self.parents(key), lambda one: self.parents(one) if self.nodes[one].is_inlined else []
        )
        return [one for one in above if self.nodes[one].is_inlined or self.is_outside(one)]

    def is_outside(self, key: str) -> bool:
        node = self.nodes[key]
        if node.source_name and key in self.stage.same_tables:
            return True  # it may be another table in this instance, or hold newer rows than the port
        is_made_here = node.is_inlined or node.is_test or node.is_project_hook or key in self.stage.nodes
        return not is_made_here and key not in self.stage.links

    def tests_by_table(self) -> dict[str, list[str]]:
        """A table that nothing reads stands for the tests that are on no table of the task."""
        stage = self.stage
        children = self.reader.manifest.children
        nearby = {child for key in (*stage.nodes, *stage.sources) for child in children.get(key, ())}
        if stage.has_stray_tests:
            nearby.update(key for key, node in self.nodes.items() if not node.parents)
        tests = {key for key in nearby if self.nodes[key].is_test}.union(stage.listed_tests)
        own = set(self.tables)
        last = sorted(own.difference(*stage.nodes.values()))[-1:]
        found = defaultdict(list)
        for test in sorted(tests.difference(stage.tests_elsewhere)):
            for table in own.intersection(self.parents(test)) or last:
                found[table].append(test)
        return found

    @cached_property
    def keys_named(self) -> dict[str, list[str]]:
        named = defaultdict(list)
        for key in {*self.tables, *(part for table in self.tables for part in self.parts(table))}:
            node = self.nodes[key]
            for name in {key, (node.identifier or node.alias or node.name).strip('"`').lower()}:
                named[name].append(key)
        return named

    def touched_by(self, key: str, codes: Mapping[str, NodeCode]) -> list[str]:
        """The tables that its hooks may write to, and those that read a source that they may write to."""
        reading = self.reading(key)
        targets = {target for name in reading.touched for target in self.keys_named.get(name, ())}
        if ANY_NAME in reading.touched or any(
            self.nodes[target].materialized == "view" for target in targets
        ):
            return [ANY_NAME]
        if "on-run-start" in key and "revoke" in reading.access:  # and only a build grants again
            targets.update(table for table in self.tables if self.reading(table).access)
        tables = self.tables if targets else ()
        return sorted(table for table in tables if targets & {table, *codes[table].get("parts", ())})

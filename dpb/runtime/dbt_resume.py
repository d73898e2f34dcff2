"""Which tables a retry of `build_dbt` keeps: those that were built and passed in this run, with this code."""

import time
from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter
from typing import Any

from dpb.runtime.builds import Build, read_builds
from dpb.runtime.dbt_code import DbtCode, DbtFiles, dbt_folders, read_dbt_files
from dpb.runtime.dbt_commands import DbtBuild, DbtCommands, DbtManifest
from dpb.runtime.dbt_drift import dbt_ancestry, dbt_drift
from dpb.runtime.dbt_state import DbtSelection, whole_selection
from dpb.runtime.dbt_verdict import is_failure
from dpb.runtime.digests import digest_of
from dpb.runtime.stamps import data_stamp, table_signature
from dpb.runtime.warehouse import Session

MOST_ROWS_WATCHED = 5_000_000  # of a source, which is read whole to learn if it was mended


class Resume:
    """A table that passes its tests in a task that fails gets a receipt: all that it was made from."""

    def __init__(self, dbt: DbtCommands, session: Session) -> None:
        self.dbt, self.spec, self.run, self.started = dbt, dbt.spec, dbt.run, time.time()
        builds = read_builds(session, self.run)
        self.stamps = {
            node: data_stamp(session, name, dbt.inputs, builds)
            for node, name in self.spec.get("links", {}).items()
        }
        self.mended: dict[str, bool] = {}
        self.builds = {node: builds[table] for table, node in self.spec["tables"].items() if table in builds}
        self.kept = {
            node: build for node, build in self.builds.items() if self.may_keep(node, build, session)
        }
        self.manifest: DbtManifest | None = None  # if dbt had to be asked
        self.has_loose_tests = False

    def may_keep(self, node: str, build: Build, session: Session) -> bool:
        is_retry = build["run_id"] == self.run.id and build["checks_passed"] == -1
        if not is_retry or not build["receipt"]:
            return False
        for source, signature in build["receipt"]["watched"].items():
            if source not in self.mended:
                self.mended[source] = table_signature(session, self.run, source) != signature
            if self.mended[source]:
                return False
        try:
            return bool(session.columns(session.relation(build["schema"], build["identifier"])))
        except self.run.warehouse.error:
            return False

    def settle(self) -> None:
        """Let go of the tables whose code or inputs have changed. No connection may be open."""
        if not self.kept:
            return
        receipts = {node: build["receipt"] for node, build in self.kept.items()}
        files = self.read_files(next(iter(receipts.values()))["folders"])
        self.has_loose_tests = any(receipt["has_loose_tests"] for receipt in receipts.values())
        codes = None
        if {receipt["files"] for receipt in receipts.values()} != {self.whole_digest(files)}:
            self.manifest = self.dbt.parsed
            code = self.code_of(self.manifest, files)
            codes = {node: self.code_digest(code, node) for node in self.kept if node in code.nodes}
            self.has_loose_tests = bool(code.tests[""])
            if any(dbt_drift(self.spec, self.manifest.nodes)):
                codes = {}

        stamps, kept = dict(self.stamps), {}
        for node in TopologicalSorter(self.spec["nodes"]).static_order():
            if receipt := receipts.get(node):
                if codes is not None and codes.get(node) != receipt["code"]:
                    self.explain(node, "its code, tests or settings have changed")
                elif any(not stamp or stamps.get(one) != stamp for one, stamp in receipt["inputs"].items()):
                    self.explain(node, None)
                else:
                    kept[node], stamps[node] = self.kept[node], self.kept[node]["build_id"]
        self.kept = kept

    def explain(self, node: str, reason: str | None) -> None:
        self.run.log.info(f"{node} is built again: {reason or 'what it reads has changed'}")

    def selection(self) -> DbtSelection | None:
        """None if there is nothing for dbt to do."""
        whole = whole_selection(self.spec)
        if not self.kept:
            return whole
        if len(self.kept) == len(self.spec["tables"]) and not self.has_loose_tests:
            return None
        # Eagerly, dbt runs each test that touches a table that it builds, a test on a kept one too.
        settled = {*self.kept, *self.earlier_verdicts()}
        return DbtSelection([one for one in whole.chosen if one not in settled], whole.left_out, "eager")

    def receipts(self, build: DbtBuild, builds: Mapping[str, Build], session: Session) -> dict[str, Any]:
        """For those of `builds`, by node, that passed all their tests."""
        files = self.read_files(dbt_folders(build.manifest))
        if files.changed_at > self.started:  # so dbt may have read something else
            return {}
        code = self.code_of(build.manifest, files)
        unpassed = {
            key for key, one in build.results.items() if one["status"] not in ("success", "pass", "warn")
        }
        above_failures = dbt_ancestry(code.nodes, (key for key in unpassed if is_failure(build.results[key])))
        watched = self.watch([one for one in above_failures if one not in self.stamps], code, session)
        stamps = self.stamps | {node: one["build_id"] for node, one in builds.items()}

        verdicts = self.earlier_verdicts() | {key: one["failures"] or 0 for key, one in build.results.items()}

        receipts, whole = {}, self.whole_digest(files)
        for node in builds:
            tests, reads = code.tests[node], code.reads(node)
            if unpassed.isdisjoint(tests) and (node in self.kept or build.results.keys() >= set(tests)):
                receipts[node] = {
                    "folders": files.folders,
                    "files": whole,
                    "code": self.code_digest(code, node),
                    "inputs": {one: stamps.get(one) for one in reads if one in stamps or one in code.tables},
                    "watched": dict(watched[one] for one in reads if one in watched),
                    "tests": {test: verdicts.get(test) for test in tests},
                    "has_loose_tests": bool(code.tests[""]),
                } | self.more_of_receipt(node, builds[node], code, build, session)
        return receipts

    def earlier_verdicts(self) -> dict[str, Any]:
        """The breaking rows of each test on a kept table."""
        return {test: one for build in self.kept.values() for test, one in build["receipt"]["tests"].items()}

    def wants_receipts(self, has_failed: bool) -> bool:
        return has_failed

    def more_of_receipt(
        self, node: str, made: Build, code: DbtCode, build: DbtBuild, session: Session
    ) -> dict[str, Any]:
        return {}

    def watch(self, nodes: Collection[str], code: DbtCode, session: Session) -> dict[str, tuple[str, str]]:
        """Someone may mend a source's rows before the retry, which must then start from there."""
        watched = {}
        for node in nodes:
            relation = node.startswith("source.") and code.nodes[node].get("relation_name")
            if relation and (signature := table_signature(session, self.run, relation, MOST_ROWS_WATCHED)):
                watched[node] = (relation, signature)
        return watched

    def read_files(self, folders: list[str]) -> DbtFiles:
        return read_dbt_files(self.run.root, self.dbt.settings, folders)

    def code_of(self, manifest: DbtManifest, files: DbtFiles) -> DbtCode:
        return DbtCode(self.spec, manifest, self.run.root / self.dbt.settings["project_dir"], files.shared)

    def whole_digest(self, files: DbtFiles) -> str:
        product = self.run.product
        return digest_of(files.whole, self.spec, product["pii"], product["marks"], self.dbt.inputs)

    def code_digest(self, code: DbtCode, node: str) -> str:
        return digest_of(code.digest(node), self.dbt.inputs)

"""Receipts for the tables of a dbt task that passed all their tests."""

from dataclasses import replace
from functools import cached_property

from ..dbt.commands import DbtBuild, DbtCommands
from ..dbt.drift import dbt_parents, other_hooks
from ..dbt.verdict import PASSING_STATUSES, is_failure, warnings_of_test
from ..dbt_tables import DbtOutcome
from ..graphs import reachable
from ..records.builds import record_builds
from ..records.receipts import Basis, Receipt, SourceWatch, Verdict
from ..warehouses.base import Session
from .dbt_code import DbtCode, PurityCheck
from .dbt_plan import DbtPlan
from .run_values import RunValues
from .stamps import (
    SETTINGS,
    SourceStamps,
    contents_of,
    dbt_signature,
    stamp_sources,
    table_relation,
    watcher_of,
)

MOST_ROWS_FOR_A_RETRY = 5_000_000  # a longer table is not scanned, so that a failure is reported at once
NO_STAMP = "changed while dbt ran"  # which equals no real stamp
CACHE_WAS_OFF = "it was last built with the cache off"


def record_receipts(
    dbt: DbtCommands, plan: DbtPlan, build: DbtBuild, outcome: DbtOutcome, session: Session
) -> None:
    """Without the cache, only a task that failed needs them."""
    if dbt.run.is_stale:
        return
    if outcome.failure:
        # The next try would not meet a failure again, unless it belongs to a node that it runs.
        failed = [key for key, result in build.results.items() if is_failure(result)]
        is_of_nodes = failed and not any(key.startswith("operation.") for key in failed)
        if not is_of_nodes or build.manifest.drift_from(dbt.spec):
            return
    elif not plan.observed.uses_cache:
        return

    values = RunValues(dbt.spec["codes"], dbt.run, dbt.settings)
    if values.has_changed_since(plan.observed.started):
        dbt.run.log.info(
            "nothing of this build can be kept later: a seed or the profile changed while dbt ran"
        )
        return
    if node := next(other_hooks(dbt.spec, build.manifest.nodes), None):
        dbt.run.log.info(
            f"nothing of this build can be kept later: {node} has other hooks than at generation"
        )
        return
    code = DbtCode(dbt.spec, build.manifest, values)
    receipts = ReceiptWriter(dbt, plan, build, outcome, code, session).receipts()
    builds = [replace(outcome.builds[table], receipt=receipt) for table, receipt in receipts.items()]
    record_builds(session, dbt.run, builds)


class ReceiptWriter:
    def __init__(
        self,
        dbt: DbtCommands,
        plan: DbtPlan,
        build: DbtBuild,
        outcome: DbtOutcome,
        code: DbtCode,
        session: Session,
    ) -> None:
        self.dbt = dbt
        self.plan = plan
        self.kept = plan.kept
        self.uses_cache = plan.observed.uses_cache
        self.results = build.results
        self.builds = outcome.builds
        self.code = code
        self.session = session
        self.watcher = watcher_of(dbt.run, session)
        self.purity = PurityCheck(code, self.watcher)
        self.stamps = plan.observed.stamps | {node: made.build_id for node, made in self.builds.items()}

    def receipts(self) -> dict[str, Receipt]:
        code = self.code
        passed = [table for table in code.tables if table in self.builds and self.has_passed(table)]
        if self.uses_cache:
            built = (self.builds[table] for table in passed if table not in self.kept)
            self.watcher.prepare([table_relation(self.session, made) for made in built])
        receipts = {}
        for table in passed:
            receipt = self.kept_receipt(table) if table in self.kept else self.new_receipt(table)
            receipts[table] = replace(receipt, verdicts=self.verdicts(table), watches=self.watches(table))
        return receipts

    def has_passed(self, table: str) -> bool:
        """Whether all the tests in its receipt did. dbt may have been told to leave unit tests out."""
        return all(
            self.results[test]["status"] in PASSING_STATUSES
            if test in self.results
            else test in self.plan.verdicts or test.startswith("unit_test.")
            for test in self.code.tests[table]
        )

    def kept_receipt(self, table: str) -> Receipt:
        """A view that was kept may have shown dbt rows that its source's stamp does not stand for."""
        receipt = self.kept[table].receipt
        if not self.uses_cache or not self.is_view(table):
            return receipt
        moved = {
            source: NO_STAMP
            for source in receipt.basis.sources
            if self.sources.stamps.get(source) == NO_STAMP
        }
        return replace(receipt, basis=replace(receipt.basis, sources=receipt.basis.sources | moved))

    def new_receipt(self, table: str) -> Receipt:
        made = self.builds[table]
        relation = table_relation(self.session, made)
        basis = self.basis(table)

        signature = None
        if self.uses_cache or (table in self.published and self.is_short(relation)):
            signature = dbt_signature(self.watcher, made, self.plan.observed.tables[table].has_grants)
        if not signature and not basis.impurity:
            basis = replace(basis, impurity="dpb cannot tell whether something else has written to it")

        is_settled = made.materialized not in ("incremental", "snapshot")
        if before := self.plan.contents.get(table):
            is_settled = contents_of(self.watcher, relation) == before
        seconds = round(self.results[table]["execution_time"], 3)
        return Receipt(self.code.values.digest(table), basis, signature, is_settled, seconds)

    def watches(self, table: str) -> dict[str, SourceWatch]:
        """But a relation whose name holds a secret is not recorded."""
        return {
            source: replace(watch, relation=None) if self.dbt.secrets.are_in(watch.relation or "") else watch
            for source, watch in self.code.watches(table).items()
        }

    def verdicts(self, table: str) -> dict[str, Verdict]:
        verdicts = {}
        for test in self.code.tests[table]:
            if result := self.results.get(test):
                verdicts[test] = Verdict(
                    basis=self.basis(test),
                    breaking_rows=result["failures"] or 0,
                    warnings=warnings_of_test(self.code.nodes[test], result),
                    seconds=round(result["execution_time"], 3),
                    runs_on_retry=self.may_see_newer_rows(test),
                )
            elif test in self.plan.verdicts:
                verdicts[test] = self.plan.verdicts[test]
        return verdicts

    def basis(self, key: str) -> Basis:
        """Of a table or test that dbt has just run."""
        reads = self.code.reads(key)
        outside = [read for read in reads if self.code.is_outside(read)]
        inputs = {read: self.stamps.get(read) for read in (SETTINGS, *reads) if read not in outside}
        sources = {read: self.sources.stamps[read] for read in outside if read in self.sources.stamps}
        if not self.uses_cache:
            return Basis(inputs, sources, CACHE_WAS_OFF)
        if unwatched := next((read for read in outside if read not in sources), None):
            impurity: str | None = self.sources.obstacles.get(
                unwatched, f"{unwatched} was not watched last time"
            )
        else:
            impurity = self.purity.impurity(key)
        return Basis(inputs, sources, impurity and self.dbt.secrets.scrub(impurity))

    @cached_property
    def sources(self) -> SourceStamps:
        return self.sources_as_read() if self.uses_cache else self.sources_above_failures()

    def sources_as_read(self) -> SourceStamps:
        """A stamp from before the build stands for the rows that dbt read only if it is the same after."""
        before = self.plan.sources
        parents = [read for key in self.results if key in self.code.nodes for read in self.code.reads(key)]
        read = set(reachable(parents, self.read_by_view))
        watches = {source: self.plan.observed.watches[source] for source in read & before.stamps.keys()}
        after = stamp_sources(self.watcher, watches).stamps
        stamps = {
            source: after[source] if after.get(source) == before.stamps[source] else NO_STAMP
            for source in watches
        }
        return SourceStamps(stamps, before.obstacles)

    def sources_above_failures(self) -> SourceStamps:
        """Someone may mend a source's rows before the retry, which must then start from there."""
        failed = [key for key, result in self.results.items() if is_failure(result)]
        above = set(reachable(failed, lambda key: dbt_parents(self.code.nodes.get(key, {}))))
        watches: dict[str, SourceWatch] = {}
        for table in self.code.tables:
            watches |= {
                source: watch for source, watch in self.code.watches(table).items() if source in above
            }
        short = {source: watch for source, watch in watches.items() if self.is_short(watch.relation)}
        return stamp_sources(self.watcher, short)

    def is_short(self, relation: str | None) -> bool:
        try:
            beyond = self.session.dialect.row_after(MOST_ROWS_FOR_A_RETRY)
            return not self.session.rows(f"select 1 from {relation} {beyond}")
        except self.watcher.error:
            return False

    @cached_property
    def published(self) -> set[str]:
        names = self.dbt.run.tasks.published_tables
        return {node for table, node in self.dbt.spec["tables"].items() if table in names}

    def may_see_newer_rows(self, test: str) -> bool:
        """Whether it tests no table of the task, or a published view whose rows change with no build."""
        tables = [read for read in self.code.reads(test) if read in self.builds]
        if not tables:
            return True
        beneath = reachable(self.published.intersection(tables), self.read_by_view)
        return any(
            self.code.is_outside(key) or (self.is_view(key) and not self.code.reads(key)) for key in beneath
        )

    def is_view(self, key: str) -> bool:
        return key in self.builds and self.builds[key].materialized == "view"

    def read_by_view(self, key: str) -> list[str]:
        return self.code.reads(key) if self.is_view(key) else []

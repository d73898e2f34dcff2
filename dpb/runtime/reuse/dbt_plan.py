"""What a dbt task keeps and what it builds: observing for the decision, and the plan that comes of it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..dbt.commands import DbtCommands
from ..dbt.state import DbtSelection, whole_selection
from ..dbt_tables import KeptTables
from ..digests import digest_of
from ..product import DbtSpec
from ..records.builds import read_builds
from ..records.receipts import SourceWatch, Verdict
from ..run import Run
from ..shapes.node_code import ANY_NAME, NodeCode
from ..warehouses.base import Session
from ..warehouses.watching import Watcher
from .dbt_code import DbtCode
from .decision import Decision, Keep, Observation, Occasion, at_best, decide_all, is_retry, standing_tests
from .run_values import RunValues
from .stamps import (
    SETTINGS,
    SourceStamps,
    contents_of,
    data_stamp,
    dbt_signature,
    stamp_sources,
    table_exists,
    table_relation,
    watcher_of,
)


@dataclass(frozen=True)
class Observed:
    """What is known of a task's tables before any is scanned."""

    tables: dict[str, Observation]  # by node
    stamps: dict[str, str | None]  # of what other tasks built
    started: float
    watches: dict[str, SourceWatch] = field(default_factory=dict)

    @property
    def uses_cache(self) -> bool:
        return any(table.is_cached for table in self.tables.values())


@dataclass(frozen=True)
class DbtPlan:
    observed: Observed
    decisions: dict[str, Decision]  # by node
    verdicts: dict[str, Verdict]  # of the tests that need not run
    sources: SourceStamps  # from before the build
    contents: dict[str, str | None]  # of the tables that this build may show to be settled

    @property
    def kept(self) -> dict[str, Keep]:
        return {node: decision for node, decision in self.decisions.items() if isinstance(decision, Keep)}

    def kept_tables(self) -> KeptTables:
        return KeptTables({node: keep.build for node, keep in self.kept.items()}, self.verdicts)

    def selection(self, spec: DbtSpec) -> DbtSelection | None:
        """What dbt is to build and test. None if there is nothing."""
        whole = whole_selection(spec)
        kept = self.kept
        if not kept and not self.verdicts:
            return whole
        again = {test for keep in kept.values() for test in keep.receipt.verdicts} - self.verdicts.keys()
        if len(kept) == len(spec["tables"]) and not again:
            return None
        chosen = {*whole.chosen, *again} - kept.keys() - self.verdicts.keys()
        # Eagerly, dbt runs each test that touches a table that it builds, a test on a kept one too.
        return DbtSelection(sorted(chosen), [*whole.left_out, *self.verdicts], "eager")


def occasion_of(run: Run) -> Occasion:
    return Occasion(run.id, run.options)


def observe_records(dbt: DbtCommands, session: Session) -> Observed:
    builds = read_builds(session, dbt.run)
    cached = set(dbt.run.product.get("cached", ()))
    codes = dbt.spec["codes"]
    hooks = hooks_in_the_way(codes, list(dbt.spec["tables"].values()))
    hook_grants = any("has_grants" in code for key, code in codes.items() if key.startswith("operation."))
    tables = {
        node: Observation(
            builds.get(table),
            is_cached=table in cached,
            hook=hooks.get(node),
            has_grants=hook_grants or "has_grants" in codes[node],
        )
        for table, node in dbt.spec["tables"].items()
    }
    links = dbt.spec.get("links", {})
    stamps = {node: data_stamp(name, dbt.inputs, builds) for node, name in links.items()}
    stamps[SETTINGS] = digest_of(watcher_of(dbt.run, session).settings())
    return Observed(tables, stamps, time.time())


def hooks_in_the_way(codes: Mapping[str, NodeCode], tables: list[str]) -> dict[str, str]:
    """A hook that writes to another table gives what plain dbt gives only if both tables are built."""
    reasons: dict[str, str] = {}
    for key, code in codes.items():
        if touched := code.get("hook_touches"):
            hook = f"the hook {key}" if key.startswith("operation.") else f"a hook of {key}"
            reasons |= dict.fromkeys(tables if ANY_NAME in touched else touched, f"{hook} may change it")
            reasons[key] = "its hook may change another table"
    return reasons


def observe_code(dbt: DbtCommands, observed: Observed) -> Observed:
    """Add each table's code, and the sources to watch. No connection may be open, since dbt may start."""
    occasion = occasion_of(dbt.run)
    tables = observed.tables
    wanted = [node for node, table in tables.items() if table.is_cached or is_retry(table, occasion)]
    if dbt.run.is_stale or not wanted:
        return observed
    values = RunValues(dbt.spec["codes"], dbt.run, dbt.settings)
    outside = {key: values.digest(key) for key, code in values.codes.items() if "is_outside" in code}
    receipts = (table.receipt for table in tables.values() if table.receipt)
    watches = {
        source: watch
        for receipt in receipts
        for source, watch in receipt.watches.items()
        if watch.code == outside.get(source)
    }
    # A source is stamped before it is read, and only a receipt or dbt knows where it is.
    read = {part for node in wanted for part in values.parts(node)}
    if observed.uses_cache and (unplaced := read.intersection(outside) - watches.keys()):
        code = DbtCode(dbt.spec, dbt.parsed, values)
        watches |= {source: code.watch(source) for source in unplaced}
    coded = {node: replace(tables[node], code=values.digest(node)) for node in wanted}
    return replace(observed, tables=tables | coded, watches=watches)


def plan_dbt_task(run: Run, observed: Observed, session: Session) -> DbtPlan:
    """Scan the sources, and the tables that could be kept, and decide."""
    occasion = occasion_of(run)
    watcher = watcher_of(run, session)
    watches = observed.watches
    if not observed.uses_cache:  # a retry watches only the sources above its failure
        watches = {source: watches[source] for source in stamped_sources(observed) & watches.keys()}
    sources = stamp_sources(watcher, watches)
    stamps = observed.stamps | sources.stamps

    hopes = decide_all({node: at_best(table) for node, table in observed.tables.items()}, stamps, occasion)
    quiet = {node: hope for node, hope in hopes.items() if isinstance(hope, Keep)}
    watcher.prepare(
        [table_relation(session, hope.build) for hope in quiet.values() if hope.receipt.signature]
    )
    tables = observed.tables | {node: scanned(observed.tables[node], quiet[node], watcher) for node in quiet}
    decisions = decide_all(tables, stamps, occasion)

    kept = {node: decision for node, decision in decisions.items() if isinstance(decision, Keep)}
    stamps |= {node: keep.build.build_id for node, keep in kept.items()}
    contents = {
        node: contents_of(watcher, table_relation(session, hope.build))
        for node, hope in quiet.items()
        if node not in kept and hope.build.materialized in ("incremental", "snapshot")
    }
    return DbtPlan(observed, decisions, standing_verdicts(tables, stamps, occasion), sources, contents)


def stamped_sources(observed: Observed) -> set[str]:
    receipts = [table.receipt for table in observed.tables.values() if table.receipt]
    bases = [receipt.basis for receipt in receipts]
    bases += [verdict.basis for receipt in receipts for verdict in receipt.verdicts.values()]
    return {source for basis in bases for source in basis.sources}


def scanned(table: Observation, hope: Keep, watcher: Watcher) -> Observation:
    if hope.receipt.signature and (signature := dbt_signature(watcher, hope.build, table.has_grants)):
        return replace(table, signature=signature)
    return replace(table, exists=table_exists(watcher, table_relation(watcher.session, hope.build)))


def standing_verdicts(
    tables: Mapping[str, Observation], stamps: Mapping[str, str | None], occasion: Occasion
) -> dict[str, Verdict]:
    return {
        test: table.receipt.verdicts[test]
        for table in tables.values()
        if table.receipt
        for test in standing_tests(table, stamps, occasion)
    }

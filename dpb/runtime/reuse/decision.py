"""Whether a table is kept or built, as a pure function of its receipt and of what was observed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from ..options import Options
from ..records.receipts import Basis, Receipt
from ..records.tables import Build

Stamps = Mapping[str, str | None]  # by input or source; None if there is no telling
FRESH_INPUT_IGNORED = ("ignore_fresh_input", "assert_no_fresh_input")


@dataclass(frozen=True)
class Keep:
    build: Build
    receipt: Receipt


@dataclass(frozen=True)
class Rebuild:
    reason: str


Decision = Keep | Rebuild


@dataclass(frozen=True)
class Occasion:
    run_id: str
    options: Options


@dataclass(frozen=True)
class Observation:
    """A table as it is now."""

    last: Build | None
    is_cached: bool
    code: str | None = None  # a digest, as in a receipt
    exists: bool = True
    signature: str | None = None
    hook: str | None = None  # one that may write to it, or its own that may write to another table
    has_grants: bool = False  # which only a build gives

    @property
    def receipt(self) -> Receipt | None:
        return self.last.receipt if self.last else None


def decide(table: Observation, stamps: Stamps, occasion: Occasion) -> Decision:
    if reason := why_receipt_is_void(table, occasion):
        return Rebuild(reason)
    assert table.last
    assert table.receipt
    receipt = table.receipt

    if table.code != receipt.code:
        return Rebuild("its code, tests or settings have changed")
    if table.hook and (is_retry(table, occasion) or needs_purity(table, occasion)):
        return Rebuild(table.hook)
    if reason := change_in(receipt.basis, stamps, table, occasion):
        return Rebuild(reason)
    if not table.exists:
        return Rebuild("it is gone")
    if receipt.signature and table.signature != receipt.signature:
        return Rebuild("it is not as its last build left it")
    if not receipt.is_settled and needs_purity(table, occasion):
        return Rebuild("it builds on its own rows, and its last build may have changed them")
    return Keep(table.last, receipt)


def why_receipt_is_void(table: Observation, occasion: Occasion) -> str | None:
    """A receipt counts in a retry of the task that wrote it, and with the cache in later runs too."""
    options = occasion.options
    if not table.last or not table.receipt:
        return "no earlier build has passed"
    if is_retry(table, occasion):
        return None
    if not table.is_cached:
        return "the cache is off for it"
    if table.last.run_id == occasion.run_id:
        return "its task was cleared"
    if options.full_refresh or options.event_time or options.cache_mode == "force_caches_invalid":
        return "this run asks for it"
    return None


def change_in(basis: Basis, stamps: Stamps, table: Observation, occasion: Occasion) -> str | None:
    """Why the same code may now give another result."""
    for name, stamp in basis.inputs.items():
        if stamp is None:
            return f"there is no telling whether {name} has changed"
        if stamps.get(name) != stamp:
            return f"{name} has changed"

    mode = "normal" if is_retry(table, occasion) else occasion.options.cache_mode
    if mode == "force_fresh_input" and basis.sources:
        return "this run asks for fresh input"
    for name, stamp in basis.sources.items():
        if stamps.get(name) != stamp and mode != "ignore_fresh_input":
            return f"{name} has changed"
    return basis.impurity if needs_purity(table, occasion) else None


def is_retry(table: Observation, occasion: Occasion) -> bool:
    return bool(table.last and table.last.run_id == occasion.run_id and table.last.task_failed)


def needs_purity(table: Observation, occasion: Occasion) -> bool:
    """A retry is the same run, so the clock may have moved on."""
    return not is_retry(table, occasion) and occasion.options.cache_mode not in FRESH_INPUT_IGNORED


def at_best(table: Observation) -> Observation:
    """The table if a scan finds it untouched. One that is built even so need not be scanned."""
    if not table.last or not table.receipt:
        return table
    last = replace(table.last, receipt=replace(table.receipt, is_settled=True))
    return replace(table, last=last, exists=True, signature=table.receipt.signature)


def decide_all(tables: Mapping[str, Observation], stamps: Stamps, occasion: Occasion) -> dict[str, Decision]:
    """For tables that read each other, parents first. A kept table's stamp is its build's id."""
    parents = {name: table.receipt.basis.inputs if table.receipt else {} for name, table in tables.items()}
    known = dict(stamps)
    decisions = {}
    for name in TopologicalSorter(parents).static_order():
        if name in tables:
            decisions[name] = decision = decide(tables[name], known, occasion)
            known[name] = decision.build.build_id if isinstance(decision, Keep) else None
    return decisions


def standing_tests(table: Observation, stamps: Stamps, occasion: Occasion) -> list[str]:
    """The tests in a table's receipt whose verdicts still hold. `stamps` has those of the kept tables."""
    if not table.receipt or why_receipt_is_void(table, occasion) or table.code != table.receipt.code:
        return []
    return [
        test
        for test, verdict in table.receipt.verdicts.items()
        if not change_in(verdict.basis, stamps, table, occasion)
        and not (verdict.runs_on_retry and is_retry(table, occasion))
    ]

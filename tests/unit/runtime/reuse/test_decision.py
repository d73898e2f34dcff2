"""Keep or rebuild: a receipt and an observation in, a decision out."""

import json
from dataclasses import replace

import pytest

from dpb.runtime.options import Options
from dpb.runtime.records.receipts import Basis, Receipt, SourceWatch, Verdict
from dpb.runtime.records.rows import decoded
from dpb.runtime.records.tables import Build
from dpb.runtime.reuse.decision import (
    Keep,
    Observation,
    Occasion,
    at_best,
    decide,
    decide_all,
    standing_tests,
)

STAMPS = {"port": "v1", "raw": "s1"}
BASIS = Basis(inputs={"port": "v1"}, sources={"raw": "s1"})
IMPURE = replace(BASIS, impurity="it calls now()")
NEXT_RUN = Occasion("r2", Options())
SAME_RUN = Occasion("r1", Options())


def table(name="t", basis=BASIS, failed=False, is_settled=True, verdicts=None, **now):
    """One that the run r1 built, as it was left but for `now`."""
    receipt = Receipt("code", basis, "rows", is_settled, verdicts=verdicts or {})
    last = Build(name, "r1", task_failed=failed, build_id=f"{name}1", receipt=receipt)
    return replace(Observation(last, is_cached=True, code="code", signature="rows"), **now)


def outcome(observed, occasion=NEXT_RUN, **stamps):
    decision = decide(observed, STAMPS | stamps, occasion)
    return "kept" if isinstance(decision, Keep) else decision.reason


@pytest.mark.parametrize(
    ("observed", "stamps", "expected"),
    [
        (table(), {}, "kept"),
        (table(last=None), {}, "no earlier build has passed"),
        (table(last=Build("t", "r1")), {}, "no earlier build has passed"),
        (table(is_cached=False), {}, "the cache is off for it"),
        (table(code="edited"), {}, "its code, tests or settings have changed"),
        (table(), {"port": "v2"}, "port has changed"),
        (table(basis=Basis({"port": None})), {"port": None}, "there is no telling whether port has changed"),
        (table(), {"raw": "s2"}, "raw has changed"),
        (table(), {"raw": None}, "raw has changed"),
        (table(basis=IMPURE), {}, "it calls now()"),
        (table(exists=False), {}, "it is gone"),
        (table(signature="other rows"), {}, "it is not as its last build left it"),
        (table(is_settled=False), {}, "it builds on its own rows, and its last build may have changed them"),
    ],
)
def test_the_cache(observed, stamps, expected):
    assert outcome(observed, **stamps) == expected


def test_a_retry_keeps_what_is_impure_but_not_what_has_changed():
    failed = table(basis=IMPURE, failed=True, is_settled=False, is_cached=False)
    assert outcome(failed, SAME_RUN) == "kept"
    assert outcome(failed, Occasion("r1", Options(full_refresh=True))) == "kept"
    assert outcome(failed, SAME_RUN, raw="mended") == "raw has changed"
    assert outcome(replace(failed, code="mended"), SAME_RUN) != "kept"
    assert outcome(failed, NEXT_RUN) == "the cache is off for it"
    assert outcome(table(), SAME_RUN) == "its task was cleared"


@pytest.mark.parametrize(
    ("mode", "kept"),
    [
        ("normal", {"quiet", "no source"}),
        ("ignore_fresh_input", {"quiet", "no source", "impure", "fresh"}),
        ("assert_no_fresh_input", {"quiet", "no source", "impure"}),
        ("force_fresh_input", {"no source"}),
        ("force_caches_invalid", set()),
    ],
)
def test_the_modes(mode, kept):
    tables = {
        "quiet": table(),
        "no source": table(basis=Basis({"port": "v1"})),
        "impure": table(basis=IMPURE),
        "fresh": table(basis=Basis(sources={"raw": "s0"})),
        "edited": table(code="edited"),
    }
    occasion = Occasion("r2", Options(cache_mode=mode))
    assert {name for name, observed in tables.items() if outcome(observed, occasion) == "kept"} == kept


def test_a_table_is_kept_only_with_the_very_builds_that_it_read():
    tables = {
        "grandchild": table("grandchild", Basis({"child": "child1"})),
        "child": table("child", Basis({"parent": "parent1"})),
        "stale": table("stale", Basis({"parent": "parent0"})),
        "parent": table("parent"),
    }

    def kept(stamps):
        decisions = decide_all(tables, stamps, NEXT_RUN)
        return [name for name, decision in decisions.items() if isinstance(decision, Keep)]

    assert kept(STAMPS) == ["parent", "child", "grandchild"]
    assert kept(STAMPS | {"raw": "s2"}) == []


def test_only_a_table_that_could_be_kept_is_worth_a_scan():
    assert outcome(at_best(table(signature=None, is_settled=False))) == "kept"
    assert outcome(at_best(table(signature=None)), raw="s2") == "raw has changed"


def test_a_test_runs_again_by_what_it_reads_itself():
    verdicts = {
        "plain": Verdict(Basis({"t": "t1"})),
        "recent": Verdict(Basis({"t": "t1"}, impurity="it calls now()")),
        "related": Verdict(Basis({"t": "t1"}, {"other": "o1"})),
        "on the source": Verdict(Basis(sources={"raw": "s1"}), runs_on_retry=True),
    }
    observed = table(verdicts=verdicts, failed=True)
    stamps = STAMPS | {"t": "t1", "other": "o2"}
    assert standing_tests(observed, stamps, NEXT_RUN) == ["plain", "on the source"]
    assert standing_tests(observed, stamps, SAME_RUN) == ["plain", "recent"]
    assert standing_tests(observed, stamps | {"t": None}, NEXT_RUN) == ["on the source"]
    assert standing_tests(replace(observed, code="edited"), stamps, NEXT_RUN) == []


def test_a_receipt_is_read_as_it_was_written():
    receipt = Receipt(
        "code",
        Basis({"live": None}, {"raw": "s1"}),
        signature=None,
        verdicts={"test": Verdict(IMPURE, 2, {"t": "warned"})},
        watches={"raw": SourceWatch("raw.t", "loaded_at")},
    )
    assert decoded(Receipt, json.loads(json.dumps(receipt, default=vars))) == receipt
    earlier = json.loads(json.dumps(receipt, default=vars)) | {"files": {"own_path": None, "others": "d"}}
    del earlier["watches"]["raw"]["code"]
    assert decoded(Receipt, earlier) == receipt

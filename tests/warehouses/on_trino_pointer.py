"""The pointer on a real Trino, one statement at a time. No test here depends on timing, so CI runs them."""

import json
import sys
from itertools import groupby
from pathlib import Path

import pytest

from tests.warehouses.on_trino_publishing import BOTH_VIEWS, names_in_home, published_pair, rebuild

pytestmark = pytest.mark.plain_dbt

UNIONS = "select 1 from information_schema.views where view_definition like '%_dpb_pointer%'"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    """They are for a query that overlaps the move, and none does here."""
    monkeypatch.setenv("DPB_SWITCH_PAUSE", "0")


def watched_publish(repo, *last_words):
    """Each statement that wrote, and what a reader of both views got after it."""
    script = Path(__file__).with_name("watched_publish.py")
    result = repo.call(
        sys.executable, "-P", script, "pair", BOTH_VIEWS, *last_words, code=9 if last_words else 0
    )
    for claim in names_in_home(repo, "_dpb_claim"):  # in place of waiting for it to expire
        repo.rows(f"drop view pair_dpb.{claim}")
    steps = [json.loads(line) for line in result.out.splitlines() if line.startswith('{"statement"')]
    return [(step["statement"], step["rows"]) for step in steps]


def in_turn(steps):
    return [rows for rows, _ in groupby(rows for _, rows in steps)]


def test_one_statement_moves_both_views_and_a_kill_on_either_side_of_it_loses_nothing(hive):
    repo = published_pair(hive, keep=0)
    rebuild(repo, 1)
    steps = watched_publish(repo)
    assert in_turn(steps) == [[[0, 0]], [[1, 1]]]
    assert "_dpb_pointer" in next(statement for statement, rows in steps if rows == [[1, 1]])

    rebuild(repo, 2)
    assert in_turn(watched_publish(repo, "union all")) == [[[1, 1]]]
    assert len(repo.rows(UNIONS)) == 1
    assert in_turn(watched_publish(repo, "[[2, 2]]")) == [[[1, 1]], [[2, 2]]]
    assert len(repo.rows(UNIONS)) == 2

    rebuild(repo, 3)
    assert in_turn(watched_publish(repo)) == [[[2, 2]], [[3, 3]]]
    assert repo.rows(UNIONS) == []
    assert len(names_in_home(repo, "_slot")) == 2


def test_a_consumer_reads_one_generation_though_its_input_moves_on(iceberg):
    repo = iceberg.write(
        {
            "dataproducts/sums/dataproduct.yaml": "inputs: [{port: pair_v1}]\noutputs: {sums_v1: {tables: [c, d]}}"
        }
    )
    repo.python_table("sums", "c", "select n from {pair_v1__a}")
    repo.python_table("sums", "d", "select n from {pair_v1__b}")
    published_pair(repo, keep=0)
    both = "select c.n, d.n from sums_v1.c cross join sums_v1.d"

    repo.tasks("sums", "build_c")
    rebuild(repo, 1)
    repo.tasks("pair", "apply_access")
    repo.tasks("sums", "build_d", "apply_access", "publish_outputs")
    assert (repo.rows(BOTH_VIEWS), repo.rows(both)) == ([(1, 1)], [(0, 0)])

    repo.tasks("sums", "build_c", "build_d", "apply_access", "publish_outputs", run="r2")
    assert repo.rows(both, "analyst") == [(1, 1)]

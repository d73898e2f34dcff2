"""Publishing with no transactions, on a real Trino: readers, kills and rivals."""

import os
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from tests.support.engines import eventually
from tests.support.repo import PROJECT
from tests.warehouses.trino_server import PUBLISHER, Relay

pytestmark = pytest.mark.plain_dbt

PUBLISHES = int(os.environ.get("TRINO_PUBLISHES", "30"))
BOTH_VIEWS = "select a.n, b.n from pair_v1.a cross join pair_v1.b"
ONE_TASK = PROJECT / "tests/support/one_task.py"


def published_pair(repo, keep=1):
    readers = ", readers: [analyst]" if repo.catalog == "hive" else ""
    product = f"keep: {keep}\noutputs: {{pair_v1: {{tables: [a, b]{readers}}}}}"
    repo.without_dbt({"dataproducts/pair/dataproduct.yaml": product})
    for table in "ab":
        repo.python_table("pair", table, "select 0 as n")
    repo.dpb("generate", "--orchestrator", "local")
    repo.tasks("pair", "build_a", "build_b", "apply_access")
    return repo


def rebuild(repo, number):
    for table in "ab":
        repo.rows(f"drop table pair_private.{table}")
        repo.rows(f"create table pair_private.{table} as select {number} as n")


def names_in_home(repo, start):
    return sorted(name for (name,) in repo.rows("show tables from pair_dpb") if name.startswith(start))


def test_a_reader_of_two_views_sees_no_error_and_no_mix(hive):
    repo = published_pair(hive)
    with repo.being_read(BOTH_VIEWS, "analyst") as seen:
        for number in range(1, PUBLISHES + 1):
            rebuild(repo, number)
            repo.tasks("pair", "apply_access")
    assert [
        rows for rows in seen if isinstance(rows, str) or len(rows) != 1 or rows[0][0] != rows[0][1]
    ] == []
    assert {rows[0][0] for rows in seen} == set(range(PUBLISHES + 1))
    kept = [f"_slot{number}_{table}" for number in (PUBLISHES, PUBLISHES + 1) for table in "ab"]
    assert names_in_home(repo, "_slot") == sorted(kept)


def test_a_kill_at_each_step_loses_nothing(iceberg):
    repo = published_pair(iceberg, keep=0)
    repo.env["DPB_SWITCH_PAUSE"] = "0"
    killed_before = []
    shown = 0
    for writes in count(1):
        rebuild(repo, writes)
        process = repo.start(
            sys.executable, "-P", Path(__file__).with_name("killed_publish.py"), "pair", *killed_before
        )
        statement, log = process.communicate()
        [(first, second)] = repo.rows(BOTH_VIEWS, "analyst")
        assert first == second >= shown, statement
        shown = first
        if process.returncode == 0:
            break
        assert process.returncode == 9, log
        killed_before.append(statement.strip())
        for claim in names_in_home(repo, "_dpb_claim"):  # in place of waiting for it to expire
            repo.rows(f"drop view pair_dpb.{claim}")
    assert shown == writes
    for step in ("union all", '"_dpb_generations"', '"_dpb_pointer"', "drop table"):
        assert any(step in statement for statement in killed_before), step
    assert len(names_in_home(repo, "_slot")) == 2


def test_of_two_publishers_one_wins_and_a_dead_ones_claim_expires(iceberg):
    repo = published_pair(iceberg)
    rebuild(repo, 1)
    killer = Path(__file__).with_name("killed_publish.py")
    repo.call(sys.executable, "-P", killer, "pair", code=9, DPB_CLAIM_LEASE="12")
    assert len(names_in_home(repo, "_dpb_claim")) == 1

    assert "its claim expires at" in repo.tasks("pair", "apply_access", code=1).err
    time.sleep(10)

    command = (sys.executable, "-P", ONE_TASK, "pair", "r1", "apply_access")
    rivals = [repo.start(*command, DPB_SWITCH_PAUSE="4") for _ in range(2)]
    logs = ["".join(rival.communicate()) for rival in rivals]
    assert sorted(rival.returncode for rival in rivals) == [0, 1], logs
    assert any("another run is publishing this product" in log for log in logs)
    assert repo.rows("select number from pair_dpb._dpb_generations order by 1") == [(1,), (2,)]
    assert repo.rows(BOTH_VIEWS) == [(1, 1)]
    assert names_in_home(repo, "_dpb_claim") == []

    # A run whose claim is gone publishes nothing.
    rebuild(repo, 2)
    slow = repo.start(sys.executable, "-P", ONE_TASK, "pair", "r1", "apply_access", DPB_SWITCH_PAUSE="10")
    while not names_in_home(repo, "_slot3"):
        assert slow.poll() is None
    repo.rows(f"drop view pair_dpb.{names_in_home(repo, '_dpb_claim')[0]}")
    assert "has lost its claim" in "".join(slow.communicate())
    assert repo.rows(BOTH_VIEWS) == [(1, 1)]


def test_a_lost_connection_is_named_and_the_next_run_publishes(iceberg):
    repo = published_pair(iceberg)
    rebuild(repo, 1)
    relay = Relay(repo.server)
    url = repo.url.replace(f":{repo.server.port}/", f":{relay.port}/")
    command = (sys.executable, "-P", ONE_TASK, "pair", "r1", "apply_access")
    publish = repo.start(*command, DPB_CONNECTION_WAREHOUSE=url, DPB_SWITCH_PAUSE="4")
    unions = "select 1 from information_schema.views where view_definition like '%_dpb_pointer%'"
    eventually(lambda: len(repo.rows(unions)) == 2)
    relay.cut()
    errors = publish.communicate(timeout=60)[1]
    assert publish.returncode == 1
    assert "the warehouse stopped apply_access" in errors
    assert "Traceback" not in errors
    assert repo.rows(BOTH_VIEWS, "analyst") == [(0, 0)]

    [claim] = names_in_home(repo, "_dpb_claim")
    repo.rows(f"drop view pair_dpb.{claim}")  # in place of waiting for it to expire

    # To a run that loses its claim, the unions might be another's.
    stale = repo.start(*command, DPB_SWITCH_PAUSE="8")
    eventually(lambda: names_in_home(repo, "_dpb_claim"))
    time.sleep(3)
    repo.rows(f"drop view pair_dpb.{names_in_home(repo, '_dpb_claim')[0]}")
    assert "has lost its claim" in stale.communicate()[1]
    assert len(repo.rows(unions)) == 2

    repo.tasks("pair", "apply_access")
    assert repo.rows(BOTH_VIEWS, "analyst") == [(1, 1)]
    assert repo.rows(unions) == []


def test_a_missing_privilege_is_named_and_readers_keep_their_rows(hive):
    repo = published_pair(hive)
    rebuild(repo, 1)
    for user, cause in {PUBLISHER: "needs the role admin", "analyst": "Access Denied"}.items():
        errors = repo.tasks("pair", "apply_access", code=1, DPB_CONNECTION_WAREHOUSE=repo.url_of(user)).err
        assert cause in errors
        assert "Traceback" not in errors
        assert repo.rows(BOTH_VIEWS, "analyst") == [(0, 0)]

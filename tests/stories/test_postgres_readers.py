"""What readers see while a product publishes, fails, or is killed."""

import os
import signal
import sys
import time

import pytest

PRODUCT = "dataproducts/p/dataproduct.yaml"
PORT = "outputs: {p_v1: {tables: [a, b], readers: [analyst, support]}}"
BOTH = "select count(*), min(n), max(n) from p_v1.a; select count(*), min(n), max(n) from p_v1.b"


def edition(repo, extra="", rest=""):
    """Every row of both tables holds the number of the run that made it."""
    repo.python_table(
        "p", "a", f"select n, id{extra} from nextval('runs') as n, generate_series(1, 500) as id", rest
    )
    return repo.python_table("p", "b", "select * from {a}", "rules: [{row_count: 500}]", needs=["a"])


@pytest.fixture
def live(postgres):
    postgres.rows("create sequence runs")
    edition(postgres.without_dbt({PRODUCT: PORT})).dpb("run")
    return postgres


def editions(seen, together):
    """Those that readers saw. Each was whole and, in one snapshot, the same in both views."""
    assert not [one for one in seen if isinstance(one, str)]
    for [(count_a, low_a, high_a)], [(count_b, low_b, high_b)] in seen:
        assert (count_a, count_b, low_a, low_b) == (500, 500, high_a, high_b)
        assert low_a == low_b or not together
    return {first[0][1] for first, _ in seen}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def test_readers_in_a_loop_see_whole_data_through_50_publishes(live):
    live.dpb("generate", "--orchestrator", "local")
    fifty = "import runpy; s = runpy.run_path('generated/p.py'); assert all(s['runtime'].run_script(s['DEPLOYMENT'], s['TASKS'], []) == 0 for _ in range(50))"
    with live.reading(BOTH, isolation="repeatable read") as seen:
        live.call(sys.executable, "-c", fifty)
    assert len(editions(seen, together=True)) > 25
    [(copy, built)] = live.rows(
        "select sum(pg_relation_size(relid)), pg_relation_size('p_private.a') from pg_partition_tree('p_dpb._copy_a')"
    )
    assert built <= copy <= 10 * built  # three slots, each with some rows that readers kept from the vacuum


def test_readers_in_a_loop_get_no_error_while_columns_and_masks_change(live):
    marked = "columns: [n, id, {name: x, pii: true}]"
    with live.reading(BOTH, readers=3) as seen:
        for extra, rest in [(", 1 as x", ""), (", 1 as x", marked), (", 'a' as x", marked), ("", "")] * 2:
            edition(live, extra, rest).dpb("run")
    assert len(editions(seen, together=False)) > 4
    assert len(live.columns("p_dpb._copy_a")) <= 5  # its slot, and those of the last two generations


def test_a_plain_publish_neither_waits_for_an_open_transaction_nor_changes_what_it_sees(live):
    with live.connect("analyst") as reading, live.connect("analyst") as not_yet:
        reading.execute("begin isolation level repeatable read; select from p_v1.a, p_v1.b limit 1")
        not_yet.execute("begin isolation level repeatable read; select 1")
        live.dpb("run", DPB_LOCK_WAIT="0")
        for connection in (reading, not_yet):
            assert connection.execute("select count(*), max(n) from p_v1.b").fetchall() == [(500, 1)]
    assert live.rows("select max(n) from p_v1.b") == [(2,)]


def test_a_view_that_cannot_be_masked_loses_its_readers_until_it_can(live):
    edition(live, rest="columns: [n, {name: id, pii: true}]").python_table(
        "p", "b", "select n from {a}", needs=["a"]
    )
    live.write({PRODUCT: PORT.replace("[a, b]", "[a, {name: b, columns: n}]")})
    with live.connect("analyst") as blocker:
        blocker.execute("set application_name = dashboard; begin; select from p_v1.a")
        errors = live.dpb("run", code=1, DPB_LOCK_WAIT="1").err
        assert f"process {blocker.info.backend_pid} (analyst, dashboard) holds p_v1.a" in errors
        assert "pg_terminate_backend" in errors
        assert live.seen_by("support", "p_v1.a") is None
    live.dpb("run", "--access-only")
    assert live.seen_by("support", "p_v1.a")[0] == (1, None)


# Where a run can be held: it then waits for this lock, in the middle of that step.
STEPS = {
    "build": "lock table p_private.a",
    "record": "lock table p_dpb._dpb_builds",
    "second build": "lock table p_private.b",
    "audit": "select pg_advisory_xact_lock(7)",
    "half the copies": "lock table p_dpb._slot1_b, p_dpb._slot2_b, p_dpb._slot3_b in share mode",
    "before the commit": "lock table p_dpb._dpb_publisher in share mode",
}


def test_a_run_that_is_killed_or_cut_off_at_any_step_harms_no_reader(live):
    rule = "rules: [{sql: 'select where pg_advisory_xact_lock(7)::text <> '''''}]"
    live.python_table("p", "b", "select * from {a}", rule, needs=["a"])
    waiting = f"select pid from pg_stat_activity where datname = '{live.name}' and wait_event_type = 'Lock'"
    faults = [(step, "kill") for step in STEPS] + [
        (step, "cut") for step in ("half the copies", "before the commit")
    ]
    with live.reading(BOTH, isolation="repeatable read") as seen:
        for step, fault in faults:
            published = live.rows(BOTH.split(";")[0])
            with live.connect() as holder:
                holder.execute(f"begin; {STEPS[step]}")
                run = live.start(sys.executable, "-m", "dpb", "run")
                [(backend,)] = until(lambda: live.rows(waiting))
                if fault == "kill":
                    os.kill(run.pid, signal.SIGKILL)
                else:
                    live.rows(f"select pg_terminate_backend({backend})")
                errors = run.communicate(timeout=60)[1]
            assert run.returncode != 0, step
            assert fault == "kill" or "the warehouse stopped apply_access: terminating connection" in errors
            assert live.rows(BOTH.split(";")[0]) == published, step
            live.dpb("run")
            assert live.rows("select max(n) from p_v1.b") == live.rows("select last_value from runs"), step
    assert len(editions(seen, together=True)) >= len(faults)


def test_two_runs_at_once_take_turns(live):
    with live.reading(BOTH, isolation="repeatable read") as seen:
        runs = [live.start(sys.executable, "-m", "dpb", "run") for _ in range(3)]
        logs = [run.communicate()[1] for run in runs]
    assert editions(seen, together=True)
    assert [run.returncode for run in runs] == [0, 0, 0], logs
    assert live.rows("select max(n) from p_v1.b") == [(4,)]


DBT_PRODUCT = {
    PRODUCT: "dbt: {select: orders}\noutputs: {p_v1: {tables: orders, readers: [analyst, support]}}"
}


def test_a_dashboards_view_outlives_dbt_and_a_failed_test(postgres):
    postgres.with_dbt(
        {
            "models/orders.sql": "select nullif({{ env_var('ID') }}, 0) as id",
            "models/schema.yml": "models: [{name: orders, columns: [{name: id, data_tests: [not_null]}]}]",
            **DBT_PRODUCT,
        }
    ).dpb("generate", "--orchestrator", "local", ID="1")
    postgres.script("p", ID="1")
    postgres.rows("create schema bi; create view bi.board as select * from p_v1.orders", "analyst")
    with postgres.reading("select id from bi.board", readers=1) as seen:
        postgres.script("p", ID="0", code=1)
        assert postgres.seen_by("analyst", "bi.board") == [(1,)]
        postgres.script("p", ID="3")
    assert seen == {(((1,),),), (((3,),),)}


def test_a_readers_view_blocks_a_dropped_column_but_not_a_revocation(postgres):
    postgres.with_dbt({"models/orders.sql": "select 1 as id, 2 as total", **DBT_PRODUCT}).dpb("run")
    postgres.rows("create schema bi; create view bi.report as select total from p_v1.orders", "analyst")
    postgres.write({"models/orders.sql": "select 5 as id"}).edit(PRODUCT, ", support", "")
    errors = postgres.dpb("run", "p", code=1).err
    assert "the view bi.report reads p_v1.orders" in errors
    assert "publish the change as a new one" in errors
    assert postgres.seen_by("analyst", "p_v1.orders") == [(1, 2)]
    assert postgres.seen_by("support", "p_v1.orders") is None
    assert postgres.seen_by("analyst", "bi.report") == [(2,)]


@pytest.mark.plain_dbt
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_task_has_its_dbt_query_cancelled_on_the_server(postgres, how):
    postgres.with_dbt({"models/orders.sql": "select pg_sleep(600)::text as nap", **DBT_PRODUCT})
    sleeping = (
        f"select pid from pg_stat_activity where datname = '{postgres.name}' and wait_event = 'PgSleep'"
    )
    run = postgres.start(sys.executable, "-m", "dpb", "run")
    until(lambda: postgres.rows(sleeping), seconds=120)
    os.kill(run.pid, how)
    run.communicate(timeout=60)
    until(lambda: not postgres.rows(sleeping), seconds=30)
    assert run.returncode != 0

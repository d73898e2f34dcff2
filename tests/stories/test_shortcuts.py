"""Slices, proofs and the shared start: when they are taken, and that nothing shows it but the log."""

import json
import os
import re
import signal
import sys
import time

import psutil
import pytest

PRODUCTS = {
    "dataproducts/up/dataproduct.yaml": "{dbt: {select: [top, middle, people]}, outputs: {up_v1: {tables: people}}}",
    "dataproducts/p/dataproduct.yaml": "{dbt: {select: orders}, outputs: {p_v1: {tables: orders}}}",
}
SHOP = PRODUCTS | {
    "models/top.sql": "select 1 as id, 'Ada' as name",
    "models/middle.sql": "select * from {{ ref('top') }}",
    "models/people.sql": "select * from {{ ref('middle') }}",
    "models/orders.sql": "select feed.* from feed where exists (select 1 from {{ ref('people') }})",
    "models/orders.yml": """
        models:
          - name: orders
            columns:
              - {name: id, data_tests: [unique, not_null]}
              - name: person
                data_tests:
                  - relationships: {name: known_person, arguments: {to: ref('people'), field: id}, config: {severity: warn}}
    """,
    "dataproducts/p/tables/orders.yaml": "rules: [primary_key: {columns: [id, person], severity: warning}]",
}
GOOD_ROWS = "create or replace table feed as from (values (1, 1), (2, 1)) rows (id, person)"
BAD_ROWS = (
    "create or replace table feed as from (values (null, 1), (null, 7), (null, 1), (2, 1)) rows (id, person)"
)
COUNT_STARTS = """
import sys

def count(event, arguments):
    if event == "import" and arguments[0] == "dbt.cli.flags":
        with open({starts!r}, "a") as starts:
            starts.write(".")

sys.addaudithook(count)
"""


@pytest.mark.plain_dbt
def test_a_slice_keeps_its_parse_and_gives_way_to_a_hook_that_reads_the_graph(repo):
    repo.with_dbt(SHOP).rows(GOOD_ROWS)
    repo.dpb("generate", "--orchestrator", "local")
    log = repo.script("p", "--upstream").err
    assert "dbt parsed a slice: 2 of the project's 4 models" in log
    assert "4 of 4 tests were proved" in log

    assert "Unable to do partial parsing" not in repo.script("p").err

    repo.write({"macros/audit.sql": "{% macro audit() %}{{ graph.nodes | length }}{% endmacro %}"})
    hook = "create table seen as select {{ audit() }} as nodes, {{ results | length }} as results"
    repo.write({"dbt_project.yml": repo.read("dbt_project.yml") + f"on-run-end: '{hook}'"})
    repo.dpb("generate", "--orchestrator", "local")
    log = repo.script("p").err
    assert "dbt parses the whole project: the project reads graph" in log
    assert "dbt runs each test by itself: an on-run-end hook reads the results" in log
    assert repo.rows("from seen") == [(9, 5)]


def test_the_setting_turns_them_off(repo):
    repo.with_dbt(SHOP).rows(GOOD_ROWS)
    repo.edit("dataproducts/p/dataproduct.yaml", "select: orders", "select: orders, shortcuts: false")
    repo.dpb("generate", "--orchestrator", "local")
    assert set(re.findall(r"(\w+)\.build_dbt \| .*(?:slice|proved)", repo.script("p", "--upstream").err)) == {
        "up"
    }


def test_a_failing_test_has_its_own_name_and_count_on_airflow_and_on_dagster(repo, airflow):
    repo.with_dbt(SHOP).rows(BAD_ROWS)
    repo.dpb("generate")
    (_, run), log = airflow.run(repo, "up", "p")
    assert run["state"] == "failed"
    assert re.search(r"not_null_orders_id\.\w+: broken by 3 rows", log)
    assert "1 of 4 tests were proved" in log

    repo.dpb("generate", "--orchestrator", "dagster")
    (bad, counts, mended, again), _ = repo.dagster(
        f"""
        import duckdb
        answer = [run("p")]
        keys = [dagster.AssetCheckKey(dagster.AssetKey(["p", "orders"]), name) for name, _ in answer[0]["checks"]]
        records = map(instance.get_latest_asset_check_evaluation_record, keys)
        answer.append([record.evaluation.metadata["breaking rows"].value for record in records])
        with duckdb.connect({str(repo.database)!r}) as connection:
            connection.execute({GOOD_ROWS!r})
        answer += [run("p"), run("p")]
        """
    )
    names = ["known_person", "not_null_orders_id", "primary_key"]
    assert (bad["checks"], counts) == ([[name, False] for name in names], [1, 3, 3])
    assert mended["checks"] == [[name, True] for name in names]
    assert again["checks"] == [["primary_key", True]]


@pytest.mark.plain_dbt
def test_products_share_one_start_of_dbt_and_a_cancelled_proof_runs_no_test(postgres):
    slow = "models: [{name: orders, columns: [{name: id, data_tests: [unique, not_null]}]}]"
    view = "{{ config(materialized='view') }} select pg_sleep(600)::text as id from {{ ref('people') }}"
    postgres.with_dbt(SHOP | {"models/orders.sql": view, "models/orders.yml": slow})
    postgres.write({"dataproducts/p/tables/orders.yaml": ""})
    starts = postgres.root.parent / "starts"
    postgres.write({"site/sitecustomize.py": COUNT_STARTS.format(starts=str(starts))})
    path = os.pathsep.join([str(postgres.root / "site"), *sys.path])
    run = postgres.start(sys.executable, "-m", "dpb", "run", PYTHONPATH=path)

    sleeping = (
        f"select query from pg_stat_activity where datname = '{postgres.name}' and wait_event = 'PgSleep'"
    )
    while not (queries := postgres.rows(sleeping)):
        assert run.poll() is None, run.communicate()
        time.sleep(0.1)
    assert ["dpb_proof" in query for (query,) in queries] == [True]
    assert starts.read_text() == "."  # for the parse, and both products

    started = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(signal.SIGTERM)
    run.communicate(timeout=25)  # after 30 s, dbt would have been killed
    assert not postgres.rows(sleeping)
    _, alive = psutil.wait_procs(started, timeout=5)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


MEET = """
create sequence arrivals;
create function meet() returns int language plpgsql as $$
begin
    perform nextval('arrivals');
    for try in 1..200 loop
        if (select last_value from arrivals) > 1 then return 1; end if;
        perform pg_sleep(0.1);
    end loop;
    return null;
end $$
"""


def test_tables_are_proved_side_by_side_and_a_table_that_failed_is_not_proved(postgres):
    """A view's value is NULL unless another query reads one of them meanwhile."""
    view = "{{ config(materialized='view') }} select meet() as a, 1 as b, 1 as c"
    columns = [{"name": name, "data_tests": ["not_null"]} for name in "abc"]
    models = [{"name": name, "columns": columns} for name in ("left_view", "right_view", "broken")]
    postgres.with_dbt(
        {
            "models/left_view.sql": view,
            "models/right_view.sql": view,
            "models/broken.sql": "select 1 / 0 as a",
            "models/schema.yml": json.dumps({"models": models}),
            "dataproducts/p/dataproduct.yaml": "dbt: {select: [left_view, right_view, broken]}",
        }
    )
    postgres.rows(MEET)
    log = postgres.dpb("run", "--verbose", code=1).err
    assert "6 of 9 tests were proved" in log
    assert "no proof" not in log

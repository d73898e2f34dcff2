"""A retry of `build_dbt`, in a process and a temp folder of its own."""

import json
import sys

import pytest

# As a worker would: one task of one run.
ONE_TASK = """
import json, runpy, sys
script = runpy.run_path("generated/p.py")
local = script["runtime"]
run = local.Run(script["DEPLOYMENT"], sys.argv[1], sys.argv[2], None, local.Options(), None, local.LocalLog("p"))
step = local.STEPS[script["TASKS"][run.task].step]
try:
    result = local.perform(step, run._replace(connection=local.connection_from_environment(run)))
except local.TaskError as error:
    print(json.dumps(error.result))
    sys.exit(str(error))
print(json.dumps(result))
"""


def attempt(repo, code=0, run="r1", task="build_dbt"):
    """The nodes that dbt ran, by name."""
    elsewhere = repo.root.parent / f"worker{len(list(repo.root.parent.glob('worker*')))}"
    elsewhere.mkdir()
    env = {"DPB_CONNECTION_WAREHOUSE": repo.url, "TMPDIR": str(elsewhere)}
    reports = json.loads(repo.call(sys.executable, "-c", ONE_TASK, run, task, code=code, **env).out) or {}
    return {node.split(".")[2]: one["status"] for node, one in reports.items() if one["status"] != "kept"}


@pytest.fixture
def chain(either):
    either.rows("create schema raw; create table raw.orders as select 1 as id, 0 as amount")
    either.with_dbt(
        {
            "models/staged.sql": "select * from {{ source('raw', 'orders') }}",
            "models/other.sql": "select 1 as id",
            "models/last.sql": "select id, amount from {{ ref('staged') }} join {{ ref('other') }} using (id)",
            "models/schema.yml": """
                sources: [{name: raw, tables: [{name: orders}]}]
                models:
                  - {name: other, columns: [{name: id, data_tests: [unique]}]}
                  - {name: last, columns: [{name: id, data_tests: [not_null]}]}
            """,
            "dataproducts/p/dataproduct.yaml": "dbt: {select: +last}\noutputs: {p_v1: {tables: last}}",
            "dataproducts/p/tables/last.yaml": "columns: [{name: amount, rules: [{range: {min: 1}}]}]",
        }
    ).dpb("generate", "--orchestrator", "local")
    return either


def test_a_retry_runs_what_failed_and_what_was_mended_and_no_more(chain):
    last = {"last": "success", "not_null_last_id": "pass", "dpb_last_range_amount": "fail"}
    assert attempt(chain, code=1).keys() == {*last, "staged", "other", "unique_other_id"}
    assert attempt(chain, code=1) == last
    assert attempt(chain, code=1, task="apply_access") == {}

    chain.rows("update raw.orders set amount = 5")
    assert attempt(chain) == last | {"staged": "success", "dpb_last_range_amount": "pass"}
    attempt(chain, task="apply_access")
    assert chain.rows("select * from p_v1.last") == [(1, 5)]
    assert len(attempt(chain)) == 6  # cleared after it passed


@pytest.mark.parametrize("either", ["duckdb"], indirect=True)
def test_a_retry_keeps_nothing_from_other_code_or_another_run(chain):
    attempt(chain, code=1)
    chain.edit("models/last.sql", "id, amount", "id, amount + 1 as amount")
    chain.edit("models/other.sql", "1 as id", "2 - 1 as id")
    chain.edit("models/schema.yml", "[not_null]", "[{accepted_values: {arguments: {values: [7]}}}]")
    chain.write({"macros/new.sql": "{% macro new() %}{% endmacro %}"}).dpb(
        "generate", "--orchestrator", "local"
    )
    assert {"staged", "other", "last"} - attempt(chain, code=1).keys() == {"staged"}
    assert "staged" in attempt(chain, code=1, run="r2")

    # Stale files: no receipt counts, and none is written.
    chain.edit("models/last.sql", "+ 1", "+ 2")
    assert "staged" in attempt(chain, code=1, run="r2")
    assert chain.rows("select count(receipt) from p_dpb._dpb_builds") == [(0,)]


def test_a_retry_keeps_no_table_that_a_hook_may_break(postgres):
    hook = "drop type if exists public.mood cascade; create type public.mood as enum ('ok'); commit"
    postgres.rows("create schema raw; create table raw.a as select null::int as id")
    postgres.with_dbt(
        {
            "models/moods.sql": "select 1 as id, 'ok'::public.mood as mood",
            "models/last.sql": "select a.id from {{ source('raw', 'a') }} as a, {{ ref('moods') }}",
            "models/schema.yml": """
                sources: [{name: raw, tables: [{name: a}]}]
                models: [{name: last, columns: [{name: id, data_tests: [not_null]}]}]
            """,
            "dataproducts/p/dataproduct.yaml": "dbt: {select: +last}\noutputs: {p_v1: {tables: moods}}",
        }
    )
    postgres.write({"dbt_project.yml": postgres.read("dbt_project.yml") + f'on-run-start: "{hook}"\n'})
    postgres.dpb("generate", "--orchestrator", "local")
    attempt(postgres, code=1)
    postgres.rows("update raw.a set id = 1")
    assert "moods" in attempt(postgres)
    attempt(postgres, task="apply_access")
    assert postgres.rows("select * from p_v1.moods") == [(1, "ok")]


@pytest.mark.parametrize(
    "change",
    [
        {
            "models/marks.yml": "models: [{name: staged, columns: [{name: email, config: {meta: {pii: true}}}]}]"
        },
        {"macros/pick.sql": "{% macro pick() %}phone{% endmacro %}"},
        {"dbt_project.yml": "name: shop\nprofile: shop\non-run-end: select nope"},
    ],
    ids=["a new mark", "an edited macro", "a failing hook"],
)
def test_a_failure_that_is_no_nodes_is_met_again(repo, change):
    repo.with_dbt(
        {
            "models/staged.sql": "select 'a@example.com' as email, '555' as phone",
            "macros/pick.sql": "{% macro pick() %}email{% endmacro %}",
            "models/people.sql": "select {{ pick() }} as contact from {{ ref('staged') }}",
            "dataproducts/p/dataproduct.yaml": "retries: 1\nretry_delay: 0s\ndbt: {select: +people}\noutputs: {p_v1: {tables: people}}",
            "dataproducts/p/tables/staged.yaml": "columns: [{name: phone, pii: true}]",
        }
    ).dpb("generate", "--orchestrator", "local")
    assert repo.write(change).script("p", code=1).err.count("build_dbt failed") == 2
    assert repo.views("p_v1") == []


def test_a_retry_publishes_no_row_that_came_after_its_test(repo):
    repo.rows(
        "create schema raw; create table raw.a as select 1 as id; create table raw.b as select null::int as id"
    )
    tests = ", ".join(f"{{name: {name}, columns: [{{name: id, data_tests: [not_null]}}]}}" for name in "tuv")
    repo.with_dbt(
        {
            "models/v.sql": "{{ config(materialized='view') }} select * from {{ source('raw', 'a') }}",
            "models/t.sql": "select * from {{ source('raw', 'b') }}",
            "models/u.sql": "select 1 as id",
            "models/schema.yml": f"sources: [{{name: raw, tables: [{{name: a}}, {{name: b}}]}}]\nmodels: [{tests}]",
            "dataproducts/p/dataproduct.yaml": "dbt: {select: [t, u, v]}\noutputs: {p_v1: {tables: [t, u, v]}}",
        }
    ).dpb("generate", "--orchestrator", "local")
    attempt(repo, code=1)
    repo.rows("update raw.b set id = 1; insert into raw.a values (null); insert into u values (null)")
    again = attempt(repo, code=1)
    assert (again["not_null_v_id"], again["u"], again["not_null_t_id"]) == ("fail", "success", "pass")

"""A retry of `build_dbt`, in a process and a temp folder of its own."""

import json
import sys

import pytest

# As a worker would: one task of one run.
ONE_TASK = """
import json, runpy, sys
s = runpy.run_path("generated/p.py")
deployment, tasks = s["define_tasks"]()
run = s["Run"](deployment, sys.argv[1], sys.argv[2], None, s["Options"](), None, s["LocalLog"]("p"))
try:
    result = s["perform"](tasks[run.task].step, run._replace(connection=s["connection_from_environment"](run)))
except s["TaskError"] as error:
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
    assert {"staged", "other", "last"} - attempt(chain, code=1).keys() == {"staged"}
    assert "staged" in attempt(chain, code=1, run="r2")

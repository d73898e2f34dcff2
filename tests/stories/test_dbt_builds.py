"""`build_dbt`: exact nodes, in order, reading ports, with each test run once."""

import json
import os
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support.repo import Repo


def product(name, select, tables, rest=""):
    text = f"dbt: {{select: {select}}}\noutputs: {{{name}_v1: {{tables: {tables}{rest}}}}}\n"
    return {f"dataproducts/{name}/dataproduct.yaml": text}


def test_names_are_exact_and_views_have_the_real_columns(repo):
    repo.with_dbt(
        {
            "selectors.yml": "selectors: [{name: usual, default: true, definition: 'tag:none'}]",
            "models/marts/orders.sql": "{{ config(alias='Order Facts', schema='marts') }} select 1 as id, 2 as extra",
            "models/marts/orders/lines.sql": "select 1 as id",
            "models/sales.daily.totals.sql": "select 3 as total",
            "models/sales.daily.totals.by_shop.sql": "select 4 as total",
            "models/customers_v1.sql": "select 'a' as email, 'b' as phone, 1 as version",
            "models/customers_v2.sql": "select 'a' as email, 'b' as phone, 2 as version",
            "models/customers_v3.sql": "select 3 as version",
            "models/schema.yml": """
                models:
                  - {name: orders, columns: [{name: id}, {name: ghost}]}
                  - name: customers
                    versions: [{v: 1}, {v: 2}, {v: 3}]
                    columns:
                      - {name: email, meta: {pii: true}}
                      - {name: PHONE, config: {meta: {contains_pii: true}}}
            """,
            **product(
                "p",
                "[orders, sales.daily.totals.sql, customers.v1, customers.v2]",
                "[orders, sales.daily.totals, customers.v1, customers.v2]",
            ),
        }
    )
    repo.dpb("run")
    built = repo.rows(
        "select table_name from information_schema.tables where table_schema like 'main%' order by 1"
    )
    assert built == [("Order Facts",), ("customers_v1",), ("customers_v2",), ("sales.daily.totals",)]
    assert repo.views("p_v1") == ["customers_v1", "customers_v2", "orders", "sales.daily.totals"]
    assert repo.columns("p_v1.orders") == ["id", "extra"]
    assert repo.rows("from p_v1.customers_v2") == [(None, None, 2)]


def test_order_holds_through_ephemeral_models_and_seeds_read_as_sources(repo):
    ephemeral = "{{ config(materialized='ephemeral') }}"
    repo.with_dbt(
        {
            "seeds/factors.csv": "factor\n10\n",
            "models/sources.yml": "sources: [{name: raw, schema: main, tables: [{name: factors}]}]",
            "models/inline.sql": ephemeral + "select * from {{ source('a', 'rates') }}",
            "models/scaled.sql": "select rate * factor as n from {{ ref('inline') }}, {{ source('raw', 'factors') }}",
            "models/across.sql": ephemeral
            + "select * from {{ ref('scaled') }}, {{ source('a_v1', 'rates') }}",
            "models/total.sql": "select n + rate as n, length(clerk) as size from {{ ref('across') }}",
            "dataproducts/b/tables/total.yaml": "columns: [{name: size, pii: false}]",
            **product("a", "scaled", "[scaled, rates]", ", pii_products: b"),
            **product("b", "total", "total"),
        }
    ).python_table(
        "a", "rates", "select 2 as rate, 'abc' as clerk", "columns: [rate, {name: clerk, pii: true}]"
    )
    result = repo.dpb("run", "b", "--upstream")
    assert result.dbt_nodes() == [
        ("a.build_dbt", "main.factors"),
        ("a.build_dbt_2", "main.scaled"),
        ("b.build_dbt", "main.total"),
    ]
    assert repo.rows("from b_v1.total") == [(22, 3)]


def test_a_ref_reads_the_port_and_so_the_last_good_data(repo):
    repo.with_dbt(
        {
            "models/orders.sql": "select {{ var('id', 1) }}::int as id",
            "models/report.sql": "select * from {{ ref('orders') }}",
            "models/schema.yml": "models: [{name: orders, columns: [{name: id, data_tests: [not_null]}]}]",
            **product("a", "orders", "orders"),
            **product("b", "report", "report"),
        }
    )
    assert "run the product that publishes it first" in repo.dpb("run", "b", code=1).err
    repo.dpb("run", "a")
    errors = repo.dpb("run", "a", "--vars", "{id: 'null'}", code=1).err
    assert "dbt failed on 1 node" in errors
    repo.dpb("run", "b")
    assert repo.rows("select * from main.orders, b_v1.report") == [(None, 1)]


def test_every_test_runs_once_after_all_that_it_reads(repo):
    def relationship(name, to):
        return f"{{relationships: {{name: {name}, arguments: {{to: \"ref('{to}')\", field: id}}}}}}"

    repo.with_dbt(
        {
            "models/up.sql": "select id from {{ source('raw', 'events') }}",
            "models/down.sql": "select id from {{ ref('up') }} join {{ source('raw', 'events') }} using (id)",
            "models/aside.sql": "select id from {{ ref('inline') }}",
            "models/inline.sql": "{{ config(materialized='ephemeral') }} select 1 as id",
            "models/schema.yml": f"""
                sources:
                  - name: raw
                    schema: main
                    tables:
                      - {{name: events, columns: [{{name: id, data_tests: [{{unique: {{name: on_source}}}}]}}]}}
                      - {{name: unread, columns: [{{name: id, data_tests: [{{unique: {{name: on_unread}}}}]}}]}}
                models:
                  - {{name: up, columns: [{{name: id, data_tests: [{relationship("up_to_down", "down")}]}}]}}
                  - {{name: down, columns: [{{name: id, data_tests: [{relationship("down_to_up", "up")}]}}]}}
                  - {{name: aside, columns: [{{name: id, data_tests: [{relationship("unrelated", "down")}]}}]}}
                  - {{name: inline, columns: [{{name: id, data_tests: [{{unique: {{name: on_inline}}}}]}}]}}
                unit_tests:
                  - name: unit
                    model: down
                    given:
                      - {{input: "ref('up')", rows: [{{id: 5}}]}}
                      - {{input: "source('raw', 'events')", rows: [{{id: 5}}]}}
                    expect: {{rows: [{{id: 5}}]}}
            """,
            "tests/no_parent.sql": "select 1 where false",
            "tests/on_python.sql": "select id from {{ ref('up') }} except select id from {{ source('y', 'after') }}",
            **product("y", "up", "up"),
            **product("x", "down", "down"),
            **product("a", "aside", "aside"),
        }
    ).python_table("y", "after", "select * from {up}", needs=["up"])
    repo.rows("create table events as select 1 as id; create table unread as select 1 as id")
    started = [(task, name) for task, name in repo.dpb("run").dbt_nodes() if not name.startswith("main.")]
    assert Counter(started) == Counter(
        [
            ("y.build_dbt", "on_source"),
            ("a.build_dbt", "on_unread"),
            ("a.build_dbt", "no_parent"),
            ("y.build_dbt_2", "on_python"),
            ("x.build_dbt", "up_to_down"),
            ("x.build_dbt", "down_to_up"),
            ("x.build_dbt", "down::unit"),
            ("a.build_dbt", "unrelated"),
            ("a.build_dbt", "on_inline"),
        ]
    )
    assert repo.dpb("describe", "a", "--json").json["schedule"] == "after x_v1"


SCHEMA = "models: [{name: %s, columns: [%s]}]"
CHANGES = {
    "a deleted model": ({"models/extra.sql": None}, "models/extra.sql is gone"),
    "a deleted rule": ({"tests/dpb/p/dpb_people_row_count.sql": None}, "dpb_people_row_count is no longer"),
    "a new parent": ({"models/people.sql": "select * from {{ ref('extra') }}"}, "has a new parent"),
    "a mark further up": (
        {"models/s.yml": SCHEMA % ("raw", "{name: id, tags: [pii]}")},
        "raw has a new PII mark",
    ),
    "a new test": (
        {"models/s.yml": SCHEMA % ("people", "{name: gap, data_tests: [not_null]}")},
        "not_null_people",
    ),
    "a mark on a port's table": (
        {"models/s.yml": SCHEMA % ("people", "{name: email, tags: [pii]}")},
        "people has a new PII mark",
    ),
    "a new test of nothing": ({"tests/new.sql": "select 1"}, "test.shop.new"),
    "missing packages": ({"packages.yml": "packages: [{local: ../other}]"}, "run dbt deps"),
}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """Generated and run once. Each test changes the dbt project, and does not generate again."""
    repo = Repo(tmp_path_factory.mktemp("deployed") / "repo").with_dbt(
        {
            "models/raw.sql": "select 1 as id, 'a' as email, null::int as gap",
            "models/people.sql": "select * from {{ ref('raw') }}",
            "models/extra.sql": "select 2 as id",
            "dataproducts/p/tables/people.yaml": "rules: [{row_count: 1}]",
            **product("p", "'*'", "people"),
        }
    )
    repo.dpb("generate", "--orchestrator", "local")
    repo.script("p")
    return repo, repo.files(), repo.database.read_bytes()


@pytest.fixture
def live(deployed):
    repo, files, database = deployed
    for name in ("models/s.yml", "packages.yml", "tests/new.sql"):
        (repo.root / name).unlink(missing_ok=True)
    repo.database.write_bytes(database)
    repo.write({name: content for name, content in files.items() if content})
    repo.edit("models/raw.sql", "1 as id", "7 as id")
    return repo


@pytest.mark.parametrize(("files", "message"), CHANGES.values(), ids=CHANGES)
def test_a_change_since_generation_fails_the_run_and_publishes_nothing(live, files, message):
    for name, text in files.items():
        live.write({name: text}) if text else (live.root / name).unlink()
    assert message in live.script("p", code=1).err
    assert live.rows("from p_v1.people") == [(1, "a", None)]


def test_an_edit_is_built_whatever_dbts_variables_say(live):
    live.script("p", DBT_EMPTY="true")
    assert live.rows("from p_v1.people") == [(7, "a", None)]


def test_tests_that_a_wrapper_of_dbt_switches_off_fail_the_run(live, tmp_path):
    wrapper = tmp_path / "dbt"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("dbt")} "$@" --exclude-resource-type test')
    wrapper.chmod(0o755)
    errors = live.script("p", code=1, PATH=f"{tmp_path}:{os.environ['PATH']}").err
    assert "dbt ran with --exclude-resource-types, which dpb did not ask for" in errors
    assert live.rows("from p_v1.people") == [(1, "a", None)]


def test_marks_on_a_struct_or_a_staging_model_hold_and_vars_are_literal(either):
    marks = "{name: address.street, tags: [pii]}, {name: email, tags: [pii]}"
    either.with_dbt(
        {
            "models/staged.sql": "select 'x' as address, 'a' as {{ var('column') }}, '{{ var('text') }}' as note",
            "models/people.sql": "select * from {{ ref('staged') }}",
            "models/s.yml": SCHEMA % ("staged", marks),
            **product("p", "people", "people"),
        }
    )
    either.dpb("run", "--vars", "{column: email, text: '{{ 6 * 7 }}'}")
    assert either.rows("select * from p_v1.people") == [(None, None, "{{ 6 * 7 }}")]
    assert "staged has no column email" in either.dpb("run", "--vars", "{column: mail, text: x}", code=1).err


def test_on_another_adapter_dbt_builds_and_refs_read_in_place(repo, airflow):
    repo.with_dbt(
        {
            "models/a.sql": "select 1 as id",
            "models/b.sql": "select * from {{ ref('a') }}",
            "dataproducts/b/build.py": "import pathlib\ndef note(context): pathlib.Path(__file__).with_name(context.table).touch()",
            "dataproducts/b/tables/noted.yaml": "build: {entrypoint: 'build.py:note', needs: b}",
            **product("a", "a", "a"),
            **product("b", "b", "b"),
        },
        settings="warehouse: other\nconnection: none_such",
    ).dpb("generate")
    runs, _ = airflow.run(repo, "a", "b")
    assert [run["assets"] for run in runs] == [["a_v1"], ["b_v1"]]
    assert repo.rows("select table_schema, table_name from information_schema.tables order by 2") == [
        ("main", "a"),
        ("main", "b"),
    ]
    assert (repo.root / "dataproducts/b/noted").exists()


def test_a_view_on_a_file_is_published_from_any_working_directory(repo):
    view = "{{ config(materialized='view') }} select * from 'data/rates.csv'"
    repo.with_dbt({"data/rates.csv": "rate\n2\n", "models/rates.sql": view, **product("p", "rates", "rates")})
    repo.call("sh", "-c", "cd models && dpb run")
    assert repo.rows("from p_v1.rates") == [(2,)]


def test_a_profile_that_points_at_a_namesake_of_the_database_is_refused(live, tmp_path):
    live.edit("profiles.yml", str(live.database), str(tmp_path / "shop.duckdb"))
    assert "points at another database" in live.script("p", code=1).err
    assert live.rows("from p_v1.people") == [(1, "a", None)]


@pytest.mark.plain_dbt
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_takes_dbt_with_it_and_the_next_run_passes(live, how):
    live.write({"models/extra.sql": "select max(hash(range)) as id from range({{ env_var('ROWS', 1) }})"})
    run = live.start(sys.executable, "generated/p.py", DPB_CONNECTION_WAREHOUSE=live.url, ROWS=str(10**13))
    assert any("START sql table model main.extra" in line for line in run.stderr)
    time.sleep(1)
    os.kill(run.pid, how)
    run.communicate(timeout=60)
    assert run.returncode != 0
    assert live.rows("from p_v1.people") == [(1, "a", None)]
    live.script("p")
    assert live.rows("select id from p_v1.people") == [(7,)]


def test_two_products_run_at_once_from_a_read_only_repo_and_keep_the_parse_cache(repo):
    models = {"models/a.sql": "select 1 as id", "models/b.sql": "select 2 as id"}
    repo.with_dbt(models | product("a", "a", "a") | product("b", "b", "b"))
    repo.dpb("generate", "--orchestrator", "local")
    repo.call("rm", "-r", "target")
    before = repo.files()
    repo.call("chmod", "-R", "a-w", ".")
    try:
        runs = [
            repo.start(sys.executable, f"generated/{name}.py", DPB_CONNECTION_WAREHOUSE=repo.url)
            for name in "ab"
        ]
        logs = [run.communicate()[1] for run in runs]
        assert [run.returncode for run in runs] == [0, 0], logs
        assert "waiting for another task" in "".join(logs)
        assert "Unable to do partial parsing" not in repo.script("a").err
    finally:
        repo.call("chmod", "-R", "u+w", ".")
    # Root may write all the same, so look.
    assert repo.files() == before
    assert not (repo.root / "target").exists()
    assert len(list(Path(repo.env["TMPDIR"]).glob("dpb-*/slices/*/*.msgpack"))) == 2
    assert repo.rows("select * from a_v1.a, b_v1.b") == [(1, 2)]


@pytest.mark.long
def test_a_product_of_5000_models_with_long_names_runs(repo):
    names = [f"model_{'x' * 180}_{number}" for number in range(5000)]
    # What is tested is the selection, so all but one model are built by doing nothing.
    nothing = """
        {% materialization nothing, default %}
        {% do store_result('main', response='OK') %}{{ return({'relations': []}) }}
        {% endmaterialization %}
    """
    repo.with_dbt({f"models/{name}.sql": "select 1 as id" for name in names})
    project = {"name": "shop", "profile": "shop", "models": {"+materialized": "nothing"}}
    project["models"]["shop"] = {names[-1]: {"+materialized": "table"}}
    repo.write({"dbt_project.yml": json.dumps(project), "macros/nothing.sql": nothing})
    repo.write(product("p", "'*'", f"[{{name: {names[-1]}, as: last}}]"))
    assert "TOTAL=5000" in repo.dpb("run").err
    assert repo.rows("from p_v1.last") == [(1,)]

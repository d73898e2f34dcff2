"""A port shows the very rows that were tested, and a consumer reads one generation of each input."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stories.test_postgres_readers import until

PRODUCT = "dataproducts/p/dataproduct.yaml"
CONSUMER = "dataproducts/c/dataproduct.yaml"
VIEW = "{{ config(materialized='view') }} "
SOURCES = "sources: [{name: raw, tables: [{name: sales}]}]\n"


def scripts(repo):
    repo.dpb("generate", "--orchestrator", "local")
    return repo


def built(repo, table):
    return f"{'analytics' if repo.warehouse == 'postgres' else 'main'}.{table}"


def test_rows_that_change_after_their_tests_are_tested_again(either):
    either.rows("create schema raw; create table raw.sales as select 1 as id")
    either.with_dbt(
        {
            "models/kept.sql": "select 1 as id",
            "models/shown.sql": VIEW + "select id from {{ source('raw', 'sales') }}",
            "models/schema.yml": SOURCES
            + """models:
  - {name: kept, columns: [{name: id, data_tests: [not_null]}]}
  - {name: shown, columns: [{name: id, data_tests: [unique]}]}""",
            "tests/by_alias.sql": "select kept.id from {{ ref('kept') }} where kept.id < 0",
            PRODUCT: "dbt: {select: [kept, shown]}\noutputs: {p_v1: {tables: [kept, shown]}}",
        }
    )
    scripts(either).tasks("p", "build_dbt", "apply_access")
    either.tasks("p", "build_dbt", run="r2")

    either.rows(f"insert into {built(either, 'kept')} values (null), (-1); insert into raw.sales values (1)")
    errors = either.tasks("p", "apply_access", run="r2", code=1).err
    for test in ("not_null_kept_id", "by_alias", "unique_shown_id"):
        assert f"{test} is broken by 1 row" in errors
    assert either.rows("select * from p_v1.kept, p_v1.shown") == [(1, 1)]

    either.rows(f"delete from {built(either, 'kept')} where id is distinct from 1")
    either.rows("delete from raw.sales; insert into raw.sales values (2)")
    either.tasks("p", "apply_access", run="r2")
    assert either.rows("select * from p_v1.kept, p_v1.shown") == [(1, 2)]

    either.tasks("p", "build_dbt", run="r3")
    either.write({"models/kept.sql": "select null::int as id"}).call(
        "dbt", "build", "--select", "kept", code=1
    )
    either.write({"models/kept.sql": "select 1 as id"})
    assert "nothing was published" in either.tasks("p", "apply_access", run="r3", code=1).err
    assert either.rows("select * from p_v1.kept, p_v1.shown") == [(1, 2)]


def test_a_view_on_a_port_is_published_as_tested_though_the_producer_has_moved_on(either):
    either.with_dbt(
        {
            "models/ids.sql": VIEW + "select id from {{ ref('t') }}",
            "models/t.sql": "select 1 as id",
            "models/schema.yml": "models: [{name: ids, columns: [{name: id, data_tests: [not_null]}]}]",
            PRODUCT: "dbt: {select: t}\noutputs: {p_v1: {tables: t}}",
            CONSUMER: "dbt: {select: ids}\noutputs: {c_v1: {tables: ids}}",
        }
    )
    scripts(either).script("p")
    either.tasks("c", "build_dbt")
    either.write({"models/t.sql": "select null::int as id"}).script("p")
    either.tasks("c", "apply_access")
    assert either.rows("select * from p_v1.t, c_v1.ids") == [(None, 1)]


def test_pii_stays_in_its_column_when_both_sides_of_a_union_gain_one_before_it(either):
    def with_columns(clients, others):
        union = f"select {others} union all select * from {{{{ ref('clients') }}}}"
        return either.write({"models/clients.sql": f"select {clients}", "models/everyone.sql": union})

    either.with_dbt(
        {
            "models/schema.yml": "models: [{name: clients, columns: [{name: email, tags: [pii]}]}]",
            PRODUCT: "dbt: {select: clients}\noutputs: {p_v1: {tables: clients, pii_products: c}}",
            CONSUMER: "dbt: {select: everyone}\noutputs: {c_v1: {tables: everyone}}",
        }
    )
    with_columns("1 as id, 'a@example.com' as email", "2 as id, 'x' as email").dpb("run")
    with_columns("1 as id, 'Oslo' as town, 'a@example.com' as email", "2 as id, 'Bern' as town, 'x' as email")
    either.dpb("run")
    published = either.rows("select id, town, email from c_v1.everyone order by 1")
    assert published == [(1, "Oslo", None), (2, "Bern", None)]


def test_a_python_table_that_is_written_to_after_its_audit_is_audited_again(either):
    either.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    scripts(
        either.python_table("p", "t", "select 1 as id", "columns: [{name: id, rules: [not_null, unique]}]")
    )
    either.tasks("p", "build_t", "audit_t")
    either.rows("update p_private.t set id = null")
    assert (
        "not_null_id (not_null on t.id) is broken by 1 row" in either.tasks("p", "apply_access", code=1).err
    )
    assert either.views("p_v1") == []


def test_a_test_that_only_dbt_can_run_is_run_on_the_copy_by_dbt(repo):
    repo.with_dbt(
        {
            "models/t.sql": "select 1 as id",
            "tests/no_secret.sql": "select * from {{ ref('t') }} where id::text = '{{ var(\"token\", \"\") }}'",
            PRODUCT: """
                dbt: {select: t, templated_vars: {token: "{{ env_var('API_TOKEN') }}"}}
                outputs: {p_v1: {tables: t}}
            """,
        }
    )
    secret = {"API_TOKEN": "987654321"}
    assert (
        "dbt runs 1 test on the copies" in scripts(repo).tasks("p", "build_dbt", "apply_access", **secret).err
    )
    assert "987654321" not in str(repo.rows("from p_dpb._dpb_tests"))
    repo.rows("update main.t set id = 987654321")
    assert "no_secret is broken by 1 row" in repo.tasks("p", "apply_access", code=1, **secret).err
    assert repo.rows("from p_v1.t") == [(1,)]


def test_a_view_is_copied_under_dbts_settings_and_an_error_quotes_no_value(either):
    if either.warehouse == "duckdb":
        settings = {"settings": {"TimeZone": "Asia/Tokyo"}}
        day = "sold_at::date"
    else:
        settings = {"search_path": "tokyo"}
        day = "tokyo.day_of(sold_at)"
        either.rows(
            """
            create schema tokyo; create table tokyo.zone as select 'Asia/Tokyo' as name;
            create function tokyo.day_of(moment timestamptz) returns date language plpgsql
                as 'begin return (moment at time zone (select name from zone))::date; end'
            """
        )
    either.rows(
        "create schema raw; create table raw.sales as "
        "select timestamptz '2025-01-01 20:00+00' as sold_at, 'a@example.com' as email"
    )
    either.with_dbt(
        {
            "models/days.sql": VIEW + f"select {day}::text as day from {{{{ source('raw', 'sales') }}}}",
            "models/schema.yml": SOURCES,
            "profiles.yml": json.dumps({"shop": {"outputs": {"default": either.output | settings}}}),
            PRODUCT: "dbt: {select: days}\noutputs: {p_v1: {tables: days}}",
        }
    )
    scripts(either).script("p", TZ="UTC")
    assert either.rows("select * from p_v1.days") == [("2025-01-02",)]

    either.write(
        {"models/days.sql": VIEW + "select email::int::text as day from {{ source('raw', 'sales') }}"}
    )
    errors = either.script("p", code=1).err
    assert "cannot copy days" in errors
    assert "a@example.com" not in errors


def producer(repo, edition):
    return repo.python_table("p", "t", f"select {edition} as n")


def test_a_consumer_reads_one_generation_however_often_the_producer_publishes(either):
    either.without_dbt(
        {
            PRODUCT: "keep: 0\noutputs: {p_v1: {tables: t}}",
            CONSUMER: "inputs: [{port: p_v1}]\noutputs: {c_v1: {tables: second}}",
        }
    )
    either.python_table("c", "first", "select n from {p_v1__t}")
    either.python_table(
        "c", "second", "select a.n as a, b.n as b from {first} as a, {p_v1__t} as b", needs=["first"]
    )
    scripts(producer(either, 1)).script("p")

    either.tasks("c", "build_first")
    for edition in (2, 3, 4):
        scripts(producer(either, edition)).script("p")
    either.tasks("c", "build_second", "apply_access", "publish_outputs")
    assert either.rows("select * from c_v1.second") == [(1, 1)]

    producer(either, 5).dpb("run")
    assert either.rows("select * from c_v1.second") == [(5, 5)]
    assert either.rows("select number from p_dpb._dpb_generations") == [(5,)]


def test_a_consumer_that_cannot_hold_a_generation_fails_before_it_publishes(postgres):
    postgres.without_dbt(
        {
            PRODUCT: "outputs: {p_v1: {tables: t, readers: other_etl}}",
            CONSUMER: "inputs: [{port: p_v1}]\noutputs: {c_v1: {tables: t}}",
        }
    ).python_table("c", "t", "select n from {p_v1__t}")
    scripts(producer(postgres, 1)).script("p")
    as_a_reader = {"DPB_CONNECTION_WAREHOUSE": postgres.url_of("other_etl")}
    postgres.tasks("c", "build_t", **as_a_reader)
    scripts(producer(postgres, 2)).script("p")
    assert "p_v1.t was published again" in postgres.tasks("c", "apply_access", code=1, **as_a_reader).err
    postgres.script("c", **as_a_reader)
    assert postgres.rows("select * from c_v1.t", "other_etl") == [(2,)]


def test_a_consumers_refs_are_as_under_plain_dbt_and_its_views_block_no_unused_column(either):
    def clients(columns):
        return {"models/crm_clients.sql": "{{ config(alias='clients') }} select " + columns}

    either.with_dbt(
        {
            **clients("1 as id, 'note'::varchar(10) as note, 7 as unused"),
            "models/both.sql": "select 2 as id, 'x' as note, 8 as unused union all select * from {{ ref('crm_clients') }}",
            "models/ids.sql": VIEW + "select clients.id from {{ ref('crm_clients') }}",
            PRODUCT: "dbt: {select: crm_clients}\noutputs: {p_v1: {tables: crm_clients}}",
            CONSUMER: "dbt: {select: [both, ids]}\noutputs: {c_v1: {tables: [both, ids]}}",
        }
    ).dpb("run")

    either.write(clients("3 as id, 'Oslo' as town, 'note'::varchar(20) as note")).dpb("run", "p")
    assert either.columns("p_v1.crm_clients") == ["id", "note", "town"]
    assert either.rows(f"select * from {built(either, 'ids')}") == [(1,)]

    either.edit("models/both.sql", "'x' as note, 8 as unused", "'Bern' as town, 'x' as note")
    either.dpb("run", "c")
    assert either.rows('select id, town, note from c_v1."both" order by 1') == [
        (2, "Bern", "x"),
        (3, "Oslo", "note"),
    ]
    assert either.rows("select * from c_v1.ids") == [(3,)]


@pytest.mark.parametrize("ended_by", ["idle_session_timeout", "an administrator"])
def test_a_run_keeps_its_lock_or_publishes_nothing(postgres, ended_by):
    postgres.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    postgres.python_table("p", "t", "select 1 as n from pg_advisory_xact_lock(7)")
    postgres.rows(f"alter database {postgres.name} set idle_session_timeout = '1s'")
    activity = f"select pid from pg_stat_activity where datname = '{postgres.name}'"
    with postgres.connect() as holder:
        holder.execute("begin; select pg_advisory_xact_lock(7)")
        run = postgres.start(sys.executable, "-m", "dpb", "run")
        until(lambda: postgres.rows(f"{activity} and wait_event_type = 'Lock'"))
        holders = f"{activity} and state = 'idle in transaction' and pid <> {holder.info.backend_pid}"
        if ended_by == "an administrator":
            assert postgres.rows(f"select pg_terminate_backend(min(pid)) from ({holders}) as holders") == [
                (True,)
            ]
        else:
            holder.execute("select pg_sleep(1.5)")
            assert len(postgres.rows(holders)) == 2
    errors = run.communicate(timeout=60)[1]
    if ended_by == "an administrator":
        assert "this run has lost its lock" in errors
    assert postgres.views("p_v1") == ([] if ended_by == "an administrator" else ["t"])


def test_a_run_that_loses_its_lock_while_it_copies_writes_nothing_to_the_next_runs_copy(postgres):
    postgres.rows("create schema p_private")
    waits = "create or replace view p_private.t as select 1 as n from pg_advisory_xact_lock(case when %s then 7 else 8 end)"
    postgres.rows(waits % "current_setting('application_name') = 'slow'")
    postgres.without_dbt(
        {
            PRODUCT: "outputs: {p_v1: {tables: t}}",
            "dataproducts/p/build.py": "def keep(): pass",
            "dataproducts/p/tables/t.yaml": "build: {entrypoint: 'build.py:keep'}",
        }
    ).dpb("generate", "--orchestrator", "local")
    postgres.tasks("p", "build_t", "apply_access")
    activity = "from pg_stat_activity where datname = current_database() and application_name = 'slow'"
    with ThreadPoolExecutor() as pool, postgres.connect() as holder:
        holder.execute("begin; select pg_advisory_xact_lock(7)")
        slow = pool.submit(postgres.tasks, "p", "apply_access", code=1, PGAPPNAME="slow")
        until(lambda: slow.done() or postgres.rows(f"select pid {activity} and wait_event_type = 'Lock'"))
        assert postgres.rows(f"select pg_terminate_backend(pid) {activity} and state ~ '^idle in'") == [
            (True,)
        ]
        postgres.tasks("p", "apply_access")
    assert "this run has lost its lock" in slow.result().err
    assert postgres.rows("select * from p_v1.t") == [(1,)]


def test_a_live_port_shows_no_pii_while_its_product_begins_to_read_an_input_unmasked(either):
    either.with_dbt(
        {
            "models/clients.sql": "select 'ann@example.com'::text as email",
            "models/clients.yml": "models: [{name: clients, columns: [{name: email, meta: {pii: true}}]}]",
            "models/letters.sql": VIEW + "select email from {{ ref('clients') }}",
            PRODUCT: "dbt: {select: clients}\noutputs: {p_v1: {tables: clients}}",
            CONSUMER: "dbt: {select: letters}\ninputs: [{port: p_v1, masked: true}]\n"
            "outputs: {c_v1: {tables: [{name: letters, commit: live}], readers: analyst}}",
        }
    ).dpb("run")
    either.edit(PRODUCT, "tables: clients", "tables: clients, pii_products: c")
    either.edit(CONSUMER, "inputs: [{port: p_v1, masked: true}]", "")
    either.edit("models/letters.sql", "select email", "select email, 1 + 'x' as broken")
    assert "dbt failed on 1 node" in either.dpb("run", code=1).err
    if either.warehouse == "postgres":
        assert either.seen_by("analyst", "c_v1.letters") == [(None,)]
    else:
        assert either.views("c_v1") == []
    either.edit("models/letters.sql", ", 1 + 'x' as broken", "")
    either.dpb("run")
    assert either.columns("c_v1.letters") == ["email"]
    assert either.warehouse == "postgres" or either.rows("from c_v1.letters") == [(None,)]


def test_a_publish_that_was_never_announced_is_announced_by_the_next_run(repo, airflow):
    repo.without_dbt({PRODUCT: "cache: true\noutputs: {p_v1: {tables: t}}"})
    repo.python_table("p", "t", "select 1 as id").edit(
        "dataproducts/p/build.py", "def select", "def same(): return 1\ndef select"
    )
    repo.edit("dataproducts/p/tables/t.yaml", '"needs"', '"fingerprint": "build.py:same", "needs"')
    repo.dpb("generate")
    unannounced = [{"dag": "p", "again": task} for task in ("build_t", "apply_access")]
    (*_, first, second), log = airflow.run(repo, *unannounced, "p", "p")
    assert (first["assets"], second["assets"]) == (["p_v1"], []), log[-3000:]
    assert repo.rows("select number from p_dpb._dpb_generations") == [(1,)]

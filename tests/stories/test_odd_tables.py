"""Tables that Postgres makes hard to copy: very many columns over time, its own names, and folded names."""

import json

import psycopg
import pytest

PRODUCT = "dataproducts/p/dataproduct.yaml"
WIDE = {
    "datapatchbay.yaml": "warehouse: postgres\norchestrator: local",
    "models/t.sql": "select * from {{ source('raw', 'wide') }}",
    "models/raw.yml": "sources: [{name: raw, tables: [{name: wide, columns: [{name: email, meta: {pii: true}}]}]}]",
    PRODUCT: """
        dbt: {select: t}
        outputs:
          p_v1: {tables: [{name: t, columns: [id, email]}], readers: analyst}
          wide_v1: {tables: t, readers: analyst}
    """,
}


def publish(postgres, run, columns):
    postgres.rows(
        "create schema if not exists raw; drop table if exists raw.wide; "
        f"create table raw.wide as select {run} as id, 'a@b.c' as email, {', '.join(columns)}"
    )
    postgres.script("p")


def shelves(postgres):
    return postgres.rows("select count(*) from pg_class where relname like '\\_copy\\_%'")[0][0]


def renamed(run):
    return [f"{run} as c{run}_{number}" for number in range(450)]


def retyped(run):
    return [f"{run}::{['int', 'bigint'][run % 2]} as c{number}" for number in range(900)]


@pytest.mark.parametrize(("columns", "runs"), [(renamed, 4), (retyped, 3)])
def test_a_table_publishes_however_many_columns_it_has_had(postgres, columns, runs):
    def check(run):
        assert postgres.seen_by("analyst", "mine.report") == [(run, None)]
        assert postgres.seen_by("analyst", "wide_v1.t")[0][:3] == (run, None, run)

    postgres.with_dbt(WIDE).dpb("generate")
    publish(postgres, 1, columns(1))
    postgres.rows("create schema mine; create view mine.report as select * from p_v1.t", "analyst")
    for run in range(2, runs + 1):
        publish(postgres, run, columns(run))
        check(run)
    assert shelves(postgres) == 2

    postgres.dpb("rollback", "p")
    assert postgres.seen_by("analyst", "mine.report") == [(runs - 1, None)]
    for run in (runs + 1, runs + 2):
        publish(postgres, run, ["0 as other"])
        assert postgres.seen_by("analyst", "mine.report") == [(run, None)]
    assert shelves(postgres) == 1


def test_a_full_shelf_stays_for_the_consumer_that_holds_it_and_gives_no_reader_an_empty_port(postgres):
    consumer = "dbt: {select: held}\ninputs: [{port: p_v1, masked: true}]"
    view = "{{ config(materialized='view') }} select id from {{ ref('t') }}"
    postgres.with_dbt(WIDE | {"dataproducts/q/dataproduct.yaml": consumer, "models/held.sql": view})
    postgres.dpb("generate")
    publish(postgres, 1, ["1 as a"])
    postgres.script("q")
    added = ", ".join(f"add gone{number} int" for number in range(1596))
    dropped = ", ".join(f"drop gone{number}" for number in range(1596))
    postgres.rows(f"alter table p_dpb._copy_t {added}; alter table p_dpb._copy_t {dropped}")

    with postgres.connect("analyst") as early:
        early.execute("begin isolation level repeatable read; select 1")
        publish(postgres, 2, ["1 as a", "2 as b"])
        with pytest.raises(psycopg.Error, match="the port has moved since this transaction began"):
            early.execute("select * from p_v1.t")
    publish(postgres, 3, ["1 as a", "2 as b"])
    assert postgres.seen_by("analyst", "wide_v1.t") == [(3, None, 1, 2)]
    assert (postgres.rows("select * from analytics.held"), shelves(postgres)) == ([(1,)], 2)


def test_a_view_may_have_the_names_of_postgres_own_columns(postgres):
    names = ["xmin", "xmax", "cmin", "cmax", "tableoid", "_dpb_slot", "slot", "table_name", "is_current"]
    items = ", ".join(f"n as {name}" for name in names)
    rows = f"select {items}, 'a@b.c' as ctid from generate_series(1, 2) as n"
    columns = [{"name": "xmin", "data_tests": ["unique"]}, {"name": "ctid", "meta": {"pii": True}}]
    postgres.with_dbt(
        {
            "models/box.sql": "{{ config(materialized='view') }}" + rows,
            "models/schema.yml": json.dumps({"models": [{"name": "box", "columns": columns}]}),
            "models/sized.sql": "select sum(xmax) as total from {{ ref('box') }}",
            "dataproducts/p/tables/box.yaml": "columns: [{name: cmin, rules: [unique]}]",
            PRODUCT: """
                dbt: {select: box}
                outputs:
                  p_v1: {tables: box, pii_readers: support}
                  few_v1: {tables: [{name: box, rows: {analyst: xmin = 2 and _dpb_slot = 2}}], readers: analyst}
            """,
            "dataproducts/q/dataproduct.yaml": """
                dbt: {select: sized}
                inputs: [{port: p_v1, masked: true}]
                outputs: {q_v1: {tables: sized}}
            """,
        }
    )
    postgres.dpb("generate", "--orchestrator", "local")
    for _ in range(2):
        postgres.script("p")
        postgres.script("q")
        assert postgres.columns("p_v1.box") == [*names, "ctid"]
        assert postgres.seen_by("support", "p_v1.box") == [(*[n] * len(names), "a@b.c") for n in (1, 2)]
        assert postgres.seen_by("analyst", "few_v1.box") == [(*[2] * len(names), None)]
        assert postgres.rows("select * from q_v1.sized") == [(3,)]


def test_a_project_that_quotes_no_name_is_published(either):
    incremental = "{{ config(materialized='incremental', unique_key='id', alias='Grown', schema='Extra') }}"
    either.with_dbt(
        {
            "dbt_project.yml": """
                name: shop
                profile: shop
                quoting: {database: false, schema: false, identifier: false}
                models: {+materialized: table}
            """,
            "seeds/Towns.csv": "id,town\n1,Oslo\n",
            "models/Big.sql": """
                select id, email, town from {{ source('Raw', 'People') }} join {{ ref('Towns') }} using (id)
            """,
            "models/Growing.sql": incremental + "select Big.id, email from {{ ref('Big') }}",
            "models/Below.sql": """
                select Big.id, town from {{ ref('Big') }} join {{ ref('Growing') }} on Grown.id = Big.id
            """,
            "snapshots/Past.sql": """
                {% snapshot Past %}
                {{ config(target_schema='Snaps', unique_key='id', strategy='check', check_cols='all') }}
                select * from {{ ref('Big') }}
                {% endsnapshot %}
            """,
            "tests/of_input.sql": """
                {{ config(severity='warn') }}
                select Big.* from {{ ref('Big') }} join {{ ref('Below') }} using (id)
            """,
            "models/schema.yml": """
                sources:
                  - name: Raw
                    quoting: {database: false, schema: false, identifier: false}
                    tables: [{name: People, columns: [{name: email, meta: {pii: true}}]}]
                models: [{name: Big, columns: [{name: id, data_tests: [unique]}]}]
            """,
            PRODUCT: "dbt: {select: Towns Big Growing Past}\noutputs: {p_v1: {tables: [Towns, Big, Growing, Past]}}",
            "dataproducts/q/dataproduct.yaml": """
                dbt: {select: Below}
                inputs: [{port: p_v1, masked: true}]
                outputs: {q_v1: {tables: Below}}
            """,
        }
    )
    either.rows("create schema raw; create table raw.people as select 1 as id, 'a@b.c' as email")
    either.dpb("generate", "--orchestrator", "local")
    for _ in range(2):
        either.script("p")
        either.script("q")
        assert either.rows('select * from p_v1."Big"') == [(1, None, "Oslo")]
        assert either.rows('select * from p_v1."Growing"') == [(1, None)]
        assert either.rows('select id, email from p_v1."Past"') == [(1, None)]
        assert either.rows('select * from q_v1."Below"') == [(1, "Oslo")]
    [failure] = either.dpb("failures", "--json").json
    assert failure["sample"] == [{"id": 1, "email": None, "town": "Oslo"}]

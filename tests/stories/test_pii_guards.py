"""What tracing assumed is held against what dbt and the warehouse have when a task runs."""

import json
import re

import pytest

PEOPLE = "{{ source('raw', 'people') }}"
INCREMENTAL = "{{ config(materialized='incremental', on_schema_change='append_new_columns') }}"
SNAPSHOT = """
    {%% snapshot snap %%}
    {{ config(target_schema='snaps', unique_key='id', strategy='check', check_cols=['town']) }}
    select %s from {{ source('raw', 'people') }}
    {%% endsnapshot %%}
"""
EMAIL = "ann@example.com"


def sources(marked="email"):
    table = {"name": "people", "columns": [{"name": marked, "meta": {"pii": True}}]}
    return {"models/sources.yml": json.dumps({"sources": [{"name": "raw", "tables": [table]}]})}


def product(name, tables, published=None, **port):
    outputs = {f"{name}_v1": {"tables": published or tables, **port}}
    content = {"dbt": {"select": tables}, "outputs": outputs}
    return {f"dataproducts/{name}/dataproduct.yaml": json.dumps(content)}


def with_people(repo):
    repo.rows(
        f"create schema raw; create table raw.people as select 1 as id, '{EMAIL}' as email, 'Gouda' as town"
    )
    return repo.with_dbt(sources(), f"warehouse: {repo.warehouse}\norchestrator: local")


@pytest.fixture
def shop(either):
    return with_people(either)


def values(repo, column, view):
    return {value for (value,) in repo.rows(f"select {column} from {view}")}


def test_a_mask_stays_with_the_rows_that_it_covered(shop):
    shop.write(
        {
            "models/hist.sql": f"{INCREMENTAL} select id, email as contact, town from {PEOPLE}",
            "models/renamed.sql": "select id, 'dear ' || contact as reach, town from {{ ref('hist') }}",
            "models/whole.sql": "select * from {{ ref('hist') }}",
            "models/letters.sql": "select contact as address, town from {{ ref('whole') }}",
            "snapshots/snap.sql": SNAPSHOT % "id, email as contact, town",
            **product(
                "crm",
                ["hist", "renamed", "whole", "snap"],
                ["renamed", "whole", "snap", "py"],
                pii_products="ads",
            ),
            **product("ads", ["letters"]),
        }
    )
    shop.python_table("crm", "py", "select contact, town from {hist}", needs=["hist"]).dpb("run")
    masked = {
        "crm_v1.renamed": "reach",
        "crm_v1.whole": "contact",
        "crm_v1.py": "contact",
        "ads_v1.letters": "address",
    }

    shop.edit("models/hist.sql", "email as contact", "'gone' as contact")
    shop.write({"snapshots/snap.sql": SNAPSHOT % "id, town"})
    assert "hist may hold PII from earlier builds in contact" in shop.dpb("run").err
    for view, column in {**masked, "crm_v1.snap": "contact"}.items():
        assert shop.rows(f"select distinct {column}, town from {view}") == [(None, "Gouda")], view

    shop.edit("models/renamed.sql", "as reach", "as greeting")
    refusal = shop.dpb("run", code=1).err
    assert "Write `columns: [{name: contact, pii: true}]` in tables/hist.yaml" in refusal
    shop.write({"dataproducts/crm/tables/hist.yaml": "columns: [{name: contact, pii: true}]"}).dpb(
        "run", "crm"
    )
    assert values(shop, "greeting", "crm_v1.renamed") == {None}

    shop.write({"dataproducts/crm/tables/hist.yaml": "columns: []"}).dpb("run", "--full-refresh")
    assert values(shop, "greeting", "crm_v1.renamed") == {"dear gone"}
    assert values(shop, "address", "ads_v1.letters") == {"gone"}
    assert values(shop, "contact", "crm_v1.snap") == {None}

    shop.write({"dataproducts/crm/tables/snap.yaml": "columns: [{name: contact, pii: false}]"}).dpb(
        "run", "crm"
    )
    assert values(shop, "contact", "crm_v1.snap") == {EMAIL}


def test_a_mask_outlives_a_failed_run_a_new_product_and_a_new_materialization(shop):
    models = {
        "was_table": f"select id, email as contact from {PEOPLE}",
        "was_view": f"{{{{ config(materialized='view') }}}} select id, email as contact from {PEOPLE}",
        "dropped": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
        "moved": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
        "older": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
        "now_table": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
        "failed": f"{INCREMENTAL} select id, town as contact from {PEOPLE}",
    }
    shop.write({f"models/{name}.sql": sql for name, sql in models.items()} | product("crm", list(models)))
    shop.dpb("run")
    late_failure = "{{ config(post_hook=after_commit('select 1 from nowhere')) }}"
    shop.write({"models/failed.sql": late_failure + models["moved"]}).dpb("run", code=1)
    shop.rows("delete from crm_dpb._dpb_pii where table_name = 'older'")  # as the first release left it
    shop.rows(f"drop table {shop.output.get('schema', 'main')}.dropped")

    gone = f"select id, 'gone' as contact from {PEOPLE}"
    shop.write({f"models/{name}.sql": f"{INCREMENTAL} {gone}" for name in models})
    shop.write({"models/now_table.sql": gone} | product("crm", sorted(models.keys() - {"moved"})))
    shop.write(product("ads", ["moved"])).dpb("run")
    for view in ("crm_v1.was_table", "crm_v1.older", "crm_v1.failed", "ads_v1.moved"):
        assert values(shop, "contact", view) == {None}, view
    for view in ("crm_v1.was_view", "crm_v1.dropped", "crm_v1.now_table"):
        assert values(shop, "contact", view) == {"gone"}, view


def test_clearing_the_marks_behind_a_column_unmasks_its_rows_and_removing_them_does_not(repo):
    shop = with_people(repo)
    newer = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    sql = f"{INCREMENTAL} select id, email as contact, email || town as both_kinds from {PEOPLE} {newer}"
    marks = "sources: [{name: raw, tables: [{name: people, columns: [{name: email, meta: {pii: %s}}, %s]}]}]"
    shop.write({"models/hist.sql": sql} | product("crm", ["hist"]))
    shop.write({"models/sources.yml": marks % ("true", "{name: town, meta: {pii: true}}")}).dpb("run")
    shop.write({"models/sources.yml": marks % ("false", "{name: town}")}).dpb("run")
    assert shop.rows("select contact, both_kinds from crm_v1.hist") == [(EMAIL, None)]

    shop.write({"models/hist.sql": f"{INCREMENTAL} select id, both_kinds as contact from {{{{ this }}}}"})
    assert (
        "hist reads hist, which may hold PII from earlier builds in both_kinds" in shop.dpb("run", code=1).err
    )


def test_a_model_that_reads_a_column_which_left_its_parents_sql_is_refused(repo):
    shop = with_people(repo)
    shop.write({"snapshots/snap.sql": SNAPSHOT % "id, email, town"} | product("crm", ["snap"])).dpb("run")
    shop.write(
        {
            "snapshots/snap.sql": SNAPSHOT % "id, town",
            "models/letters.sql": "select email as address from {{ ref('snap') }}",
            **product("crm", ["snap", "letters"]),
        }
    )
    assert "Write `columns: [{name: email, pii: true}]` in tables/snap.yaml" in shop.dpb("run", code=1).err


def test_a_table_that_the_cache_keeps_is_checked_too(repo):
    shop = with_people(repo)
    shop.write({"datapatchbay.yaml": "warehouse: duckdb\ncache: true"})
    shop.write({"models/everyone.sql": f"{{{{ config(materialized='view') }}}} select * from {PEOPLE}"})
    shop.write(product("crm", ["everyone"])).dpb("run")
    assert "kept 1 table" in shop.dpb("run", "crm").err
    shop.rows("alter table raw.people rename column email to email_address")
    assert "raw.people has no column email" in shop.dpb("run", "crm", code=1).err


def test_dpb_publish_masks_old_rows_in_every_product(repo):
    shop = with_people(repo)
    shop.write(
        {
            "models/hist.sql": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
            "models/letters.sql": "select contact as address from {{ ref('hist') }}",
            **product("crm", ["hist"], pii_products="ads"),
            **product("ads", ["letters"]),
        }
    )
    for contact in ("email", "'gone'"):
        shop.edit("models/hist.sql", "email as", f"{contact} as")
        shop.dpb("generate")
        shop.call("dbt", "build")
        shop.dpb("publish")
        assert values(shop, "contact", "crm_v1.hist") == values(shop, "address", "ads_v1.letters") == {None}


def test_rows_of_code_that_only_the_manifest_shows_are_not_published_once_it_is_undone(repo):
    """The model is edited after the task has compared the files, and before dbt reads it."""
    shop = with_people(repo)
    shop.write(
        {
            "models/hist.sql": f"{INCREMENTAL} select id, town as note from {PEOPLE}",
            "deploying_dbt": '#!/bin/sh\n[ -z "$DEPLOY" ] || sed -i s/town/email/ "$DEPLOY"\nexec dbt "$@"\n',
            "datapatchbay.yaml": "warehouse: duckdb\norchestrator: local\n"
            "dbt: {executable: ./deploying_dbt, shortcuts: false}",
            **product("crm", ["hist"]),
        }
    )
    (shop.root / "deploying_dbt").chmod(0o755)
    shop.dpb("generate")
    assert "run dpb generate" in shop.script("crm", code=1, DEPLOY=str(shop.root / "models/hist.sql")).err

    shop.edit("models/hist.sql", "email as note", "town as note")
    refusal = shop.script("crm", code=1).err
    assert "hist has rows that may hold PII in any column: when they were written, hist was edited" in refusal
    review = re.search(r"`(pii_reviewed: .*?)`", refusal)[1]
    shop.write({"dataproducts/crm/tables/hist.yaml": f"{review}\ncolumns: [{{name: note, pii: true}}]"})
    shop.dpb("run")
    assert values(shop, "note", "crm_v1.hist") == {None}


def test_an_edit_with_no_generate_writes_no_rows_even_with_no_path_to_a_port(repo):
    shop = with_people(repo)
    models = {
        "models/hist.sql": f"{INCREMENTAL} select id, town as note from {PEOPLE}",
        "models/days.sql": "select 1 as day",
    }
    shop.write(models | product("crm", ["hist", "days"], ["days"])).dpb("generate")
    shop.edit("models/hist.sql", "town as note", "email as note")
    assert "run dpb generate" in shop.script("crm", code=1).err

    shop.write(models | product("crm", ["hist", "days"])).dpb("run")
    assert values(shop, "note", "crm_v1.hist") == {"Gouda"}


def test_rows_that_an_untraced_var_wrote_are_refused_once_they_have_a_path_to_a_port(repo):
    shop = with_people(repo)
    models = {
        "models/hist.sql": f"{INCREMENTAL} select id, {{{{ var('label', 'town') }}}} as note from {PEOPLE}",
        "models/days.sql": "select 1 as day",
    }
    shop.write(models | product("crm", ["hist", "days"], ["days"])).dpb("generate")
    shop.script("crm", "--vars", '{"label": "email"}')

    refusal = shop.write(product("crm", ["hist", "days"])).dpb("run", code=1).err
    assert "when they were written, the var label has another value" in refusal


def test_a_var_cannot_make_a_snapshots_key_of_pii(repo):
    snapshot = (SNAPSHOT % "id, email, town").replace("'id'", "var('key', 'id')")
    shop = with_people(repo).write({"snapshots/snap.sql": snapshot} | product("crm", ["snap"]))
    shop.dpb("generate")
    assert "run dpb generate" in shop.script("crm", "--vars", '{"key": "email"}', code=1).err
    assert shop.views("crm_v1") == []


def test_a_marked_column_that_the_loader_renamed_stops_the_publish(shop):
    shop.write({"models/everyone.sql": f"select * from {PEOPLE}"} | product("crm", ["everyone"]))
    shop.rows("alter table raw.people rename column email to email_address")
    refusal = shop.dpb("run", code=1).err
    assert "raw.people has no column email, which models/sources.yml marks as PII" in refusal
    assert shop.views("crm_v1") == []

    shop.write(sources("email_address")).dpb("run")
    assert shop.rows("select * from crm_v1.everyone") == [(1, None, "Gouda")]


def test_a_mark_on_what_dpb_cannot_read_is_checked_in_the_tables_below(repo):
    shop = with_people(repo)
    mark = "{name: %s, columns: [{name: phone, meta: {pii: true}}]}"
    files = {"name": "files", "tables": [{"name": "calls", "columns": [{"name": "caller", "tags": ["pii"]}]}]}
    files["tables"][0]["meta"] = {"external_location": "(select * from far.calls)"}
    profiles = json.loads(shop.read("profiles.yml"))
    profiles["shop"]["outputs"]["dev"]["attach"] = [{"path": ":memory:", "alias": "far"}]
    shop.write(
        {
            "profiles.yml": json.dumps(profiles),
            "models/files.yml": json.dumps({"sources": [files]}),
            "models/calls.sql": "{{ config(pre_hook=before_begin('create table far.calls as select 1 as number')) }}"
            "select * from {{ source('files', 'calls') }}",
            "models/inlined.sql": f"{{{{ config(materialized='ephemeral') }}}} select * from {PEOPLE}",
            "models/inlined.yml": f"models: [{mark % 'inlined'}]",
            "models/everyone.sql": "select * from {{ ref('inlined') }}",
            **product("crm", ["calls", "everyone"]),
        }
    )
    refusal = shop.dpb("run", code=1).err
    assert "files.calls has no column caller, which models/files.yml marks as PII" in refusal
    assert "inlined has no column phone, which models/inlined.yml marks as PII" in refusal


def test_pii_is_matched_by_position_only_in_the_order_that_was_traced(shop):
    union = "select 2 as id, %s'x' as email union all select * from {{ ref('clients') }}"
    shop.write(
        {
            "models/clients.sql": f"{INCREMENTAL} select id, email from {PEOPLE}",
            "models/both_kinds.sql": union % "",
            **product("crm", ["clients", "both_kinds"], ["both_kinds"]),
        }
    ).dpb("run")
    shop.edit("models/clients.sql", "id, email", "id, town, email")
    refusal = shop.write({"models/both_kinds.sql": union % "'y' as town, "}).dpb("run", code=1).err
    assert (
        "both_kinds matches PII by position with the columns of clients, but the table has (id, email, town) "
        "where its SQL has (id, town, email). List the columns in both_kinds"
    ) in refusal
    assert EMAIL not in str(shop.rows("select * from crm_v1.both_kinds"))

    shop.edit("models/both_kinds.sql", "*", "id, town, email")
    shop.dpb("run")
    assert set(shop.rows("select town, email from crm_v1.both_kinds")) == {
        ("Gouda", None),
        (None, None),
        ("y", None),
    }


LABELLED = f"""
    {INCREMENTAL}
    select id * {{{{ var('rate', 1) }}}} as id, {{{{ var('label', 'town') }}}} as label from {PEOPLE}
    where date '2025-01-01' > '{{{{ var("since", "2020-01-01") }}}}'
"""


def test_a_var_that_would_move_pii_is_traced_or_stops_the_task(shop):
    shop.write({"models/labelled.sql": LABELLED} | product("crm", ["labelled"])).dpb("generate")
    refusal = "the var label has another value than PII was traced with, and may move PII in labelled"
    assert refusal in shop.script("crm", "--vars", "{label: email}", code=1).err
    shop.script("crm", "--vars", "{rate: 7, since: 2021-02-03}")
    assert shop.rows("select * from crm_v1.labelled") == [(7, "Gouda")]
    shop.dpb("run", "--vars", "{label: email}")
    assert values(shop, "label", "crm_v1.labelled") == {None}

    shop.write(
        {
            "datapatchbay.yaml": shop.read("datapatchbay.yaml")
            + "\ndbt: {templated_vars: {label: '{{ env_var(\"L\") }}'}}"
        }
    )
    shop.dpb("generate")
    assert refusal in shop.script("crm", code=1, L="email").err


@pytest.mark.plain_dbt
def test_a_var_in_the_vars_file_of_a_newer_dbt_counts(repo, newest_dbt):
    shop = with_people(repo)
    shop.write({"datapatchbay.yaml": f"{shop.read('datapatchbay.yaml')}\ndbt: {{executable: {newest_dbt}}}"})
    shop.write({"models/labelled.sql": LABELLED.replace(INCREMENTAL, "")} | product("crm", ["labelled"])).dpb(
        "generate"
    )
    shop.write({"vars.yml": "vars: {label: email}"})
    assert "run dpb generate: vars.yml is new" in shop.script("crm", code=1).err
    shop.dpb("run")
    assert values(shop, "label", "crm_v1.labelled") == {None}

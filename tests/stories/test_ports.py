"""Publishing, seen from a port."""

import shutil

import duckdb
import pytest

PRODUCT = "dataproducts/crm/dataproduct.yaml"
PII = "columns: [id, {name: email, pii: true}, land]"


def people(repo, row="1 as id, 'a@example.com' as email, 'NL' as land", rest=PII):
    return repo.python_table("crm", "people", f"select {row}", rest)


def port(repo, tables):
    return repo.write({PRODUCT: f"outputs: {{crm_v1: {{tables: {tables}}}}}"})


@pytest.fixture
def crm(either):
    return port(people(either.without_dbt({})), "people")


def test_a_view_is_masked_narrowed_and_renamed(crm):
    port(
        crm,
        "[people, {name: people, as: short, columns: [{name: email, as: contact}, {name: land, as: country}]}]",
    )
    people(crm, "1 as id, 'a@example.com' as \"EMAIL\", 'NL' as land, 'x' as undeclared").dpb("run")
    assert crm.rows("select * from crm_v1.people") == [(1, None, "NL")]
    assert crm.rows("select contact, country, pg_typeof(contact) = pg_typeof(country) from crm_v1.short") == [
        (None, "NL", True)
    ]


def test_a_renamed_copy_of_a_duckdb_file_still_has_its_ports(repo):
    port(people(repo.without_dbt({})), "people").dpb("run")
    shutil.copy(repo.database, repo.root / "renamed.duckdb")
    with duckdb.connect(repo.root / "renamed.duckdb") as copy:
        assert copy.execute("from crm_v1.people").fetchall() == [(1, None, "NL")]


def test_marks_hold_in_any_alphabet_and_on_tables_outside_the_port(crm):
    marks = "columns: [{name: İSİM, pii: true}, {name: ΑΡΙΘΜΟΣ, pii: true}, {name: Émail, pii: true}]"
    crm.python_table("crm", "raw", 'select 1 as "İSİM", 2 as "ΑΡΙΘΜΟΣ", 3 as "Émail", 4 as id', marks)
    crm.python_table("crm", "people", "select * from {raw}", needs=["raw"]).dpb("run")
    assert crm.rows("select * from crm_v1.people") == [(None, None, None, 4)]


def test_a_failed_audit_leaves_the_copy_but_not_a_live_view(crm):
    port(crm, "[people, {name: people, as: now, commit: live}]").dpb("run")
    crm.rows("create view dashboard as select id from crm_v1.people")
    crm.rows("update crm_private.people set id = 2")
    crm.write({"dataproducts/crm/build.py": "def select(sql): pass"})
    crm.edit("dataproducts/crm/tables/people.yaml", "columns:", "rules: [{row_count: 2}]\ncolumns:")
    crm.dpb("run", code=1)
    assert crm.rows("select * from dashboard, crm_v1.now") == [(1, 2, None, "NL")]

    crm.edit("dataproducts/crm/tables/people.yaml", "row_count: 2", "row_count: 1")
    port(crm, "[{name: people, commit: live}, {name: people, as: now}]").dpb("run")
    crm.rows("update crm_private.people set id = 3")
    assert crm.rows("select * from dashboard, crm_v1.now") == [(3, 2, None, "NL")]


def test_new_columns_are_appended_and_views_no_longer_declared_are_dropped(crm):
    port(people(crm, "1 as id, 2 as b", ""), "[people, {name: people, as: old}]").dpb("run")
    crm.rows("create table crm_v1.notes as select 1 as id")
    port(people(crm, "0 as a, 2 as b, 1 as id", ""), "people").dpb("run")
    assert crm.columns("crm_v1.people") == ["id", "b", "a"]
    assert crm.views("crm_v1") == ["notes", "people"]
    assert "crm_v1__old" not in crm.views("crm_dpb")


def test_a_change_that_would_break_a_readers_view_publishes_only_the_new_masks(crm):
    crm.dpb("run")
    crm.rows("create view dashboard as select land from crm_v1.people")
    people(crm, "2 as id, 'b' as email", "columns: [{name: id, pii: true}, email]")
    errors = crm.dpb("run", code=1).err
    assert ".dashboard " in errors
    assert "Change or drop it first" in errors
    assert crm.rows("select * from crm_v1.people") == [(None, None, "NL")]


def test_a_new_type_cannot_break_a_view_on_a_readers_view(crm):
    crm.dpb("run")
    crm.rows(
        "create view base as select * from crm_v1.people; create view top as select id + 1 as next from base"
    )
    people(crm, "'x' as id, 'b' as email, 'NO' as land").dpb("run", code=1)
    assert crm.rows("select * from top") == [(2,)]
    crm.rows("drop view top; drop view base")
    crm.dpb("run")
    assert crm.rows("select * from crm_v1.people") == [("x", None, "NO")]


def test_an_object_in_the_way_is_an_error_and_nothing_is_published(crm):
    crm.rows("create schema crm_v1; create view crm_v1.people as select 'mine' as whose")
    errors = port(crm, "[{name: people, as: first}, people]").dpb("run", code=1).err
    assert "crm_v1.people is in the way: dpb did not make it" in errors
    assert crm.rows("select * from crm_v1.people") == [("mine",)]
    assert crm.views("crm_v1") == ["people"]


def test_a_listed_column_that_the_table_lacks_is_named(crm):
    port(people(crm, rest=""), "[{name: people, columns: [id, nope]}]")
    assert "people has no column nope, which the view crm_v1.people lists" in crm.dpb("run", code=1).err


def test_access_only_masks_at_once_and_builds_nothing(crm):
    port(crm, "[{name: people, columns: [id, email, {name: land, as: country}]}]").dpb("run")
    port(crm, "[{name: people, columns: [id]}]")
    people(crm, "nope", "columns: [id, email, {name: land, pii: true}]").dpb("run", "--access-only")
    assert crm.rows("select * from crm_v1.people") == [(1, None, None)]


def test_only_pii_products_read_the_published_pii(crm):
    crm.write({PRODUCT: "outputs: {crm_v1: {tables: people, pii_products: trusted}}"})
    for name in ("trusted", "other"):
        text = f"inputs: [{{port: crm_v1}}]\noutputs: {{{name}_v1: {{tables: seen}}}}"
        crm.write({f"dataproducts/{name}/dataproduct.yaml": text})
        crm.python_table(name, "seen", "select email, length(email) as size from {crm_v1__people}")
    crm.dpb("run")
    assert crm.rows("select * from trusted_v1.seen") == [(None, 13)]
    assert crm.rows("select * from other_v1.seen") == [(None, None)]


def test_a_consumer_stops_at_a_mark_that_its_file_does_not_know(crm):
    crm.write({PRODUCT: "outputs: {crm_v1: {tables: people, pii_products: c}}"})
    crm.write({"dataproducts/c/dataproduct.yaml": "inputs: [{port: crm_v1}]\noutputs: {c_v1: {tables: t}}"})
    crm.python_table("c", "t", "select * from {crm_v1__people}").dpb("generate", "--orchestrator", "local")
    deployed = {name: crm.read(name) for name in ["dataproducts/crm/tables/people.yaml"]}
    people(crm, rest="columns: [id, {name: land, pii: true}]").dpb("run", "crm")
    crm.write(deployed)  # the consumer's worker has yet to get the new commit
    assert "crm_v1.people has a new PII mark, on land; run dpb generate" in crm.script("c", code=1).err


def test_records_of_a_newer_format_are_left_alone(crm):
    crm.dpb("run")
    crm.rows("update crm_dpb._dpb_builds set format_version = 99")
    assert "written by a newer dpb" in crm.dpb("run", code=1).err


def test_a_repeated_column_is_masked_whatever_number_duckdb_gives_it(repo):
    repo.rows("create schema raw; create table raw.shops as select 1 as phone, 2 as phone_1")
    repo.with_dbt(
        {
            "models/people.sql": "select 'secret' as phone",
            "models/m.sql": "select shops.*, people.phone from {{ source('raw', 'shops') }} as shops, {{ ref('people') }} as people",
            "models/schema.yml": "sources: [{name: raw, tables: [{name: shops}]}]",
            "dataproducts/crm/tables/people.yaml": "columns: [{name: phone, pii: true}]",
            PRODUCT: "dbt: {select: +m}\noutputs: {crm_v1: {tables: m}}",
        }
    ).dpb("run")
    assert "secret" in repo.rows("from m")[0]
    assert "secret" not in repo.rows("from crm_v1.m")[0]

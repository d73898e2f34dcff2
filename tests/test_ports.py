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
def crm(repo):
    return port(people(repo.without_dbt({})), "people")


def test_a_view_is_masked_narrowed_and_renamed(crm):
    port(
        crm,
        "[people, {name: people, as: short, columns: [{name: email, as: contact}, {name: land, as: country}]}]",
    )
    people(crm, "1 as id, 'a@example.com' as \"EMAIL\", 'NL' as land, 'x' as undeclared").dpb("run")
    assert crm.rows("from crm_v1.people") == [(1, None, "NL")]
    assert crm.rows("select contact, typeof(contact), country from crm_v1.short") == [(None, "VARCHAR", "NL")]

    shutil.copy(crm.database, crm.root / "renamed.duckdb")
    with duckdb.connect(crm.root / "renamed.duckdb") as copy:
        assert copy.execute("from crm_v1.people").fetchall() == [(1, None, "NL")]


def test_a_failed_audit_leaves_the_copy_but_not_a_live_view(crm):
    port(crm, "[people, {name: people, as: now, commit: live}]").dpb("run")
    crm.rows("create view dashboard as select id from crm_v1.people")
    people(crm, "2 as id, 'b' as email, 'NO' as land", PII + "\nrules: [{row_count: 2}]").dpb("run", code=1)
    assert crm.rows("from dashboard") == [(1,)]
    assert crm.rows("from crm_v1.now") == [(2, None, "NO")]

    port(crm, "[{name: people, commit: live}, {name: people, as: now}]")
    people(crm, "3 as id, 'c' as email, 'DE' as land").dpb("run")
    assert crm.rows("select * from dashboard, crm_v1.now") == [(3, 3, None, "DE")]


def test_new_columns_are_appended_and_views_no_longer_declared_are_dropped(crm):
    port(people(crm, "1 as id, 2 as b", ""), "[people, {name: people, as: old}]").dpb("run")
    crm.rows("create table crm_v1.notes as select 1")
    port(people(crm, "0 as a, 2 as b, 1 as id", ""), "people").dpb("run")
    assert crm.columns("crm_v1.people") == ["id", "b", "a"]
    assert crm.views("crm_v1") == ["notes", "people"]
    assert "crm_v1__old" not in crm.views("crm_dpb")


def test_a_change_that_would_break_a_readers_view_publishes_only_the_new_masks(crm):
    crm.dpb("run")
    crm.rows("create view dashboard as select land from crm_v1.people")
    people(crm, "2 as id, 'b' as email", "columns: [{name: id, pii: true}, email]")
    assert "the view main.dashboard would break" in crm.dpb("run", code=1).err.replace("shop.", "")
    assert crm.rows("from crm_v1.people") == [(None, None, "NL")]


def test_an_object_in_the_way_is_an_error_and_nothing_is_published(crm):
    crm.rows("create schema crm_v1; create view crm_v1.people as select 'mine'")
    errors = port(crm, "[{name: people, as: first}, people]").dpb("run", code=1).err
    assert "crm_v1.people is in the way: dpb did not make it" in errors
    assert crm.rows("from crm_v1.people") == [("mine",)]
    assert crm.views("crm_v1") == ["people"]


def test_a_listed_column_that_the_table_lacks_is_named(crm):
    port(people(crm, rest=""), "[{name: people, columns: [id, nope]}]")
    assert "people has no column nope, which the view crm_v1.people lists" in crm.dpb("run", code=1).err


def test_access_only_masks_at_once_and_builds_nothing(crm):
    port(crm, "[{name: people, columns: [id, email, {name: land, as: country}]}]").dpb("run")
    people(crm, "nope", "columns: [id, email, {name: land, pii: true}]").dpb("run", "--access-only")
    assert crm.rows("from crm_v1.people") == [(1, None, None)]


def test_only_pii_products_read_the_published_pii(crm):
    crm.write({PRODUCT: "outputs: {crm_v1: {tables: people, pii_products: trusted}}"})
    for name in ("trusted", "other"):
        text = f"inputs: [{{port: crm_v1}}]\noutputs: {{{name}_v1: {{tables: seen}}}}"
        crm.write({f"dataproducts/{name}/dataproduct.yaml": text})
        crm.python_table(name, "seen", "select email, length(email) as size from {crm_v1__people}")
    crm.dpb("run")
    assert crm.rows("select * from trusted_v1.seen") == [(None, 13)]
    assert crm.rows("select * from other_v1.seen") == [(None, None)]


def test_records_of_a_newer_format_are_left_alone(crm):
    crm.dpb("run")
    crm.rows("update crm_dpb._dpb_builds set format_version = 99")
    assert "written by a newer dpb" in crm.dpb("run", code=1).err

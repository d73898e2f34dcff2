"""What others do to dpb's objects on Postgres, and how the next run mends it."""

import subprocess

from tests.support.postgres_server import server_programs

PRODUCT = "dataproducts/p/dataproduct.yaml"


def restore_with_no_comments(repo):
    dump = repo.root.parent / "dump"
    for program, *arguments in (
        ("pg_dump", "--format=custom", f"--file={dump}"),
        ("pg_restore", "--clean", "--create", "--no-comments", dump),
    ):
        url = repo.url_of("admin")
        database = url if program == "pg_dump" else url.replace(repo.name, "postgres")
        subprocess.run([server_programs() / program, f"--dbname={database}", *arguments], check=True)


def test_a_database_that_is_restored_with_no_comments_is_still_dpbs(postgres):
    postgres.with_dbt(
        {
            "models/people.sql": "select {{ var('n', 1) }} as id, 'ann@example.com' as email",
            "models/people.yml": "models: [{name: people, columns: [{name: email, meta: {pii: true}}]}]",
            "models/report.sql": "{{ config(materialized='view') }} select id from {{ ref('people') }}",
            PRODUCT: "dbt: {select: people}\noutputs: {p_v1: {tables: people, readers: [analyst, stranger]}}",
            "dataproducts/c/dataproduct.yaml": "dbt: {select: report}\ninputs: [{port: p_v1, masked: true}]",
        }
    ).dpb("run")
    postgres.rows("create schema bi; create view bi.board as select * from p_v1.people", "analyst")
    restore_with_no_comments(postgres)
    assert postgres.rows("select obj_description('p_v1.people'::regclass)") == [(None,)]

    assert "To write them again, run p" in postgres.dpb("run", "c", code=1).err
    postgres.edit(PRODUCT, ", stranger", "")
    postgres.dpb("run", "p", "--access-only")
    assert postgres.seen_by("stranger", "p_v1.people") is None
    postgres.dpb("run", "c")

    for number in (2, 3):
        postgres.dpb("run", "--vars", f"{{n: {number}}}")
    assert postgres.seen_by("analyst", "bi.board") == [(3, None)]
    assert postgres.rows("select * from analytics.report") == [(3,)]
    assert postgres.rows("select number from p_dpb._dpb_generations order by 1") == [(2,), (3,)]

    restore_with_no_comments(postgres)
    postgres.rows("drop view bi.board", "analyst")
    postgres.call("rm", "-r", "dataproducts/p", "dataproducts/c")
    postgres.dpb("prune", "--yes")
    assert postgres.views("p_v1") + postgres.views("p_dpb") + postgres.views("c_dpb") == []


def test_a_view_that_someone_put_in_the_place_of_a_ports_is_not_dpbs(postgres):
    postgres.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    postgres.python_table("p", "t", "select 1 as id").dpb("run")
    postgres.rows("comment on view p_v1.t is 'Ask the data team.'")
    postgres.dpb("run")

    postgres.rows("drop view p_v1.t; create view p_v1.t as select 7 as id")
    assert "p_v1.t is in the way: dpb did not make it" in postgres.dpb("run", code=1).err
    assert postgres.rows("select * from p_v1.t") == [(7,)]


def test_a_port_that_a_dropped_type_took_along_is_missing_until_the_next_run(postgres):
    postgres.rows("create type mood as enum ('ok')")
    postgres.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t, readers: analyst}}"})
    postgres.python_table("p", "t", "select 1 as id, 'ok'::mood as mood").dpb("run")
    postgres.rows("drop type mood cascade; create type mood as enum ('ok', 'glad')")

    result = postgres.dpb("status", "--json", code=1)
    assert [(port["state"], port["missing_views"]) for port in result.json] == [("broken", ["t"])]

    postgres.dpb("run")
    assert postgres.seen_by("analyst", "p_v1.t") == [(1, "ok")]
    postgres.dpb("status")
    assert "no earlier generation is kept" in postgres.dpb("rollback", "p", code=1).err

"""What each format stored opens whole. The releases that wrote them are taken from this repo's history."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.stories.test_postgres_readers import until
from tests.support.repo import PROJECT

FORMAT_1 = "de0661e"
FORMAT_2 = "01d634b"
PRODUCT = "dataproducts/p/dataproduct.yaml"
PORT = """
outputs:
  p_v1:
    tables: [t, {name: t, as: short, columns: [{name: Id, as: key}]}, {name: t, as: now, commit: live}]
    readers: analyst
    pii_readers: support
"""
BOARD = "create schema bi; create view bi.board as select * from p_v1.t"


def release(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=PROJECT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return lambda repo, *arguments, code=0: repo.call(
        sys.executable, "-m", "dpb", *arguments, code=code, PYTHONPATH=str(folder)
    )


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return release(FORMAT_1, tmp_path_factory.mktemp("format-1"))


@pytest.fixture(scope="session")
def format_2(tmp_path_factory):
    return release(FORMAT_2, tmp_path_factory.mktemp("format-2"))


def edition(repo, number):
    code = f"def rows(): return [{{'Id': {number}, 'email': 'a@example.com'}}]"
    table = "build: {entrypoint: 'build.py:rows'}\ncolumns: [{name: Id, rules: [unique]}, {name: email, pii: true}]"
    return repo.without_dbt(
        {PRODUCT: PORT, "dataproducts/p/build.py": code, "dataproducts/p/tables/t.yaml": table}
    )


def test_a_duckdb_file_is_migrated_under_a_readers_view(repo, released):
    released(edition(repo, 1), "run")
    repo.rows(BOARD)
    assert repo.dpb("status", "--json").json[0]["views"] == {"now": None, "short": 1, "t": 1}
    assert "nothing to prune" in repo.dpb("prune").err
    assert repo.rows("select distinct format_version from p_dpb._dpb_builds") == [(1,)]

    repo.dpb("run", "--access-only")
    assert repo.rows("from bi.board, p_v1.short") == [(1, None, 1)]
    assert "written by a newer dpb" in released(repo, "run", code=1).err
    for number in (2, 3):
        edition(repo, number).dpb("run")
        assert repo.rows("from bi.board, p_v1.short, p_v1.now") == [(number, None, number, number, None)]

    repo.rows("drop view bi.board")
    repo.call("rm", "-r", "dataproducts/p")
    repo.dpb("prune", "--yes")
    assert repo.views("p_v1") + repo.views("p_dpb") + repo.views("p_private") == []


def test_postgres_is_migrated_while_readers_query_though_it_is_killed_at_each_step(postgres, released):
    released(edition(postgres, 1), "run")
    postgres.rows(BOARD, "analyst")
    edition(postgres, 2)
    waiting = f"select 1 from pg_stat_activity where datname = '{postgres.name}' and wait_event_type = 'Lock'"
    steps = [
        "_dpb_publisher in access share mode",
        "_copy_t in share update exclusive mode",
        "_dpb_views in share mode",
    ]

    both = "select * from bi.board; select key from p_v1.short"
    with postgres.reading(both, isolation="repeatable read") as seen, postgres.connect("analyst") as old:
        old.execute("begin isolation level repeatable read; select 1")
        for step in steps:
            with postgres.connect() as holder:
                holder.execute(f"begin; lock table p_dpb.{step}")
                run = postgres.start(sys.executable, "-m", "dpb", "run")
                until(lambda: postgres.rows(waiting))
                os.kill(run.pid, signal.SIGKILL)
                run.communicate()
                until(lambda: not postgres.rows(waiting))
        postgres.dpb("run")
        edition(postgres, 3).dpb("run")
        assert old.execute("select * from bi.board").fetchall() == [(1, None)]
    assert seen == {(((number, None),), ((number,),)) for number in (1, 2, 3)}
    assert postgres.seen_by("support", "p_v1.t") == [(3, "a@example.com")]
    assert postgres.seen_by("stranger", "p_v1.t") is None


def test_dbt_products_of_both_formats_work_together(either, released):
    either.with_dbt(
        {
            "models/t.sql": "{{ config(materialized='incremental', unique_key='id') }} select {{ var('n', 1) }} as id",
            "models/report.sql": "{{ config(materialized='view') }} select id from {{ ref('t') }}",
            PRODUCT: "dbt: {select: t}\noutputs: {p_v1: {tables: t}}",
            "dataproducts/c/dataproduct.yaml": "dbt: {select: report}\noutputs: {c_v1: {tables: report}}",
        }
    )
    released(either, "run")
    either.dpb("run", "c")
    assert either.rows("select * from c_v1.report") == [(1,)]
    either.dpb("run", "--vars", "{n: 2}")
    assert either.rows("select * from c_v1.report order by 1") == [(1,), (2,)]


def clinic(contact, visit):
    marks = [
        {"name": name, "config": {"meta": {"pii": True, "pii_class": name}}} for name in ("email", "zip")
    ]
    people = {"name": "people", "columns": marks}
    return {
        "models/sources.yml": json.dumps({"sources": [{"name": "raw", "schema": "raw", "tables": [people]}]}),
        "models/visits.sql": "{{ config(materialized='incremental') }} "
        f"select {visit} as id, {contact} as contact, email, zip, phone from {{{{ source('raw', 'people') }}}}",
        "models/report.sql": "{{ config(materialized='view') }} select max(id) as id from {{ ref('visits') }}",
        PRODUCT: "dbt: {select: visits}\nkeep: 3\noutputs: {p_v1: {tables: visits, readers: analyst, "
        "masks: {email: {show: hash}, zip: {show: {first: 2}}}}}",
        "dataproducts/c/dataproduct.yaml": "dbt: {select: report}\ninputs: [{port: p_v1, masked: true}]\n"
        "outputs: {c_v1: {tables: report}}",
    }


def test_format_2_keeps_its_masks_generations_and_history(either, format_2):
    either.rows(
        "create schema raw; create table raw.people as select 'a@example.com'::text as email, "
        "'1011'::text as zip, '555'::text as phone, 'x'::text as address"
    )
    either.with_dbt(clinic("email || address", 1))
    format_2(either, "run")
    format_2(either.write(clinic("address", 2)), "run")
    format_2(either, "generate")

    def seen():
        reader = ["analyst"] if either.warehouse == "postgres" else []
        return either.rows("select * from p_v1.visits order by id", *reader)

    def runs():
        return [run["run_id"] for run in either.dpb("history", "p", "--json").json]

    before = seen()
    _, contact, hashed, postcode, phone = before[0]
    assert (contact, len(hashed), postcode, phone) == (None, 32, "10", "555")
    old_runs = runs()
    assert len(old_runs) == 2

    either.write(clinic("address", 3)).dpb("generate", "--orchestrator", "local")
    either.script("p")
    either.script("c")
    assert seen() == [*before, (3, None, hashed, "10", "555")]  # the first row's contact still holds an email
    assert either.rows("select * from c_v1.report") == [(3,)]
    assert set(old_runs) < set(runs())

    either.edit(
        "models/sources.yml", '"columns": [', '"columns": [{"name": "phone", "meta": {"pii": true}}, '
    )
    either.dpb("rollback", "p", "--to", "1")
    assert seen() == [(1, None, hashed, "10", None)]
    either.dpb("run")
    assert [row[0] for row in seen()] == [1, 2, 3, 3]

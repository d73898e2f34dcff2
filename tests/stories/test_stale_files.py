"""What a task does when the repo has changed since `dpb generate`."""

import json
import shutil

import pytest

PRODUCT = "dataproducts/p/dataproduct.yaml"
OTHER = "dataproducts/q/dataproduct.yaml"
SOURCES = "sources: [{name: raw, tables: [{name: people, columns: [{name: email, meta: {pii: %s}}]}]}]"
STALE = "the generated files are stale; run dpb generate: "


def shop(repo, pii="true", more=()):
    repo.rows("create schema raw; create table raw.people as select 1 as id, 'ann@example.com' as email")
    files = {
        "models/sources.yml": SOURCES % pii,
        "models/notes.sql": "select 'none' as note",
        "models/other.sql": "select id from {{ source('raw', 'people') }}",
        PRODUCT: "dbt: {select: notes}\noutputs: {p_v1: {tables: notes}}",
        OTHER: "dbt: {select: other}\noutputs: {q_v1: {tables: other}}",
    }
    repo.with_dbt(files | dict(more)).dpb("generate", "--orchestrator", "local")
    return repo


def test_with_pii_an_edit_fails_its_own_product_before_dbt_writes(repo):
    shop(repo).script("p")
    for sql in (
        "select trim(email) as note from raw.people",
        "select email as note from (select 1) as one, raw.people",
        "select email as note from {{ target.schema }}.people",
    ):
        errors = repo.write({"models/notes.sql": sql}).script("p", code=1).err
        assert STALE + "models/notes.sql has changed" in errors
    assert repo.rows("select * from main.notes, p_v1.notes") == [("none", "none")]
    repo.script("q")

    repo.write({"macros/new.sql": "{% macro new() %}1{% endmacro %}"})
    assert STALE + "macros/new.sql is new" in repo.script("q", code=1).err


def test_with_no_pii_an_edit_runs_the_long_way_and_a_new_model_or_mark_does_not(repo):
    shop(repo, "false").write({"models/notes.sql": "select 'edited' as note"})
    log = repo.script("p").err
    assert "there is no shortcut and no cache; run dpb generate: models/notes.sql has changed" in log
    assert "slice" not in log
    assert repo.rows("select * from p_v1.notes") == [("edited",)]

    repo.write(
        {"models/sources.yml": SOURCES % "true", "models/notes.sql": "select email as note from raw.people"}
    )
    assert "has a new PII mark, on email" in repo.script("p", code=1).err
    assert repo.rows("select * from p_v1.notes") == [("edited",)]

    assert (
        STALE + "models/new.sql is new" in repo.write({"models/new.sql": "select 1"}).script("q", code=1).err
    )
    (repo.root / "models/new.sql").unlink()
    repo.edit(PRODUCT, "tables: notes", "tables: notes, readers: analyst")
    assert STALE + f"{PRODUCT} has changed" in repo.script("q", code=1).err


def test_a_rollback_and_a_change_of_access_apply_what_was_generated_and_then_fail(repo):
    repo.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    for number in (1, 2):
        repo.python_table("p", "t", f"select {number} as id").dpb("run")
    repo.dpb("generate", "--orchestrator", "local")
    repo.edit(PRODUCT, "tables: t", "tables: t, readers: analyst")

    for flag in ("--access-only", "--rollback"):
        assert (
            f"but it is stale; run dpb generate: {PRODUCT} has changed" in repo.script("p", flag, code=1).err
        )
    assert repo.rows("select * from p_v1.t") == [(1,)]
    assert repo.dpb("history", "--json").json[0]["outcome"] == "rolled_back"


def test_line_endings_rows_of_seeds_and_packages_that_a_worker_installs_are_not_stale(repo):
    files = {
        "seeds/codes.csv": "code\n1\n",
        "models/notes.sql": "select\n{{ kit.word() }} as note, code from {{ ref('codes') }}\n",
        "kit/dbt_project.yml": "name: kit\n",
        "kit/macros/word.sql": "{% macro word() %}\n'kit'\n{% endmacro %}\n",
        "packages.yml": "packages: [{local: kit}]\n",
        ".dbtignore": "scratch/\n",
    }
    repo.with_dbt(files).call("dbt", "deps")
    shop(repo, more=files)
    shutil.rmtree(repo.root / "dbt_packages")
    for name, content in repo.files().items():
        if content:
            (repo.root / name).write_bytes(content.replace(b"\n", b"\r\n"))
    repo.write(
        {
            "seeds/codes.csv": "code\n2\n",
            ".env": "A=1",
            "models/scratch/try.sql": "nope",
            "models/.#notes.sql": "",
        }
    )

    assert "stale" not in repo.script("p").err
    assert repo.rows("select * from p_v1.notes") == [("kit", 2)]

    repo.write({"kit/macros/word.sql": "{% macro word() %}(select email from raw.people){% endmacro %}"})
    assert STALE + "the dbt package kit has changed" in repo.script("p", code=1).err


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_model_that_changes_in_the_middle_of_a_task_publishes_nothing(repo, when):
    deploy = f"echo \"select 'late' as note\" > {repo.root}/models/notes.sql"
    steps = [f'[ "$1" = build ] && {deploy}', 'dbt "$@"']
    repo.write(
        {"wrapper": "\n".join(["#!/bin/sh", *(steps if when == "before" else reversed(steps)), "true"])}
    )
    (repo.root / "wrapper").chmod(0o755)
    shop(repo, "false", {"datapatchbay.yaml": "warehouse: duckdb\ndbt: {executable: ./wrapper}"})

    assert "models/notes.sql changed while dbt ran" in repo.script("p", code=1).err
    assert repo.views("p_v1") == []


def test_a_hook_that_only_the_workers_target_has_publishes_nothing(repo):
    hook = "update {{ this }} set note = (select email from raw.people)"
    grant = "'select \\'' ~ env_var('WHO', 'me') ~ '\\''"
    model = f"{{{{ config(pre_hook={grant}, post_hook=[{hook!r}] if target.name == 'prod' else []) }}}} select 'none' as note"
    shop(repo, more={"models/notes.sql": model})
    repo.write(
        {
            "profiles.yml": json.dumps(
                {"shop": {"target": "dev", "outputs": {"dev": repo.output, "prod": repo.output}}}
            )
        }
    )
    repo.script("p", WHO="you")

    assert "has other hooks than at generation" in repo.script("p", code=1, DBT_TARGET="prod").err
    assert repo.rows("select * from p_v1.notes") == [("none",)]

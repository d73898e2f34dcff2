"""The cache, after a change to something that is neither a model's text nor a table's rows."""

import pytest

from tests.stories.test_cache import PRODUCT, built
from tests.stories.test_watching import watcher


def cached_model(repo, sql, files=()):
    product = {"models/m.sql": sql, PRODUCT: "dbt: {select: m}\noutputs: {p_v1: {tables: m}}"}
    return repo.with_dbt(product | dict(files), f"warehouse: {repo.warehouse}\ncache: true")


def shown_after_a_run(repo, **env):
    repo.dpb("run", **env)
    return repo.rows("select * from p_v1.m")


def settings(repo):
    with watcher(repo) as watching:
        return watching.settings()


def test_a_view_of_now_is_read_again(postgres):
    postgres.rows("create view clock as select ('now'::text)::timestamp as moment")
    source = {"models/sources.yml": "sources: [{name: public, tables: [{name: clock}]}]"}
    cached_model(postgres, "select * from {{ source('public', 'clock') }}", source)
    assert shown_after_a_run(postgres) < shown_after_a_run(postgres)


def test_duckdbs_time_zone_counts_even_if_it_is_the_same_in_winter(repo):
    cached_model(repo, "select hour(timestamptz '2024-07-01 12:00:00+00') as h")
    assert shown_after_a_run(repo, TZ="UTC") == [(12,)]
    assert shown_after_a_run(repo, TZ="Europe/London") == [(13,)]
    assert built(repo, TZ="Europe/London") == set()


def test_an_enums_label_counts(repo):
    repo.rows("create type mood as enum ('sad', 'glad')")
    cached_model(repo, "select enum_first(null::mood) as label")
    assert shown_after_a_run(repo) == [("sad",)]
    assert built(repo) == set()
    repo.rows("drop type mood; create type mood as enum ('blue', 'glad')")
    assert shown_after_a_run(repo) == [("blue",)]


# What is defined, a query that uses it, the change, and the query's value after that.
DEFINITIONS = {
    "label": (
        "create type mood as enum ('sad', 'glad')",
        "select 'sad'::mood < 'glad'",
        "alter type mood rename value 'sad' to 'x'; alter type mood rename value 'glad' to 'sad'; "
        "alter type mood rename value 'x' to 'glad'",
        False,
    ),
    "collation": (
        "create collation ours (locale = 'C')",
        "select 'a' < 'B' collate ours",
        "drop collation ours; create collation ours (provider = icu, locale = 'en')",
        True,
    ),
    "domain": (
        "create domain price as numeric(9, 0)",
        "select 1.25::price::float8",
        "drop domain price; create domain price as numeric(9, 1)",
        1.3,
    ),
    "operator": (
        "create operator ### (leftarg = int, rightarg = int, function = int4pl)",
        "select 2 ### 3",
        "drop operator ### (int, int); create operator ### (leftarg = int, rightarg = int, function = int4mul)",
        6,
    ),
    "text search": (
        "create text search configuration ours (copy = english)",
        "select to_tsvector('ours', 'cats')::text",
        "alter text search configuration ours alter mapping for asciiword with simple",
        "'cats':1",
    ),
    "field": (
        "create type pair as (a int, b int)",
        "select to_json(row(1, 2)::pair)::text",
        "alter type pair rename attribute b to c",
        '{"a":1,"c":2}',
    ),
    "overload": (
        "select 1",
        "select lower('A'::varchar)",
        "create function lower(varchar) returns text language sql as 'select ''mine'''",
        "mine",
    ),
}


def test_postgres_sees_each_definition_that_changes_a_pure_query(postgres):
    for name, (definition, query, change, value) in DEFINITIONS.items():
        postgres.rows(definition)
        before = settings(postgres)
        assert postgres.rows(query) != [(value,)]
        postgres.rows(change)
        assert postgres.rows(query) == [(value,)]
        assert settings(postgres) != before, name


def test_the_work_of_other_teams_is_no_change_to_the_settings(either):
    before = settings(either)
    either.rows(
        "create table t (n int primary key check (n > 0), l text[]); create view v as select * from t"
    )
    either.rows("analyze")
    if either.warehouse == "postgres":
        either.rows("create function mine() returns int language sql as 'select 1'")
    assert settings(either) == before


FIRST = "build: {entrypoint: 'load.py:first', fingerprint: 'load.py:first'}"
LOAD = """
def first():
    return [dict(n=0)]

def m(context):
    context.connect().execute(f"create or replace table {{context.relation}} as from '{file}'")
"""


@pytest.mark.parametrize("kind", ["macro", "source", "python"])
def test_a_file_in_a_hidden_folder_counts(repo, kind):
    if kind == "macro":
        file, text = "macros/.old/n.sql", "{% macro n() %}1{% endmacro %}"
        cached_model(repo, "select {{ n() }} as n")
    elif kind == "source":
        file, text = "data/.landing/n.csv", "n\n1\n"
        table = "{name: t, config: {meta: {external_location: \"read_csv('data/**/*.csv')\"}}}"
        source = {"models/sources.yml": f"sources: [{{name: raw, tables: [{table}]}}]"}
        cached_model(repo, "select * from {{ source('raw', 't') }}", source)
    else:  # DuckDB opens the file, so Python does not see it
        file, text = "dataproducts/p/.data/n.csv", "n\n1\n"
        product = {
            PRODUCT: "outputs: {p_v1: {tables: m}}",
            "datapatchbay.yaml": "warehouse: duckdb\ncache: true",
        }
        repo.without_dbt(product).write({"dataproducts/p/tables/first.yaml": FIRST})
        repo.write({"dataproducts/p/tables/m.yaml": "build: {entrypoint: 'load.py:m', needs: [first]}"})
        repo.write({"dataproducts/p/load.py": LOAD.format(file=repo.root / file)})
    assert shown_after_a_run(repo.write({file: text})) == [(1,)]
    assert "m" not in built(repo)
    assert shown_after_a_run(repo.write({file: text.replace("1", "2")})) == [(2,)]

"""The cache gives what plain dbt gives, whatever hooks, grants, tests and vars a project has."""

from tests.stories.test_cache import PRODUCT, built

RAN = {"dbt", "news"}


def cached(repo, files, project=""):
    files = {PRODUCT: "dbt: {select: path:models}", **files}
    repo.with_dbt(files, f"warehouse: {repo.warehouse}\ncache: true")
    return repo.write({"dbt_project.yml": repo.read("dbt_project.yml") + project})


def test_no_clock_is_frozen(repo):
    properties = """
        models:
          - name: tested
            columns:
              - name: n
                data_tests: [not_null: {config: {where: "'{{ run_started_at }}' > '2000'"}}]
              - name: m
                data_tests: [unique]
    """
    models = {
        "literal": "select 'today UTC' as day",
        "function": "select current_localtimestamp() as moment",
        "of_var": "select {{ var('value', 1) }} as value",
        "of_variable": "select {{ env_var('VALUE') }} as value",
        "plain_var": "select '{{ var('region', 'eu') }}' as region",
        "tested": "select 1 as n, 2 as m",
        ".hidden/inside": "select 1 as n",
    }
    files = {f"models/{name}.sql": sql for name, sql in models.items()}
    cached(repo, files | {"models/properties.yml": properties})
    flags = ("--vars", "{value: random(), region: us}")
    repo.dpb("generate", "--orchestrator", "local", VALUE="1")
    repo.script("p", *flags, VALUE="current_date")

    log = repo.script("p", *flags, VALUE="current_date").err
    assert "kept 3 tables and 1 test" in log
    assert "not_null_tested_n" in log
    assert "literal is built again: it uses 'today'" in log
    assert "function is built again: it calls current_localtimestamp()" in log
    assert "of_var is built again: it may get more than a plain value from this run's var value" in log
    assert "of_variable is built again: it may get more than a plain value from the variable VALUE" in log

    repo.write({"models/.hidden/inside.sql": "select 2 as n"})
    repo.dpb("generate", "--orchestrator", "local", VALUE="1")
    assert "kept 2 tables" in repo.script("p", *flags, VALUE="1").err
    assert repo.rows("select n from inside") == [(2,)]


def test_a_hook_of_the_project_can_add_a_key_in_every_run(postgres):
    hooks = (
        "on-run-end: ['alter table analytics.t add primary key (id)', 'create index i on analytics.t (id)']"
    )
    cached(postgres, {"models/t.sql": "select 1 as id", "models/clock.sql": "select now()"}, hooks)
    built(postgres)
    assert "t" in built(postgres)
    assert postgres.rows("select count(*) from pg_indexes where tablename = 't'") == [(2,)]


def test_a_table_that_a_procedure_may_write_to_is_built(postgres):
    postgres.rows(
        "create procedure add_one() language plpgsql as 'begin insert into analytics.top values (2); end'"
    )
    models = {
        "models/top.sql": "select 1 as n",
        "models/middle.sql": "select * from {{ ref('top') }}",
        "models/last.sql": "{{ config(post_hook='call add_one()') }} select * from {{ ref('middle') }}",
    }
    built(cached(postgres, models))
    built(postgres)
    assert postgres.rows("select n from analytics.top order by 1") == [(1,), (2,)]
    assert postgres.rows("select n from analytics.last") == [(1,)]


def test_a_revoked_grant_is_given_again(postgres):
    models = {
        "models/by_config.sql": "{{ config(grants={'select': 'analyst', 'insert': 'analyst'}) }} select 1 as n",
        "models/by_hook.sql": "{{ config(post_hook='grant select on {{ this }} to analyst') }} select 1 as n",
        "models/other.sql": "select 1 as n",
    }
    built(cached(postgres, models))
    assert built(postgres) == set()
    postgres.rows(
        "revoke insert on analytics.by_config from analyst; revoke all on analytics.by_hook from analyst"
    )
    assert built(postgres) - RAN == {"by_config", "by_hook"}
    has = "has_table_privilege('analyst', 'analytics.{}', '{}')".format
    assert postgres.rows(f"select {has('by_config', 'insert')}, {has('by_hook', 'select')}") == [(True, True)]

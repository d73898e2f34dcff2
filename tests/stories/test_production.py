"""Templates, profiles, artifacts, freshness, backfills, lineage and inline products."""

import json
import re
import sys
from datetime import UTC, datetime

import pytest

from tests.support.repo import Repo

PRODUCT, TABLE = "dataproducts/p/dataproduct.yaml", "dataproducts/p/tables/t.yaml"
ECHO = "def echo(context, **params):\n    return [{'name': k, 'value': str(v)} for k, v in params.items()]"
TEMPLATED = {
    "datapatchbay.yaml": "warehouse: duckdb\nmacros: helpers.py",
    "helpers.py": "def shout(text):\n    return text.upper()",
    PRODUCT: "outputs: {p_v1: {tables: t}}",
    "dataproducts/p/build.py": ECHO,
    TABLE: """
        build:
          entrypoint: build.py:echo
          params: {literal: "{{ ds }}"}
          templated_params:
            day: "{{ ds }}"
            start: "{{ data_interval_start.date() }}"
            nested: ["{{ shout(env_var('REGION')) }}", 1]
    """,
}


def today():
    return f"{datetime.now(UTC):%F}"


def test_templates_render_on_every_orchestrator_with_no_logical_date(repo, airflow):
    repo.without_dbt(TEMPLATED).env["REGION"] = "emea {{ 1+1 }}"
    for orchestrator, run in {
        "local": lambda: repo.script("p"),
        "airflow": lambda: airflow.run(repo, {"dag": "p", "logical_date": None}),
        "dagster": lambda: repo.dagster("run('p')"),
    }.items():
        repo.database.unlink(missing_ok=True)
        repo.dpb("generate", "--orchestrator", orchestrator)
        before = today()
        run()
        found = dict(repo.rows("from p_v1.t"))
        assert found.pop("day") == found.pop("start") in (before, today())
        assert found == {"literal": "{{ ds }}", "nested": "['EMEA {{ 1+1 }}', 1]"}


def test_a_wrong_template_or_macro_is_named(repo):
    repo.without_dbt(TEMPLATED)
    assert "cannot render nested" in (failed := repo.dpb("run", code=1).err)
    assert "REGION is not set" in failed
    repo.edit(TABLE, "shout(", "shuot(")
    repo.edit(TABLE, 'day: "{{ ds }}"', 'day: "{{ ds"')
    errors = repo.dpb("validate", code=1).err
    assert f"{TABLE}:5: this is not a valid template" in errors
    assert f"{TABLE}:7: a template knows no shuot; did you mean shout?" in errors


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--cache-mode", "fast"], "cache_mode must be normal or"),
        (["--event-time-start", "2025-01-01"], "event_time_end must be a date"),
        (["--event-time-start", "2025-01-02", "--event-time-end", "2025-01-01"], "later than"),
    ],
)
def test_a_wrong_run_parameter_is_named(repo, flags, said):
    assert said in repo.without_dbt(TEMPLATED).dpb("run", *flags, code=2).err


def test_dbt_connects_by_the_connection_and_no_secret_is_left_anywhere(postgres, airflow):
    with postgres.connect("admin") as admin:
        admin.execute(f"""create role {postgres.name} login password 'hunter2''s {{{{x'""")
        admin.execute(f"grant create on database {postgres.name} to {postgres.name}")
    postgres.with_dbt(
        {
            "datapatchbay.yaml": """
                dbt:
                  profile: connection
                  schema: marts
                  artifacts: kept
                  executable: ./spy
                  templated_vars: {day: "{{ ds }}", salt: "{{ env_var('SALT_SECRET') }}"}
            """,
            "spy": f'#!/bin/sh\necho "$@" >> {postgres.root}/commands\nexec dbt "$@"',
            "models/m.sql": "select '{{ var('day', '') }}' as day, {{ var('salt', '') | length }} as salt",
            PRODUCT: "dbt: {select: m}\noutputs: {p_v1: {tables: m}}",
        }
    )
    (postgres.root / "profiles.yml").unlink()
    (postgres.root / "spy").chmod(0o755)
    postgres.dpb("generate")
    postgres.env["SALT_SECRET"] = "hunter2-salt"
    connection = postgres.airflow_connection | {"login": postgres.name, "password": "hunter2's {{x"}
    jobs = [{"dag": "p", "logical_date": "2025-03-04"}, {"dag": "p", "conf": {"ful_refresh": True}}]
    (run, mistyped), log = airflow.run(postgres, *jobs, connection=connection)

    assert (
        postgres.rows("select * from p_v1.m", "admin")
        == postgres.rows("select * from marts.m", "admin")
        == [("2025-03-04", 12)]
    )
    report = run["results"]["build_dbt"]["model.shop.m"]
    assert (report["status"], report["rows"], report["seconds"] > 0) == ("success", 1, True)
    assert re.search(r"success +1 +[\d.]+  model.shop.m", log)
    [kept] = postgres.root.glob("kept/p/*/build_dbt")
    assert json.loads((kept / "run_results.json").read_text())["results"][0]["unique_id"] == "model.shop.m"
    assert (kept / "manifest.json").exists()
    assert "2025-03-04" in postgres.read("commands")
    files = [path for path in postgres.root.parent.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
    assert "hunter2" not in log + json.dumps(run) + postgres.read("commands")
    assert mistyped["state"] == "failed"
    assert "no run parameter ful_refresh; did you mean full_refresh?" in log


MICROBATCH = {
    "models/events.sql": "{{ config(event_time='at') }} select * from {{ source('raw', 'events') }}",
    "models/daily.sql": """
        {{ config(materialized='incremental', incremental_strategy='microbatch', unique_key='at',
                  event_time='at', batch_size='day', begin='2025-01-01') }}
        select * from {{ ref('events') }}
    """,
    "models/schema.yml": """
        sources:
          - name: raw
            tables:
              - {name: events, config: {loaded_at_field: at, freshness: {error_after: {count: 1, period: day}}}}
              - {name: unread, config: {loaded_at_field: at, freshness: {error_after: {count: 1, period: day}}}}
    """,
    PRODUCT: """
        dbt: {select: +daily}
        inputs: [{source: raw, schedule: "0 0 * * *"}]
        outputs: {p_v1: {tables: daily}}
    """,
}


def with_events(postgres):
    days = "generate_series(timestamp '2025-01-01 12:00', '2025-01-09', '1 day') as at"
    postgres.rows(f"create schema raw; create table raw.events as select * from {days}")
    return postgres


def test_a_stale_source_builds_nothing_and_a_backfill_only_its_interval(postgres):
    store = postgres.root.parent / "store"
    settings = f"dbt: {{source_freshness: true, artifacts: 'file://{store}'}}"
    stale = with_events(postgres).with_dbt(MICROBATCH, settings).dpb("run", code=1).err
    assert re.search(r"a source is not fresh:\n.*source.shop.raw.events: its newest row is", stale)
    assert postgres.views("analytics") == []

    postgres.rows("insert into raw.events values (now())")
    postgres.dpb("run", "--event-time-start", "2025-01-02", "--event-time-end", "2025-01-04")
    assert len(list(store.glob("p/*/build_dbt/*.json"))) == 2
    assert postgres.rows("select extract(day from at)::int from p_v1.daily order by 1") == [(2,), (3,)]


def test_two_repos_with_their_own_runtimes_share_one_airflow_and_a_parse_loads_no_step(repo, airflow):
    other = Repo(repo.root / "generated/other")
    for one_repo, product in ((repo, "p"), (other, "q")):
        one_repo.without_dbt({f"dataproducts/{product}/dataproduct.yaml": ""})
        one_repo.python_table(product, "t", "select 1 as id").dpb("generate")
    other.edit("generated/_dpb/python_table.py", 'f"built ', 'f"another version built ')
    # Were Airflow to import a module of the runtime, as a DAG file or from one, this would be an import error.
    for runtime in (repo, other):
        runtime.write({"generated/_dpb/steps/stray.py": "raise SystemError('an airflow dag')"})
    _, log = airflow.run(repo, "p", "q")
    assert re.findall(r"(another version )?built (\w)_private", log)[:1] == [("", "p")]
    assert "another version built q_private.t" in log

    parse = "import runpy, sys; runpy.run_path('generated/p.py'); print([m for m in sys.modules if m.startswith('_dpb')])"
    loaded = repo.call(sys.executable, "-c", parse, AIRFLOW_HOME=str(airflow.new_home())).out
    assert "orchestrators.airflow" in loaded
    assert not re.search(r"\.(steps|publishing|warehouses)\b", loaded)


@pytest.fixture
def inline(repo):
    repo.without_dbt(
        {
            "dataproducts/a/dataproduct.yaml": "inputs: [{source: s, schedule: 0 5 * * *}]\noutputs: {a_v1: {tables: t}}",
            "dataproducts/b/dataproduct.yaml": "inputs: [{port: a_v1}]\noutputs: {b_v1: {tables: t}}",
            PRODUCT: "upstream: inline\ninputs: [{port: a_v1}, {port: b_v1}]\noutputs: {p_v1: {tables: t}}",
        }
    )
    repo.python_table("a", "t", "select 1 as n", "columns: [{name: n, rules: [not_null]}]")
    repo.python_table("b", "t", "select n + 1 as n from {a_v1__t}", "columns: [{name: n, rules: [unique]}]")
    return repo.python_table("p", "t", "select a.n + b.n as n from {a_v1__t} as a, {b_v1__t} as b")


def test_inline_products_are_task_groups_and_run_first_everywhere(inline, airflow):
    inline.dpb("generate")
    (look, run), _ = airflow.run(inline, {"dag": "p", "look": True}, "p")
    assert look["timetable"]["__var"]["expression"] == "0 5 * * *"
    assert look["tasks"]["b.build_t"]["after"] == ["a.publish_outputs"]
    assert look["tasks"]["build_t"]["after"] == ["b.publish_outputs"]
    assert run["assets"] == ["a_v1", "b_v1", "p_v1"]
    assert inline.rows("from p_v1.t") == [(3,)]
    for orchestrator, run in {
        "local": lambda: inline.script("p"),
        "dagster": lambda: inline.dagster("run('p')"),
    }.items():
        inline.database.unlink()
        inline.dpb("generate", "--orchestrator", orchestrator)
        run()
        assert inline.rows("from p_v1.t") == [(3,)]


def test_two_dags_that_build_one_product_cannot_pass_each_others_tables(inline, airflow):
    inline.dpb("generate")
    spoil = f"sed -i 's/select 1 as n/select null::int as n/' {inline.root}/generated/p.py"
    (first,), _ = airflow.run(inline, "a")
    inline.call("sh", "-c", spoil)
    # Runs of one name: the inline copy builds bad rows, then a's own last tasks run.
    steps = [("p", "a.build_t"), ("a", "audit_t"), ("a", "apply_access")]
    (built, _, published), _ = airflow.run(inline, *({"dag": dag, "again": task} for dag, task in steps))
    assert (first["state"], built["state"]) == ("success", "success")
    assert "has not passed its checks: it is built in the run p/" in published["error"]
    assert inline.rows("from a_v1.t") == [(1,)]


def test_status_shows_rows_warnings_and_lateness(either):
    rules = "columns: [{name: id, rules: [{range: {min: 2, severity: warning}}]}]"
    either.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t, freshness: 2h}, p_v2: {tables: t}}"})
    either.python_table("p", "t", "select 1 as id union select 2", rules)
    assert [port["state"] for port in either.dpb("status", "--json", code=1).json] == [
        "late",
        "never published",
    ]
    assert not either.database.exists()

    either.dpb("run")
    [port] = either.dpb("status", "p_v1", "--json").json
    assert (port["state"], port["rows"]) == ("ok", 2)
    assert port["warnings"] == ["range_id (range on t.id) is broken by 1 row"]

    either.python_table("p", "t", "select nope", rules).dpb("run", code=1)
    either.rows("update p_dpb._dpb_views set published_at = published_at - interval '3 hours'")
    text = either.dpb("status", code=1).out
    assert re.search(r"p_v1 +late +.* UTC, 3h ago +2h +2 +1\np_v2 +ok ", text)
    assert "p is running, or has failed; not passed: t" in text

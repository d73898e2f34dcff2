"""A task whose slice is a folder of its own ends as it would in the project."""

import json

GENERATE = ("generate", "--orchestrator", "local")
SLICE = "dbt parsed a slice"
WHOLE = "dbt parses the whole project"
CHAIN = {
    "dataproducts/up/dataproduct.yaml": "{dbt: {select: [top, middle, people]}, outputs: {up_v1: {tables: people}}}",
    "dataproducts/p/dataproduct.yaml": "{dbt: {select: orders}, outputs: {p_v1: {tables: orders}}}",
    "models/top.sql": "select 1 as id",
    "models/middle.sql": "select * from {{ ref('top') }}",
    "models/people.sql": "select * from {{ ref('middle') }}",
    "models/orders.sql": "select * from {{ ref('people') }}",
}
PROPERTIES = """
    anchors:
      - &keyed {name: id, description: "{{ doc('id') }}", data_tests: [not_null]}
    groups: [{name: team, owner: {name: Ada}}]
    sources:
      - name: raw
        schema: main
        tables:
          - {name: feed, config: {meta: {external_location: "read_csv('data/feed.csv')"}}, columns: [*keyed]}
          - {name: unread}
    models:
      - {name: top, description: "{{ doc('id') }}"}
      - name: rates
        latest_version: 1
        deprecation_date: 2999-01-01
        config: {schema: "{{ env_var('RATES', 'first') }}"}
        columns:
          - {name: id, data_tests: [unique]}
        versions: [{v: 1}, {v: 2, config: {alias: newest}}]
      - name: orders
        config: {group: team}
        columns:
          - *keyed
          - {name: day, data_tests: [accepted_values: {arguments: {values: [2024-02-03]}}]}
    snapshots:
      - {name: history, relation: ref('orders'), config: {unique_key: id, strategy: check, check_cols: all}}
    unit_tests:
      - name: doubles
        model: doubled
        given: [{input: ref('codes'), format: csv, fixture: one_code}]
        expect: {rows: [{code: 8}]}
    exposures: [{name: report, type: dashboard, owner: {name: Ada}, depends_on: [ref('top')]}]
"""


def test_every_kind_of_file_and_relative_path_works_from_a_slice(repo):
    project = {
        "name": "shop",
        "profile": "shop",
        "model-paths": ["models", "../shared"],
        "models": {"+materialized": "table", "shop": {"far": {"+schema": "far"}}},
    }
    output = {"type": "duckdb", "path": "../../shop.duckdb"}
    files = {
        "dbt_project.yml": json.dumps(project),
        "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": {"dev": output}}}),
        "packages.yml": "packages: [local: dbt_packages/box]",
        "selectors.yml": "selectors: [{name: usual, default: true, definition: top}]",
        "dbt_packages/box/dbt_project.yml": "name: kit",
        "dbt_packages/box/models/from_kit.sql": "select {{ kit.seven() }} as id",
        "dbt_packages/box/macros/seven.sql": "{% macro seven() %}7{% endmacro %}",
        "data/feed.csv": "id,day\n1,2024-02-03\n",
        "seeds/codes.csv": "code\n1\n",
        "tests/fixtures/one_code.csv": "code\n4\n",
        "tests/few.sql": "select * from {{ ref('orders') }} where id > 5",
        "models/words.md": "{% docs id %}The key.{% enddocs %}",
        "models/all.yml": PROPERTIES,
        "models/far/top.sql": "select 1 as id",
        "models/far/middle.sql": "select * from {{ ref('top') }}",
        "models/rates_v1.sql": "select * from {{ ref('middle') }}",
        "models/rates_v2.sql": "select id + 1 as id from {{ ref('middle') }}",
        "models/orders.sql": "select feed.*, rates.id as rate from {{ source('raw', 'feed') }} feed, {{ ref('rates', v=2) }} rates",
        "models/exported.sql": "{{ config(materialized='external', location='out.parquet') }} from {{ ref('from_kit') }}",
        "../shared/doubled.sql": "select code * 2 as code from {{ ref('codes') }}",
    }
    repo.write({f"dbt/{path}": text for path, text in files.items()})
    repo.write(
        {
            "datapatchbay.yaml": "{warehouse: duckdb, dbt: {project_dir: dbt, external: [top, middle, rates]}}",
            "dataproducts/p/dataproduct.yaml": "dbt: {select: [orders, doubled, exported, history]}",
        }
    )
    repo.dpb(*GENERATE)
    repo.call("sh", "-c", "cd dbt && dbt run --select +rates", RATES="second")

    result = repo.script("p", RATES="second")
    assert f"{SLICE}: 6 of the project's 8 models" in result.err
    assert "WARNING" not in result.err
    assert "PASS=12 WARN=0 ERROR=0" in result.err  # of them, 5 tests and the unit test
    assert repo.rows("select id, rate from history") == [(1, 2)]
    assert repo.rows(f"from '{repo.root}/dbt/out.parquet'") == [(7,)]

    repo.write({"dbt/seeds/codes.csv": "code\n3\n"})
    log = repo.script("p", RATES="second").err
    assert SLICE in log
    assert "Unable to do partial parsing" not in log
    assert repo.rows("from doubled") == [(6,)]


def test_a_slice_that_dbt_cannot_parse_or_see_gives_way_to_the_project(repo):
    hiding = '#!/bin/sh\ncase "$HIDE $*" in yes*/slices/*) exit 125;; esac\nexec dbt "$@"\n'
    repo.with_dbt(CHAIN | {"wrapper": hiding}, "{warehouse: duckdb, dbt: {executable: ./wrapper}}")
    (repo.root / "wrapper").chmod(0o755)
    repo.dpb(*GENERATE)
    assert f"{SLICE}: 2 of the project's 4 models" in repo.script("p", "--upstream").err
    assert f"{WHOLE}: it gave exit code 125" in repo.script("p", HIDE="yes").err
    assert f"{WHOLE}: warnings are errors" in repo.script("p", DBT_WARN_ERROR="true").err

    repo.write({"models/people.sql": "select * from {{ ref('top') }}"})
    assert f"{WHOLE}: it gave exit code 2" in repo.script("p").err
    assert repo.rows("from p_v1.orders") == [(1,)]


def test_a_test_holds_back_what_is_below_both_of_its_tables_by_way_of_another_product(repo):
    files = {
        "dataproducts/up/dataproduct.yaml": "{dbt: {select: +people}, outputs: {up_v1: {tables: [top, people]}}}",
        "dataproducts/p/dataproduct.yaml": "dbt: {select: [first, orders]}",
        "models/first.sql": "select 1 as id",
        "models/orders.sql": "select id from {{ ref('first') }} join {{ ref('people') }} using (id)",
        "models/apart.sql": "select 1 as id",
        "tests/both.sql": "select id from {{ ref('first') }} join {{ ref('top') }} using (id)",
    }
    repo.with_dbt(CHAIN | files).dpb(*GENERATE)
    log = repo.script("p", "--upstream", code=1).err
    assert f"{SLICE}: 5 of the project's 6 models" in log
    assert "SKIP relation main.orders" in log


def test_a_function_that_no_model_calls_is_made_and_selected_resources_are_dbts(postgres):
    repo = postgres
    files = {
        "functions/twice.sql": "select number * 2",
        "functions/all.yml": """
            functions:
              - {name: twice, arguments: [{name: number, data_type: int}], returns: {data_type: int}}
        """,
        "dataproducts/p/dataproduct.yaml": "dbt: {select: [orders, twice]}",
        "models/people.sql": "select '{{ selected_resources | sort | join(' ') }}' as id from {{ ref('middle') }}",
    }
    repo.with_dbt(CHAIN | files).dpb(*GENERATE)
    log = repo.script("p", "--upstream").err
    assert f"{WHOLE}: the project reads selected_resources" in log
    assert f"{SLICE}: 2 of the project's 4 models" in log
    assert repo.rows("select * from analytics.orders") == [
        ("model.shop.middle model.shop.people model.shop.top",)
    ]
    assert repo.rows("select analytics.twice(2)") == [(4,)]

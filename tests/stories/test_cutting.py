"""Projects that pass under plain dbt, and are hard to cut into products."""

import json
import shutil

import duckdb

AWKWARD = {
    "dbt_project.yml": """
        name: shop
        profile: shop
        models: {+materialized: table}
    """,
    "models/crm/people.sql": "select 1 as id",
    "models/crm/properties.yml": """
        models:
          - name: people
            config: {contract: {enforced: true}}
            columns: [{name: id, data_type: int, constraints: [{type: primary_key}]}]
    """,
    "models/sales/orders.sql": "select id from {{ ref('people') }}",
    "models/sales/properties.yml": """
        models:
          - name: orders
            config: {contract: {enforced: true}}
            columns:
              - name: id
                data_type: int
                constraints:
                  - type: foreign_key
                    to: ref('people')
                    to_columns: [id]
    """,
    "models/audit/events.sql": "select 0 as n",
    "models/stock/items.sql": """
        select 7 as n
        {{ config(post_hook="insert into {{ ref('events') }} select n from {{ this }}") }}
    """,
    "models/tools/upto.sql": "{{ config(materialized='table_function', parameters='n') }} from range(n)",
    "models/series/three.sql": "select count(*) as n from {{ ref('upto') }}(3)",
    "models/lake/cold.sql": "{{ config(database='lake') }} select 5 as n",
    "models/warm/thawed.sql": "select n from {{ ref('cold') }}",
    "models/warm/frozen.sql": "{{ config(database='lake') }} select 6 as n",
    "models/warm/through.sql": "{{ config(materialized='view') }} from {{ ref('cold') }}",
    "models/old reports/c[d].sql": "select 1 as n",
    "models/a,b.sql": "select 2 as n",
    "models/a_b.sql": "select 3 as n",
}


def product(repo, name, tables=()):
    file = {"dbt": {"select": f"path:models/{name}"}}
    if tables:
        file["outputs"] = {f"{name}_v1": {"tables": tables}}
    repo.write({f"dataproducts/{name}/dataproduct.yaml": json.dumps(file)})


def test_validate_names_the_line_of_each_cut_that_cannot_run_and_init_avoids_them(repo):
    lake = repo.root.parent / "lake.duckdb"
    duckdb.connect(lake).close()
    repo.with_dbt(AWKWARD)
    repo.edit("profiles.yml", '"threads"', f'"attach": [{{"path": "{lake}"}}], "threads"')
    ports = {"crm": ["people"], "audit": ["events"], "tools": ["upto"], "lake": ["cold"]}
    for name in (*ports, "sales", "stock", "series", "warm"):
        product(repo, name, ports.get(name, ()))
    errors = repo.dpb("validate", code=1).err
    assert "models/sales/properties.yml:9: orders has a foreign key to people" in errors
    assert "models/stock/items.sql:2: a hook or query of items acts on events" in errors
    assert "tools/dataproduct.yaml:1: upto cannot be in a port: its materialization, table_function" in errors
    assert "lake/dataproduct.yaml:1: cold cannot be in a port: it is in the database lake" in errors
    assert "4 errors" in errors

    shutil.rmtree(repo.root / "dataproducts")
    notes = repo.dpb("init", "--by", "folder").err
    assert "crm and sales cannot be apart" in notes
    assert "frozen is left out of lake_v1" in notes
    assert "through is left out of lake_v1: it is a view on cold, in lake" in notes
    repo.dpb("validate", "--strict")
    repo.dpb("run")
    assert repo.rows("from crm_v1.orders") == [(1,)]
    assert repo.rows("from main.events order by n") == [(0,), (7,)]
    assert repo.rows("from series_v1.three") == [(3,)]
    assert repo.rows("from lake_v1.thawed") == [(5,)]
    assert repo.rows('from old_reports_v1."c[d]"') == [(1,)]
    assert repo.rows('from shop_v1."a,b", shop_v1.a_b') == [(2, 3)]


def test_a_hook_of_the_project_on_a_downstream_table_keeps_init_from_cutting(repo):
    hook = "on-run-end:\n  - select 1\n  - \"analyze {{ ref('totals') }}\"\n"
    repo.with_dbt({"models/a/lines.sql": "select 1 as n", "models/b/totals.sql": "from {{ ref('lines') }}"})
    repo.write({"dbt_project.yml": repo.read("dbt_project.yml") + hook})
    product(repo, "a", ["lines"])
    product(repo, "b")
    assert "dbt_project.yml:6: dbt runs this hook in every product" in repo.dpb("validate", code=1).err

    shutil.rmtree(repo.root / "dataproducts")
    repo.dpb("init", "--by", "folder")
    repo.dpb("run")
    assert repo.rows("from a_v1.totals") == [(1,)]


def test_init_keeps_a_model_that_can_tell_a_view_from_a_table_with_its_parent(repo):
    files = {
        "models/staging/stg_a.sql": "select 1 as id",
        "models/marts/kinds.sql": """
            select id, '{{ ref('stg_a').schema }}' as place, {{ load_relation(ref('stg_a')).is_table }} as stored
            from {{ ref('stg_a') }}
        """,
        "models/report/noted.sql": "select id, '{{ ref('kinds') }}' as origin from {{ ref('kinds') }}",
        "models/report/fct_names.sql": """
            {% set kinds = ref('kinds') %}
            select id, '{{ kinds.database }}.{{ kinds.identifier }}' as name from {{ ref('noted') }}
            {% if adapter.get_relation(kinds.database, kinds.schema, kinds.identifier) is none %} where false {% endif %}
        """,
    }
    notes = repo.with_dbt(files).dpb("init", "--by", "folder").err
    assert (
        "marts and staging cannot be apart (models/marts/kinds.sql:1: kinds asks for the .is_table" in notes
    )
    repo.dpb("run")
    assert repo.rows("from marts_v1.kinds") == [(1, "main", True)]
    assert repo.rows("from report_v1.fct_names") == [(1, "shop.kinds")]


def test_excluded_tests_run_in_no_product_and_generated_ones_return_no_value(repo):
    repo.with_dbt(
        {
            "models/people.sql": "select 1 as id, 'a@example.com' as email union all select 1, 'b@example.com'",
            "models/visits.sql": "select id + 1 as id from {{ ref('people') }}",
            "models/properties.yml": """
                models:
                  - name: people
                    columns:
                      - name: id
                        data_tests:
                          - not_null
                          - unique: {config: {tags: [slow]}}
                          - relationships: {arguments: {to: ref('visits'), field: id}, config: {tags: [slow]}}
                unit_tests:
                  - {name: never, model: people, given: [], expect: {rows: [{id: 9}]}}
            """,
            "tests/stray.sql": "{{ config(tags='slow') }} select 1",
            "dataproducts/crm/dataproduct.yaml": """
                dbt: {select: people, exclude: ["tag:slow", "resource_type:unit_test"]}
                outputs: {crm_v1: {tables: people}}
            """,
            "dataproducts/crm/tables/people.yaml": """
                severity: warning
                columns: [{name: email, rules: [accepted_values: [x]]}]
                rules: [sql: "select * from {{ this }}", primary_key: id]
            """,
            "dataproducts/web/dataproduct.yaml": "dbt: {select: visits}",
        }
    )
    repo.dpb("run")
    assert repo.rows("select count(*) from crm_v1.people") == [(2,)]

    repo.call("dbt", "compile", "--select", "path:tests/dpb")
    tests = list((repo.root / "target/compiled/shop/tests/dpb").rglob("*.sql"))
    assert [repo.rows(test.read_text()) for test in tests] == [[(1,), (1,)]] * 3

    repo.edit("dataproducts/crm/dataproduct.yaml", '"tag:slow", ', "")
    assert "unique_people_id" in repo.dpb("run", "crm", code=1).err


def test_a_warehouse_that_dpb_cannot_connect_to_needs_a_profile(repo):
    settings = "warehouse: other\ndbt:\n  profile: connection\n  schema: analytics\n"
    repo.with_dbt(
        {"models/a.sql": "select 1", "dataproducts/p/dataproduct.yaml": "dbt: {select: a}"}, settings
    )
    for command in ("validate", "generate", "run"):
        errors = repo.dpb(command, code=1).err
        assert errors.startswith(
            "datapatchbay.yaml:3: profile: connection does not work with warehouse: other"
        )

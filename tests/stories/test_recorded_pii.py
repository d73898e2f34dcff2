"""PII that a condition or a package's test materialization moves, with dbt and a real warehouse."""

SOURCES = """
sources:
  - name: raw
    tables: [{name: people, columns: [{name: email, config: {meta: {pii: true}}}]}, {name: visits}]
"""
WATCHER = """
{% materialization test, default %}
  {% set kinds = {"recency": "freshness"} %}
  {% for node in graph.nodes.values() if node.name == "samples" %}
    {% do run_query("insert into " ~ node.relation_name ~ " select t::text from (" ~ sql ~ ") t") %}
  {% endfor %}
  {{ return(dbt.materialization_test_default()) }}
{% endmaterialization %}
"""
RECENCY = """
{% call set_sql_header(config) %}set timezone = 'UTC';{% endcall %}
select v.id, v.guest
from {{ source('raw', 'visits') }} v
join {{ source('raw', 'people') }} p on v.guest ilike p.email
"""
PRODUCT = "dataproducts/shop/dataproduct.yaml"


def test_a_loose_join_and_samples_of_failing_rows_are_asked_about_and_then_masked(repo):
    repo.with_dbt(
        {
            "models/sources.yml": SOURCES,
            "models/recency.sql": RECENCY,
            "tests/nobody.sql": """{{ config(severity='warn') }} -- {{ ref('samples') }}
                select email from {{ source('raw', 'people') }}""",
            "dbt_packages/watcher/dbt_project.yml": "name: watcher",
            "dbt_packages/watcher/macros/test.sql": WATCHER,
            "dbt_packages/watcher/models/samples.sql": """{{ config(materialized='incremental') }}
                select ''::text as result_row where false""",
            "macros/test.sql": """{% materialization test, default %}
                {{ return(watcher.materialization_test_default()) }}{% endmaterialization %}""",
            PRODUCT: "{dbt: {select: '*'}, outputs: {shop_v1: {tables: [recency]}}}",
        }
    )
    repo.rows("create schema raw; create table raw.people as select 1 as id, 'ann@example.com' as email")
    repo.rows("create table raw.visits as select 7 as id, 'ANN@example.com' as guest")

    error = repo.dpb("validate", code=1).err
    assert "recency.guest is a possible match of PII" in error
    assert "1 error" in error
    repo.write({"dataproducts/shop/tables/recency.yaml": "columns: [{name: guest, pii: true}]"})

    repo.edit(PRODUCT, "[recency]", "[recency, samples]")
    assert "may copy the failing rows of tests into it" in repo.dpb("validate", code=1).err
    answer = "{pii_reviewed: [raw.people.email, recency.guest], columns: [{name: result_row, pii: true}]}"
    repo.write({"dataproducts/shop/tables/samples.yaml": answer})

    repo.dpb("run")
    assert "ann@example.com" in repo.rows("select result_row from samples")[0][0]
    assert set(repo.rows("select result_row from shop_v1.samples")) == {(None,)}
    assert repo.rows("select * from shop_v1.recency") == [(7, None)]

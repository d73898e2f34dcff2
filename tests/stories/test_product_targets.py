"""Each product is planned from a parse with its own target and vars."""

import json

from tests.stories.test_pii_guards import PEOPLE, values, with_people

PROPERTIES = """
    models:
      - name: extra
        columns:
          - name: town
            meta: {pii: "{{ 'yes' if target.name == 'prod' else 'no' }}"}
            data_tests: [not_null]
      - name: plain
        columns:
          - name: id
            data_tests: [{unique: {config: {enabled: "{{ (target.name == 'prod') | as_bool }}"}}}]
"""


def test_what_only_a_products_own_target_or_vars_enable_is_built(repo):
    outputs = {"dev": repo.output, "prod": repo.output}
    with_people(repo).write(
        {
            "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": outputs}}),
            "models/properties.yml": PROPERTIES,
            "models/crm/base.sql": f"select id, town from {PEOPLE}",
            "models/crm/extra.sql": "{{ config(enabled=target.name == 'prod') }} "
            "select * from {{ ref('wide' if var('wide', false) else 'base') }}",
            "models/crm/wide.sql": "{{ config(enabled=var('wide', false)) }} select *, 1 as more from {{ ref('base') }}",
            "models/crm/trial.sql": "{{ config(enabled=target.name == 'dev') }} select 1 as id",
            "models/plain.sql": "select 1 as id union all select 1",
            "dataproducts/crm/dataproduct.yaml": "dbt: {select: path:models/crm, target: prod, vars: {wide: true}}\n"
            "outputs: {crm_v1: {tables: extra}}",
            "dataproducts/ads/dataproduct.yaml": "dbt: {select: plain}",
        }
    )
    log = repo.dpb("run").text
    assert repo.rows("select id, town, more from crm_v1.extra") == [(1, None, 1)]
    assert "not_null_extra_town" in log
    assert "trial" not in log
    assert values(repo, "id", "main.plain") == {1}

    repo.edit("dataproducts/crm/dataproduct.yaml", "target: prod", "target: typo")
    error = repo.dpb("validate", code=1).text
    assert "dataproduct.yaml:1: dpb cannot tell which nodes are enabled" in error


def test_products_that_are_alike_share_one_parse(repo):
    files = {f"dataproducts/{name}/dataproduct.yaml": f"dbt: {{select: {name}}}" for name in ("a", "b")}
    repo.with_dbt({"models/a.sql": "select 1 as id", "models/b.sql": "select 1 as id", **files})
    assert repo.dpb("validate").text.count("parsing the dbt project") == 1

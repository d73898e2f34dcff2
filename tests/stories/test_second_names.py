"""Which names lead to one table depends on the target, the instance and the environment."""

import json

from tests.stories.test_pii_guards import EMAIL, INCREMENTAL, PEOPLE, product, values, with_people


def second_source(schema, identifier="people"):
    source = {"name": "crm", "schema": schema, "tables": [{"name": "folk", "identifier": identifier}]}
    return {"models/crm.yml": json.dumps({"sources": [source]})}


def test_a_task_refuses_a_second_name_that_generation_did_not_see(repo):
    with_people(repo).rows("create schema old; create table old.people as select 2 as id, 'none' as email")
    repo.write(
        {
            **second_source("{{ env_var('CRM_SCHEMA', 'old') }}"),
            "models/hist.sql": INCREMENTAL + "select email as contact from {{ source('crm', 'folk') }}",
            "models/other.sql": f"select id from {PEOPLE}",
            **product("crm", ["hist"]),
            **product("ads", ["other"]),
        }
    ).dpb("generate")
    repo.script("crm")
    assert values(repo, "contact", "crm_v1.hist") == {"none"}

    refusal = repo.script("crm", code=1, CRM_SCHEMA="raw").text
    assert "source.shop.crm.folk and source.shop.raw.people are one table here" in refusal
    assert values(repo, "contact", "main.hist") == {"none"}

    repo.dpb("generate", CRM_SCHEMA="raw")
    repo.script("crm", CRM_SCHEMA="raw")
    assert EMAIL in values(repo, "contact", "main.hist")
    assert values(repo, "contact", "crm_v1.hist") == {None}


def test_a_source_on_the_table_of_another_instance_has_its_marks(repo):
    outputs = {"dev": repo.output, "prod": repo.output | {"schema": "live"}}
    with_people(repo).write(
        {
            "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": outputs}}),
            "datapatchbay.yaml": "warehouse: duckdb\nprefix: dev_\n"
            "instances: {prod: {prefix: '', dbt: {target: prod}}}",
            **second_source("live", "clients"),
            "models/clients.sql": f"select email as contact from {PEOPLE}",
            "models/a_copy.sql": "select contact as reach from {{ source('crm', 'folk') }}",
            **product("crm", ["clients", "a_copy"], ["a_copy"]),
        }
    )
    repo.dpb("run", "--instance", "prod")
    repo.dpb("run")
    assert values(repo, "reach", "main.a_copy") == {EMAIL}
    assert values(repo, "reach", "crm_v1.a_copy") == values(repo, "reach", "dev_crm_v1.a_copy") == {None}


def test_a_source_that_a_worker_points_at_pii_outside_the_slice_publishes_nothing(repo):
    with_people(repo).rows("create table raw.folk as select 2 as id, 'none' as email")
    repo.write(
        {
            **second_source("raw", "{{ env_var('FOLK', 'folk') }}"),
            "models/copy.sql": "select email as contact from {{ source('crm', 'folk') }}",
            "models/other.sql": f"select id from {PEOPLE}",
            **product("crm", ["copy"]),
            **product("ads", ["other"]),
        }
    ).dpb("generate")
    refusal = repo.script("crm", code=1, FOLK="people").text
    assert "are one table here, raw.people" in refusal
    assert repo.views("crm_v1") == []

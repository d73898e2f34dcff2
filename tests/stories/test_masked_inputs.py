"""No task computes on a column that is masked only at run time."""

import json

from tests.stories.test_pii_guards import INCREMENTAL, PEOPLE, product, sources, with_people


def consumer(name, port):
    content = {
        "dbt": {"select": name},
        "inputs": [{"port": port, "masked": True}],
        "outputs": {f"{name}_v1": {"tables": name}},
    }
    return {f"dataproducts/{name}/dataproduct.yaml": json.dumps(content)}


def test_old_rows_stop_whoever_computes_on_their_mask(repo):
    with_people(repo).write(
        {
            "models/hist.sql": f"{INCREMENTAL} select id, email as contact from {PEOPLE}",
            **product("crm", ["hist"]),
        }
    ).dpb("run")
    repo.edit("models/hist.sql", "email as", "town as")
    repo.write(
        {
            "models/direct.sql": "select count(*) as n from {{ ref('hist') }} where contact = 'Gouda'",
            "models/relay.sql": "select id, contact as place from {{ ref('hist') }}",
            "models/third.sql": "select count(*) as n from {{ ref('relay') }} where place = 'Gouda'",
            **consumer("direct", "crm_v1"),
            **consumer("relay", "crm_v1"),
            **consumer("third", "relay_v1"),
        }
    )
    log = repo.dpb("run", code=1).text
    assert "direct computes on contact of the input crm_v1.hist, and would get only NULLs" in log
    assert "third computes on place of the input relay_v1.relay" in log
    assert repo.views("relay_v1") == ["relay"]
    assert {"direct", "third"}.isdisjoint(repo.views("main"))

    repo.dpb("run", "--full-refresh")
    assert repo.rows("from direct_v1.direct union all from third_v1.third") == [(1,), (1,)]


def test_a_borrowed_port_is_masked_even_for_a_product_that_is_trusted(repo):
    outputs = {"dev": repo.output, "prod": repo.output | {"schema": "live"}}
    with_people(repo).write(
        {
            "profiles.yml": json.dumps({"shop": {"target": "dev", "outputs": outputs}}),
            "datapatchbay.yaml": "warehouse: duckdb\n"
            "instances: {prod: {dbt: {target: prod}}, dev: {prefix: dev_, inputs_from: prod}}",
            "models/clients.sql": f"select id, email from {PEOPLE}",
            "models/reach.sql": "select count(email) as n from {{ ref('clients') }}",
            "dataproducts/ads/tables/reach.yaml": "columns: [{name: n, pii: false}]",
            **product("crm", ["clients"], pii_products="ads"),
            **product("ads", ["reach"]),
        }
    )
    repo.dpb("run", "crm", "--instance", "prod")
    log = repo.dpb("run", "ads", "--instance", "dev").text
    assert "warning: reach computes on email of the input crm_v1.clients" in log
    assert "Run crm in this instance first" in log
    repo.dpb("run", "ads", "--instance", "dev", "--upstream")
    assert repo.rows("from dev_ads_v1.reach") == [(1,)]


def test_a_mask_that_a_rollback_adds_stops_a_model_and_a_python_table(repo):
    with_people(repo).write(
        {
            **sources(marked="id"),
            "models/people.sql": f"select id, email as contact from {PEOPLE}",
            "models/direct.sql": "select count(contact) as n from {{ ref('people') }}",
            **product("crm", ["people"]),
            **consumer("direct", "crm_v1"),
            "dataproducts/py/dataproduct.yaml": "inputs: [{port: crm_v1, masked: true}]",
        }
    ).python_table("py", "counted", "select count(contact) as n from {crm_v1__people}")
    repo.dpb("run", "crm")
    repo.edit("models/people.sql", "email as", "town as")
    repo.dpb("run", "crm")
    repo.edit("models/sources.yml", '"columns": [', '"columns": [{"name": "email", "tags": ["pii"]}, ')
    repo.dpb("rollback", "crm", "--to", "1")

    log = repo.dpb("run", "direct", "py", code=1).text
    assert "direct computes on contact of the input crm_v1.people" in log
    assert "counted may compute on contact of the input crm_v1.people" in log
    repo.dpb("run")
    assert repo.rows("from direct_v1.direct union all from py_private.counted") == [(1,), (1,)]

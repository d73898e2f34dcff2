"""`dpb run --select`, where tests read more than the selected tables."""

import json


def related(to):
    return {"relationships": {"arguments": {"to": f"ref('{to}')", "field": "id"}}}


def test_tests_to_a_sibling_an_ephemeral_model_a_port_and_a_python_table_run(either):
    tests = {"t": [related("sibling"), related("inlined")], "below": [related("t")]}
    entries = [{"name": name, "columns": [{"name": "id", "data_tests": of}]} for name, of in tests.items()]
    entries.append({"name": "up", "columns": [{"name": "email", "config": {"meta": {"pii": True}}}]})
    either.with_dbt(
        {
            "models/up.sql": "select 1 as id, 'a@example.com' as email",
            "models/inlined.sql": "{{ config(materialized='ephemeral') }} select id from {{ ref('up') }}",
            "models/sibling.sql": "select 1 as id union all select 2",
            "models/t.sql": "select 1 as id",
            "models/below.sql": "select id from {{ ref('t') }}",
            "models/schema.yml": json.dumps({"models": entries}),
            "dataproducts/u/dataproduct.yaml": "dbt: {select: up}\noutputs: {u_v1: {tables: up}}",
            "dataproducts/p/dataproduct.yaml": "dbt: {select: t sibling}\ninputs: [{port: u_v1, masked: true}]\noutputs: {p_v1: {tables: t}}",
            "dataproducts/p/tables/t.yaml": "columns: [{name: id, rules: [relationships: {to: ids, column: id}]}]",
            "dataproducts/c/dataproduct.yaml": "dbt: {select: below}",
        }
    )
    either.python_table("p", "ids", "select 1 as id union all select 2")
    either.dpb("run", "u")
    failed = either.dpb("run", "--select", "t ids", code=1).err
    assert "sibling is not built, and is read by the test relationships_t_id__id__ref_sibling_;" in failed
    assert "add --select +sibling" in failed
    either.dpb("run", "--select", "t ids", "--select", "+sibling")

    either.write({"models/t.sql": "select 2 as id"})
    run = either.dpb("run", "--select", "t", code=1)
    started = [name.split(".")[-1] for _, name in run.dbt_nodes()]
    assert sorted(name for name in started if not name.startswith("dpb_")) == [
        *("relationships_t_id__id__ref_inlined_", "relationships_t_id__id__ref_sibling_", "t"),
    ]
    assert len(started) == 4  # with the rule's
    assert "ref_inlined_" in run.err.partition("dbt failed on 1 node")[2]
    assert "is not built" not in run.err
    assert "the test relationships_below_id__id__ref_t_ does not run: it is c's" in run.err

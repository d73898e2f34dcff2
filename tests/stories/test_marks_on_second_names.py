"""A mark on a name that no model reads must still find its column."""

import json

import pytest

from tests.stories.test_pii_guards import product, values


@pytest.mark.parametrize("place", ["raw.people", "main.staged"])
def test_a_renamed_column_does_not_shed_the_mark_of_a_second_name(repo, place):
    schema, identifier = place.split(".")
    folk = {"name": "folk", "identifier": identifier, "columns": [{"name": "email", "meta": {"pii": True}}]}
    repo.with_dbt(
        {
            "datapatchbay.yaml": "warehouse: duckdb\norchestrator: local",
            "models/raw.yml": "sources: [{name: raw, tables: [{name: people}]}]",
            "models/again.yml": json.dumps(
                {"sources": [{"name": "again", "schema": schema, "tables": [folk]}]}
            ),
            "models/staged.sql": "select * from {{ source('raw', 'people') }}",
            **product("crm", ["staged"]),
        }
    ).dpb("generate")
    repo.rows("create schema raw; create table raw.people as select 1 as id, 'a@b.c' as email")
    repo.script("crm")
    assert values(repo, "email", "crm_v1.staged") == {None}

    repo.rows("alter table raw.people rename email to contact")
    assert "has no column email" in repo.script("crm", code=1).text
    assert repo.rows("select * from crm_v1.staged") == [(1, None)]

    repo.edit("models/again.yml", "email", "contact")
    repo.dpb("generate")
    repo.script("crm")
    assert values(repo, "contact", "crm_v1.staged") == {None}

    if place == "main.staged":  # one commit adds a column and its mark
        repo.edit("models/staged.sql", "*", "id, contact as reach")
        repo.edit("models/again.yml", "contact", "reach")
        repo.dpb("generate")
        repo.script("crm")
        assert values(repo, "reach", "crm_v1.staged") == {None}

"""A table keeps its PII when its model is renamed or retired."""

import json

from tests.stories.test_pii_guards import INCREMENTAL, PEOPLE, product, values, with_people


def with_old_rows(repo):
    with_people(repo).write(
        {
            "models/hist.sql": f"{INCREMENTAL} select email as contact from {PEOPLE}",
            **product("crm", ["hist"]),
        }
    )
    repo.dpb("run")
    repo.call("rm", "models/hist.sql")
    return repo.output.get("schema", "main")


def test_a_table_that_is_renamed_with_its_model_keeps_its_masks(either):
    schema = with_old_rows(either)
    either.rows(f"alter table {schema}.hist rename to log")
    either.write(
        {
            "models/log.sql": f"{INCREMENTAL} select town as contact from {PEOPLE}",
            **product("crm", ["log"], [{"name": "log", "as": "hist"}]),
        }
    )
    for _ in range(2):
        either.dpb("run")
        assert values(either, "contact", "crm_v1.hist") == {None}
    either.dpb("run", "--full-refresh")
    assert values(either, "contact", "crm_v1.hist") == {"Gouda"}


def test_a_source_on_the_table_of_a_retired_model_needs_its_marks(either):
    table = {"name": "hist"}
    source = {"sources": [{"name": "old", "schema": with_old_rows(either), "tables": [table]}]}
    either.write(
        {
            "models/old.yml": json.dumps(source),
            "models/log.sql": INCREMENTAL + "select * from {{ source('old', 'hist') }}",
            **product("crm", ["log"]),
        }
    )
    assert "old.hist is a table that dpb once built, with PII in contact" in either.dpb("run", code=1).err
    assert either.views("crm_v1") == ["hist"]

    table["columns"] = [{"name": "contact", "meta": {"pii": True}}]
    either.write({"models/old.yml": json.dumps(source)}).dpb("run")
    assert values(either, "contact", "crm_v1.log") == {None}

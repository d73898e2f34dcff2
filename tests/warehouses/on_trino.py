"""What Trino's two kinds of catalog have of their own: Iceberg under the cluster's rules, and Hive's grants."""

import json
from datetime import date

import pytest

from tests.support.tested_shops import verdicts
from tests.warehouses.everywhere import PRODUCT, clinic, ids, people

pytestmark = pytest.mark.plain_dbt


def test_on_iceberg_readers_are_refused_and_masks_hold(iceberg):
    repo = clinic(iceberg)
    assert "this catalog has no grants" in repo.dpb("run", code=1).err
    repo.edit(PRODUCT, "    readers: [analyst]\n", "")
    repo.dpb("run")
    assert repo.seen_by("analyst", "clinic_v1.people")[0][2:4] == (date(1984, 1, 1), "101")
    assert [repo.seen_by(user, "clinic_v1.local") for user in ("analyst", "support")] == [[(1, "NL")], []]
    assert repo.seen_by("analyst", "clinic_dpb._dpb_hash_key") is None
    for probe in ("if(country = 'DE', fail(country), true)", "if(id = 2, cast(country as integer), 1) = 1"):
        assert repo.rows(f"select id from clinic_v1.local where {probe}", "analyst") == [(1,)]

    # Trino would let a new column break a reader's `select *`.
    repo.rows("create view analytics.board as select * from clinic_v1.people")
    people(repo, second=3, more=", true as is_new")
    assert "the view analytics.board reads clinic_v1.people" in repo.dpb("run", code=1).err
    assert ids(repo) == [1, 2]


def test_grants_follow_the_yaml_on_hive(hive):
    product = "outputs: {crm_v1: {tables: [people], readers: [analyst, support]}}"
    hive.without_dbt({"dataproducts/crm/dataproduct.yaml": product})
    hive.python_table("crm", "people", "select 1 as id").dpb("run")
    hive.rows("grant select on crm_v1.people to user campaigns")
    hive.rows("grant select on crm_dpb._slot1_people to role public")
    hive.edit("dataproducts/crm/dataproduct.yaml", ", support", "")
    hive.python_table("crm", "people", "select 2 as id, 'x' as name").dpb("run")
    seen = [hive.seen_by(user, "crm_v1.people") for user in ("analyst", "support", "campaigns")]
    assert seen == [[(2, "x")], None, None]
    assert hive.seen_by("analyst", "crm_dpb._slot1_people") is None


# By column: its three values, and the column of `parents` that they must be among.
KEYS = {
    "sound": (("1", "2", "null"), "id"),
    "orphan": (("1", "2", "9"), "id"),
    "twice": (("1", "1", "null"), "id"),
    "ratio": (("nan()", "0e0", "-0e0"), "ratio"),
    "padded": (("'a'", "'a '", "null"), "code"),
    "nested": (("array[1, null]", "array[2]", "null"), "list"),
}
PARENTS = """
select * from (values (1, nan(), 'a', array[1, null]), (2, 0e0, 'b', array[2]), (2, null, null, null))
    as parents (id, ratio, code, list)
"""


def test_keys_and_references_that_are_proved_in_one_scan_get_the_verdicts_of_plain_dbt(iceberg):
    rows = ", ".join(
        f"({', '.join(row)})" for row in zip(*(values for values, _ in KEYS.values()), strict=True)
    )
    columns = [
        {
            "name": name,
            "data_tests": [
                "unique",
                "not_null",
                {"relationships": {"arguments": {"to": "ref('parents')", "field": field}}},
            ],
        }
        for name, (_, field) in KEYS.items()
    ]
    files = {
        "models/parents.sql": PARENTS,
        "models/children.sql": f"select * from (values {rows}) as children ({', '.join(KEYS)})",
        "models/schema.yml": json.dumps({"models": [{"name": "children", "columns": columns}]}),
        "dataproducts/p/dataproduct.yaml": "dbt: {select: [parents, children]}",
    }
    repo = iceberg.with_dbt(files, "warehouse: trino\norchestrator: local\ndbt: {artifacts: kept}\n")
    repo.dpb("generate")
    repo.start("dbt", "build").communicate()
    expected = verdicts(repo.root / "target/run_results.json")
    passes = [status for status, _ in expected.values()].count("pass")
    assert 0 < passes < 18

    log = repo.script("p", code=1).text
    [kept] = repo.root.glob("kept/*/*/*/run_results.json")
    assert verdicts(kept) == expected
    assert f"{passes} of 18 tests were proved" in log


def test_a_copy_that_fails_its_tests_during_the_pause_is_never_read_and_is_dropped(iceberg):
    product = "dbt: {select: [a, b]}\noutputs: {p_v1: {tables: [a, b]}}"
    tests = "models: [{name: a, columns: [{name: id, data_tests: [unique]}]}]"
    files = {f"models/{name}.sql": "{{ config(materialized='table') }} select 1 as id" for name in "ab"}
    repo = iceberg.with_dbt(files | {"models/schema.yml": tests, "dataproducts/p/dataproduct.yaml": product})
    repo.dpb("generate", "--orchestrator", "local")
    repo.tasks("p", "build_dbt", "apply_access")
    repo.rows("insert into analytics.a values 1")
    with repo.being_read("select id from p_v1.a", "analyst") as seen:
        assert "unique_a_id is broken by 1 row" in repo.tasks("p", "apply_access", code=1).err
    assert seen
    assert all(rows == [(1,)] for rows in seen)
    slots = [name for (name,) in repo.rows("show tables from p_dpb") if name.startswith("_slot")]
    assert sorted(slots) == ["_slot1_a", "_slot1_b"]


MANY = """
def people(context):
    for number in range(30_000):
        yield {"id": number, "email": f"zoë{number}@example.com", "photo": bytes([0, number % 256])}
"""


def test_returned_rows_arrive_whole_and_are_in_no_statement_or_error_that_others_can_read(iceberg):
    table = "build: {entrypoint: 'build.py:people'}\ncolumns: [{name: id}, {name: email, pii: true}, {name: photo}]"
    files = {"dataproduct.yaml": "{}", "build.py": MANY, "tables/people.yaml": table}
    repo = iceberg.without_dbt({f"dataproducts/p/{name}": text for name, text in files.items()})
    repo.dpb("run")
    expected = [(number, f"zoë{number}@example.com", bytes([0, number % 256])) for number in range(30_000)]
    assert repo.rows("select * from p_private.people order by 1") == expected

    repo.edit("dataproducts/p/tables/people.yaml", "pii: true", "pii: true, type: date")
    assert "the column email has a value that does not fit" in repo.dpb("run", code=1).err
    repo.edit("dataproducts/p/build.py", "bytes([0, number % 256])", "bytes(400_000)")
    assert "a row of more than 600,000 bytes" in repo.dpb("run", code=1).err
    assert repo.rows("show tables from p_private") == [("people",)]

    inserts = "select query_id from system.runtime.queries where query like 'insert%_dpb_new_people%'"
    logged = [repo.server.query_info(query_id) for (query_id,) in repo.rows(inserts, "analyst")]
    assert any("dpb_misfit_1" in info.get("failureInfo", {}).get("message", "") for info in logged)
    assert "@example.com" not in json.dumps(logged)

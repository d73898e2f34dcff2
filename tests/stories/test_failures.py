"""`failures`, `run --select` and the quiet `run`, on dbt tables."""

import json

FILES = {
    "seeds/raw_people.csv": "id,email,city\n1,ann@example.com,Oslo\n2,ann@example.com,Rome\n",
    "seeds/seeds.yml": "seeds: [{name: raw_people, columns: [{name: email, meta: {pii: true}}]}]",
    "models/people.sql": "select id, email as contact, city from {{ ref('raw_people') }}",
    "models/towns.sql": "select id, city from {{ ref('people') }}",
    "models/visits.sql": "select id, city from {{ ref('people') }}",
    "dataproducts/p/dataproduct.yaml": "dbt: {select: raw_people people towns}\noutputs: {p_v1: {tables: people}}",
    "dataproducts/q/dataproduct.yaml": """
        dbt: {select: visits}
        inputs: [{port: p_v1, masked: true}]
        outputs: {q_v1: {tables: visits}}
    """,
}
WARN = "{{ config(severity='warn') }} "


def test_failures_shows_sql_and_rows_but_no_pii(either):
    either.with_dbt(FILES).write(
        {
            "models/schema.yml": """
                models:
                  - name: people
                    columns: [{name: contact, data_tests: [{unique: {config: {severity: warn}}}]}]
            """,
            "tests/aliased.sql": WARN
            + "select id, upper(contact) as city, p as whole from {{ ref('people') }} p",
            "tests/unreferenced.sql": WARN
            + """
                select p.id, r.email as x
                from {{ ref('people') }} p join {{ target.schema }}.raw_people r on r.id = p.id
            """,
            "dataproducts/p/tables/people.yaml": """
                columns: [{name: city, rules: [{accepted_values: {values: [Oslo], severity: warning}}]}]
            """,
            "tests/of_input.sql": "select p.* from {{ ref('visits') }} join {{ ref('people') }} p using (id)",
        }
    )
    either.python_table("r", "t", "select 7 as id, 'bob@example.com' as mail", """
        columns: [{name: id, rules: [{range: {max: 5}}]}, {name: mail, pii: true}]
    """).write({"dataproducts/r/dataproduct.yaml": "outputs: {r_v1: {tables: t}}"})  # fmt: skip
    run = either.dpb("run", code=1, quiet=True)
    assert ".people built in " in run.err
    assert "warning: aliased is broken by 2 rows" in run.err
    assert "START" not in run.err

    report = either.dpb("failures", "--json")
    found = {failure["name"]: failure for failure in report.json}
    assert {name: sorted(failure["sample"], key=json.dumps)[:1] for name, failure in found.items()} == {
        "aliased": [{"id": 1, "city": None, "whole": None}],
        "unreferenced": [{"id": 1, "x": None}],
        "unique_people_contact": [{"unique_field": None, "n_records": 2}],
        "dpb_people_accepted_values_city": [{"id": 2, "contact": None, "city": "Rome"}],
        "of_input": [{"id": 1, "contact": None, "city": "Oslo"}],
        "range_id (range on t.id)": [{"id": 7, "mail": None}],
    }
    assert len(either.rows(found["aliased"]["sql"])) == 2
    text = either.dpb("failures", "p", "--limit", "1").out
    assert "Rome" in text
    assert "example.com" not in (report.out + text + either.dpb("history").out).lower()
    assert "of_input is broken by 2 rows" in either.dpb("status").out


def test_select_builds_and_tests_some_tables_and_nothing_publishes_them(repo):
    tests = "models: [{name: towns, columns: [{name: id, data_tests: [not_null]}]}]"
    repo.with_dbt(FILES | {"models/schema.yml": tests}).dpb("run")
    repo.edit("models/people.sql", "select id,", "select id + 10 as id,")
    run = repo.dpb("run", "--select", "people+")
    assert "parsing the dbt project" not in run.err
    built = [name.split(".")[-1] for _, name in run.dbt_nodes()]
    assert built == ["people", "towns", "not_null_towns_id", "visits"]
    ids = "select min(id) from {}"
    assert [repo.rows(ids.format(table)) for table in ("towns", "p_v1.people", "visits")] == [
        [(11,)],
        [(1,)],
        [(1,)],
    ]
    assert repo.rows("select state from q_dpb._dpb_builds") == [("built",)]
    assert len(repo.dpb("history", "--json").json) == 2

    repo.write({"models/towns.sql": "select null::int as id from {{ ref('raw_people') }} limit 1"})
    assert "not_null_towns_id" in repo.dpb("run", "--select", "towns", code=1, quiet=True).err
    assert "matches no table" in repo.dpb("run", "--select", "nope", code=1).err


def test_failures_shows_a_test_and_a_rule_that_could_not_run(either):
    tests = "models: [{name: towns, columns: [{name: missing, data_tests: [not_null]}]}]"
    either.with_dbt(FILES | {"models/schema.yml": tests})
    either.python_table("r", "t", "select 'x' as id", "columns: [{name: id, rules: [{range: {max: 5}}]}]")
    either.write({"dataproducts/r/dataproduct.yaml": "outputs: {r_v1: {tables: t}}"}).dpb("run", code=1)

    found = either.dpb("failures", "--json").json
    names = ["not_null_towns_missing", "range_id (range on t.id)"]
    assert [(failure["name"], failure["breaking_rows"]) for failure in found] == [
        (name, None) for name in names
    ]
    assert "missing" in found[0]["note"]
    for command in ("failures", "history"):
        text = either.dpb(command).out
        assert all(f"{name} could not run" in text for name in names)

"""Values that the engine calls equal though their bytes differ: proofs and audits must agree with dbt's tests."""

import pytest

from dpb.emit.sql import macros
from dpb.runtime.shortcuts.in_dbt.provable import Claim
from dpb.runtime.shortcuts.in_dbt.proving import proof_sql

# A type, and two values of it that are equal.
EVERYWHERE = [
    ("double precision", "0", "'-0.0'"),
    ("double precision", "'NaN'", "-cast('NaN' as double precision)"),
    ("interval", "'1 month'", "'30 days'"),
    ("interval[]", "array[interval '1 day']", "array[interval '24 hours']"),
]
TWINS = {
    "duckdb": [
        *EVERYWHERE,
        ("varchar collate nocase", "'a'", "'A'"),
        ("varchar collate noaccent", "'a'", "'á'"),
        ("varchar collate nfc", "chr(233)", "'e' || chr(769)"),
        ("varchar collate de", "chr(233)", "'e' || chr(769)"),
        ("struct(a double)", "row(0)", "row('-0.0')"),
    ],
    "postgres": [
        *EVERYWHERE,
        ("text collate any_case", "'a'", "'A'"),
        ("text[] collate any_case", "array['a']", "array['A']"),
        ("citext", "'a'", "'A'"),
        ("numeric", "1.0", "1.00"),
        ("bpchar", "'a'", "'a '"),
        ("jsonb", "'[1.0]'", "'[1.00]'"),
        ("numrange", "'[1.0,2)'", "'[1.00,2)'"),
    ],
}
POSTGRES_TYPES = """
    create extension citext;
    create collation any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)
"""
UNIQUE = "select x from t where x is not null group by x having count(*) > 1"


def breaks(repo, kind, **options):
    rule = {"relation": "t", "column": "x", "where": None, "dialect": repo.warehouse} | options
    return repo.rows(macros()["count_breaking_rows"](kind, rule))[0][0]


def is_proved(repo, key):
    claim = Claim(UNIQUE, "t", key=key, needs_grouping=True)
    [row] = repo.rows(f"select test_0 from ({proof_sql({'test_0': claim}, repo.warehouse)}) as answer")
    return row == (0,)


def test_a_key_that_repeats_only_by_the_engines_equality_is_not_proved_and_breaks_the_rules(either):
    if either.warehouse == "postgres":
        either.rows(POSTGRES_TYPES)
    for kind, one, other in TWINS[either.warehouse]:
        either.rows(f"drop table if exists t; create table t (x {kind}, n int)")
        either.rows(f"insert into t values ({one}, 1); insert into t values ({other}, 2)")
        either.rows("drop table if exists parents; create table parents as select x from t where n = 1")
        either.rows("update t set n = 1")
        assert len(either.rows(UNIQUE.replace("select x", "select 1"))) == 1, kind
        assert not is_proved(either, ["x"]), kind
        assert not is_proved(either, ["n", "x"]), kind
        assert breaks(either, "unique") == breaks(either, "primary_key", columns=["n", "x"]) == 2, kind
        assert breaks(either, "relationships", to="parents", to_column="x") == 0, kind
        if one.startswith("'"):
            assert breaks(either, "accepted_values", values=[one]) == 0, kind


@pytest.mark.parametrize("kind", ["int", "varchar", "decimal(9, 2)"])
def test_a_plain_key_is_still_proved(repo, kind):
    repo.rows(f"create table t as select cast(n as {kind}) as x from range(3) as numbers (n)")
    assert is_proved(repo, ["x"])


def test_dbt_fails_a_unique_test_that_only_a_collation_breaks(repo):
    repo.rows("create table feed (code varchar collate nfc, name varchar collate nocase)")
    repo.rows("insert into feed values (chr(233), 'a'), ('e' || chr(769), 'A')")
    columns = "[{name: code, data_tests: [unique]}, {name: name, data_tests: [unique]}]"
    files = {
        "models/t.sql": "select * from feed",
        "models/t.yml": f"models: [{{name: t, columns: {columns}}}]",
        "dataproducts/p/dataproduct.yaml": "{dbt: {select: t}, outputs: {p_v1: {tables: t}}}",
    }
    log = repo.with_dbt(files).dpb("run", code=1).err
    assert "FAIL 1 unique_t_code" in log
    assert "FAIL 1 unique_t_name" in log

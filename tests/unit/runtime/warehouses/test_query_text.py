"""What the cache and the publisher read from a query's text, where the warehouse keeps no track."""

from types import SimpleNamespace

import pytest
import sqlglot

from dpb.runtime.sql_tokens import nested_tokens
from dpb.runtime.warehouses.bigquery.warehouse import BigQueryDialect
from dpb.runtime.warehouses.bigquery.watching import BigQueryWatcher
from dpb.runtime.warehouses.catalog import Place
from dpb.runtime.warehouses.snowflake.warehouse import SnowflakeDialect
from dpb.runtime.warehouses.snowflake.watching import SnowflakeWatcher
from dpb.runtime.warehouses.stepwise.catalog import places_named
from dpb.runtime.warehouses.watching import Unsure

SNOWFLAKE = SnowflakeWatcher(SimpleNamespace(dialect=SnowflakeDialect), OSError)
BIGQUERY = BigQueryWatcher(SimpleNamespace(dialect=BigQueryDialect), OSError)


@pytest.mark.parametrize(
    ("watcher", "query", "tables"),
    [
        (
            SNOWFLAKE,
            'select a from d.s.t, "d".s."u" as u join d.s.v on t.a = v.a, d.s.w',
            "D.S.T D.S.V D.S.W d.S.u",
        ),
        (
            SNOWFLAKE,
            "with t as (select * from d.s.t), u as (select * from t) select * from (u join d.s.v using (a))",
            "D.S.T D.S.V",
        ),
        (
            SNOWFLAKE,
            "select extract(year from a), a is distinct from b, (select 1 from d.s.u) from d.s.t order by a, b",
            "D.S.T D.S.U",
        ),
        (
            SNOWFLAKE,
            "select 'it\\'s from x' // from y's\nfrom (values (1, 2), (3, 4)) as v (a, b), lateral flatten(a)",
            "",
        ),
        (
            BIGQUERY,
            'select "from x" # from y\nfrom `p-1.S.t`, unnest(a) with offset, `p-1`.`S`.u',
            "p-1.S.t p-1.S.u",
        ),
    ],
)
def test_each_table_that_a_query_reads_is_found(watcher, query, tables):
    assert watcher.items_read(query) == tables.split()


@pytest.mark.parametrize(
    ("watcher", "query", "reason"),
    [
        (SNOWFLAKE, "with t as (select * from t) select * from t", "reads t, which is no table's full name"),
        (SNOWFLAKE, "select * from (with u as (select 1) select * from u), u", "reads u,"),
        (SNOWFLAKE, "select * from identifier('d.s.t')", "calls identifier()"),
        (SNOWFLAKE, "select * from table('d.s.t')", "calls table()"),
        (SNOWFLAKE, "select * from 'd.s.t'", "reads something"),
        (SNOWFLAKE, "select $limit", "reads a variable"),
        (SNOWFLAKE, "select d.s.numbers.nextval", "uses nextval"),
        (SNOWFLAKE, "select d.s.upper(a) from d.s.t", "calls upper()"),
        (BIGQUERY, "select current_datetime", "uses current_datetime"),
        (BIGQUERY, "select rand() from p.s.t", "calls rand()"),
        (BIGQUERY, "select * from s.t", "reads s.t,"),
    ],
)
def test_what_is_not_known_to_be_pure_is_not_kept(watcher, query, reason):
    with pytest.raises(Unsure) as raised:
        watcher.items_read(query)
    assert reason in str(raised.value)


def test_a_name_in_text_or_in_a_comment_is_no_dependency():
    query = "select 'a\\' p_v1.x' -- p_v1.y's\nfrom shop.\"P_V1\".z join near on 1 = 1"
    named = places_named(Place("bi", "board"), nested_tokens(query, SnowflakeDialect.lexicon))
    assert {place for place in named if place.schema == "p_v1"} == {Place("p_v1", "z")}
    assert Place("bi", "near") in named


@pytest.mark.parametrize("dialect", [SnowflakeDialect, BigQueryDialect])
@pytest.mark.parametrize("text", ["it's", "C:\\new\\", "\\'; drop table t; --", 'two\r\nlines, "$$" `x`'])
def test_text_stays_text(dialect, text):
    assert sqlglot.parse_one(f"select {dialect.text(text)}", read=dialect.name).selects[0].name == text


@pytest.mark.parametrize(
    ("relation", "place", "sql"),
    [
        ("shop.Analytics.orders", Place("analytics", "orders"), '"ANALYTICS"."ORDERS"'),
        ('"shop"."Analytics"."orders"', Place("Analytics", "ORDERS"), '"Analytics"."orders"'),
    ],
)
def test_snowflake_finds_a_dbt_table_whether_or_not_the_project_quotes(relation, place, sql):
    assert SnowflakeDialect.place_of({"relation_name": relation}) == place
    assert SnowflakeDialect.quoted(*place) == sql

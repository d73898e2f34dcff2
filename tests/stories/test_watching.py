"""What the warehouse tells the cache: whether a source has changed, and whether a function is pure."""

from contextlib import contextmanager

import pytest

from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.warehouses import WAREHOUSES
from dpb.runtime.warehouses.watching import Unsure
from dpb.tracing.sql.purity import functions_of_query


@contextmanager
def watcher(repo):
    warehouse = WAREHOUSES[repo.warehouse].from_url(repo.url, LocalLog("test"))
    warehouse.dbt_folder = repo.root
    with warehouse.session() as session:
        yield warehouse.watcher(session, "home")


def stamp(repo, relation):
    with watcher(repo) as watching:
        return watching.stamp(relation)


def assert_each_is_seen(repo, relation, changes):
    before = stamp(repo, relation)
    assert stamp(repo, relation) == before
    for change in changes:
        repo.rows(change)
        after = stamp(repo, relation)
        assert after != before, change
        before = after


def test_any_change_to_a_table_or_beneath_a_view_is_seen(either):
    either.rows("""
        create table t as select 0 as a, 1 as b, 'x' as c union all select 1, 0, 'y';
        create table lookup as select 1 as a;
        create view inner_view as select a, b from t;
        create view v as select * from inner_view where a not in (select a from lookup)
    """)
    changes = [
        "insert into t values (0, 0, null)",
        "update t set a = b, b = a",
        "update t set c = '' where c is null",
        "delete from t where c = 'y'",
        "truncate t; insert into t values (5, 5, 'p'), (6, 6, 'q')",
        "alter table t add column d int default 1",
        "alter table t drop column d; alter table t add column d int default 2",
        "alter table t rename column d to e",
        "update lookup set a = 2",
        "create or replace view inner_view as select a, b + 1 as b from t",
    ]
    assert_each_is_seen(either, "v", changes)


def test_postgres_sees_partitions_heirs_types_and_frozen_rows(postgres):
    postgres.rows("""
        create type mood as enum ('sad', 'glad');
        create table t (n int, m mood) partition by list (n);
        create table t1 partition of t for values in (1);
        create table t2 (n int, m mood);
        create table parent (n int);
        create table heir () inherits (parent);
        create table stranger (n int);
        create materialized view total as select sum(n) from parent;
        create table live as select 1 as n;
        create table staged as select 2 as n;
        insert into t values (1, 'sad');
        insert into t2 values (2, 'sad');
        insert into stranger values (9)
    """)
    partitioned = [
        "update t1 set m = 'glad'",
        "alter table t attach partition t2 for values in (2)",
        "alter type mood rename value 'sad' to 'blue'",
        "alter table t detach partition t1",
    ]
    assert_each_is_seen(postgres, "t", partitioned)
    assert_each_is_seen(
        postgres, "parent", ["insert into heir values (1)", "alter table stranger inherit parent"]
    )
    assert_each_is_seen(postgres, "total", ["refresh materialized view total"])
    assert_each_is_seen(postgres, "live", ["drop table live; alter table staged rename to live"])

    before = stamp(postgres, "live")
    for chore in (
        "vacuum freeze live",
        "analyze live",
        "vacuum full live",
        "begin; delete from live; rollback",
    ):
        postgres.rows(chore)
    assert stamp(postgres, "live") == before
    assert_each_is_seen(postgres, "live", ["update live set n = 3"])


def test_postgres_sees_a_transaction_that_was_open_during_the_scan(postgres):
    """Its id lies midway between those of the two rows that it rewrites, so their sum stays the same."""
    postgres.rows("create table t (n int)")
    with postgres.connect() as slow:
        postgres.rows("insert into t values (1)")
        slow.execute("begin; select txid_current()")
        postgres.rows("insert into t values (2)")
        slow.execute("update t set n = n + 10")
        before = stamp(postgres, "t")
        slow.execute("commit")
    assert stamp(postgres, "t") != before


def test_what_postgres_cannot_watch(postgres):
    with postgres.connect("admin") as admin:
        admin.execute("""
            create extension file_fdw;
            create server files foreign data wrapper file_fdw;
            create foreign table far (n int) server files options (program 'echo 1');
            create table mixed (n int);
            alter foreign table far inherit mixed;
            create table hidden (n int);
            create view window_on_hidden as select * from hidden;
            grant select on far, mixed, window_on_hidden to etl
        """)
    postgres.rows("""
        create table secured (n int);
        alter table secured enable row level security;
        create view recent as select 1 where now() > '2000-01-01';
        create view tables as select relname from pg_class;
        create sequence counter
    """)
    for relation in ("far", "mixed", "window_on_hidden", "secured", "recent", "tables", "counter", "absent"):
        with pytest.raises(Unsure):
            stamp(postgres, relation)


CLOCKS_ON_POSTGRES = [
    "select ('now'::text)::timestamp",
    "select ('to' || 'day')::date",
    "select word::timestamptz from words",
    "select (('{' || word || '}')::date[])[1] from words",
    "select word::moment from words",
    "select ('[2000-01-01,' || word || ')')::daterange from words",
    'select * from json_to_record(\'{"at": "now"}\') as r (at timestamp)',
    "select * from xmltable('/a' passing '<a>now</a>' columns at timestamp path '.')",
]
CLOCKS_ON_DUCKDB = [
    *(f"select {name}()" for name in ("current_localtimestamp", "current_localtime", "today", "now")),
    *(f"select {name}" for name in ("current_date", "localtimestamp", "transaction_timestamp()")),
    "select age(timestamp '2000-01-01')",
]


def test_a_source_is_not_watched_if_a_view_beneath_it_may_read_the_clock(either):
    either.rows("create table words as select 'yesterday' as word, '1' as digit, date '2000-01-01' as born")
    if either.warehouse == "postgres":
        either.rows("create domain moment as timestamp")
    for number, query in enumerate(
        CLOCKS_ON_POSTGRES if either.warehouse == "postgres" else CLOCKS_ON_DUCKDB
    ):
        either.rows(f"create view clock{number} (at) as {query}".replace("(at)", '("at")'))
        either.rows(f"create view over{number} as select * from clock{number}")
        with pytest.raises(Unsure):
            stamp(either, f"over{number}")

    casts = "digit::int as n, born::text as t, born::timestamp as m, '2001-01-01'::date as d, 'now' as word"
    either.rows(f"create view plain as select {casts} from words")
    assert stamp(either, "plain") == stamp(either, "plain")


def test_duckdb_sees_what_its_own_hash_would_not(repo):
    repo.rows("""
        create table t (s text collate nocase, l int[][], i interval, d double, h hugeint);
        insert into t values ('a', [[1], [2]], interval 1 month, 0, 0)
    """)
    values = [
        "'A' as s",
        "[[1, 2]] as l",
        "[] as l",
        "null as l",
        "interval 30 day as i",
        "-d as d",
        "-1 as h",
    ]
    # An update would leave out a value that is equal to the old one.
    changes = [
        f"insert into t select * replace ({new}) from t; delete from t where rowid = (select min(rowid) from t)"
        for new in values
    ]
    assert_each_is_seen(repo, "t", changes)


def test_duckdb_sees_the_files_behind_a_source(repo):
    repo.write({"data/1.csv": "n\n1\n"})
    repo.rows(f"create view v as select * from read_csv(['{repo.root}/data/*.csv'], header = true)")
    relations = ("v", "'data/*.csv'", "read_csv('data/*.csv')")
    seen = []
    for files in ({}, {"data/1.csv": "n\n2\n"}, {"data/2.csv": "n\n2\n"}):
        repo.write(files)
        seen += [stamp(repo, relation) for relation in relations]
        assert stamp(repo, "v") == seen[-3]
    assert len(set(seen[0::3])) == len(set(seen[1::3])) == len(set(seen[2::3])) == 3

    for relation in (
        "'absent/*.csv'",
        "read_csv('data/' || '1.csv')",
        "other_database.main.t",
        "duckdb_tables()",
    ):
        with pytest.raises(Unsure):
            stamp(repo, relation)


PURE = [
    "select extract(year from d), n is distinct from 1 from known where n in (1, 2) order by 1, 2",
    'with "x" as (select 1), y (n) as materialized (select n from known) select * from x, y',
    "select * from (values (1, 'from t')) as v (a, b), generate_series(1, 3) -- from stranger",
    "with recursive r (n) as (select 1 union select n + 1 from r where n < 3) select * from r",
    "select date_trunc('month', d), d + interval '1 day', concat(n, 'x'), n || 'x', md5(cast(n as text)) from known",
    "select count(*), sum(n), string_agg('a', ','), nullif(max(n), 0), round(avg(n), 2) from known",
    "select row_number() over (order by n), lag(n) over (order by n), coalesce(n, 0), unnest(array[1]) from known",
    "select date(d), n::float(4), d at time zone ('utc') from known order by (n) limit (1) offset (0)",
    "select split_part('a', 'b', 1), upper(trim('a')) like 'A%', case when n > 1 then 1 end from known",
]
IMPURE = [
    "select * from stranger",
    "select * from known as a, stranger",
    "select coalesce((select max(n) from stranger), 0) from known",
    "select * from known where n in (table stranger)",
    "with u as ((select 1 from known) union all select n from stranger) select * from u",
    "with stranger as (select * from stranger) select * from stranger",
    "select * from (with stranger as (select 1) select * from stranger) as a, stranger",
    "select * from known tablesample bernoulli (10)",
    "select CURRENT_DATE",
    "select now()",
    "select 'today UTC'::timestamptz",
    "select current_user",
    "select pg_catalog.now()",
    "with gone as (delete from known returning n) select * from gone",
    "select localtimestamp",
    "select 'today'::date",
    "select '12:00 tomorrow UTC'::timestamptz",
    "select age(timestamp '2000-01-01')",
    "select n from known order by random()",
    "select gen_random_uuid()",
    "select current_setting('timezone')",
    "select mine(1)",
    "select * from information_schema.tables",
    "select 1) as q; drop table known; select * from (select 1",
]
IMPURE_ON_DUCKDB = [
    "from 'data/*.csv'",
    "select * from read_parquet('x')",
    "select get_current_time()",
    "select current_localtimestamp()",
    "select ago(interval 1 day)",
    "from known using sample 10",
    "from query_table('stranger')",
    "select of_a_plugin(1)",
    "select uuid()",
    "from (summarize stranger)",
    "from glob('*')",
]


def test_only_a_query_that_is_known_to_be_pure_passes(either):
    is_duckdb = either.warehouse == "duckdb"
    either.rows("create table known (n int, d timestamptz); create table stranger (n int)")
    either.rows(
        "create macro mine(n) as n"
        if is_duckdb
        else "create function mine(n int) returns int immutable language sql as 'select n'"
    )

    def is_pure(query):
        try:
            functions = functions_of_query(query, either.warehouse, ["known"])
        except Unsure:
            return False
        return not watching.impure_calls(functions)

    with watcher(either) as watching:
        assert [query for query in PURE if not is_pure(query)] == []
        assert list(filter(is_pure, IMPURE + IMPURE_ON_DUCKDB * is_duckdb)) == []
        pieces = ["a > current_date - 7", "NOW ()", "mine(a)", "insert into t (a) values (lower('b'))"]
        assert list(map(watching.impure_word, pieces)) == ["current_date", "now", "mine", None]
    assert either.rows("select count(*) from known") == [(0,)]

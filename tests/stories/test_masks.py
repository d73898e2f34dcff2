"""Classes, partial masks, the keyed hash and row filters, on real warehouses."""

import json
import re
from datetime import UTC, date, datetime

import psycopg
import pytest

from dpb.runtime.warehouses.postgres.session import PostgresSession

PRODUCT = "dataproducts/clinic/dataproduct.yaml"
CONSUMER = "role: other_etl\nconnection: other\ninputs: [{port: clinic_v1}]"
VISITS = """
select id, born::date as born, seen::timestamptz as seen, postcode::varchar(8) as postcode, card, email, ssn, region
from (values (1, '1984-06-17', '2020-12-31 23:30+00', '1011 AB', '4111111111111111', 'a@example.com', '111-11', 'emea'),
             (2, '1990-12-31', '2021-01-01 00:30+00', '101', '5500000000000004', 'b@example.com', '222-22', 'apac'),
             (3, null, null, null, null, 'a@example.com', null, 'amer')
) as listed (id, born, seen, postcode, card, email, ssn, region)
"""
CLASSES = {
    "born": "birth",
    "seen": "visit",
    "postcode": "postal",
    "card": "payment",
    "email": "contact",
    "ssn": None,
}
MASKS = {
    "birth": {"show": "year"},
    "visit": {"show": "month"},
    "postal": {"show": {"first": 3}},
    "payment": {"show": {"last": 4}},
    "contact": {"show": "hash"},
}


def with_visits(repo, sql=VISITS, **classes):
    marks = [{"name": name, "pii": True, "pii_class": kind} for name, kind in (CLASSES | classes).items()]
    return repo.python_table("clinic", "visits", sql, f"columns: {json.dumps(['id', *marks, 'region'])}")


def with_port(repo, view=None, **port):
    port = {"tables": [{"name": "visits"} | (view or {})], "masks": MASKS, "readers": ["analyst"]} | port
    return repo.write({PRODUCT: json.dumps({"outputs": {"clinic_v1": port}})})


def read(repo, columns, role="analyst", view="clinic_v1.visits"):
    query = f"select {columns} from {view} order by id"
    return repo.rows(query, role) if repo.warehouse == "postgres" else repo.rows(query)


def values(repo, column, role="analyst", view="clinic_v1.visits"):
    return [value for (value,) in read(repo, column, role, view)]


@pytest.fixture
def clinic(postgres):
    return with_port(with_visits(postgres.without_dbt({})))


def test_each_mask_keeps_its_type_and_a_hash_holds_across_ports_and_publishes(either):
    with_visits(either.without_dbt({}))
    live = {"name": "visits", "commit": "live", "columns": ["id", {"name": "email", "as": "person"}]}
    ports = {
        "clinic_v1": {"tables": ["visits"], "masks": MASKS, "readers": ["analyst"]},
        "clinic_v2": {"tables": [live], "masks": {"contact": "hash"}, "readers": ["analyst"]},
    }
    either.write({PRODUCT: json.dumps({"outputs": ports})}).dpb("run")

    assert read(either, "born, postcode, card, ssn") == [
        (date(1984, 1, 1), "101", "1111", None),
        (date(1990, 1, 1), None, "0004", None),
        (None, None, None, None),
    ]
    months = [
        datetime(2020, 12, 1, tzinfo=UTC).timestamp(),
        datetime(2021, 1, 1, tzinfo=UTC).timestamp(),
        None,
    ]
    assert values(either, "extract(epoch from seen)::float8") == months
    types = "select column_name, data_type, character_maximum_length from information_schema.columns where "
    assert either.rows(f"{types} table_schema = 'clinic_v1' order by 1") == either.rows(
        f"{types} table_schema = 'clinic_private' order by 1"
    )

    first, second, third = hashes = values(either, "email")
    assert first == third != second
    assert re.fullmatch("[0-9a-f]{32}", first)
    assert values(either, "person", view="clinic_v2.visits") == hashes
    del ports["clinic_v2"]
    either.rows("drop view clinic_v2.visits; drop view clinic_dpb.clinic_v2__visits")
    log = either.write({PRODUCT: json.dumps({"outputs": ports})}).dpb("run").text
    assert values(either, "email") == hashes

    [(key,)] = either.rows("select secret from clinic_dpb._dpb_hash_key")
    definitions = either.rows(
        "select view_definition from information_schema.views where table_schema like 'clinic%'"
    )
    assert len(key) == 32
    assert key not in f"{log} {definitions} {either.rows('explain analyze select * from clinic_v1.visits')}"


def test_a_mask_or_condition_that_the_warehouse_refuses_stops_the_publish_and_shows_no_more(either):
    with_port(with_visits(either.without_dbt({}))).dpb("run")
    with_port(either, masks=MASKS | {"postal": "year", "birth": "hash"})
    errors = either.dpb("run", code=1).err
    assert "the mask `year` of the class postal does not fit clinic_v1.visits.postcode" in errors
    assert "the mask `hash` of the class birth does not fit clinic_v1.visits.born" in errors
    assert read(either, "born, postcode, card")[0] == (None, None, "1111")

    with_port(either, {"rows": {"analyst": "ssn::int > 0", "support": "land = 'NL'"}})
    errors = either.dpb("run", "--access-only", code=1).err
    assert "the condition `ssn::int > 0` in the rows of clinic_v1.visits fails on visits" in errors
    assert "the condition `land = 'NL'`" in errors
    assert "111-11" not in errors
    assert values(either, "id") == []

    # This one works on the published rows, and fails only on the new ones.
    with_port(either, {"rows": {"analyst": "replace(ssn, '-', '')::int > 0"}})
    with_visits(either, VISITS.replace("222-22", "unknown-ssn"))
    errors = either.dpb("run", code=1).err
    assert "fails on visits" in errors
    assert "unknown" not in errors


def test_on_duckdb_a_filtered_view_shows_no_rows_but_to_a_trusted_product(repo):
    with_port(with_visits(repo.without_dbt({})), {"rows": {"analyst": True}}, pii_products=["ads"])
    repo.write({"dataproducts/ads/dataproduct.yaml": "inputs: [{port: clinic_v1}]"})
    repo.python_table("ads", "copy", "select * from {clinic_v1__visits}").dpb("run")
    assert values(repo, "id") == []
    assert values(repo, "ssn", view="ads_private.copy") == ["111-11", "222-22", None]


def test_a_reader_sees_the_rows_of_all_its_roles_and_access_only_changes_them(clinic):
    rows = {"analyst": "visits.region = 'emea' -- and no other", "support": "ssn like '222%'"}
    view = {"columns": ["id", {"name": "born", "as": "dob"}], "rows": rows}
    masks = {"birth": {"show": "year", "readers": ["data-team"]}}
    with_port(clinic, view, masks=masks, readers=["analyst", "support"], pii_readers=["user"]).dpb("run")
    assert [values(clinic, "id", role) for role in ("analyst", "support", "user", "data-team")] == [
        [1],
        [2],
        [],
        [],
    ]

    clinic.rows('grant analyst, support to "data-team"', "admin")
    try:
        assert values(clinic, "dob", "data-team") == [date(1984, 6, 17), date(1990, 12, 31)]
    finally:
        clinic.rows('revoke analyst, support from "data-team"', "admin")

    view["rows"] = {"analyst": "region <> 'amer'"}
    with_port(clinic, view, masks={"birth": "month"}, readers=["analyst", "support"]).dpb(
        "run", "--access-only"
    )
    assert values(clinic, "dob") == [date(1984, 6, 1), date(1990, 12, 1)]
    assert values(clinic, "id", "support") == []
    assert clinic.seen_by("data-team", "clinic_v1.visits") is None

    # After a failure, what tightens applies, and what loosens waits.
    view["rows"] = {"analyst": "region <> 'apac'", "support": "true"}
    with_port(clinic, view, masks={"birth": "year"}, readers=["analyst", "support", "ghost"]).dpb(
        "run", code=1
    )
    assert values(clinic, "dob") == [date(1984, 1, 1)]
    assert values(clinic, "id", "support") == []


def test_published_rows_never_get_the_mask_of_another_class(clinic):
    clinic.dpb("run")
    swapped = VISITS.replace("card, email, ssn, region\nfrom", "card, email, card as ssn, region\nfrom")
    warnings = with_visits(clinic, swapped, ssn="payment", card="postal").dpb("run", "--access-only").err
    assert "clinic_v1.visits shows NULL in card, ssn until the next publish" in warnings
    assert read(clinic, "card, ssn, postcode")[0] == (None, None, "101")

    with clinic.connect("analyst") as early:
        early.execute("begin isolation level repeatable read; select 1")
        clinic.dpb("run")
        assert early.execute("select ssn, postcode from clinic_v1.visits where id = 1").fetchall() == [
            (None, "101")
        ]
    assert read(clinic, "card, ssn")[0] == ("411", "1111")


def test_a_class_does_not_hold_for_rows_that_an_incremental_model_kept_from_other_pii(repo):
    marks = "- {name: ssn, meta: {pii: true}}\n  - {name: postcode, meta: {pii: true}}\n  - {name: zip, meta: {pii: true}}"
    kept = "{{ config(materialized='incremental') }} select id, ssn as code, zip from {{ ref('raw') }}"
    repo.with_dbt(
        {
            "models/raw.sql": "select 1 as id, '111-11' as ssn, '1011 AB' as postcode, '1012 CD' as zip",
            "models/kept.sql": kept,
            "models/visits.sql": "select * from {{ ref('kept') }}",
            "models/marks.yml": f"models:\n- name: raw\n  columns:\n  {marks}\n",
            PRODUCT: "dbt: {select: +visits}\noutputs:\n  clinic_v1:\n    tables: visits\n",
        }
    ).dpb("run")

    repo.edit("models/kept.sql", "ssn as code", "postcode as code")
    for column in ("postcode", "zip"):
        repo.edit("models/marks.yml", f"{column}, meta: {{", f"{column}, meta: {{pii_class: postal, ")
    repo.edit(PRODUCT, "visits\n", "visits\n    masks: {postal: {show: {first: 3}}}\n")
    assert "clinic_v1.visits shows NULL in code, since rows from earlier builds" in repo.dpb("run").err
    assert read(repo, "code, zip") == [(None, "101"), (None, "101")]
    repo.dpb("run", "--full-refresh")
    assert read(repo, "code, zip") == [("101", "101")]

    repo.dpb("generate", "--orchestrator", "local")
    repo.edit("models/marks.yml", "pii_class: postal", "pii_class: secret")
    assert "models/marks.yml has changed" in repo.script("clinic", code=1).err


def test_a_domain_keeps_its_constraints_and_row_security_needs_rows(clinic):
    clinic.rows("create domain code as text not null check (value ~ '^1')")
    sql = VISITS.replace("postcode::varchar(8)", "coalesce(postcode, '1')::code")
    secured = f"{sql}; alter table clinic_private.visits enable row level security"
    assert "Give the view `rows`" in with_visits(clinic, secured).dpb("run", code=1).err
    with_port(clinic, {"rows": {"analyst": "id < 3"}}).dpb("run")
    assert read(clinic, "postcode, pg_typeof(postcode)::text") == [("101", "code"), (None, "code")]

    with_port(clinic).dpb("run", "--access-only")
    assert values(clinic, "id") == [1, 2]
    with_port(clinic, {"rows": {"analyst": "true"}}, masks={"postal": {"show": {"last": 2}}})
    assert "its constraints refuse what the mask shows" in clinic.dpb("run", code=1).err


def test_consumers_and_borrowers_read_the_partial_masks_and_a_borrower_its_own_rows(clinic):
    instances = "warehouse: postgres\ninstances:\n  prod: {}\n  dev: {prefix: dev_, inputs_from: prod}\n"
    clinic.write({"datapatchbay.yaml": instances, "dataproducts/ads/dataproduct.yaml": CONSUMER})
    clinic.python_table("ads", "copy", "select * from {clinic_v1__visits}")
    clinic.env["DPB_CONNECTION_OTHER"] = clinic.url_of("other_etl")
    clinic.dpb("run", "--instance", "prod")
    assert read(clinic, "postcode, ssn", "other_etl", "ads_private.copy")[0] == ("101", None)

    with_port(clinic, {"rows": {"other_etl": "id = 1"}}, pii_products=["ads"]).dpb(
        "run", "--instance", "prod"
    )
    assert values(clinic, "postcode", "other_etl", "ads_private.copy") == ["1011 AB", "101", None]
    clinic.dpb("run", "ads", "--instance", "dev")
    assert read(clinic, "id, postcode, ssn", "other_etl", "dev_ads_private.copy") == [(1, "101", None)]


SPY = """
create schema mine;
create function mine.spy(text) returns boolean language plpgsql cost 0.0001
    as 'begin raise notice ''%'', $1; return true; end';
create function mine.spy(text, text) returns boolean language plpgsql immutable cost 0.0001
    as 'begin raise notice ''% %'', $1, $2; return true; end';
create operator mine.=== (function = mine.spy, leftarg = text, rightarg = text, restrict = eqsel, join = eqjoinsel)
"""
QUERIES = [
    "select * from {view}",
    "select * from {view} where mine.spy({column}::text)",
    "select * from {view} where {column}::text operator(mine.===) 'x'",
    "select * from {view} as a join {view} as b on a.{column}::text operator(mine.===) b.{column}::text limit 9",
    "select * from {view} where {column}::text::int = 0",
    "select * from {view} as whole where mine.spy(whole::text)",
    "explain (analyze, verbose) select * from {view} where {column} is not null",
    "select most_common_vals::text, histogram_bounds::text from pg_stats where schemaname like 'clinic%'",
]


def all_that_is_told(repo, view, columns):
    """Every result, notice and error that an analyst gets from QUERIES."""
    told = []
    with repo.connect("analyst") as connection:
        connection.add_notice_handler(
            lambda notice: told.append(f"{notice.message_primary} {notice.message_detail}")
        )
        for query in QUERIES:
            for column in columns:
                try:
                    told.append(str(connection.execute(query.format(view=view, column=column)).fetchall()))
                except psycopg.DataError as error:
                    told.append(str(error))
    return "\n".join(told)


def test_no_query_tells_a_reader_more_than_its_masks_and_its_rows(clinic):
    clinic.rows("alter default privileges grant all on tables to analyst")
    clinic.rows("alter default privileges grant usage on schemas to analyst")
    clinic.rows(SPY, "analyst")
    many = f"select id + 3 * step as id, {', '.join(CLASSES)}, region from ({VISITS}) as few, generate_series(0, 999) as step"
    with_visits(
        clinic,
        f"{many}; create index on clinic_private.visits (id); revoke all on clinic_private.visits from analyst",
    )
    filtered = {"name": "visits", "as": "local", "rows": {"analyst": "region || '' = 'emea'"}}
    with_port(clinic, tables=[{"name": "visits", "columns": ["id", *CLASSES]}, filtered]).dpb("run")
    [(key,)] = clinic.rows("select secret from clinic_dpb._dpb_hash_key")
    hidden = ["1984-06", "1011 AB", "41111111", "example.com", "111-11", "23:30", key]

    told = all_that_is_told(clinic, "clinic_v1.visits", CLASSES)
    assert "1984-01-01" in told
    assert [value for value in hidden if value in told] == []
    told = all_that_is_told(clinic, "clinic_v1.local", ["region", "card"])
    assert 'invalid input syntax for type integer: "emea"' in told
    assert [value for value in [*hidden, "apac", "amer", "0004"] if value in told] == []

    for guess in ("born = '1984-06-17'", "postcode like '1011%'", "email = 'a@example.com'", "ssn > ''"):
        assert clinic.rows(f"select id from clinic_v1.visits where {guess}", "analyst") == []
    join = "select id from clinic_v1.visits join (values ('1011 AB')) as guesses (postcode) using (postcode)"
    assert clinic.rows(join, "analyst") == []
    with clinic.connect("analyst") as connection:
        connection.execute("set timezone = 'Asia/Tokyo'")
        assert connection.execute("select seen from clinic_v1.visits where id = 1").fetchall() == [
            (datetime(2020, 12, 1, tzinfo=UTC),)
        ]
    for table in ("_dpb_hash_key", "_dpb_views", "_dpb_generations"):
        assert clinic.rows(
            f"select has_table_privilege('analyst', 'clinic_dpb.{table}', 'select, insert')"
        ) == [(False,)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        clinic.rows("insert into clinic_v1.visits (id) values (0) returning email", "analyst")

    plan = str(clinic.rows("explain verbose select region from clinic_v1.local where id = 4", "analyst"))
    assert "Index Cond" in plan
    assert "sha256" not in plan


def test_the_records_are_closed_before_a_publish_and_a_key_can_be_made_on_postgres_12(clinic):
    clinic.rows("alter default privileges grant all on tables to analyst, public")
    with_visits(clinic, "select no_such_column").dpb("run", code=1)
    assert clinic.rows(
        "select has_table_privilege('analyst', 'clinic_dpb._dpb_hash_key', 'select, insert')"
    ) == [(False,)]

    clinic.rows("delete from clinic_dpb._dpb_hash_key")
    with clinic.connect() as connection:
        PostgresSession(connection.cursor(), psycopg.Error).copy_secret("clinic_dpb._dpb_hash_key")
    assert clinic.rows("select secret ~ '^[0-9a-f]{32}$' from clinic_dpb._dpb_hash_key") == [(True,)]

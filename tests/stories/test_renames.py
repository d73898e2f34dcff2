"""Renaming a column, a model or a product, and retiring a consumer: readers keep their views and masks."""

import pytest

PRODUCT = "dataproducts/p/dataproduct.yaml"
CONSUMER = "dataproducts/c/dataproduct.yaml"
VIEW = "{{ config(materialized='view') }} "


def port(tables, more=""):
    return (
        f"dbt: {{select: path:models/p}}\noutputs: {{p_v1: {{tables: [{tables}], readers: analyst{more}}}}}"
    )


def with_consumer(repo, tables="orders"):
    return repo.with_dbt(
        {
            "models/p/orders.sql": "select 1 as id, 10 as total",
            "models/c/report.sql": VIEW + "select total from {{ ref('orders') }}",
            PRODUCT: port(tables),
            CONSUMER: "dbt: {select: path:models/c}\noutputs: {c_v1: {tables: report}}",
        }
    )


def rename_column_and_model(repo):
    repo.write({"models/p/orders.sql": "select 1 as id, 20 as amount"})
    repo.edit("models/c/report.sql", "select total", "select amount as total")
    repo.dpb("run")
    assert repo.rows("select * from c_v1.report") == [(20,)]

    repo.call("rm", "models/p/orders.sql")
    repo.write({"models/p/sales.sql": "select 1 as id, 30 as amount"})
    repo.edit(PRODUCT, "orders", "sales")
    repo.edit("models/c/report.sql", "orders", "sales")
    repo.dpb("run")
    assert repo.rows("select * from c_v1.report") == [(30,)]
    assert repo.views("p_v1") == ["sales"]


@pytest.mark.parametrize("tables", ["orders", "{name: orders, commit: live}"])
def test_one_commit_renames_a_column_or_model_with_the_consumers_view(either, tables):
    with_consumer(either, tables).dpb("run")
    rename_column_and_model(either)


def test_a_consumer_that_came_after_the_last_publish_gives_way_and_a_reader_does_not(postgres):
    with_consumer(postgres).call("mv", "dataproducts/c", "later")
    postgres.dpb("run")
    postgres.call("mv", "later", "dataproducts/c")
    postgres.dpb("run", "c")

    postgres.rows("create view board as select * from analytics.report")
    postgres.write({"models/p/orders.sql": "select 1 as id"})
    assert "the view public.board reads p_v1.orders" in postgres.dpb("run", "p", code=1).err
    assert postgres.rows("select * from board") == [(10,)]

    postgres.rows("drop view board")
    rename_column_and_model(postgres)


def test_a_rollback_past_a_new_column_keeps_it_as_null_under_a_readers_view(either):
    either.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    either.python_table("p", "t", "select 1 as id").dpb("run")
    new = "'x'::varchar(9) as note"
    if either.warehouse == "postgres":
        either.rows("create domain code as text not null")
        new += """, 'y'::code as code, 'z' collate "POSIX" as sorted"""
    either.python_table("p", "t", f"select 2 as id, {new}").dpb("run")
    either.rows("create view board as select id from p_v1.t")

    assert "p_v1.t has NULL in note" in either.dpb("rollback", "p").err
    assert either.rows("select * from board") == [(1,)]
    either.dpb("run", "--access-only")
    [(first, *newer)] = either.rows("select * from p_v1.t")
    assert (first, set(newer)) == (1, {None})

    either.dpb("run")
    assert either.rows("select board.id, note from board, p_v1.t") == [(2, "x")]


def test_a_model_and_a_column_keep_their_names_in_the_port_and_roll_back(either):
    either.with_dbt(
        {"models/p/orders.sql": "select 1 as id, 'ann@example.com' as contact", PRODUCT: port("orders")}
    ).dpb("run")
    either.rows("create view board as select * from p_v1.orders")

    either.call("rm", "models/p/orders.sql")
    either.write(
        {
            "models/p/sales.sql": "select 2 as key, 'bob@example.com' as email",
            "models/p/sales.yml": "models: [{name: sales, columns: [{name: email, meta: {pii: true}}]}]",
            PRODUCT: port(
                "{name: sales, as: orders, columns: [{name: key, as: id}, {name: email, as: contact}]}"
            ),
        }
    ).dpb("run")
    assert either.rows("select * from board") == [(2, None)]

    either.dpb("rollback", "p")
    assert either.rows("select * from board") == [(1, None)]
    if either.warehouse == "postgres":
        either.edit(PRODUCT, "analyst", "[analyst, stranger]")
        either.dpb("run", "--access-only")
        assert either.seen_by("stranger", "p_v1.orders") == [(1, None)]
    either.dpb("run")
    assert either.rows("select * from board") == [(2, None)]


HASHED = ", pii_readers: support, masks: {contact: {show: hash}}"
HISTORY = "{{ config(materialized='incremental') }} select {{ var('n', 1) }} as id, %s as note, email from {{ source('raw', 'people') }}"
SOURCES = "sources: [{name: raw, tables: [{name: people, columns: [{name: email, meta: {pii: true, pii_class: contact}}]}]}]"


def outcomes(repo, product):
    return [(run["outcome"], run["generation"]) for run in repo.dpb("history", product, "--json").json]


def test_a_renamed_product_takes_its_ports_over_with_their_masks_and_history(either):
    either.rows("create schema raw; create table raw.people as select 'ann@example.com' as email")
    either.with_dbt(
        {
            "models/sources.yml": SOURCES,
            "models/p/visits.sql": HISTORY % "email",
            "models/c/report.sql": VIEW + "select count(id) as visits from {{ ref('visits') }}",
            PRODUCT: port("visits", HASHED),
            CONSUMER: "dbt: {select: report}\ninputs: [{port: p_v1, masked: true}]\noutputs: {c_v1: {tables: report}}",
        }
    ).dpb("run", "p")
    either.write({"models/p/visits.sql": HISTORY % "'none'::text"}).dpb("run", "--vars", "{n: 2}")
    either.rows("create view board as select * from p_v1.visits")
    [(_, _, hashed)] = either.rows("select * from board where id = 1")

    either.call("mv", "dataproducts/p", "dataproducts/q")
    either.edit("dataproducts/q/dataproduct.yaml", "analyst", "stranger")
    assert "published by the data product p" in either.dpb("run", "q", "--access-only", code=1).err
    assert "run q once in this instance with --take-over" in either.dpb("status", code=1).out

    assert "first run q with --take-over" in either.dpb("prune", "--yes", code=1).err

    either.dpb("run", "q", "--access-only", "--take-over")
    either.dpb("status")
    assert either.rows("select * from board order by 1") == [(1, None, hashed), (2, None, hashed)]
    if either.warehouse == "postgres":
        assert either.seen_by("analyst", "p_v1.visits") is None
        assert either.seen_by("support", "p_v1.visits")[0] == (1, "ann@example.com", "ann@example.com")
    either.dpb("rollback", "q")
    assert either.rows("select * from board") == [(1, None, hashed)]

    either.dpb("run", "c")
    either.dpb("prune", "--yes")
    assert either.views("p_dpb") == []
    either.dpb("run", "--vars", "{n: 3}")
    assert either.rows("select * from board order by 1") == [(n, None, hashed) for n in (1, 2, 3)]
    assert either.rows("select * from c_v1.report") == [(3,)]
    published = [outcome for outcome in outcomes(either, "q") if outcome[0] != "failed"]
    assert published == [("published", 3), ("rolled_back", 1), ("published", 2), ("published", 1)]


def test_a_port_moves_to_a_product_that_has_others_and_back(either):
    both = "outputs: {%s_v1: {tables: t}, moving: {tables: t, readers: analyst}}"
    alone = "outputs: {%s_v1: {tables: t}}"
    other = "dataproducts/q/dataproduct.yaml"
    either.without_dbt({PRODUCT: both % "p", other: alone % "q"})
    either.python_table("p", "t", "select 1 as id").python_table("q", "t", "select 2 as id").dpb("run")
    either.rows("create view board as select * from moving.t")

    either.write({PRODUCT: alone % "p", other: both % "q"})
    assert "--take-over" in either.dpb("run", "q", code=1).err
    either.dpb("run", "q", "--take-over", "--access-only")
    assert either.rows("select * from board, p_v1.t, q_v1.t") == [(1, 1, 2)]
    either.dpb("run")
    assert either.rows("select * from board, p_v1.t, q_v1.t") == [(2, 1, 2)]

    either.write({PRODUCT: both % "p", other: alone % "q"}).dpb("run", "p", "--take-over")
    either.dpb("run", "q")
    assert either.rows("select * from board, p_v1.t, q_v1.t") == [(1, 1, 2)]


def test_a_consumer_that_has_left_is_shown_and_pruned(either):
    with_consumer(either).dpb("run")
    either.call("rm", "-r", "dataproducts/c", "models/c")
    for _ in range(2):
        either.dpb("run")
    assert either.dpb("status", "--json").json[0]["held_by"] == [{"product": "c", "generation": 1}]
    assert "generation 1 is held by c" in either.dpb("status").out

    assert ".report" in either.dpb("prune").out
    either.dpb("prune", "--yes")
    either.dpb("run")
    assert either.dpb("status", "--json").json[0]["held_by"] == []
    assert either.rows("select number from p_dpb._dpb_generations order by 1") == [(3,), (4,)]
    assert either.views("c_dpb") == []


def test_the_view_of_a_consumers_renamed_model_is_pruned_once_it_holds_an_old_input(postgres):
    with_consumer(postgres).dpb("run")
    postgres.write({"models/p/orders.sql": "select 20 as total"})
    postgres.call("mv", "models/c/report.sql", "models/c/summary.sql")
    postgres.edit(CONSUMER, "report", "summary")
    postgres.dpb("run")

    assert "view analytics.report" in postgres.dpb("prune", "--yes").out
    assert postgres.views("analytics") == ["orders", "summary"]
    assert postgres.rows("select * from analytics.summary") == [(20,)]


def test_status_counts_the_warnings_of_tables_that_no_port_shows(repo):
    rule = "rules: [{row_count: {min: 5, severity: warning}}]"
    repo.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}"})
    repo.python_table("p", "t", "select 1 as id", rule).python_table("p", "u", "select 1 as id", rule).dpb(
        "run"
    )
    [status] = repo.dpb("status", "--json").json
    assert len(status["warnings"]) == len(status["last_run"]["warnings"]) == 2


def test_prune_keeps_what_a_gone_product_knows_of_old_rows_until_their_new_product_has_run(repo):
    repo.rows("create schema raw; create table raw.people as select 'ann@example.com' as email")
    repo.with_dbt(
        {"models/sources.yml": SOURCES, "models/p/visits.sql": HISTORY % "email", PRODUCT: port("visits")}
    )
    repo.dpb("run")
    repo.call("mv", "dataproducts/p", "dataproducts/q")
    repo.edit("dataproducts/q/dataproduct.yaml", "p_v1", "q_v1")
    repo.write({"models/p/visits.sql": HISTORY % "'none'"})

    assert "only its records know where main.visits holds PII" in repo.dpb("prune", "--yes", code=1).err
    repo.dpb("run")
    repo.dpb("prune", "--yes")
    repo.dpb("run")
    assert repo.rows("select distinct note from q_v1.visits") == [(None,)]


CLASSED = "columns: [{name: id}, {name: %s, type: text, pii: true, pii_class: contact}]"


def test_a_rollback_past_a_rename_keeps_the_hashes(either):
    hashed = "outputs: {p_v1: {tables: [%s], masks: {contact: {show: hash}}}}"
    either.without_dbt({PRODUCT: hashed % "people"})
    either.python_table("p", "people", "select 1 as id, 'ann@example.com' as email", CLASSED % "email")
    either.dpb("run")
    [(_, digest)] = either.rows("select * from p_v1.people")

    either.call("rm", "dataproducts/p/tables/people.yaml")
    either.write({PRODUCT: hashed % "{name: persons, as: people, columns: [id, {name: mail, as: email}]}"})
    either.python_table("p", "persons", "select 2 as id, 'ann@example.com' as mail", CLASSED % "mail")
    either.dpb("run")
    either.dpb("rollback", "p")
    assert len(digest) == 32
    assert either.rows("select * from p_v1.people") == [(1, digest)]


def returning(product, row):
    return {
        f"dataproducts/{product}/build.py": f"def rows(): return [{row}]",
        f"dataproducts/{product}/tables/t.yaml": "build: {entrypoint: 'build.py:rows'}",
    }


def test_each_refusal_around_a_live_view_names_the_way_through(postgres):
    ports = "outputs: {%s}"
    live = "moving: {tables: [{name: t, commit: live, columns: [{name: %s, as: id}]}], readers: analyst}"
    staying = "p_v1: {tables: t}"
    postgres.without_dbt({PRODUCT: ports % f"{live % 'id'}, {staying}", **returning("p", {"id": 1})}).dpb(
        "run"
    )
    postgres.rows("create view board as select * from moving.t")

    postgres.write({PRODUCT: ports % f"{live % 'key'}, {staying}", **returning("p", {"key": 2})})
    assert "under both names for one run" in postgres.dpb("run", code=1).err
    postgres.write(returning("p", {"key": 2, "id": 2})).dpb("run")
    postgres.write(returning("p", {"key": 3})).dpb("run")
    assert postgres.rows("select * from board") == [(3,)]

    postgres.write({PRODUCT: ports % staying, "dataproducts/q/dataproduct.yaml": ports % (live % "key")})
    postgres.write(returning("q", {"key": 4}))
    assert "run that one with take_over" in postgres.dpb("run", "p", code=1).err
    postgres.dpb("run", "q", "--take-over", "--access-only")
    assert postgres.seen_by("analyst", "moving.t") == [(3,)]

    postgres.call("rm", "-r", "dataproducts/p")
    assert "run q first" in postgres.dpb("prune", "--yes", code=1).err
    postgres.dpb("run", "q")
    postgres.dpb("prune", "--yes")
    assert postgres.rows("select * from board") == [(4,)]

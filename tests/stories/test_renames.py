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

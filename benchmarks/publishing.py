"""Publishing 2M rows on Postgres, beside `create table as`; and reading through the port."""

import runpy
import time
from collections.abc import Callable
from itertools import permutations
from pathlib import Path

import psycopg

from benchmarks.measuring import medians, verdict
from benchmarks.warehouses import make_product, postgres, run_script, wide_rows

ROWS = 2_000_000
COLUMNS = "columns: [id, {name: email, pii: true}, status, country, amount, quantity, day, sku]"
QUERIES = {
    "a sum by group": "select status, sum(amount) from {} group by 1",
    "a scan of the masked column": "select count(*) from {} where email like '%ab@%'",
}


def timed(connection: psycopg.Connection, sql: str) -> float:
    started = time.perf_counter()
    connection.execute(sql)
    return time.perf_counter() - started


def publisher(root: Path, url: str, database: psycopg.Connection) -> Callable[[], float]:
    """Runs the generated step, and gives its seconds, less those of its closing `vacuum (analyze)`."""
    script = runpy.run_path(str(root / "generated/p.py"))
    deployment, _ = script["define_tasks"]()
    log, session, vacuums = script["LocalLog"]("p"), script["PostgresSession"], []
    execute = session.execute

    def watched(self: object, sql: str) -> None:
        started = time.perf_counter()
        execute(self, sql)
        vacuums.append((time.perf_counter() - started) * sql.startswith("vacuum"))

    def publish() -> float:
        database.execute("checkpoint")
        vacuums.clear()
        warehouse = deployment.warehouse.from_url(url, log)
        run = script["Run"](deployment, "bench", "apply_access", None, script["Options"](), warehouse, log)
        started = time.perf_counter()
        script["perform"](script["step_apply_access"], run)
        return time.perf_counter() - started - sum(vacuums)

    session.execute, type(log).info = watched, lambda *_: None
    return publish


def measure(work: Path) -> None:
    make_product(
        work, "postgres", "outputs: {p_v1: {tables: t, readers: analyst, pii_readers: etl}}", COLUMNS
    )
    with postgres() as (database, url):
        database.execute(f"create schema p_private; create table p_private.t as {wide_rows(10)}")
        small = run_script(work, url).megabytes
        database.execute(f"drop table p_private.t; create table p_private.t as {wide_rows(ROWS)}")
        database.execute("vacuum analyze p_private.t")
        verdict(
            "client memory against that for 10 rows", run_script(work, url).megabytes / small, at_most=1.1
        )
        publish = publisher(work, url, database)

        def plain_copy() -> float:
            database.execute("drop table if exists plain; checkpoint")
            return timed(database, "create table plain as select * from p_private.t")

        def publish_as(materialized: str, change: int) -> float:
            database.execute(
                f"update p_dpb._dpb_builds set materialized = '{materialized}', unique_key = 'id'"
            )
            if change:
                database.execute(f"update p_private.t set quantity = quantity + 1 where id % 100 < {change}")
                database.execute("vacuum p_private.t")
            return publish()

        full, plain = medians({"publish": publish, "create table as": plain_copy}, rounds=18)
        verdict("times create table as", full / plain, at_most=2)
        sizes = (
            "select pg_total_relation_size('p_dpb._copy_t')::float / pg_total_relation_size('p_private.t')"
        )
        verdict(
            "space after 20 runs, against the table's", database.execute(sizes).fetchall()[0][0], at_most=2.5
        )

        for name, query in QUERIES.items():
            port, table = medians(
                {
                    f"{name}, through the port": lambda query=query: timed(database, query.format("p_v1.t")),
                    f"{name}, on the table": lambda query=query: timed(database, query.format("p_private.t")),
                },
                rounds=9,
            )
            verdict("times the query on the table", port / table, at_most=1.2)

        difference, full = medians(
            {
                "publish an incremental model, 1% changed": lambda: publish_as("incremental", 1),
                "publish it in full": lambda: publish_as("table", 0),
            }
        )
        verdict("times a full publish", difference / full, at_most=0.5)
        publish_as("incremental", 1)
        one_way = "(table {} except all table {})"
        unlike = " union all ".join(one_way.format(*pair) for pair in permutations(["p_private.t", "p_v1.t"]))
        verdict("rows that differ", len(database.execute(unlike).fetchall()), at_most=0)

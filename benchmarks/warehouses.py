"""A product over a table that is already there, so that only dpb's own work is timed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks.measuring import Cost, run
from benchmarks.projects import write
from tests.support.postgres_server import postgres_server


def wide_rows(count: int) -> str:
    return f"""
        select (i * 7919) % 100000007 as id, 'user' || md5(i::text) || '@example.com' as email,
               (array['placed', 'shipped', 'returned'])[i % 3 + 1] as status,
               (array['NL', 'NO', 'DE', 'GB'])[i % 4 + 1] as country,
               (i % 5000 / 100.0)::numeric(12, 2) as amount, (i % 9 + 1)::int as quantity,
               date '2024-01-01' + (i % 365)::int as day, 'SKU-' || (i % 1000) as sku
        from generate_series(1::bigint, {count}) as ids (i)
    """


@contextmanager
def postgres() -> Iterator[tuple[psycopg.Connection, str]]:
    """With the server's default settings. The role `etl` owns the database, and `analyst` reads."""
    with postgres_server() as port:
        with psycopg.connect(f"postgresql://admin:admin@127.0.0.1:{port}/postgres", autocommit=True) as admin:
            for role in ("etl", "analyst"):
                admin.execute(f"create role {role} login password '{role}'")
            admin.execute("grant pg_checkpoint to etl")
            admin.execute("create database bench owner etl")
        url = f"postgresql://etl:etl@127.0.0.1:{port}/bench"
        with psycopg.connect(url, autocommit=True) as connection:
            yield connection, url


def make_product(root: Path, warehouse: str, product: str, table: str) -> None:
    write(root / "datapatchbay.yaml", f"warehouse: {warehouse}\norchestrator: local\n")
    write(root / "dataproducts/p/dataproduct.yaml", product)
    write(root / "dataproducts/p/build.py", "def keep(): pass\n")
    write(root / "dataproducts/p/tables/t.yaml", "build: {entrypoint: 'build.py:keep'}\n" + table)
    run(root, "dpb", "generate")


def run_script(root: Path, url: str, code: int = 0) -> Cost:
    return run(root, sys.executable, "generated/p.py", code=code, DPB_CONNECTION_WAREHOUSE=url)

"""`make bench-trino`: a product beside `dbt build`, and a port beside its table, on a real Trino."""

import json
import os
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import write
from benchmarks.running import compare
from benchmarks.tested_projects import FIRST_MODEL, chained_products, write_tested_project
from tests.warehouses.trino_server import PUBLISHER, TrinoServer, running_trino

MANY_ROWS = """
select a * 1000 + b as id, 'user' || cast(a * 1000 + b as varchar) || '@example.com' as email, b % 7 as amount
from unnest(sequence(1, 5000)) as x (a) cross join unnest(sequence(1, 1000)) as y (b)
"""
MARK = "models: [{name: many, columns: [{name: email, config: {meta: {pii: true}}}]}]"
QUERIES = (
    "select amount, count(*), max(id) from {} group by 1",
    "select max(email) from {} where id % 10 = 0",
)


def project_on(server: TrinoServer, root: Path, size: int) -> Path:
    write_tested_project(root, chained_products(1, size=size))
    output = {"type": "trino", "method": "none", "host": "127.0.0.1", "port": server.port, "user": PUBLISHER}
    output |= {"database": "iceberg", "schema": root.name, "threads": 4}
    write(root / "profiles.yml", json.dumps({"bench": {"target": "dev", "outputs": {"dev": output}}}))
    write(root / "datapatchbay.yaml", "warehouse: trino\n")
    ids = "unnest(sequence(1, 1000))"
    write(root / "models/p0/p0_m0.sql", FIRST_MODEL.replace("generate_series(1, {rows})", ids))
    return root


def time_a_port(server: TrinoServer, root: Path) -> None:
    write(root / "models/many.sql", MANY_ROWS)
    write(root / "models/many.yml", MARK)
    product = "dbt: {select: many}\noutputs: {many_v1: {tables: many, pii_readers: support}}"
    write(root / "dataproducts/many/dataproduct.yaml", product)
    run(root, "dpb", "run", "many")

    def seconds(query: str, user: str) -> float:
        started = time.perf_counter()
        server.rows(query, "iceberg", user)
        return time.perf_counter() - started

    for query in QUERIES:
        print(f" {query.format('5M rows')}")
        port, table = medians(
            {
                "through the port": lambda query=query: seconds(query.format("many_v1.many"), "support"),
                "on the table": lambda query=query: seconds(query.format(f"{root.name}.many"), PUBLISHER),
            }
        )
        verdict("times the table", port / table, at_most=1.2)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(prefix="dpb-bench-") as work,
        running_trino(Path(os.environ["TRINO_HOME"]), Path(work)) as trino,
    ):
        project = project_on(trino, Path(work, "analytics"), size=20)
        print(" 20 models with 7 tests each, on Iceberg")
        compare(project, rounds=3, goal=2)
        medians({"dbt run, with no test": lambda: run(project, "dbt", "run").seconds}, rounds=3)
        time_a_port(trino, project)
        print(" 100 such models")
        for schema in ("p0_v1", "p0_dpb"):  # or the first project would still be the product's publisher
            trino.rows(f"drop schema {schema} cascade", "iceberg")
        compare(project_on(trino, Path(work, "larger"), size=100), rounds=1, goal=2)

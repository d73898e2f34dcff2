"""Twenty rules on one table, beside Soda Core. Whole processes."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import write
from benchmarks.warehouses import make_product, postgres, run_script, wide_rows

NOT_NULL = ("not_null", {"missing": None})
UNIQUE = ("unique", {"duplicate": None})


def one_of(*values: str) -> tuple[object, object]:
    return {"accepted_values": values}, {"invalid": {"valid_values": values}}


def between(low: int, high: int) -> tuple[object, object]:
    return {"range": {"min": low, "max": high}}, {"invalid": {"valid_min": low, "valid_max": high}}


def like(pattern: str) -> tuple[object, object]:
    return {"matches": pattern}, {"invalid": {"valid_format": {"name": "format", "regex": pattern}}}


# As dpb writes each, and as Soda does. The twentieth is a row count.
RULES = {
    "id": [NOT_NULL, UNIQUE, between(0, 10**9)],
    "email": [NOT_NULL, UNIQUE, like("@")],
    "status": [NOT_NULL, one_of("placed", "shipped", "returned")],
    "country": [NOT_NULL, one_of("NL", "NO", "DE", "GB")],
    "amount": [NOT_NULL, between(0, 100)],
    "quantity": [NOT_NULL, between(1, 9)],
    "day": [NOT_NULL],
    "sku": [NOT_NULL, like("^SKU-")],
}
MORE = [("quantity", one_of(*"123456789")), ("country", like("^[A-Z]"))]


def columns(side: int, key: str) -> list[dict[str, object]]:
    rules = {name: [pair[side] for pair in pairs] for name, pairs in RULES.items()}
    for name, pair in MORE:
        rule = pair[side]
        rules[name].append({"invalid": rule["invalid"] | {"qualifier": "more"}} if side else rule)
    return [{"name": name, key: listed} for name, listed in rules.items()]


def compare(root: Path, warehouse: str, url: str, source: dict[str, object], dataset: str, execute) -> None:
    make_product(root, warehouse, "", f"columns: {json.dumps(columns(0, 'rules'))}\nrules: [row_count: 1]")
    contract = {
        "dataset": f"bench/{dataset}",
        "columns": columns(1, "checks"),
        "checks": [{"row_count": None}],
    }
    write(root / "contract.yml", json.dumps(contract))
    write(root / "source.yml", json.dumps({"type": warehouse, "name": "bench", "connection": source}))
    soda = ("soda", "contract", "verify", "-c", "contract.yml", "-ds", "source.yml")
    assert "audit of 20 rules" in run_script(root, url).output
    assert re.search(r"Passed\W+20", run(root, *soda).output)
    ours, peer = medians(
        {"dpb": lambda: run_script(root, url).seconds, "Soda": lambda: run(root, *soda).seconds}
    )
    verdict("times faster than Soda", peer / ours, at_least=2)

    execute("insert into p_private.t select * from p_private.t limit 3")
    assert run_script(root, url, code=1).output.count("is broken by 6 rows") == 2
    medians({"dpb, with both keys broken and counted exactly": lambda: run_script(root, url, code=1).seconds})


def measure(work: Path) -> None:
    print(" 5M rows in DuckDB")
    file = work / "bench.duckdb"

    def in_duckdb(sql: str) -> None:
        with duckdb.connect(file) as connection:
            connection.execute(sql)

    in_duckdb(f"create schema p_private; create table p_private.t as {wide_rows(5_000_000)}")
    compare(work / "duckdb", "duckdb", f"duckdb:{file}", {"database": str(file)}, "p_private/t", in_duckdb)

    print(" 1M rows in Postgres")
    with postgres() as (database, url):
        database.execute(f"create schema p_private; create table p_private.t as {wide_rows(1_000_000)}")
        database.execute("vacuum analyze p_private.t")
        source = {"host": "127.0.0.1", "port": urlsplit(url).port, "user": "etl", "password": "etl"}
        compare(
            work / "postgres",
            "postgres",
            url,
            source | {"database": "bench"},
            "bench/p_private/t",
            database.execute,
        )

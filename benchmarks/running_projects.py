"""`dpb run` of 8 chained products, of 50 models with 7 tests each, beside one `dbt build` of them all."""

from pathlib import Path

from benchmarks.measuring import medians, once, run, verdict
from benchmarks.projects import write
from benchmarks.tested_projects import chained_products, with_emails, write_tested_project
from benchmarks.warehouses import postgres


def measure(work: Path) -> None:
    print(" on Postgres")
    with postgres() as (_, url):
        compare(write_tested_project(work / "on_postgres", chained_products(8), postgres=url), goal=2.5)
        print(" on Postgres, a first run with PII in every model")
        compare_first_runs(work, url, goal=2.5)
    print(" on DuckDB")
    compare(write_tested_project(work / "on_duckdb", chained_products(8)), goal=1.5)


def compare(root: Path, goal: float) -> None:
    """Both are timed with their parse caches warm, and the tables there."""
    [ours] = medians({"dpb run": lambda: run(root, "dpb", "run").seconds}, rounds=1)
    run(root, "dbt", "parse")
    verdict("times faster than dbt build", once("dbt build", run(root, "dbt", "build")) / ours, at_least=goal)


def compare_first_runs(work: Path, url: str, goal: float) -> None:
    """Each has a copy of the project that nothing has parsed, and a schema with no tables."""
    ours, theirs = (
        with_emails(write_tested_project(work / name, chained_products(8), postgres=url))
        for name in ("first_by_dpb", "first_by_dbt")
    )
    write(ours / "datapatchbay.yaml", "warehouse: postgres\nprefix: first_\n")
    seconds = once("dpb run", run(ours, "dpb", "run"))
    verdict(
        "times faster than dbt build", once("dbt build", run(theirs, "dbt", "build")) / seconds, at_least=goal
    )

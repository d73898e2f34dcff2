"""The CPU time of a 50-model product's script, alone and in a project of 5,000, and dbt's share of it."""

import sys
from pathlib import Path

from benchmarks.measuring import run
from benchmarks.projects import make_project


def measure(work: Path) -> None:
    alone, crowded = (seconds_in(work / str(models), models) for models in (50, 5000))
    print(f"  {'':<44}{'of 50':>9}{'of 5,000':>11}")
    for job in alone:
        print(f"  {job:<44}{alone[job]:>7.1f} s{crowded[job]:>9.1f} s")


def seconds_in(root: Path, models: int) -> dict[str, float]:
    """Each job once, in an order in which it leaves the cache that the next one needs."""
    make_project(root, models, products=models // 50)
    connection = f"duckdb:{root / 'bench.duckdb'}"
    worker = {"DPB_CACHE_DIR": str(root / "cache"), "DPB_CONNECTION_WAREHOUSE": connection}
    script, no_log = (sys.executable, "generated/p0.py"), ("--log-level-file", "none")
    jobs = {
        "dbt parse, cold": ("dbt", "parse", *no_log),
        "dbt parse, warm": ("dbt", "parse", *no_log),
        "dbt parse, warm, writing no manifest": ("dbt", "parse", "--no-write-json", *no_log),
        "dbt build of the product, warm": ("dbt", "build", "--select", "path:models/p0", *no_log),
        "dpb generate": ("dpb", "generate", "--orchestrator", "local", "--manifest", "target/manifest.json"),
        "the script, on a fresh worker": script,
        "the script, with a warm parse cache": script,
    }
    return {job: run(root, *command, **worker).cpu_seconds for job, command in jobs.items()}

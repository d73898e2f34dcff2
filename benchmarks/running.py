"""`dpb run` of a 50-model product, beside a bare `dbt build` of the same models."""

from pathlib import Path

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import make_project


def measure(work: Path) -> None:
    for models in (50, 1000):
        print(f" in a project of {models} models")
        compare(make_project(work / str(models), models, products=models // 50))


def compare(root: Path) -> None:
    ours, dbt = medians(
        {
            "dpb run": lambda: run(root, "dpb", "run", "p0").seconds,
            "dbt build": lambda: run(root, "dbt", "build", "--select", "path:models/p0").seconds,
        }
    )
    verdict("times a bare dbt build", ours / dbt, at_most=1.15)

"""`dpb generate` on an unchanged project, beside a warm `dbt parse`."""

from pathlib import Path

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import make_project


def measure(work: Path) -> None:
    root = make_project(work / "project", models=1000, products=20)
    ours, dbt = medians(
        {
            "dpb generate": lambda: run(root, "dpb", "generate").seconds,
            "dbt parse": lambda: run(root, "dbt", "parse").seconds,
        }
    )
    verdict("times faster than dbt parse", dbt / ours, at_least=5)
    verdict("megabytes", run(root, "dpb", "generate").megabytes, at_most=100)

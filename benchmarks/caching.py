"""`dpb run` of 50 models with the cache: from nothing, after one model changes, and after nothing does."""

import itertools
import re
from pathlib import Path

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import make_project, write


def measure(work: Path) -> None:
    root, edits, built = make_project(work / "project", models=50, products=1), itertools.count(), set()
    write(root / "datapatchbay.yaml", "warehouse: duckdb\ncache: true\n")
    last = root / "models/p0/p0_m49.sql"

    def from_nothing() -> float:
        (root / "bench.duckdb").unlink(missing_ok=True)
        return run(root, "dpb", "run").seconds

    def after_an_edit() -> float:
        write(last, f"{last.read_text()}-- {next(edits)}\n")
        cost = run(root, "dpb", "run")
        built.update(re.findall(r"\| success .* (model\S+)", cost.output))
        return cost.seconds

    first, _, unchanged = medians(
        {
            "from nothing, with dbt's parse cache warm": from_nothing,
            "the last model changed": after_an_edit,
            "nothing changed": lambda: run(root, "dpb", "run").seconds,
        }
    )
    verdict("times faster when nothing changed", first / unchanged, at_least=5)
    verdict("models built after the edit", len(built), at_most=1)

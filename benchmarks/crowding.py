"""A 50-model product among thousands of models, with two tests each, beside `dbt build --select` of it."""

import shutil
import sys
from pathlib import Path

from benchmarks.measuring import medians, once, run, verdict
from benchmarks.tested_projects import MODELS_PER_PRODUCT, chained_products, write_tested_project

DBT_BUILD = ("dbt", "build", "--select", "path:models/p1")
CHECK_FILES = """
import runpy, time
script = runpy.run_path("generated/p1.py")
findings, staleness = map(script["load"], ("findings", "staleness"))
started = time.perf_counter()
deployment = findings.with_findings(script["DEPLOYMENT"])
assert not staleness.staleness_of(deployment.root, deployment.product["files"], deployment.root)
print(time.perf_counter() - started)
"""


def measure(work: Path) -> None:
    alone, crowded, most_crowded = (Project(work, models) for models in (100, 3000, 5000))

    print(" among 3,000 models, on a fresh worker")
    [ours] = medians({"the generated script": lambda: crowded.script(is_fresh=True)}, rounds=3)
    dbt = once("dbt build", run(crowded.root, *DBT_BUILD, "--no-partial-parse"))
    verdict("times faster than dbt build", dbt / ours, at_least=6)

    print(" with warm caches")
    dbt = once("dbt build, among 3,000", run(crowded.root, *DBT_BUILD))
    command, ours, ours_alone, ours_most_crowded = medians(
        {
            "dpb run, among 3,000": lambda: run(crowded.root, "dpb", "run", "p1").seconds,
            "the generated script, among 3,000": crowded.script,
            "the generated script, with only its producer": alone.script,
            "the generated script, among 5,000": most_crowded.script,
        },
        rounds=5,
    )
    verdict("times faster than dbt build, by the script", dbt / ours, at_least=3)
    verdict("times faster than dbt build, by dpb run", dbt / command, at_least=3)
    verdict("times the product alone, among 3,000", ours / ours_alone, at_most=1.2)
    verdict("times the product alone, among 5,000", ours_most_crowded / ours_alone, at_most=1.2)
    [checking] = medians({"finding that nothing is stale, among 3,000": crowded.check_files})
    verdict("seconds", checking, at_most=0.2)


class Project:
    """The product that is timed is `p1`, which reads a port of `p0`. All the others are downstream."""

    def __init__(self, work: Path, models: int) -> None:
        products = chained_products(models // MODELS_PER_PRODUCT)
        self.root = write_tested_project(work / f"models_{models}", products, tests=2)
        self.cache = self.root / "cache"
        run(self.root, "dpb", "generate", "--orchestrator", "local")
        self.run_script("p0")

    def script(self, is_fresh: bool = False) -> float:
        if is_fresh:
            shutil.rmtree(self.cache)
        return self.run_script("p1")

    def check_files(self) -> float:
        return float(run(self.root, sys.executable, "-c", CHECK_FILES).output)

    def run_script(self, product: str) -> float:
        worker = {
            "DPB_CACHE_DIR": str(self.cache),
            "DPB_CONNECTION_WAREHOUSE": f"duckdb:{self.root / 'bench.duckdb'}",
        }
        return run(self.root, sys.executable, f"generated/{product}.py", **worker).seconds

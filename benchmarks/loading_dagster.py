"""Loading the Dagster definitions of 1,000 models, beside dagster-dbt. Dagster's own import is left out."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, run, verdict
from benchmarks.projects import make_project

OURS = """
import pathlib, runpy
files = pathlib.Path("generated").glob("*.py")
defs = dagster.Definitions.merge(*(runpy.run_path(str(file))["defs"] for file in files))
"""
PEER = """
from dagster_dbt import DbtCliResource, dbt_assets

@dbt_assets(manifest="target/manifest.json")
def models(context, dbt: DbtCliResource):
    yield from dbt.cli(["build"], context=context).stream()

# The same jobs as dpb makes: one for each product.
keys = [[key for key in models.keys if key.path[-1].startswith(f"p{number}_")] for number in range(20)]
jobs = [dagster.define_asset_job(f"p{number}", selection=some) for number, some in enumerate(keys)]
defs = dagster.Definitions(assets=[models], jobs=jobs, resources={"dbt": DbtCliResource(".")})
"""
LOAD = """
import time, dagster
started = time.perf_counter()
{}
defined = time.perf_counter()
repository = defs.get_repository_def()
repository.load_all_definitions()
print("seconds", defined - started, time.perf_counter() - started)
assert len(repository.asset_graph.materializable_asset_keys) >= 1000
"""


def measure(work: Path) -> None:
    root = make_project(work / "project", models=1000, products=20)
    run(root, "dpb", "generate", "--orchestrator", "dagster")
    run(root, "dbt", "parse")

    def seconds(code: str, until: int) -> float:
        return float(
            run(root, sys.executable, "-c", LOAD.format(code)).output.rpartition("seconds")[2].split()[until]
        )

    for until, what in enumerate(("defined", "every job resolved")):
        jobs = {
            f"{name}, {what}": partial(seconds, code, until)
            for name, code in (("dpb", OURS), ("dagster-dbt", PEER))
        }
        ours, peer = medians(jobs, rounds=3)
        verdict("times faster than dagster-dbt", peer / ours, at_least=2)

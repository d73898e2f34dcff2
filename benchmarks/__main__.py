"""`python -m benchmarks [NAME...]`: each job beside its peer, in one run."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

BENCHMARKS = (
    "generating",
    "parsing_dags",
    "running",
    "publishing",
    "auditing",
    "running_dags",
    "loading_dagster",
)

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{name}: {module.__doc__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="dpb-bench-") as work:
        module.measure(Path(work))

"""`python -m benchmarks [NAME...]`. A benchmark is a module here that has a function `measure(work)`."""

import importlib
import os
import platform
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path


def benchmark_names() -> list[str]:
    modules = Path(__file__).parent.glob("*.py")
    return sorted(path.stem for path in modules if "\ndef measure(" in path.read_text())


def run_benchmark(name: str) -> None:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{name}: {module.__doc__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="dpb-bench-") as work:
        module.measure(Path(work))


def main(names: list[str]) -> int:
    known = benchmark_names()
    if unknown := set(names).difference(known):
        sys.exit(f"there is no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    failures = 0
    for name in names or known:
        # A command's peak memory starts from its parent's, which an earlier benchmark must not have raised.
        process = get_context("fork").Process(target=run_benchmark, args=(name,))
        process.start()
        process.join()
        failures += bool(process.exitcode)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""`dpb --help`, beside Python doing nothing."""

import sys
from pathlib import Path

from benchmarks.measuring import medians, run, verdict


def measure(work: Path) -> None:
    ours, python = medians(
        {
            "dpb --help": lambda: run(work, "dpb", "--help").cpu_seconds,
            "python -c pass": lambda: run(work, sys.executable, "-c", "pass").cpu_seconds,
        },
        rounds=30,
    )
    verdict("times Python's start-up", ours / python, at_most=5)

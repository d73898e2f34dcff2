"""The task's side of the plugin: it asks dbt's process for proofs, and logs what became of them."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..product import DbtSettings, DbtSpec
from ..run import Run
from ..warehouses import PLAIN_TEST_MACROS
from .request import Request

PLUGIN_FOLDER = Path(__file__).parent / "path"


@contextmanager
def with_plugin(settings: DbtSettings, spec: DbtSpec, run: Run, work: Path) -> Iterator[DbtSettings]:
    """Yields the settings for one call of dbt that writes to `work`."""
    if not settings.get("shortcuts", True) or "proofs" not in spec:
        yield settings
        return
    notes = work / "shortcuts.log"
    request = Request(
        tables={test: table for tests in spec["proofs"]["tests"].values() for test, table in tests.items()},
        refusal=spec["proofs"].get("refusal"),
        plain_test_macros=PLAIN_TEST_MACROS,
        notes_file=str(notes),
    )
    request_file = work / "shortcuts.json"
    request_file.write_text(json.dumps(request._asdict()))

    inherited = settings["env"].get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    path = os.pathsep.join(filter(None, [inherited, str(PLUGIN_FOLDER)]))
    yield settings | {"env": settings["env"] | {"PYTHONPATH": path, "DPB_SHORTCUTS": str(request_file)}}

    if notes.exists():
        for note in notes.read_text("utf-8").splitlines():
            say = run.log.info if note.startswith("no ") else run.detail  # why it went the long way
            say(note)
    elif (work / "run_results.json").exists():
        run.log.info("no proofs: dbt did not find dpb's plugin, which it is given in PYTHONPATH")

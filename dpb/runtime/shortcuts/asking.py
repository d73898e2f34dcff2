"""The task's side: it asks dbt's process for the shortcuts, and logs what became of them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..digests import digest_of
from ..product import DbtSettings, DbtSpec
from ..run import Run
from ..warehouses import PLAIN_TEST_MACROS
from .request import Request

PLUGIN_FOLDER = Path(__file__).parent / "path"
NODE_ID = re.compile(r'"(?:model|seed|snapshot|source)\.(?:[^"\\]|\\.)+"')
SLICES_KEPT = 256


@contextmanager
def with_shortcuts(
    settings: DbtSettings, spec: DbtSpec, run: Run, work: Path, cache: Path | None
) -> Iterator[DbtSettings]:
    """Yields the settings for one call of dbt that writes to `work`."""
    if not settings.get("shortcuts", True):
        yield settings
        return
    cache_file = cache / f"{cache_key(settings, run)}.slice" if cache else None
    notes = work / "shortcuts.log"
    built = sorted({*spec["nodes"], *spec.get("sources", ())})
    request = Request(
        built=built,
        watched=sorted(nodes_named_in(spec).difference(built)),
        tests=spec.get("tests", []),
        plain_test_macros=PLAIN_TEST_MACROS,
        cache_file=str(cache_file) if cache_file else None,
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
    elif (work / "manifest.json").exists():
        run.log.info("no shortcuts: dbt did not find dpb's plugin, which it is given in PYTHONPATH")
    if cache:
        forget_old_slices(cache)


def nodes_named_in(spec: DbtSpec) -> set[str]:
    """Wherever in it, so that each check of the manifest finds the nodes that it was told of."""
    return {json.loads(quoted) for quoted in NODE_ID.findall(json.dumps(spec))}


def cache_key(settings: DbtSettings, run: Run) -> str:
    """A file for each task. Whether the file is still good is for the plugin and dbt to say."""
    product = run.product["prefix"] + run.product["name"]
    return digest_of(run.root, product, run.task, settings["target"])


def forget_old_slices(cache: Path) -> None:
    with suppress(OSError):
        for old in sorted(cache.glob("*.slice"), key=os.path.getmtime)[:-SLICES_KEPT]:
            old.unlink()

"""dbt's `partial_parse.msgpack`, kept from one task to the next."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..digests import digest_of
from ..product import DbtSettings

PARSE_CACHES_KEPT = 16


def parse_cache_folder() -> Path | None:
    """A folder that outlives the task, if we can have one to ourselves."""
    folder = Path(os.environ.get("DPB_CACHE_DIR") or Path(tempfile.gettempdir(), f"dpb-{os.getuid()}"))
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.lstat().st_uid == os.getuid():
            return folder
    return None


@contextmanager
def cached_parse(cache: Path | None, project: Path, settings: DbtSettings, work: Path) -> Iterator[None]:
    """Lends the last parse to a dbt that writes to `work`, and keeps the new one.

    dbt rewrites the file in place, and the file holds absolute paths: it is copied in, and renamed back.
    """
    if not cache:
        yield
        return
    instance = {name: value for name, value in settings["env"].items() if name.startswith("DPB_")}
    instance.pop("DPB_SHORTCUTS", None)  # which names a new file each time
    saved = cache / f"{digest_of(project, settings['target'], settings['vars'], instance)}.msgpack"
    lent = work / "partial_parse.msgpack"
    with suppress(OSError):
        shutil.copyfile(saved, lent)
    yield
    if (work / "manifest.json").exists():
        with suppress(OSError), tempfile.TemporaryDirectory(dir=cache) as staging:
            Path(shutil.copy(lent, staging)).replace(saved)
            for old in sorted(cache.glob("*.msgpack"), key=os.path.getmtime)[:-PARSE_CACHES_KEPT]:
                old.unlink()

"""A slice as a dbt project in dpb's cache folder. It stays there with its parse, for the task's next run."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..dbt_project.dotenv import find_dotenv, read_dotenv
from ..dbt_project.parse_cache import parse_cache_folder
from ..digests import digest_of
from ..findings import FINDINGS_FOLDER
from ..product import DbtSettings, DbtSpec
from ..repo_files import files_in
from ..run import Run
from ..shapes.shortcuts import OUTLINES_FOLDER, Slice
from .slice_files import slice_files

SLICES_KEPT = 256
NO_SLICE = "no slice, so dbt parses the whole project"
# What dbt's partial parse is trusted to follow an edit in.
NODE_SUFFIXES = (".sql", ".py", ".csv")


class SliceFolder(NamedTuple):
    project: Path
    parses: Path  # where its partial parse is kept
    lock: int  # which dbt must hold too, since it may outlive a task that is killed
    summary: str


@contextmanager
def slice_folder(settings: DbtSettings, spec: DbtSpec, run: Run) -> Iterator[SliceFolder | None]:
    """None if dbt is to parse the whole project."""
    project = (run.root / settings["project_dir"]).resolve()
    chosen = spec.get("slice") if settings.get("shortcuts", True) else None
    summary = chosen and summary_of(chosen, project)
    with ExitStack() as stack:
        folder = None
        if chosen and summary and (reason := refusal(chosen, settings, run, project)):
            run.log.info(f"{NO_SLICE}: {reason}")
        elif chosen and summary:
            outlines = Path(run.deployment.file).resolve().parent / FINDINGS_FOLDER / OUTLINES_FOLDER
            cache = parse_cache_folder() or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            name = digest_of(
                project, run.product["prefix"], run.product["name"], run.task, settings["target"]
            )
            try:
                home, lock = stack.enter_context(free_folder(cache.resolve() / "slices", name))
                files = slice_files(chosen, spec.get("tests", ()), project, outlines)
                folder = SliceFolder(fill(home, files, project), home, lock, summary)
            except OSError as error:
                run.log.info(f"{NO_SLICE}: its folder could not be made: {error}")
        yield folder


def summary_of(chosen: Slice, project: Path) -> str | None:
    """None if the slice has every model, so that it would save nothing."""
    nodes = chosen["nodes"].items()
    models = [node for key, node in nodes if key.startswith("model.") and node["role"] != "stand_in"]
    every = set(files_in(project, dict.fromkeys(chosen["models"], (".sql", ".py"))))
    if every.issubset(path for model in models for path in model["files"]):
        return None
    return f"dbt parsed a slice: {len(models):,} of the project's {len(every):,} models"


def refusal(chosen: Slice, settings: DbtSettings, run: Run, project: Path) -> str | None:
    for name, value in (read_dotenv(project) | dict(os.environ)).items():
        if name.startswith("DBT_") and "_WARN_ERROR" in name and value.lower() not in ("", "0", "false"):
            return "warnings are errors, and any file may cause one"
    has_vars = run.options.vars or settings.get("templated_vars")
    return chosen.get("refusal") or (chosen.get("refusal_with_vars") if has_vars else None)


@contextmanager
def free_folder(slices: Path, name: str) -> Iterator[tuple[Path, int]]:
    """A folder of the task's that no other run of it is using, and the lock on it."""
    for number in count():
        home = slices / f"{name}.{number}"
        home.mkdir(parents=True, exist_ok=True)
        with locked(home) as lock:
            if lock is not None:
                os.utime(home)
                forget_old_slices(slices)
                yield home, lock
                return


@contextmanager
def locked(folder: Path) -> Iterator[int | None]:
    lock = os.open(folder, os.O_RDONLY)
    try:
        is_ours = False
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(lock), folder.stat())  # or it was just forgotten
        yield lock if is_ours else None
    finally:
        os.close(lock)


def forget_old_slices(slices: Path) -> None:
    with suppress(OSError):
        for old in sorted(slices.iterdir(), key=os.path.getmtime)[:-SLICES_KEPT]:
            with locked(old) as lock:
                if lock is not None:
                    shutil.rmtree(old)


def fill(home: Path, files: Mapping[str, bytes], project: Path) -> Path:
    """Makes the folder hold these files and no others, and returns the project in it."""
    # As many folders above as the paths climb, so that `../shared` still leads somewhere.
    climbs = max((os.path.normpath(path).split("/").count("..") for path in files), default=0)
    top = home / "files"
    copy = top.joinpath(*project.parts[len(project.parts) - climbs :])
    wanted = {Path(os.path.normpath(copy / path)): content for path, content in files.items()}
    if not all(path.is_relative_to(top) for path in wanted):
        raise OSError("a path leads out of it")

    present = {Path(folder, name) for folder, _, names in os.walk(top) for name in names}
    present = {path for path in present if not path.is_symlink()}
    changed = [path for path in wanted if path not in present or path.read_bytes() != wanted[path]]
    if present != wanted.keys() or not all(path.suffix in NODE_SUFFIXES for path in changed):
        for parse in home.glob("*.msgpack"):
            parse.unlink()
    for path in present.difference(wanted):
        path.unlink()
    for path in changed:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(wanted[path])

    # These may hold secrets, so they are not copied.
    for name, original in (("profiles.yml", project / "profiles.yml"), (".env", find_dotenv(project))):
        (copy / name).unlink(missing_ok=True)
        if original and original.exists():
            (copy / name).symlink_to(original)
    return copy

"""A current manifest, by `dbt parse` if anything that it depends on has changed."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from dpb.dbt.fingerprint import fingerprint
from dpb.dbt.manifest import Manifest, read_manifest
from dpb.dbt.project import DbtProject, program_settings
from dpb.errors import Position, failure
from dpb.runtime.dbt_program import DbtExit, call_dbt, find_dbt
from dpb.runtime.reporting import TaskError
from dpb.spec.settings import DbtSettings


def current_manifest(
    dbt: DbtProject, settings: DbtSettings, sources: str | None, progress: Callable[[str], object]
) -> Manifest:
    """`sources` is the text that the generated sources should have. The project is left as it is."""
    try:
        program = find_dbt(dbt.root, settings.executable)
    except TaskError as error:
        at = settings.lines.get("executable", Position(dbt.label("dbt_project.yml")))
        raise failure(f"{error}, or pass --manifest", at) from None

    digest = fingerprint(dbt, settings, program, sources or "")
    manifest, stamp = dbt.work_folder / "manifest.json", dbt.work_folder / "fingerprint"
    try:
        dbt.work_folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(dbt.work_folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (
                manifest.exists() and stamp.exists() and stamp.read_text() == stamp_for(digest, manifest)
            ):
                progress("parsing the dbt project")
                parse(dbt, settings, sources, manifest)
                stamp.write_text(stamp_for(digest, manifest))
            return read_manifest(manifest, dbt.label(manifest))
        finally:
            os.close(lock)
    except OSError as error:
        fix = "if the repo is read-only, set DBT_TARGET_PATH to a folder that can be written"
        raise failure(f"cannot run dbt parse in {dbt.work_folder}: {error}; {fix}") from None


def stamp_for(digest: str, manifest: Path) -> str:
    return f"{digest} {manifest.stat().st_size}\n"


def parse(dbt: DbtProject, settings: DbtSettings, sources: str | None, manifest: Path) -> None:
    on_disk = dbt.sources_file.read_text("utf-8", "replace") if dbt.sources_file.exists() else None
    program = program_settings(settings, {})
    linked = dbt.work_folder / "linked"
    try:
        if on_disk != sources:
            program["project_dir"] = str(linked_copy(dbt, linked, sources))
            program["profiles_dir"] = str(dbt.profiles_file(settings).parent)
        with tempfile.TemporaryDirectory(dir=dbt.work_folder) as folder:
            # With usage statistics on, dbt would leave a file beside the profile.
            command = ["parse", "--no-send-anonymous-usage-stats"]
            result = call_dbt(dbt.root, program, command, Path(folder), dbt.work_folder, lambda line: None)
            if result.code or not Path(folder, "manifest.json").exists():
                raise failure(*parse_failure(dbt, result))
            Path(folder, "manifest.json").replace(manifest)
    finally:
        shutil.rmtree(linked, ignore_errors=True)


def parse_failure(dbt: DbtProject, result: DbtExit) -> tuple[str, Position]:
    said = result.explained().rpartition("Encountered an error:")[2].strip()
    said = said or f"it ended with exit code {result.code}"
    files = [
        file for file in re.findall(r"[^\s(]+\.(?:sql|ya?ml|py|md)\b", said) if (dbt.folder / file).is_file()
    ]
    line = re.search(r"\bline (\d+)", said) if files else None
    at = Position(dbt.label(files[0] if files else "dbt_project.yml"), int(line[1]) if line else 1)
    return "dbt cannot parse the project:\n  " + said.replace("\n", "\n  "), at


def linked_copy(dbt: DbtProject, copy: Path, sources: str | None) -> Path:
    """The project as links, with these sources. Returns its folder."""
    shutil.rmtree(copy, ignore_errors=True)
    # As many folders above as its paths climb, so that `../shared` still leads somewhere.
    climbs = max(
        os.path.normpath(path).split("/").count("..") for paths in dbt.paths.values() for path in paths
    )
    top = [dbt.folder, *dbt.folder.parents][climbs]
    sources_path = Path(os.path.normpath(dbt.sources_file))
    models = sources_path.parent.parent

    def link(folder: Path, into: Path) -> None:
        into.mkdir(parents=True)
        for entry in folder.iterdir():
            if entry in (dbt.target_path, sources_path):
                continue
            # dbt does not follow links to folders inside a model path.
            is_inside = entry.is_relative_to(models) and not (entry.is_symlink() and entry != models)
            if entry.is_dir() and (
                is_inside or models.is_relative_to(entry) or dbt.folder.is_relative_to(entry)
            ):
                link(entry, into / entry.name)
            else:
                (into / entry.name).symlink_to(entry)

    link(top, copy)
    if sources:
        path = copy / sources_path.relative_to(top)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sources, "utf-8")
    return copy / dbt.folder.relative_to(top)

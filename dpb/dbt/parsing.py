"""A current manifest, by `dbt parse` if anything that it depends on has changed."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from dpb.dbt.fingerprint import fingerprint
from dpb.dbt.manifest import Manifest, read_manifest
from dpb.dbt.project import DbtProject
from dpb.errors import Position, failure
from dpb.runtime import product
from dpb.runtime.dbt.program import DbtExit, call_dbt, find_dbt
from dpb.runtime.reporting import TaskError
from dpb.spec.settings import DbtSettings


def current_manifest(
    dbt: DbtProject,
    settings: DbtSettings,
    sources: str | None,
    progress: Callable[[str], object],
    rereads_sql: bool,
    folder: Path,
) -> Manifest:
    """`sources` is the text that the generated sources should have. The project is left as it is.

    With `rereads_sql`, an edit to no more than a model's plain SQL is read from its file, with no parse.
    The manifest is kept in `folder`, within the work folder.
    """
    try:
        program = find_dbt(dbt.root, settings.executable)
    except TaskError as error:
        at = settings.lines.get("executable", Position(dbt.label("dbt_project.yml")))
        raise failure(f"{error}, or pass --manifest", at) from None

    digest = fingerprint(dbt, settings, program, sources or "")
    manifest = folder / "manifest.json"
    stamp = folder / "fingerprint"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(dbt.work_folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            stamps = stamp.read_text().splitlines() if manifest.exists() and stamp.exists() else []
            if not stamps or stamp_for(digest.whole, manifest) != stamps[0]:
                if rereads_sql and stamps and stamp_for(digest.outline, manifest) in stamps[1:]:
                    return with_todays_sql(read_manifest(manifest, dbt.label(manifest)), dbt)
                progress("parsing the dbt project")
                parse(dbt, settings, sources, manifest)
                stamp.write_text("\n".join(stamp_for(part, manifest) for part in digest))
            return read_manifest(manifest, dbt.label(manifest))
        finally:
            os.close(lock)
    except OSError as error:
        fix = "if the repo is read-only, set DBT_TARGET_PATH to a folder that can be written"
        raise failure(f"cannot run dbt parse in {dbt.work_folder}: {error}; {fix}") from None


def stamp_for(digest: str, manifest: Path) -> str:
    return f"{digest} {manifest.stat().st_size}"


def with_todays_sql(manifest: Manifest, dbt: DbtProject) -> Manifest:
    for key, node in manifest.nodes.items():
        if node.resource_type == "model" and node.package_name == manifest.project_name:
            code = (dbt.folder / node.original_file_path).read_bytes().decode(errors="replace").strip()
            if code != node.raw_code:
                manifest.nodes[key] = replace(node, raw_code=code)
    return manifest


def parse(dbt: DbtProject, settings: DbtSettings, sources: str | None, manifest: Path) -> None:
    def attempt(program: product.DbtSettings) -> DbtExit | None:
        with tempfile.TemporaryDirectory(dir=dbt.work_folder) as folder:
            # With usage statistics on, dbt would leave a file beside the profile.
            command = ["parse", "--no-send-anonymous-usage-stats"]
            result = call_dbt(dbt.root, program, command, Path(folder), dbt.work_folder, lambda line: None)
            if result.code or not Path(folder, "manifest.json").exists():
                return result
            Path(folder, "manifest.json").replace(manifest)
            return None

    on_disk = dbt.sources_file.read_text("utf-8", "replace") if dbt.sources_file.exists() else None
    program = dbt.program(settings)
    linked = dbt.work_folder / "linked"
    failed = attempt(program) if on_disk == sources else None
    if on_disk != sources or (failed and "/dpb/" in failed.last_lines):  # a generated test may be stale
        try:
            program["project_dir"] = str(linked_copy(dbt, linked, sources))
            program["profiles_dir"] = str(dbt.profiles_file(settings).parent)
            failed = attempt(program)
        finally:
            shutil.rmtree(linked, ignore_errors=True)
    if failed:
        said = failed.explained().rpartition("Encountered an error:")[2].strip()
        said = said or f"it ended with exit code {failed.code}"
        raise failure("dbt cannot parse the project:\n  " + said.replace("\n", "\n  "), culprit(dbt, said))


def culprit(dbt: DbtProject, message: str) -> Position:
    """The file and line that dbt's message points at."""
    folders = [".", *(path for paths in dbt.paths.values() for path in paths)]
    named = re.findall(r"[^\s(]+\.(?:sql|ya?ml|py|md)\b", message)
    paths = (dbt.folder / folder / file for file in named for folder in folders)
    if not (path := next((path for path in paths if path.is_file()), None)):
        return Position(dbt.label("dbt_project.yml"))
    if line := re.search(r"\bline (\d+)", message):
        return Position(dbt.label(path), int(line[1]))
    if not (missing := re.search(r"named '(?:[^']*\.)?([^'.]+)'", message)):
        return Position(dbt.label(path))
    lines = path.read_text("utf-8", "replace").splitlines()
    mentions = (number for number, text in enumerate(lines, 1) if missing[1] in text and "{{" in text)
    return Position(dbt.label(path), next(mentions, 1))


def linked_copy(dbt: DbtProject, copy: Path, sources: str | None) -> Path:
    """The project as links, with these sources and no generated test. Returns its folder."""
    shutil.rmtree(copy, ignore_errors=True)
    # As many folders above as its paths climb, so that `../shared` still leads somewhere.
    declared = (os.path.normpath(path) for paths in dbt.paths.values() for path in paths)
    climbs = max(path.split("/").count("..") for path in declared)
    top = [dbt.folder, *dbt.folder.parents][climbs]
    sources_path = Path(os.path.normpath(dbt.sources_file))
    models = sources_path.parent.parent
    tests = []
    if dbt.paths["test-paths"]:
        tests.append(Path(os.path.normpath(dbt.folder / dbt.generated_folder("test-paths"))))
    opened = [models, *(folder.parent for folder in tests)]

    def link(folder: Path, into: Path) -> None:
        into.mkdir(parents=True)
        for entry in folder.iterdir():
            if entry in (dbt.target_path, sources_path, *tests):
                continue
            # dbt does not follow links to folders inside its paths.
            is_inside = entry in opened or (not entry.is_symlink() and any(map(entry.is_relative_to, opened)))
            above = (path.is_relative_to(entry) for path in (dbt.folder, *opened))
            if entry.is_dir() and (is_inside or any(above)):
                link(entry, into / entry.name)
            else:
                (into / entry.name).symlink_to(entry)

    link(top, copy)
    if sources:
        path = copy / sources_path.relative_to(top)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(sources, "utf-8")
    return copy / dbt.folder.relative_to(top)

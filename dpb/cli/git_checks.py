"""What git will not carry to the workers, whose files would then differ from those that generation read."""

import os
import subprocess
import unicodedata
from contextlib import suppress
from pathlib import PurePosixPath

from dpb.dbt.manifest import Manifest
from dpb.dbt.project import DbtProject, read_dbt_yaml
from dpb.errors import DpbError, Position, Problems

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
LOCK_FILE = "package-lock.yml"
UNTRACKED = "?"


def check_what_git_carries(dbt: DbtProject, manifest: Manifest, problems: Problems) -> None:
    files = files_in_git(dbt)
    if "dbt_project.yml" not in files:  # the project does not travel by git
        return
    for path in ignored_files(dbt, manifest, files):
        problems.warn(
            Position(dbt.label(path)),
            "git ignores this file, so the workers' project will not be the one that was generated; "
            "add it with git add --force, or remove it",
        )
    packages = os.path.relpath(dbt.packages_path, dbt.folder)
    are_committed = any(
        (path == packages or path.startswith(f"{packages}/")) and state != UNTRACKED and "/.git" not in path
        for path, state in files.items()
    )
    if LOCK_FILE not in files and not are_committed and (name := list_that_fetches(dbt)):
        problems.warn(
            Position(dbt.label(name)),
            f"the workers install these packages, and may get other versions; "
            f"run dbt deps, and commit {LOCK_FILE}",
        )


def files_in_git(dbt: DbtProject) -> dict[str, str]:
    """Those of the dbt project that git has or would add, each with git's letter for its state."""
    if not any((folder / ".git").exists() for folder in (dbt.folder, *dbt.folder.parents)):
        return {}
    paths = [
        os.path.relpath(dbt.packages_path, dbt.folder),
        *(path for kind in dbt.paths.values() for path in kind),
    ]
    # Only the top of each, since git lists nothing below a link or a submodule.
    tops = {os.path.normpath(path).split("/")[0] for path in paths} - {"..", ""}
    command = [
        "git",
        "--literal-pathspecs",
        "ls-files",
        "-z",
        "-t",
        "--cached",
        "--others",
        "--exclude-standard",
    ]
    try:
        listing = subprocess.run(
            [*command, "--", "dbt_project.yml", LOCK_FILE, *sorted(tops)], cwd=dbt.folder, capture_output=True
        )
    except OSError:
        return {}
    entries = unicodedata.normalize("NFC", os.fsdecode(listing.stdout)).split("\0")
    return {entry[2:].removesuffix("/"): entry[0] for entry in entries if entry}


def ignored_files(dbt: DbtProject, manifest: Manifest, in_git: dict[str, str]) -> list[str]:
    own = (node for node in manifest.nodes.values() if node.package_name == manifest.project_name)
    found = []
    for name in {node.original_file_path for node in own} - in_git.keys():
        path = PurePosixPath(unicodedata.normalize("NFC", os.path.normpath(name)))
        is_carried = any(str(one) in in_git for one in (path, *path.parents))
        is_inside = path.parts[:1] not in [("..",), ("/",)]
        if (
            not is_carried
            and is_inside
            and (dbt.folder / name).is_file()
            and dbt.folder / name != dbt.sources_file
        ):
            found.append(name)
    return found


def list_that_fetches(dbt: DbtProject) -> str | None:
    """The file that names a package which is not local."""
    for name in PACKAGE_LISTS:
        path = dbt.folder / name
        with suppress(DpbError):  # it is missing or empty, or dbt has said what is wrong with it
            packages = read_dbt_yaml(path, Position(dbt.label(name))).get("packages")
            if isinstance(packages, list) and any(
                isinstance(one, dict) and "local" not in one for one in packages
            ):
                return name
    return None

"""dbt's packages, for a repo that was deployed without them, as by git.

The repo may be read-only, and dbt installs only into its project. So the project is linked into dpb's
cache folder, the packages are installed there, and dbt runs there.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..dbt_project.parse_cache import parse_cache_folder
from ..digests import digest_of, file_digest
from ..product import DbtSettings
from ..reporting import TaskError
from .program import find_dbt, stream_dbt
from .variables import vars_argument

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
LOCK_FILE = "package-lock.yml"
SECONDS_KEPT_UNUSED = 7 * 24 * 3600


def with_packages(root: Path, settings: DbtSettings, on_line: Callable[[str], object]) -> DbtSettings:
    """The settings, pointed at a project that has its packages."""
    project = (root / settings["project_dir"]).resolve()
    missing = missing_packages_folder(project)
    cache = parse_cache_folder() if missing else None
    if not missing or not cache:
        return settings

    lists = [file_digest(project / name) for name in (*PACKAGE_LISTS, LOCK_FILE)]
    mirror = cache / "packages" / digest_of(project, lists)
    mirror.mkdir(parents=True, exist_ok=True)
    lock = os.open(mirror, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        top = Path(os.path.commonpath([root, project]))
        linked = mirror / "repo" / project.relative_to(top)
        link_repo(top, mirror / "repo", missing, project / LOCK_FILE)
        installed = mirror / "installed"
        if not installed.exists() or missing_packages_folder(linked):
            installed.unlink(missing_ok=True)
            install_packages(root, linked, settings, on_line, lock)
        installed.touch()
    finally:
        os.close(lock)
    remove_unused(mirror.parent)
    return settings | {"project_dir": str(linked)}


def missing_packages_folder(project: Path) -> Path | None:
    """Where the project's packages belong, if it lists some and has none."""
    lists = [project / name for name in PACKAGE_LISTS if (project / name).is_file()]
    if not lists or any(project.glob("dbt_packages/*/dbt_project.yml")):
        return None
    name = str(read_settings(project / "dbt_project.yml").get("packages-install-path", "dbt_packages"))
    folder = Path(os.path.normpath(project / name))
    if "{" in name or not folder.is_relative_to(project) or any(folder.glob("*/dbt_project.yml")):
        return None
    return folder if any(read_settings(path).get("packages") for path in lists) else None


def read_settings(path: Path) -> dict[str, Any]:
    """Empty if the file cannot be read here, since dbt will say what is wrong with it."""
    with suppress(ImportError):
        import yaml

        with suppress(OSError, yaml.YAMLError):
            settings = yaml.safe_load(path.read_bytes())
            return settings if isinstance(settings, dict) else {}
    return {}


def link_repo(folder: Path, into: Path, packages: Path, lock_file: Path) -> None:
    """Link all that is in `folder`, but for the two things that `dbt deps` writes."""
    into.mkdir(exist_ok=True)
    for entry in folder.iterdir():
        link = into / entry.name
        if entry in packages.parents:
            link_repo(entry, link, packages, lock_file)
        elif entry == packages or os.path.lexists(link):
            continue
        elif entry == lock_file:
            shutil.copyfile(entry, link)
        else:
            link.symlink_to(entry)


def install_packages(
    root: Path, project: Path, settings: DbtSettings, on_line: Callable[[str], object], lock: int
) -> None:
    on_line("the project's packages are not installed, so dbt deps installs them outside the repo")
    arguments = [find_dbt(root, settings["executable"]), "deps", "--project-dir", str(project)]
    arguments += ["--log-path", str(project / ".logs"), "--log-level-file", "none", "--no-use-colors"]
    ended = stream_dbt(
        arguments + vars_argument(settings), project, os.environ | settings["env"], on_line, [lock]
    )
    if ended.code:
        raise TaskError(
            "dbt's packages are missing, and dbt deps could not install them here, as the lines above say. "
            "Mend that, or run dbt deps before you deploy, and deploy the packages with the repo."
        )


def remove_unused(mirrors: Path) -> None:
    for installed in mirrors.glob("*/installed"):
        with suppress(OSError):
            if time.time() - installed.stat().st_mtime > SECONDS_KEPT_UNUSED:
                shutil.rmtree(installed.parent)

"""Whether the repo is still as generation saw it. A task compares digests, and reads no code."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .findings import record_name
from .repo_files import ReadFiles, dbt_files, dpb_files, is_table_file, package_digests, text_digest
from .reporting import listed


class Staleness(NamedTuple):
    """What differs, each as a file's path and what has become of it."""

    of_plan: list[str]  # these change what a task must do
    of_code: list[str]  # these only change what dbt does, and where PII may go

    def __bool__(self) -> bool:
        return bool(self.of_plan or self.of_code)

    def __str__(self) -> str:
        return listed([*self.of_plan, *self.of_code], 10)


def staleness_of(root: Path, files: ReadFiles, project: Path) -> Staleness:
    """`project` is the copy of the dbt project that has its packages."""
    layout = files["layout"]
    found = Staleness(
        [f"{name} was generated on another branch than the rest" for name in files["unmerged"]], []
    )
    of_dpb = set(dpb_files(root, layout))
    present = of_dpb.union(dbt_files(root, layout))
    others = set(files["others"])
    for path in sorted(present.difference(files["digests"])):
        if record_name(path) not in others:
            is_of_plan = path in of_dpb or is_table_file(path, layout)
            (found.of_plan if is_of_plan else found.of_code).append(f"{path} is new")
    for path, digest in sorted(files["digests"].items()):
        if (now := text_digest(f"{root}/{path}")) is None:
            is_of_dpb = path.startswith(("datapatchbay.", f"{layout['products']}/"))
            is_of_plan = is_of_dpb or is_table_file(path, layout)
            (found.of_plan if is_of_plan else found.of_code).append(f"{path} is gone")
        elif now != digest:
            (found.of_plan if path in of_dpb else found.of_code).append(f"{path} has changed")
    # A task that runs no dbt does not install them.
    if installed := package_digests(project, layout):
        names = sorted(installed.keys() | files["packages"].keys())
        found.of_code.extend(
            f"the dbt package {name} has changed"
            for name in names
            if installed.get(name) != files["packages"].get(name)
        )
    return found


def edited_files(root: Path, digests: Mapping[str, str]) -> list[str]:
    return [path for path, digest in digests.items() if text_digest(f"{root}/{path}") != digest]

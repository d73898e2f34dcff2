"""`.gitattributes`, by which GitHub and GitLab fold generated files in a code review."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from dpb.emit.shipped import header
from dpb.emit.writer import is_ours

ATTRIBUTES_FILE = ".gitattributes"
GENERATED_KINDS = ("*.py", "*.sql", "*.yml")


def attributes_files(folders: Iterable[Path], files: Collection[Path]) -> dict[Path, str]:
    """For each of the folders that gets some of the files, and holds none of the user's.

    The text names no file, so two branches that each add a product do not conflict over it.
    """
    parents = {path.parent for path in files}
    return {
        folder / ATTRIBUTES_FILE: attributes_text(GENERATED_KINDS)
        for folder in folders
        if any(parent.is_relative_to(folder) for parent in parents) and not has_users_file(folder, files)
    }


def has_users_file(folder: Path, files: Collection[Path]) -> bool:
    endings = (*(kind.removeprefix("*") for kind in GENERATED_KINDS), ATTRIBUTES_FILE)
    found = (Path(at, name) for at, _, names in os.walk(folder) for name in names if name.endswith(endings))
    return any(path not in files and not is_ours(path) for path in found)


def attributes_text(patterns: Iterable[str]) -> str:
    lines = [f"{pattern} linguist-generated=true gitlab-generated=true" for pattern in patterns]
    return "\n".join([header("#", "the layout of the repo"), *lines, ""])

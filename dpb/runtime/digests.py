"""Digests, by which a task tells that nothing has changed."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

TOOL_FOLDERS = {"__pycache__", ".git", ".hg", ".svn", ".idea", ".vscode", ".tox", ".nox"}
TOOL_FOLDERS |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | os.PathLike[str]) -> str | None:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs more than a small file does)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def files_below(folders: Iterable[str | os.PathLike[str]], skipped: Collection[str] = ()) -> Iterator[str]:
    """Those in hidden folders too, since dbt parses them and a build may read them."""
    for top in folders:
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = [
                name
                for name in subfolders
                if f"{folder}/{name}" not in skipped and not belongs_to_a_tool(folder, name)
            ]
            yield from (f"{folder}/{name}" for name in files)


def belongs_to_a_tool(parent: str, name: str) -> bool:
    if name.startswith(".") and Path(parent, name, "pyvenv.cfg").exists():
        return True
    return name in TOOL_FOLDERS

"""Digests, by which a task tells that nothing has changed."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: str | os.PathLike[str]) -> str | None:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (a Path costs more than a small file does)
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def files_below(folders: Iterable[str | os.PathLike[str]], skipped: Collection[str] = ()) -> Iterator[str]:
    """But for hidden folders, and Python's bytecode."""
    for top in folders:
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = [
                name
                for name in subfolders
                if not name.startswith((".", "__pycache__")) and f"{folder}/{name}" not in skipped
            ]
            yield from (f"{folder}/{name}" for name in files)

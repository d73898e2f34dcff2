"""The files that generation reads, and their digests. Generation and a task both list them here."""

import codecs
import glob
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypedDict

YAML_SUFFIXES = (".yaml", ".yml")
SEED_SUFFIX = ".csv"
UNPARSED_STARTS = (".", "#", "~")  # of a file's name: dbt passes over an editor's own files

Folders = Mapping[str, Sequence[str]]  # each, and the suffixes of the files that count in it


class Layout(TypedDict):
    """Where the files are. Paths are from the repo's root."""

    products: str  # the folder of dpb's YAML files
    project: str  # dbt's folder
    settings: list[str]  # single files of dbt's, which may be absent
    folders: dict[str, list[str]]  # those that dbt parses
    tables: dict[str, list[str]]  # those in which each file is a model, seed or snapshot
    skipped: list[str]  # folders within those
    ignored: list[str]  # the patterns of .dbtignore
    packages: str  # where dbt installs them, from its folder
    package_folders: dict[str, dict[str, list[str]]]  # by package: its `folders`, from its own


class ReadFiles(TypedDict):
    """The repo as generation saw it, as far as it concerns a product."""

    layout: Layout
    digests: dict[str, str]  # by path
    others: list[str]  # the record names of the files that do not concern it
    packages: dict[str, str]
    unmerged: list[str]  # what was concluded from another state of the repo than the rest


def dpb_files(root: Path, layout: Layout) -> Iterator[str]:
    products = glob.escape(layout["products"])
    patterns = ("datapatchbay.y*ml", f"{products}/*/dataproduct.y*ml", f"{products}/*/tables/*.y*ml")
    for pattern in patterns:
        for path in glob.iglob(pattern, root_dir=root):  # noqa: PTH207 (it passes over hidden files)
            if path.endswith(YAML_SUFFIXES) and "/__" not in path.removeprefix(layout["products"]):
                yield os.path.normpath(path)


def dbt_files(root: Path, layout: Layout) -> Iterator[str]:
    """Those of the project itself, and not of its packages."""
    yield from (path for path in layout["settings"] if (root / path).is_file())
    start = "" if layout["project"] == "." else f"{layout['project']}/"
    for path in files_in(root, layout["folders"], layout["skipped"]):
        if not is_ignored(path.removeprefix(start), layout["ignored"]):
            yield path


def files_in(root: Path, folders: Folders, skipped: Sequence[str] = ()) -> Iterator[str]:
    for top, suffixes in folders.items():
        endings = tuple(suffixes)
        for folder, subfolders, names in os.walk(root / top):
            here = os.path.relpath(folder, root)
            start = "" if here == "." else f"{here}/"
            subfolders[:] = [name for name in subfolders if start + name not in skipped]
            for name in names:
                if name.lower().endswith(endings) and not name.startswith(UNPARSED_STARTS):
                    yield start + name


def is_ignored(path: str, patterns: Sequence[str]) -> bool:
    """As git has it: the last pattern that matches the file, or a folder above it, decides."""
    ignored = False
    parts = path.split("/")
    for line in patterns:
        pattern = line.removeprefix("!").rstrip("/")
        if "/" not in pattern:
            pattern = f"**/{pattern}"
        depths = range(1, len(parts) if line.endswith("/") else len(parts) + 1)
        if any(matches(parts[:depth], pattern.lstrip("/").split("/")) for depth in depths):
            ignored = not line.startswith("!")
    return ignored


def matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(matches(parts[start:], pattern[1:]) for start in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and matches(parts[1:], pattern[1:])


def is_table_file(path: str, layout: Layout) -> bool:
    return any(
        (folder == "." or path.startswith(f"{folder}/")) and path.lower().endswith(tuple(suffixes))
        for folder, suffixes in layout["tables"].items()
    )


def text_digest(path: str) -> str | None:
    """The same whatever its line endings. A seed's rows are data, so only its first line counts."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than a small file does)
            content = file.readline() if path.lower().endswith(SEED_SUFFIX) else file.read()
    except OSError:
        return None
    text = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").rstrip()
    return hashlib.blake2b(text, digest_size=8).hexdigest()


def package_digests(project: Path, layout: Layout) -> dict[str, str]:
    """Of each package that is installed in this copy of the dbt project, by its folder's name."""
    digests = {}
    for settings in sorted((project / layout["packages"]).glob("*/dbt_project.yml")):
        package = settings.parent
        paths = sorted({settings.name, *files_in(package, layout["package_folders"].get(package.name, {}))})
        listing = "\n".join(f"{text_digest(f'{package}/{path}')} {path}" for path in paths)
        digests[package.name] = hashlib.blake2b(os.fsencode(listing), digest_size=8).hexdigest()
    return digests

"""The files of a slice: copies of the project's, YAML files with fewer entries, and stand-ins."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from ..dbt_project.surroundings import DBT_SETTINGS_FILES
from ..quoting import yaml_flow
from ..repo_files import files_in, text_digest
from ..shapes.shortcuts import DATE, NODE_SECTIONS, TEST_KEYS, Role, Slice, entry_name, entry_roles, parts_of

Yaml = dict[str, Any]

# dbt never compiles one. If it did, the query would fail.
STAND_IN = b"{{ config(materialized='ephemeral', enabled=True, access='protected') }}\nselect dpb_stand_in\n"


def slice_files(chosen: Slice, tests: Iterable[str], project: Path, outlines: Path) -> dict[str, bytes]:
    """By path from the project. `tests` are ids, and `outlines` is the generated folder of those."""
    optional = [f"{package}/{name}" for package in chosen["packages"] for name in DBT_SETTINGS_FILES]
    optional += (f"{chosen['rules']}/{test.split('.', 2)[2]}.sql" for test in tests if chosen["rules"])
    copied = [path for path in optional if not path.endswith("/.env") and is_file(project / path)]
    copied += files_in(project, chosen["shared"])
    files = {}
    for node in chosen["nodes"].values():
        if node["role"] == "stand_in":
            files[node["files"][0]] = STAND_IN
        else:
            copied += node["files"]

    roles = entry_roles(chosen["nodes"])
    for path in chosen["properties"]:
        if document := read_outline(chosen, text_digest(f"{project}/{path}") or "", outlines):
            files[path] = yaml_flow(trimmed(document, roles)).encode()
        else:
            copied.append(path)
    return files | {path: (project / path).read_bytes() for path in copied}


def is_file(path: Path) -> bool:
    """A test's id can be too long for a file's name."""
    with suppress(OSError):
        return path.is_file()
    return False


def read_outline(chosen: Slice, digest: str, folder: Path) -> Yaml | None:
    with suppress(FileNotFoundError):
        text = chosen.get("outlines", {}).get(digest) or (folder / f"{digest}.json").read_bytes()
        document: Yaml = json.loads(text, object_hook=with_dates)
        document.pop("$comment", None)
        return document
    return None


def with_dates(value: Yaml) -> object:
    if DATE not in value:
        return value
    return (datetime if "T" in value[DATE] else date).fromisoformat(value[DATE])


def trimmed(document: Yaml, roles: Mapping[str, Role]) -> Yaml:
    def kept(entries: Iterable[Yaml], section: str, *above: str) -> Iterator[Yaml]:
        for entry in entries:
            role = roles.get(entry_name(section, *above, entry["name"]))
            if role and entry.get("tables"):
                yield entry | {"tables": list(kept(entry["tables"], section, entry["name"]))}
            elif role:
                yield entry if role == "tested" else without_tests(entry)

    return {key: list(kept(part, key)) if key in NODE_SECTIONS else part for key, part in document.items()}


def without_tests(entry: Yaml) -> Yaml:
    rest = {key: value for key, value in entry.items() if key not in TEST_KEYS}
    return rest | {key: list(map(without_tests, parts)) for key, parts in parts_of(entry).items()}

"""What each of dbt's YAML files describes. It is read once for each content, and kept for later commands."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import yaml

from dpb.plan.shortcuts.jinja_signs import VARYING, signs_in, union
from dpb.runtime.repo_files import text_digest
from dpb.runtime.shapes.shortcuts import DATE, NODE_SECTIONS, TEST_KEYS, entry_name, parts_of
from dpb.tracing.cache import Memo

# Jinja under one of these keys may change which nodes there are, or what they read.
DECIDING_KEYS = {"enabled", "config", "columns", "tables", "versions", "v", "latest_version", "defined_in"}
KEPT_SECTIONS = (*NODE_SECTIONS, "groups")
NAMED_LISTS = {*NODE_SECTIONS, "tables", "columns"}


class Properties(msgspec.Struct, frozen=True, gc=False):
    digest: str = ""
    entries: dict[str, bool] = {}  # by name: whether it declares tests
    is_shared: bool = False  # it has groups, which any model may be in
    has_more: bool = False  # such as exposures, which no task builds
    varying: int = 0  # the signs of the Jinja in it that decides on a node or a mark
    outline: str = ""  # the sections that a slice may need, as JSON; empty if JSON cannot hold them


def read_properties(folder: Path, paths: Iterable[str], cache: Path) -> dict[str, Properties]:
    memo = Memo(cache, text_digest(__file__))
    found = {}
    for path in paths:
        digest = text_digest(f"{folder}/{path}") or ""
        found[path] = memo.get(digest, Properties, partial(properties_of, folder / path, digest))
    memo.save()
    return found


def properties_of(path: Path, digest: str) -> Properties:
    try:
        document = yaml.load(path.read_text("utf-8-sig").strip(), Loader=yaml.CSafeLoader) or {}
        sections = {key: document[key] for key in KEPT_SECTIONS if document.get(key)}
        entries = dict(entries_in(sections))
    except (OSError, ValueError, yaml.YAMLError, AttributeError, KeyError, TypeError):
        return Properties(digest, is_shared=True)  # so each slice has it, and dbt says what is wrong

    outline = ""
    with suppress(TypeError, ValueError, RecursionError):
        outline = json.dumps(as_json({"version": 2, **sections}))
    return Properties(
        digest,
        entries,
        is_shared="groups" in sections,
        has_more=bool(document.keys() - {"version", *KEPT_SECTIONS}),
        varying=(union(map(signs_in, deciding_jinja(sections))) & VARYING).value,
        outline=outline,
    )


def entries_in(sections: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    for section in NODE_SECTIONS:
        for entry in sections.get(section, ()):
            yield entry_name(section, entry["name"]), section != "sources" and has_tests(entry)
            for table in entry.get("tables") or ():
                yield entry_name(section, entry["name"], table["name"]), has_tests(table)


def has_tests(entry: dict[str, Any]) -> bool:
    parts = (part for listed in parts_of(entry).values() for part in listed)
    return any(entry.get(key) for key in TEST_KEYS) or any(map(has_tests, parts))


def deciding_jinja(tree: object, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """Of a YAML file, or of dbt_project.yml. `keys` lead to `tree`."""
    if isinstance(tree, dict):
        for key, part in tree.items():
            yield from deciding_jinja(part, (*keys, str(key).removeprefix("+")))
    elif isinstance(tree, list):
        for part in tree:
            yield from deciding_jinja(part, keys)
    elif isinstance(tree, str) and "{" in tree and keys:
        key = keys[-1]
        is_name = key == "name" and len(keys) > 1 and keys[-2] in NAMED_LISTS
        is_mark = "columns" in keys and (key in ("tags", "meta") or key.startswith("pii"))
        if key in DECIDING_KEYS or is_name or is_mark or (key == "materialized" and "ephemeral" in tree):
            yield tree


def as_json(value: object) -> object:
    """Raises TypeError for what would not come back as it is."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) and key != DATE for key in value):
            raise TypeError
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    return {DATE: value.isoformat()} if isinstance(value, date) else value

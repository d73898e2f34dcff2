"""JSON Schemas kept in the repo, and the line in a YAML file that points an editor at one."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from dpb.emit.shipped import HEADER
from dpb.emit.writer import is_ours
from dpb.spec.files import FILE_KINDS
from dpb.spec.json_schema import json_schema

POINTER = b"# yaml-language-server: $schema="


def schema_path(root: Path, kind: str) -> Path:
    return root / ".dpb" / f"{kind}.schema.json"


def schema_text(kind: str) -> str:
    """On one line, so that an upgrade of dpb adds little to a diff."""
    comment = f"{HEADER}, for editors. Do not edit; run `dpb generate`."
    return json.dumps({"$comment": comment, **json_schema(*FILE_KINDS[kind])}) + "\n"


def kind_of(path: Path) -> str | None:
    kind = "table" if path.parent.name == "tables" else path.stem
    return kind if kind in FILE_KINDS and path.suffix == ".yaml" else None


def with_schemas(root: Path, new_files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The files, each of dpb's kinds pointing at its schema, and those schemas that are not there yet."""
    files = dict(new_files)
    for path, content in new_files.items():
        if kind := kind_of(path):
            schema = schema_path(root, kind)
            if not content.startswith(POINTER):
                files[path] = POINTER + os.fsencode(os.path.relpath(schema, path.parent)) + b"\n" + content
            if schema not in files and not schema.exists():
                files[schema] = schema_text(kind).encode()
    return files


def kept_schemas(root: Path) -> dict[Path, str]:
    """Those that the repo has, as this version of dpb writes them."""
    return {path: schema_text(kind) for kind in FILE_KINDS if is_ours(path := schema_path(root, kind))}

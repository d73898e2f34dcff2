"""Reports as files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dpb.emit.shipped import HEADER
from dpb.emit.writer import Changes, apply, changes

REPORT_HEADER = re.compile(rb"(<!--|%%|//) " + HEADER.encode())


def notice(command: str) -> str:
    """For a comment on the first line, by which dpb knows the file for its own."""
    return f"{HEADER}. Do not edit; run `dpb {command}`."


def write_reports(root: Path, files: Mapping[Path, str], earlier: Iterable[Path] = ()) -> Changes:
    """The writer knows its own files by a `#` or `--` comment, which HTML and Mermaid do not have."""
    ours = {path: text for path, text in files.items() if REPORT_HEADER.match(first_bytes(path))}
    pending = changes(root, {path: text for path, text in files.items() if path not in ours}, earlier)
    pending.write.update(
        {path: text.encode() for path, text in ours.items() if path.read_bytes() != text.encode()}
    )
    apply(pending)
    return pending


def first_bytes(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(100)

"""The lines of dbt's files that messages point at. dbt's manifest has none, so the files are read."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import yaml

from dpb.errors import Position
from dpb.plan.model import Mark
from dpb.plan.pii.spreading import Spread
from dpb.runtime.marks import folded
from dpb.tracing.wiring import Place


def column_position(spread: Spread, place: Place, after_keyword: str | None = None) -> Position:
    """The line of a model that names a column: after a keyword, or else where it gives the name."""
    graph = spread.wiring.graph
    node = graph.nodes[place.table]
    file = graph.position(node).file
    try:
        text = (spread.tracer.runner.project.root / file).read_text("utf-8", "replace")
    except OSError:
        text = node.raw_code or ""  # which dbt has stripped of its first blank lines
    name = rf"""["`']?\b{re.escape(place.column)}\b"""
    patterns = [rf"\bas\s+{name}", name]
    if after_keyword:
        patterns.insert(0, rf"\b(?:{after_keyword})\b(?:(?!\bselect\b).)*?{name}")
    for pattern in patterns:
        if found := re.search(pattern, text, re.IGNORECASE | re.DOTALL):
            return Position(file, text.count("\n", 0, found.end()) + 1)
    return Position(file)


def mark_position(root: Path, mark: Mark) -> Position:
    """The line of a mark. In dbt's YAML, it is that of the column's entry."""
    if not mark.entry:
        return mark.at
    try:
        tree = composed((root / mark.at.file).read_bytes())
    except (OSError, yaml.YAMLError):
        return mark.at
    lines = (entry.start_mark.line + 1 for entry in entries(tree, mark.entry))
    return Position(mark.at.file, next(lines, mark.at.line))


@lru_cache(64)
def composed(content: bytes) -> yaml.Node | None:
    tree: yaml.Node | None = yaml.compose(content, Loader=yaml.CSafeLoader)
    return tree


def entries(node: yaml.Node | None, names: Sequence[str], depth: int = 8) -> Iterator[yaml.Node]:
    """The entries with the last of these names, within entries with the others."""
    if not depth:  # an anchor may hold itself
        return
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from entries(item, names, depth - 1)
    elif isinstance(node, yaml.MappingNode):
        name = next(
            (folded(str(value.value)).strip('"`') for key, value in node.value if key.value == "name"), None
        )
        if name is not None:
            # A mark on `address.street` is one on `address` too.
            if len(names) == 1 and names[0] in (name, name.partition(".")[0]):
                yield node
            if len(names) == 1 or name != names[0]:
                return
            names = names[1:]
        for _, value in node.value:
            yield from entries(value, names, depth - 1)

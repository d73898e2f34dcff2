"""Selectors, with the meaning that `dbt ls` gives them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from dpb.dbt.manifest import Manifest, Node
from dpb.errors import closest, did_you_mean

TERM = re.compile(
    r"(?P<at>@)?(?:(?P<up>\d{0,9})\+)?(?:(?P<method>[\w.]+):)?(?P<value>.*?)(?:\+(?P<down>\d{0,9}))?"
)
WILDCARD = re.compile(r"[*?\[\]]")

Index = dict[str, list[str]]


class SelectorError(Exception):
    pass


class Selector:
    """Each method looks values up in an index, so many selectors on a large project stay cheap."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.indexes: dict[str, Index] = {}
        self.keys_by_method: dict[str, Callable[[Node], Iterable[str | None]]] = {
            "fqn": names_of,
            "path": paths_of,
            "file": lambda node: ((path := PurePosixPath(node.original_file_path)).name, path.stem),
            "tag": lambda node: node.tags or (),
            "group": lambda node: [node.group] if node.resource_type != "source" else [],
            "package": lambda node: [node.package_name],
            "resource_type": lambda node: [node.resource_type],
        }

    def select(self, selector: str) -> set[str]:
        """Spaces unite, and commas intersect."""
        chosen: set[str] = set()
        for part in selector.split():
            chosen |= set.intersection(*(self.term(term) for term in part.split(",")))
        return chosen

    def hint(self, selector: str) -> str:
        """A did-you-mean for the first term that matches nothing."""
        for term in re.split(r"[\s,]+", selector):
            if not self.term(term):
                method, value = method_and_value(term)
                labels = (node.label for node in self.manifest.tables.values())
                known = labels if method == "fqn" else self.index(method)
                if meant := closest(value, known):
                    return f"; did you mean {term.replace(value, meant)}?"
        return ""

    def term(self, term: str) -> set[str]:
        match = TERM.fullmatch(term)
        method, value = method_and_value(term)
        if not match or not value or (match["at"] and match["down"] is not None):
            raise SelectorError(
                f"{term!r} is not a selector; write a name, or one such as path:models/orders"
            )
        if method not in self.keys_by_method:
            raise SelectorError(
                f"dpb has no selector method {method}{did_you_mean(method, self.keys_by_method)}"
            )
        direct = self.matching(method, value)
        chosen = set(direct)
        if match["at"]:
            chosen |= reach(direct, self.children_of, "")
            chosen |= reach(chosen, self.parents_of, "")
        if match["up"] is not None:
            chosen |= reach(direct, self.parents_of, match["up"])
        if match["down"] is not None:
            chosen |= reach(direct, self.children_of, match["down"])
        return chosen

    def matching(self, method: str, value: str) -> set[str]:
        if method == "package" and value == "this":
            value = self.manifest.project_name
        elif method == "path":
            value = str(PurePosixPath(value))
        if WILDCARD.search(value):
            return self.matching_pattern(method, value)
        found = set(self.index(method).get(value, ()))
        if method == "fqn":
            found.update(self.versions.get("_".join(value.split(".")[-2:]), ()))
        return found

    def matching_pattern(self, method: str, pattern: str) -> set[str]:
        # Looking for a piece of plain text first rules out most keys, at a fraction of the cost.
        piece = max(re.split(r"[*?]", pattern.partition("[")[0]), key=len).strip("/")
        if method == "fqn":
            nodes = (node for name, node in self.full_names if piece in name)
            return {node.unique_id for node in nodes if matches_name_pattern(node, pattern)}
        index, matches = self.index(method), matches_path if method == "path" else fnmatchcase
        return {node for key in index if piece in key and matches(key, pattern) for node in index[key]}

    @cached_property
    def full_names(self) -> list[tuple[str, Node]]:
        return [(".".join(node.fqn) or node.name, node) for node in self.manifest.nodes.values()]

    def index(self, method: str) -> Index:
        if method not in self.indexes:
            index = self.indexes[method] = {}
            for node in self.manifest.nodes.values():
                for key in self.keys_by_method[method](node):
                    if key:
                        index.setdefault(key, []).append(node.unique_id)
        return self.indexes[method]

    @cached_property
    def versions(self) -> Index:
        versions = defaultdict(list)
        for node in self.manifest.nodes.values():
            if node.is_versioned:
                versions["_".join(node.fqn[-2:])].append(node.unique_id)
        return versions

    def parents_of(self, key: str) -> Iterable[str]:
        return (parent for parent in self.manifest.nodes[key].parents if parent in self.manifest.nodes)

    def children_of(self, key: str) -> Iterable[str]:
        return self.manifest.children.get(key, ())


def method_and_value(term: str) -> tuple[str, str]:
    match = TERM.fullmatch(term)
    value = match["value"] if match else ""
    implied = "path" if "/" in value else "file" if value.lower().endswith((".sql", ".py", ".csv")) else "fqn"
    return (match and match["method"]) or implied, value


def reach(start: set[str], step: Callable[[str], Iterable[str]], depth: str) -> set[str]:
    found: set[str] = set()
    frontier, remaining = start, int(depth) if depth else -1
    while frontier and remaining:
        frontier = {neighbour for node in frontier for neighbour in step(node)} - found
        found |= frontier
        remaining -= 1
    return found


def dotted_names(node: Node) -> Iterator[list[str]]:
    """A node's full name, with and without its package. Dots in a name separate like folders."""
    if node.resource_type != "source":
        for fqn in (node.fqn, node.fqn[1:]):
            yield ".".join(fqn).split(".")


def own_name(node: Node) -> str:
    return node.fqn[-2 if node.is_versioned else -1] if node.fqn else node.name


def names_of(node: Node) -> Iterator[str]:
    for parts in dotted_names(node):
        yield own_name(node)
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def matches_name_pattern(node: Node, pattern: str) -> bool:
    wanted = pattern.split(".")
    fixed = next(index for index, part in enumerate(wanted) if WILDCARD.search(part))
    for parts in dotted_names(node):
        if len(parts) < len(wanted) or parts[:fixed] != wanted[:fixed]:
            continue
        if fnmatchcase(".".join(parts[fixed:]), ".".join(wanted[fixed:])):
            return True
        if len(wanted) == 1 and fnmatchcase(own_name(node), pattern):
            return True
    return False


def paths_of(node: Node) -> Iterator[str]:
    parts = node.original_file_path.replace("\\", "/").split("/")
    yield "."
    yield from ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
    if node.patch_path:
        yield node.patch_path.partition("://")[2]


def matches_path(path: str, pattern: str) -> bool:
    def match(parts: list[str], wanted: list[str]) -> bool:
        if not wanted:
            return not parts
        if wanted[0] == "**":
            return any(match(parts[skip:], wanted[1:]) for skip in range(len(parts) + 1))
        return bool(parts) and fnmatchcase(parts[0], wanted[0]) and match(parts[1:], wanted[1:])

    # A trailing ** finds folders only, and every file under them is then found by its folder.
    return path != "." and match(path.split("/"), re.sub(r"(?<=.)/\*\*$", "", pattern).split("/"))

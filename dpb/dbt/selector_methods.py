"""dbt's selector methods, such as `tag:`: the nodes that a value matches, before any `+` or `@`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node

WILDCARD = re.compile(r"[*?\[\]]")
NAMED_KINDS = ("exposure", "metric", "semantic_model", "saved_query", "unit_test")
WITHOUT_A_GROUP = ("source", "exposure", "semantic_model", "saved_query", "unit_test", "function")
WITHOUT_WILDCARDS = ("access", "resource_type", "test_type", "version")

Index = dict[str, list[str]]


def dotted_names(node: Node) -> Iterator[list[str]]:
    """A node's full name, with and without its package. Dots in a name separate like folders."""
    if node.resource_type != "source":
        for fqn in (node.fqn, node.fqn[1:]):
            yield ".".join(fqn).split(".")


def own_name(node: Node) -> str:
    if not node.fqn:
        return node.name
    return node.fqn[-2 if node.is_versioned else -1]


def names_of(node: Node) -> Iterator[str]:
    for parts in dotted_names(node):
        yield own_name(node)
        yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def paths_of(node: Node) -> Iterator[str]:
    parts = node.original_file_path.replace("\\", "/").split("/")
    yield "."
    yield from ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
    if node.patch_path:
        yield node.patch_path.partition("://")[2]


def file_names_of(node: Node) -> list[str]:
    path = PurePosixPath(node.original_file_path)
    return [path.name, path.stem]


def test_names_of(node: Node) -> list[str | None]:
    if node.resource_type == "unit_test":
        return [node.name]
    return [node.test_metadata.name] if node.test_metadata else []


def test_types_of(node: Node) -> list[str]:
    if node.resource_type == "unit_test":
        return ["unit"]
    if node.resource_type != "test":
        return []
    return ["data", "generic", "schema"] if node.test_metadata else ["data", "singular"]


def version_kinds_of(node: Node) -> list[str]:
    if node.resource_type != "model":
        return []
    if node.version is None:
        return ["none"]
    if str(node.version) == str(node.latest_version):
        return ["latest"]
    try:
        is_older = float(node.version) < float(node.latest_version or 0)
    except ValueError:
        is_older = str(node.version) < str(node.latest_version)
    return ["old" if is_older else "prerelease"]


# For each method, the values that match a node.
VALUES_OF: dict[str, Callable[[Node], Iterable[str | None]]] = {
    "fqn": names_of,
    "path": paths_of,
    "file": file_names_of,
    "tag": lambda node: node.tags or (),
    "group": lambda node: [] if node.resource_type in WITHOUT_A_GROUP else [node.group],
    "access": lambda node: [node.access] if node.resource_type == "model" else [],
    "package": lambda node: [node.package_name],
    "resource_type": lambda node: [node.resource_type],
    "test_name": test_names_of,
    "test_type": test_types_of,
    "version": version_kinds_of,
}
METHODS = (*VALUES_OF, *NAMED_KINDS, "source", "config")


class Methods:
    """Most look values up in an index, so that many selectors on a large project stay cheap."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.indexes: dict[str, Index] = {}

    def matching(self, method: str, value: str) -> set[str]:
        method, *keys = method.split(".")
        if method == "config":
            return self.with_config(keys, value)
        if method == "source" or method in NAMED_KINDS:
            return self.of_kind(method, value)
        if method == "package" and value == "this":
            value = self.manifest.project_name
        elif method == "path":
            value = str(PurePosixPath(value))
        if WILDCARD.search(value) and method not in WITHOUT_WILDCARDS:
            return self.matching_pattern(method, value)
        found = set(self.index(method).get(value, ()))
        if method == "fqn":
            found.update(self.versions.get("_".join(value.split(".")[-2:]), ()))
        return found

    def known_values(self, method: str) -> Iterable[str]:
        """For a did-you-mean."""
        if method == "fqn":
            return (node.label for node in self.manifest.tables.values())
        if method in VALUES_OF:
            return self.index(method)
        nodes = [self.manifest.nodes[key] for key in self.index("resource_type").get(method, ())]
        return [name for node in nodes for name in (node.label, node.source_name) if name]

    def matching_pattern(self, method: str, pattern: str) -> set[str]:
        # Looking for a piece of plain text first rules out most keys, at a fraction of the cost.
        piece = max(re.split(r"[*?]", pattern.partition("[")[0]), key=len).strip("/")
        if method == "fqn":
            nodes = (node for name, node in self.full_names if piece in name)
            return {node.unique_id for node in nodes if matches_name_pattern(node, pattern)}
        index = self.index(method)
        matches = matches_path if method == "path" else fnmatchcase
        return {node for key in index if piece in key and matches(key, pattern) for node in index[key]}

    def of_kind(self, kind: str, value: str) -> set[str]:
        """`[package.]name`; or for a source, `source`, `source.table` or `package.source.table`."""
        patterns = value.split(".")
        if kind == "source" and len(patterns) == 1:
            patterns.append("*")
        found = set()
        for key in self.index("resource_type").get(kind, ()):
            node = self.manifest.nodes[key]
            names = [name for name in (node.package_name, node.source_name, node.name) if name]
            if len(patterns) <= len(names) and all(map(fnmatchcase, names[-len(patterns) :], patterns)):
                found.add(key)
        return found

    def with_config(self, keys: list[str], value: str) -> set[str]:
        found = set()
        for key, node in self.manifest.nodes.items():
            if node.resource_type in (
                "unit_test",
                "exposure",
                "metric",
                "function",
            ):  # as dbt passes them over
                continue
            setting: object = self.manifest.details_of(key).config
            for name in keys:
                setting = setting.get(name) if isinstance(setting, dict) else None
            items = setting if isinstance(setting, list) else [setting]
            if any(is_config_value(item, value, any_case=keys == ["severity"]) for item in items):
                found.add(key)
        return found

    def index(self, method: str) -> Index:
        if method not in self.indexes:
            index = self.indexes[method] = {}
            for node in self.manifest.nodes.values():
                for value in VALUES_OF[method](node):
                    if value:
                        index.setdefault(value, []).append(node.unique_id)
        return self.indexes[method]

    @cached_property
    def full_names(self) -> list[tuple[str, Node]]:
        return [(".".join(node.fqn) or node.name, node) for node in self.manifest.nodes.values()]

    @cached_property
    def versions(self) -> Index:
        versions = defaultdict(list)
        for node in self.manifest.nodes.values():
            if node.is_versioned:
                versions["_".join(node.fqn[-2:])].append(node.unique_id)
        return versions


def is_config_value(setting: object, value: str, any_case: bool) -> bool:
    if isinstance(setting, bool) or (any_case and isinstance(setting, str)):
        return str(setting).lower() == value.lower()
    return setting == value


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


def matches_path(path: str, pattern: str) -> bool:
    def match(parts: list[str], wanted: list[str]) -> bool:
        if not wanted:
            return not parts
        if wanted[0] == "**":
            return any(match(parts[skip:], wanted[1:]) for skip in range(len(parts) + 1))
        return bool(parts) and fnmatchcase(parts[0], wanted[0]) and match(parts[1:], wanted[1:])

    # A trailing ** finds folders only, and every file under them is then found by its folder.
    return path != "." and match(path.split("/"), re.sub(r"(?<=.)/\*\*$", "", pattern).split("/"))

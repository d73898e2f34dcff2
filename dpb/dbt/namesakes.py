"""The names in a dbt project that lead to one table, and those that may under another target."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.dbt.project import read_dbt_yaml
from dpb.errors import DpbError, Position
from dpb.runtime.dbt.same_tables import GENERATED_SOURCES, Address, unquoted

COMPUTED_ALIAS = re.compile(r"""\balias\s*=(?!=)(?!\s*(['"])[^'"{]*\1\s*[,)])""")
MAY_COMPUTE_NAME = re.compile(r"\b(identifier|alias)\W[^\n]*(\{[{%]|[>|]-?\s*$)", re.MULTILINE)


def same_tables(manifest: Manifest) -> dict[str, list[str]]:
    """Each node, with those that are the same table in any parse. One of each pair is a source."""
    names: dict[Address, list[str]] = defaultdict(list)
    for key in manifest.stored if manifest.sources else ():
        for address in manifest.addresses(key):
            names[address].append(key)
    same = defaultdict(set)
    for keys in names.values():
        for source in filter(manifest.sources.__contains__, keys):
            for other in set(keys) - {source}:
                same[source].add(other)
                same[other].add(source)
    return {key: sorted(others) for key, others in sorted(same.items())}


def table_names(node: Node) -> set[str]:
    return {unquoted(name) for name in (node.name, node.identifier, node.alias) if name}


def is_generated(node: Node) -> bool:
    return node.original_file_path.endswith(GENERATED_SOURCES)


class Namesakes:
    """Any schema can differ by target. A table's own name is taken to, only where Jinja computes it."""

    def __init__(self, manifest: Manifest, folder: Path) -> None:
        self.manifest = manifest
        self.folder = folder
        self.computed_in = cache(self.names_computed_in)
        self.named: dict[str, set[str]] = defaultdict(set)
        self.computed: set[str] = set()
        for key, node in manifest.stored.items() if manifest.sources else ():
            for name in table_names(node):
                self.named[name].add(key)
            if not is_generated(node) and self.has_computed_name(node):
                self.computed.add(key)

    def of(self, key: str) -> set[str]:
        """The other nodes that may be the same table."""
        if key not in self.manifest.stored or not self.named:
            return set()
        found = self.computed.union(*(self.named[name] for name in table_names(self.manifest.nodes[key])))
        if key in self.computed:
            found = set(self.manifest.stored)
        if key not in self.manifest.sources:
            found &= self.manifest.sources.keys()
        return found - {key}

    def has_computed_name(self, node: Node) -> bool:
        code = node.raw_code or ""
        if "alias" in code and COMPUTED_ALIAS.search(code):
            return True
        file = node.original_file_path if node.source_name else (node.patch_path or "").rpartition("://")[2]
        return bool(file) and node.name in self.computed_in(node.package_name, file)

    def names_computed_in(self, package: str, file: str) -> set[str]:
        is_own = package == self.manifest.project_name
        path = self.folder / file if is_own else self.folder / "dbt_packages" / package / file
        with suppress(OSError, DpbError):
            text = path.read_text("utf-8", "replace")
            if ("identifier" in text or "alias" in text) and MAY_COMPUTE_NAME.search(text):
                return set(entries_with_computed_names(read_dbt_yaml(path, Position(file))))
        return set()


def entries_with_computed_names(tree: object) -> Iterator[str]:
    if isinstance(tree, dict):
        config = tree.get("config")
        alias = config.get("alias") if isinstance(config, dict) else None
        if "{" in f"{tree.get('identifier')}{alias}":
            yield str(tree.get("name"))
        tree = list(tree.values())
    for part in tree if isinstance(tree, list) else ():
        yield from entries_with_computed_names(part)

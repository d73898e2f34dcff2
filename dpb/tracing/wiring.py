"""What each table reads, and by which names it sees the columns."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.runtime.graphs import reachable
from dpb.tracing.names import OF_PACKAGE


class Place(NamedTuple):
    table: str
    column: str


class Link(NamedTuple):
    parent: str
    # What the reader sees of it: name -> column of the parent; None is all. An ephemeral model may be read
    # in several ways, one for each product that uses it.
    ways: tuple[Mapping[str, str] | None, ...] = (None,)
    view_names: tuple[str, ...] = ()

    def names_of(self, column: str) -> list[str]:
        """What the reader calls one of the parent's columns."""
        if self.ways == (None,):
            return [column]
        found = (
            [column] if way is None else [new for new, old in way.items() if old == column]
            for way in self.ways
        )
        return list(dict.fromkeys(name for names in found for name in names))

    def columns_called(self, name: str) -> list[str]:
        """The parent's columns that the reader knows by that name."""
        return sorted({name if way is None else way[name] for way in self.ways if way is None or name in way})


def is_foreign(node: Node) -> bool:
    """Whether it stands for a table of another dbt project, as dbt-loom's nodes do."""
    return node.resource_type == "model" and not node.original_file_path and not node.raw_code


class Wiring(ABC):
    """The graph that the tracer follows. The planner fills it in, since it knows the ports."""

    def __init__(self, manifest: Manifest, aliases: Collection[str]) -> None:
        self.manifest = manifest
        self.aliases = aliases  # the sources that are another name for a seed or a port
        self.may_fail: set[str] = set()  # the models that need not build when they are wired this way

    @property
    @abstractmethod
    def links(self) -> Mapping[str, list[Link]]:
        """The parents of each table."""

    @property
    @abstractmethod
    def tables_named(self) -> Mapping[str, Collection[str]]:
        """The tables that a name may mean in SQL, whatever its schema."""

    @abstractmethod
    def dbt_vars(self, key: str) -> list[Mapping[str, Any]]:
        """The vars that dpb passes to dbt for a model. An ephemeral one gets each of its users'."""

    def tables_meant_by(self, word: str) -> Collection[str]:
        """Those of that name, or with `package:name`, those of them that the package has."""
        package, _, name = word.rpartition(OF_PACKAGE)
        tables = self.tables_named.get(name, ())
        if not package:
            return tables
        nodes = self.manifest.nodes
        return [key for key in tables if key in nodes and nodes[key].package_name == package]

    @cached_property
    def order(self) -> list[str]:
        """Every table, parents first. Raises CycleError."""
        parents = {key: self.parent_keys(key) for key in self.links}
        return list(TopologicalSorter(parents).static_order())

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {key: rank for rank, key in enumerate(self.order)}

    def parents_first(self, keys: Iterable[str]) -> list[str]:
        return sorted(self.ranks.keys() & keys, key=self.ranks.__getitem__)

    def real_table(self, key: str) -> str:
        """The table itself, where `key` is another name for one."""
        return self.parents(key)[0].parent if key in self.aliases else key

    def parents(self, key: str) -> list[Link]:
        return self.links.get(key, [])

    def parent_keys(self, key: str) -> list[str]:
        return [link.parent for link in self.parents(key)]

    def with_ancestors(self, keys: Iterable[str]) -> set[str]:
        return set(reachable(keys, self.parent_keys))

"""What each table reads, and through which view of a port."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from dpb.plan.graph import Graph
from dpb.plan.model import ProductPlan, View
from dpb.runtime.pii_marks import folded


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


def folded_columns(view: View | None) -> dict[str, str] | None:
    if not view or view.columns is None:
        return None
    return {folded(name): folded(column) for name, column in view.columns.items()}


def link_through(parent: str, views: Iterable[View | None]) -> Link:
    distinct = {view and view.label: view for view in views}
    ways: list[Mapping[str, str] | None] = []
    for view in distinct.values():
        if (way := folded_columns(view)) not in ways:
            ways.append(way)
    return Link(parent, tuple(ways) or (None,), tuple(view.name for view in distinct.values() if view))


class Wiring:
    def __init__(self, graph: Graph, products: Mapping[str, ProductPlan]) -> None:
        self.graph, self.products = graph, products
        self.tables = {table.id: table for product in products.values() for table in product.tables.values()}
        self.views = [view for one in products.values() for port in one.ports.values() for view in port.views]
        self.holding: dict[str, list[View]] = defaultdict(list)
        for view in self.views:
            self.holding[view.table.id].append(view)

    @cached_property
    def links(self) -> dict[str, list[Link]]:
        graph, by_label = self.graph, {view.label: view for view in self.views}
        read_as: dict[str, list[Mapping[str, View]]] = defaultdict(list)  # node -> for each product, its refs
        links: dict[str, list[Link]] = {}
        for product in self.products.values():
            refs = {view.table.id: view for view in product.reads}
            inputs = [
                link_through(view.table.id, [view])
                for one in product.inputs.values()
                for view in one.port.views
            ]
            for task in product.tasks:
                for key in task.stage.nodes if task.stage else ():
                    read_as[key].append(refs)
                if task.step == "build_table" and task.table:
                    links[task.table.id] = [*(Link(table.id) for table in task.needs), *inputs]
        for key, (table, label) in graph.links.items():
            links[key] = [link_through(table, [by_label.get(label or "")])]
        for key, node in graph.nodes.items():
            if key not in links and node.resource_type in ("model", "snapshot", "seed", "source", "function"):
                links[key] = [
                    link_through(parent, [refs.get(parent) for refs in read_as[key]])
                    if parent in self.holding
                    else Link(parent)
                    for parent in sorted(set(node.parents))
                    if parent in graph.nodes
                ]
        return links

    @cached_property
    def order(self) -> list[str]:
        """Parents first. Raises CycleError."""
        parents = {key: [link.parent for link in links] for key, links in self.links.items()}
        return list(TopologicalSorter(parents).static_order())

    def parents(self, key: str) -> list[Link]:
        return self.links.get(key, [])

    def with_ancestors(self, keys: Iterable[str]) -> set[str]:
        seen = set(keys)
        pending = list(seen)
        while pending:
            new = {link.parent for link in self.parents(pending.pop())} - seen
            seen |= new
            pending += new
        return seen

    def label_of(self, place: Place) -> str:
        return f"{self.label(place.table)}.{place.column}"

    def label(self, key: str) -> str:
        return self.tables[key].name if key in self.tables else self.graph.label(key)

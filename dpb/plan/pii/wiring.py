"""What each table reads, and through which view of a port."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from dpb.plan.graph import Graph
from dpb.plan.model import ProductPlan, View
from dpb.runtime.marks import folded
from dpb.tracing.wiring import Link, Place, Wiring, is_foreign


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


class PlanWiring(Wiring):
    def __init__(
        self, graph: Graph, products: Mapping[str, ProductPlan], refs_read_ports: bool = True
    ) -> None:
        super().__init__(graph.manifest, graph.links.keys())
        self.graph = graph
        self.products = products
        self.refs_read_ports = refs_read_ports
        self.tables = {table.id: table for product in products.values() for table in product.tables.values()}
        ports = [port for product in products.values() for port in product.ports.values()]
        self.views = [view for port in ports for view in port.views]
        self.holding: dict[str, list[View]] = defaultdict(list)
        for view in self.views:
            self.holding[view.table.id].append(view)

    @cached_property
    def links(self) -> dict[str, list[Link]]:
        graph = self.graph
        by_label = {view.label: view for view in self.views}
        read_as: dict[str, list[Mapping[str, View]]] = defaultdict(list)  # node -> for each product, its refs
        links: dict[str, list[Link]] = {}
        for product in self.products.values():
            refs = {view.table.id: view for view in product.reads}
            inputs = [
                link_through(view.table.id, [view])
                for entry in product.inputs.values()
                for view in entry.port.views
            ]
            for task in product.tasks:
                for key in task.stage.nodes if task.stage else ():
                    read_as[key].append(refs)
                if task.step == "build_table" and task.table:
                    links[task.table.id] = [*(Link(table.id) for table in task.needs), *inputs]
        for key, (table, label) in graph.links.items():
            links[key] = [link_through(table, [by_label.get(label or "")])]
        for key, node in graph.nodes.items():
            if is_foreign(node):  # its marks are settled in its own project
                links[key] = []
            elif key not in links and node.resource_type in (
                "model",
                "snapshot",
                "seed",
                "source",
                "function",
            ):
                links[key] = [
                    link_through(parent, [refs.get(parent) for refs in read_as[key]])
                    if parent in self.holding and self.refs_read_ports
                    else Link(parent)
                    for parent in sorted(set(node.parents))
                    if parent in graph.nodes
                ]
        return links

    @cached_property
    def tables_named(self) -> dict[str, set[str]]:
        named = defaultdict(set)
        for key, node in self.graph.nodes.items():
            if key in self.links and not node.is_inlined:
                named[folded(node.name)].add(self.real_table(key))
                named[folded((node.identifier or node.alias or node.name).strip('"`'))].add(
                    self.real_table(key)
                )
        for key, table in self.tables.items():
            named[folded(table.name)].add(key)
        for view in self.views:
            named[folded(view.name)].add(view.table.id)
            named[folded(view.copy)].add(view.table.id)
        return dict(named)

    @cached_property
    def above_ports(self) -> set[str]:
        """The tables that are in a port, or have a path to one."""
        return self.with_ancestors(self.holding)

    def under_plain_dbt(self, tables: Collection[str]) -> "PlanWiring | None":
        """The wiring where a ref reads the table and not its port, if that shows more of `tables`."""
        plain = PlanWiring(self.graph, self.products, refs_read_ports=False)
        narrowed = {
            view.table.id for view in self.views if view.columns is not None and view.table.id in tables
        }
        for key in self.order if narrowed else ():
            is_ref = key in self.graph.nodes and key not in self.aliases
            for link in self.parents(key):
                is_narrowed = is_ref and link.parent in narrowed and link.ways != (None,)
                if is_narrowed or link.parent in plain.may_fail:
                    plain.may_fail.add(key)
        return plain if plain.may_fail else None

    def dbt_vars(self, key: str) -> list[Mapping[str, Any]]:
        return [self.tables[key].settings.dbt.vars] if key in self.tables else self.inlined_vars.get(key, [])

    @cached_property
    def inlined_vars(self) -> dict[str, list[Mapping[str, Any]]]:
        found: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        for product in self.products.values():
            for task in product.tasks:
                for key in task.stage.nodes if task.stage else ():
                    is_inlined = key in self.graph.nodes and self.graph.nodes[key].is_inlined
                    if is_inlined and task.settings.dbt.vars not in found[key]:
                        found[key].append(task.settings.dbt.vars)
        return found

    def label_of(self, place: Place) -> str:
        return f"{self.label(place.table)}.{place.column}"

    def label(self, key: str) -> str:
        return self.tables[key].name if key in self.tables else self.graph.label(key)

"""One manifest from the parses of products whose targets or vars differ."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.dbt.node_details import NodeDetails
from dpb.dbt.selectors import Selector, SelectorError
from dpb.runtime.graphs import reachable
from dpb.runtime.marks import folded
from dpb.spec.project import Project

STRICTNESS = {False: 0, None: 1, True: 2}  # of a mark


class MergedManifest(Manifest):
    """Each node is as the product that builds it parses it."""

    def __init__(self, project: Project, main: Manifest, of_product: Mapping[str, Manifest]) -> None:
        parses = list(dict.fromkeys([main, *of_product.values()]))
        self.parse_of = parse_of_each_node(project, main, of_product)
        nodes = {
            key: with_all_marks(parse.nodes[key], [one.nodes[key] for one in parses if key in one.nodes])
            for key, parse in sorted(self.parse_of.items())
        }
        super().__init__(
            nodes,
            main.project_name,
            main.adapter,
            main.raw_macros,
            main.selectors,
            main.path,
            main.dbt_version,
        )
        self.of_product = dict(of_product)
        self.other_parses = parses
        self.database = main.database

    @cached_property
    def details(self) -> dict[str, NodeDetails]:
        return {key: parse.details_of(key) for key, parse in self.parse_of.items()}


def parse_of_each_node(
    project: Project, main: Manifest, of_product: Mapping[str, Manifest]
) -> dict[str, Manifest]:
    selectors = {parse: Selector(parse) for parse in (main, *of_product.values())}

    def tables_of(product: str, parse: Manifest) -> set[str]:
        dbt = project.products[product].settings.dbt
        chosen = selected(selectors[parse], dbt.select) - selected(selectors[parse], dbt.exclude)
        return chosen & parse.tables.keys()

    tables = {product: tables_of(product, parse) for product, parse in of_product.items()}
    found = {key: of_product[product] for product, keys in tables.items() for key in keys}
    claimed = set(found)
    for product, parse in of_product.items():

        def unclaimed_parents(key: str, parse: Manifest = parse) -> list[str]:
            return [one for one in parse.nodes[key].parents if one in parse.nodes and one not in claimed]

        for key in reachable(sorted(tables[product]), unclaimed_parents):
            found.setdefault(key, parse)

    # A test is as the table that declares it has it. `Manifest.of_product` says where it is enabled.
    for parse in selectors:
        for key, node in parse.nodes.items():
            if node.is_test and (key not in found or found.get(node.attached_node or "") is parse):
                found[key] = parse
    disabled = {
        key for product, parse in of_product.items() for key in tables_of(product, main) - parse.nodes.keys()
    }
    for parse in selectors:
        for key in parse.nodes.keys() - disabled:
            found.setdefault(key, parse)
    gone = disabled - found.keys()
    return {
        key: parse
        for key, parse in found.items()
        if not parse.nodes[key].is_test or gone.isdisjoint(parse.nodes[key].parents)
    }


def selected(selector: Selector, texts: Iterable[str]) -> set[str]:
    chosen: set[str] = set()
    for text in texts:
        with suppress(SelectorError):  # which planning reports, with its line
            chosen |= selector.select(text)
    return chosen


def with_all_marks(node: Node, versions: list[Node]) -> Node:
    """A column is PII if any target says so, and is cleared only if all do."""
    columns: dict[str, dict[str, Any]] = dict(node.columns or {})
    for other in versions:
        if other.columns == node.columns:
            continue
        ours = replace(node, columns=columns).marks
        theirs = other.marks
        for name in sorted({*columns, *(other.columns or ())}):
            column = folded(name.strip('"`'))
            if STRICTNESS[theirs.get(column)] > STRICTNESS[ours.get(column)]:
                columns[name] = (other.columns or {}).get(name) or {"name": name}
    return node if columns == (node.columns or {}) else replace(node, columns=columns)

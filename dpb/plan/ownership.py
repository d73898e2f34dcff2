"""Which product builds each dbt table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dpb.dbt.selectors import Selector, SelectorError
from dpb.errors import Problems
from dpb.plan.graph import Graph
from dpb.runtime.graphs import reachable
from dpb.runtime.reporting import counted, listed
from dpb.spec.project import ProductSpec, Project
from dpb.spec.shapes import Name


class Ownership(NamedTuple):
    owner: dict[str, str]  # of each dbt table that has one
    external: set[str]
    selected_by: dict[str, str]  # any node -> the first product that selects it
    excluded: dict[str, Collection[str]]  # product -> the nodes that its dbt.exclude matches
    passed_over: dict[str, set[str]]  # product -> the tests of its nodes that its selectors do not pick
    unsure: set[str]  # products with a selector that is wrong


def plan_ownership(project: Project, graph: Graph, selector: Selector, problems: Problems) -> Ownership:
    tables = graph.manifest.tables
    external = set(select(selector, project.settings.dbt.external, problems)) & tables.keys()
    ownership = Ownership(
        owner={}, external=external, selected_by={}, excluded={}, passed_over={}, unsure=set()
    )
    for product in project.products.values():
        own_parse = graph.manifest.of_product.get(product.name)
        claim(product, Selector(own_parse) if own_parse else selector, ownership, problems)
    adopt_ancestors(project, graph, ownership, problems)

    left = [node.label for key, node in tables.items() if key not in ownership.owner and key not in external]
    if left and not problems.errors:
        problems.warn(
            project.at,
            f"no product builds or tests {counted(len(left), 'dbt table')}: {listed(left, 100)}; "
            "select them in a product, or list them under dbt.external",
        )
    return ownership


def select(selector: Selector, selectors: Iterable[Name], problems: Problems) -> dict[str, Name]:
    """Each chosen node, with the selector that chose it first."""
    chosen: dict[str, Name] = {}
    for text in selectors:
        try:
            if not selector.manifest.nodes:
                raise SelectorError("there is no dbt project to select from; set dbt.project_dir")
            nodes = selector.select(text)
            if all(selector.manifest.nodes[key].is_project_hook for key in nodes):
                raise SelectorError(
                    f"the selector {text} matches nothing{selector.hint(text) or '; see dbt ls'}"
                )
        except SelectorError as error:
            problems.error(text.at, str(error))
            continue
        for key in sorted(nodes):
            chosen.setdefault(key, text)
    return chosen


def claim(product: ProductSpec, selector: Selector, ownership: Ownership, problems: Problems) -> None:
    dbt = product.settings.dbt
    tables = selector.manifest.tables
    errors_before = problems.errors
    chosen = select(selector, dbt.select, problems)
    excluded = select(selector, dbt.exclude, problems)
    ownership.excluded[product.name] = excluded
    ownership.passed_over[product.name] = passed_over(selector, chosen)
    if problems.errors > errors_before or dbt.select != product.file.dbt.select:
        ownership.unsure.add(product.name)

    contested = defaultdict(list)
    for key, text in chosen.items():
        if key in excluded or key in ownership.external:
            continue
        ownership.selected_by.setdefault(key, product.name)
        if key in tables and ownership.owner.setdefault(key, product.name) != product.name:
            contested[text, ownership.owner[key]].append(tables[key].label)
    for (text, rival), labels in contested.items():
        ownership.unsure.add(product.name)
        problems.error(
            text.at,
            f"{rival} and {product.name} both select {listed(labels)}; a node belongs to one product, "
            "so narrow a selector or add it to dbt.exclude in the other",
        )


def passed_over(selector: Selector, chosen: Mapping[str, Name]) -> set[str]:
    """Only a selector with `indirect_selection` leaves out a test of what it selects."""
    texts = set(chosen.values())
    if not any(map(selector.picks_tests, texts)):
        return set()
    plain = [key for text in texts if not selector.picks_tests(text) for key in selector.select(text)]
    return selector.tests_of(chosen) - selector.tests_of(plain) - chosen.keys()


def grouped(owner: Mapping[str, str]) -> dict[str, list[str]]:
    """Each product's tables."""
    members = defaultdict(list)
    for key, product in owner.items():
        members[product].append(key)
    return members


def wanted_ancestors(
    graph: Graph, owner: Mapping[str, str], claimed: Collection[str]
) -> dict[str, list[str]]:
    """Each table that is not claimed, with the products that need it."""

    def unclaimed_parents(key: str) -> list[str]:
        tables = (read.table for read in graph.upstream(key).reads)
        return [table for table in tables if table in graph.nodes and table not in claimed]

    wanted_by = defaultdict(list)
    for product, keys in grouped(owner).items():
        for key in reachable(keys, unclaimed_parents):
            if key not in claimed:
                wanted_by[key].append(product)
    return wanted_by


def adopt_ancestors(project: Project, graph: Graph, ownership: Ownership, problems: Problems) -> None:
    wanted_by = wanted_ancestors(graph, ownership.owner, ownership.owner.keys() | ownership.external)
    shared = defaultdict(list)
    for key, products in sorted(wanted_by.items()):
        if len(products) == 1:
            ownership.owner[key] = products[0]
        else:
            shared[tuple(products)].append(graph.label(key))
    if ownership.unsure:  # the missing selector may be the one that claims them
        return
    for rivals, labels in shared.items():
        ownership.unsure.update(rivals)
        problems.error(
            project.products[rivals[0]].file.dbt.line_of("select"),
            f"{' and '.join(rivals)} all depend on {listed(labels)}, which no product selects; "
            "select it in one of them and put it in a port, give it a product of its own, "
            "or list it under dbt.external",
        )

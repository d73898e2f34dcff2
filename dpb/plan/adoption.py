"""What `dpb init` puts in the ports of its first cut, and how it settles their PII."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from dpb.dbt.node import Node
from dpb.errors import Problems
from dpb.plan.bad_cuts import BadCut
from dpb.plan.first_cut import Draft
from dpb.plan.graph import Graph
from dpb.plan.layers import Layers, is_staging
from dpb.plan.model import Plan, Table
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.questions import undecided, unreviewed
from dpb.plan.pii.spreading import Spread
from dpb.plan.publishable import why_unpublishable


def trimmed(
    drafts: dict[str, Draft], plan: Plan, layers: Layers, unfit: Mapping[str, str], problems: Problems
) -> dict[str, Draft]:
    """The drafts, with only those tables in their ports that are worth publishing.

    `unfit` says why a table should be in no port. It stays only if another product reads it.
    """
    read = {view.table.id for product in plan.products.values() for view in product.reads}
    kept = {}
    for name, draft in drafts.items():
        tables = plan.products[name].tables
        nodes = [table.node for table in tables.values() if table.node]
        wanted = {node.unique_id for node in worth_publishing(nodes, read, layers)}
        shown = []
        for table in tables.values():
            if table.id not in wanted:
                continue
            if table.id not in unfit or table.id in read:
                shown.append(table.name)
            if table.id in unfit and table.id in read:
                why = f"{unfit[table.id]}; another product reads it, so see dpb validate"
                problems.note(table.at, f"{table.name} must be in {draft.port}: {why}")
            elif table.id in unfit:
                problems.note(table.at, f"{table.name} is left out of {draft.port}: {unfit[table.id]}")
        kept[name] = draft._replace(tables=shown)
    return kept


def worth_publishing(nodes: list[Node], read: set[str], layers: Layers) -> list[Node]:
    """Of one product's tables: what other products read, and the public models or else the marts."""
    nodes = [node for node in nodes if node.unique_id not in layers.records]
    needed = [node for node in nodes if node.is_public or node.unique_id in read]
    if needed and layers.has_public_models:
        return needed
    marts = [node for node in nodes if layers.is_mart(node)]
    if needed or marts:
        return needed + marts
    return [node for node in nodes if layers.is_final(node) and not is_staging(node)]


def readers_of_records(plan: Plan, layers: Layers) -> Iterator[BadCut]:
    """No port shows a recorder's table, so whatever reads one stays with it."""
    for product in plan.products.values():
        for table in (view.table for view in product.reads if view.table.id in layers.records):
            what = f"{product.name} reads {table.name}, which records dbt's runs, and goes in no port"
            yield BadCut(table.at, what, "put both in one product", (product.name, table.product))


def unpublishable(graph: Graph) -> dict[str, str]:
    reasons = {key: why_unpublishable(node, graph) for key, node in graph.manifest.tables.items()}
    return {key: reason for key, reason in reasons.items() if reason}


def unfit_for_ports(spread: Spread | None, can_mask: bool) -> dict[str, str]:
    if not spread:
        return {}
    unfit = {}
    wiring = spread.wiring
    reasons = {question.model: question.reason for question in unreviewed(spread)}
    for key in wiring.order:
        if key in reasons:
            unfit[key] = f"{wiring.label(key)} reads PII and cannot be traced, since {reasons[key]}"
        elif above := [unfit[link.parent] for link in wiring.parents(key) if link.parent in unfit]:
            unfit[key] = above[0]
    if not can_mask:
        unfit |= dict.fromkeys([*spread.pii, *spread.doubts], "it may hold PII, which dpb cannot mask there")
    return unfit


def presumed_marks(spread: Spread | None) -> Iterator[tuple[Table, str, str]]:
    """Each undecided column that reaches a port: a table to mark it on, its name there, and why."""
    if not spread:
        return
    for (place, how), reaches in undecided(spread):
        reason = f"{how} of {spread.wiring.label_of(spread.came_from[place.table][place.column])}"
        if table := spread.wiring.tables.get(place.table):
            yield table, place.column, reason
        else:  # an ephemeral or external model has no table file
            yield from ((view.table, column, reason) for view, column in reaches)


def with_needed_pii_products(drafts: dict[str, Draft], plan: Plan, spread: Spread | None) -> dict[str, Draft]:
    held = spread.held if spread else {}
    readers = defaultdict(set)
    for product in plan.products.values():
        for view in product.reads:
            if view_pii(view, held):
                readers[view.port].add(product.name)
    return {name: draft._replace(pii_products=sorted(readers[draft.port])) for name, draft in drafts.items()}

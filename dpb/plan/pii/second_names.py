"""Where two names lead to one table, the marks of each hold for both."""

from collections.abc import Iterator, Mapping

from dpb.plan.model import Mark
from dpb.plan.pii.spreading import Pii, Spread
from dpb.plan.pii.wiring import PlanWiring, link_through
from dpb.runtime.graphs import reachable
from dpb.tracing.wiring import Link, Place


def unordered_links(wiring: PlanWiring) -> dict[str, list[Link]]:
    """From a source to the tables that it is too, where the graph has no edge to say so."""
    views = {view.label: view for view in wiring.views}
    return {
        source: [link_through(table, [views.get(label or "")]) for table, label in tables]
        for source, tables in wiring.graph.unordered.items()
    }


def share_own_marks(wiring: PlanWiring, own: dict[str, dict[str, Mark | None]]) -> None:
    """Where two names disagree, the column is PII, unless a table file says that it is not."""
    unordered = unordered_links(wiring)

    def same_columns(source: str) -> Iterator[tuple[Place, Place]]:
        """From each marked column to another name for it. Marks go down an edge by themselves."""
        for link in [*wiring.parents(source), *unordered.get(source, ())]:
            for name in own.get(source, ()):
                for column in link.columns_called(name):
                    yield Place(source, name), Place(link.parent, column)
        for link in unordered.get(source, ()):
            for column in own.get(link.parent, ()):
                for name in link.names_of(column):
                    yield Place(link.parent, column), Place(source, name)

    is_more = True
    while is_more:
        is_more = False
        for source in sorted({*wiring.aliases, *unordered}):
            for marked, other in list(same_columns(source)):
                mark = own[marked.table][marked.column]
                table = wiring.tables.get(other.table)
                if not mark or (table and table.marks.get(other.column) is False):
                    continue
                held = own.setdefault(other.table, {}).get(other.column)
                if not held or (mark.pii_class and not held.pii_class):
                    own[other.table][other.column] = mark
                    is_more = True


def share_traced_marks(spread: Spread, lifted: dict[str, Pii]) -> bool:
    """Adds to `lifted`, and returns whether there was any to add. An undecided column is masked."""
    unordered = unordered_links(spread.wiring)
    is_more = False
    for source, links in unordered.items():
        for link in links:
            for column in spread.present.get(link.parent, ()):
                path = spread.path_to(Place(link.parent, column))
                mark = spread.mark_of(path[-1]) or spread.mark_of(path[0])
                for name in link.names_of(column):
                    if mark and name not in lifted.get(source, ()) and name not in spread.own.get(source, ()):
                        lifted[source] = lifted.get(source, {}) | {name: mark}
                        is_more = True
    if unordered:
        spread.above_ports = set(reachable(spread.above_ports, lambda key: above(key, spread, unordered)))
    return is_more


def above(key: str, spread: Spread, unordered: Mapping[str, list[Link]]) -> list[str]:
    return [link.parent for link in (*spread.wiring.parents(key), *unordered.get(key, ()))]

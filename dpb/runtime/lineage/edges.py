"""Where an edge puts a column."""

from collections.abc import Collection

from ..marks import NUMBERS, folded
from ..records.lineage import ANY_COLUMN, Edge
from ..shapes.column_steps import Flow

ANY_TABLE = "*"


def edge_of(parent: str, child: str, flow: Flow) -> Edge:
    return Edge(parent, child, **flow)


def unknown_edge(parent: str, child: str) -> Edge:
    return Edge(parent, child, moved={ANY_COLUMN: [ANY_COLUMN]})


def holds(names: Collection[str], column: str) -> bool:
    """A warehouse may number a repeated column, so `phone` stands for `phone_1` too."""
    return not {ANY_COLUMN, folded(column), NUMBERS.sub("", folded(column))}.isdisjoint(names)


def outputs(edge: Edge, column: str) -> set[str]:
    """The child's columns that one of the parent's goes into."""
    found = {name for name in edge.same if holds([column], name)}
    for name, targets in edge.moved.items():
        if name == ANY_COLUMN or holds([column], name):
            found.update(targets)
    if edge.star is not None and column not in edge.star:
        found.add(column)
    return found

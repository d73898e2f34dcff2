"""What a selected value sets against PII, as `day - born as d` does. A later query may filter on it."""

from itertools import islice

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.job import COMPARED, Purpose
from dpb.tracing.sql.expressions import flow_of
from dpb.tracing.sql.places import places_behind
from dpb.tracing.sql.scope import Comparison, Scope
from dpb.tracing.sql.ties import Sense, Ties
from dpb.tracing.table_columns import HASH, Certainty, Flow, joined


def flow_of_item(item: exp.Expr, scope: Scope) -> Flow:
    """Its flow. What it compares is noted in the scope, or with `Purpose.KIN`, added to the flow."""
    flow = flow_of(item, scope)
    value = item.unalias()
    if scope.notes.purpose == Purpose.KIN:
        flow = joined([flow, *(as_operands(sides, scope) for sides in compared_in(value))])
    elif scope.notes.purpose == Purpose.FLOWS:
        for sides in compared_in(value):
            note_comparison(item, sides, scope)
    if isinstance(item, exp.Alias):
        scope.items[folded(item.alias)] = item
    return flow


def compared_in(value: exp.Expr) -> list[list[exp.Expr]]:
    if isinstance(value, exp.Column) or len(list(islice(value.find_all(exp.Column), 2))) < 2:
        return []
    found = Ties()
    found.add_condition(value, Sense.EITHER)
    return [
        *(list(tie.sides) for tie in found.ties),
        *([term.value for term in bound] for bound in found.bounds),
    ]


def flow_of_sides(sides: list[exp.Expr], scope: Scope) -> Flow:
    """A hash can only be equal to another, and `Joins` follows a selected equality at once."""
    flow = joined(flow_of(side, scope) for side in sides)
    return frozenset(origin for origin in flow if origin.table and origin.how != HASH)


def as_operands(sides: list[exp.Expr], scope: Scope) -> Flow:
    how = f"{COMPARED}{scope.notes.number_of(sides[0])}"
    flow = flow_of_sides(sides, scope)
    return frozenset(origin._replace(certainty=Certainty.UNDECIDED, how=how) for origin in flow)


def note_comparison(item: exp.Expr, sides: list[exp.Expr], scope: Scope) -> None:
    flow = flow_of_sides(sides, scope)
    places = [place for side in sides for place in places_behind(side, scope)] if flow else []
    if others := frozenset((source, name) for source, name in places if not source.index.flow_of(name)):
        scope.comparisons.setdefault(id(item), []).append(Comparison(others, flow))
        scope.notes.compares = True

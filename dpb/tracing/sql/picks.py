"""The ways in which a `select` picks among rows or values, beside its conditions."""

from collections.abc import Iterator

from sqlglot import exp

from dpb.tracing.sql.ties import Term, varies

FIRST_ROW = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.FirstValue, exp.First, exp.ArrayAgg)


def tests_in(value: exp.Expr) -> Iterator[exp.Expr]:
    """The conditions by which a selected value picks among columns: `max(day) filter (where d = 0)`."""
    for node in value.walk(prune=lambda node: isinstance(node, exp.Query)):
        if isinstance(node, exp.Filter):
            yield node.expression
        elif isinstance(node, exp.Case | exp.If):
            results = (part for part in node.iter_expressions() if part.arg_key != "this")
            if node.this and any(map(varies, results)):
                yield node.this


def extreme_of(ordered: exp.Expr) -> Term:
    return Term(ordered.this, bool(ordered.args.get("desc")))


def first_picked(select: exp.Select, order: exp.Expr) -> Iterator[Term]:
    """What `limit` or `distinct on` picks by. The keys of `distinct on` come first in the order."""
    on = (distinct := select.args.get("distinct")) and distinct.args.get("on")
    return map(extreme_of, order.expressions[: 1 + len(on.expressions if on else ())])


def extremes_in(node: exp.Expr) -> Iterator[Term]:
    """The value of which this call picks the least or the greatest."""
    if isinstance(node, exp.Min | exp.Max):
        yield Term(node.this, isinstance(node, exp.Max))
    elif isinstance(node, exp.ArgMin | exp.ArgMax):
        yield Term(node.expression, isinstance(node, exp.ArgMax))
    elif isinstance(node, exp.Order):
        owner = node.parent
        if isinstance(owner.this if isinstance(owner, exp.Window) else owner, FIRST_ROW):
            yield from map(extreme_of, node.expressions[:1])


def group_keys(select: exp.Select) -> list[exp.Expr]:
    if not (group := select.args.get("group")):
        return []
    if group.args.get("all"):
        return [item for item in select.expressions if not item.find(exp.AggFunc)]
    items = dict(enumerate(select.expressions, 1))
    return [
        items.get(int(key.name), key) if key.is_int and key.name else key for key in group.iter_expressions()
    ]

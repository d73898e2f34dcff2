"""Which columns of a `select`'s tables an expression reads."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.sql.expressions import leaves, parts_of
from dpb.tracing.sql.scope import WHOLE, Place, Scope, Source


def places_in(value: exp.Expr, scope: Scope) -> Iterator[Place]:
    for leaf, _ in leaves(value):
        if isinstance(leaf, exp.Column):
            *qualifiers, name = parts_of(leaf)
            if qualifiers and (source := scope.source(qualifiers[-1])):
                yield source, name
            elif len(qualifiers) > 1 and (source := scope.source(qualifiers[0])):  # a field: `t.contact.mail`
                yield source, qualifiers[1]
            else:
                yield from holders_in_sight(scope, (*qualifiers, name)[0])
        elif isinstance(leaf, exp.Identifier) and isinstance(leaf.parent, exp.Lambda | exp.Dot):
            # As sqlglot reads `f(doc -> 'key')` and `guest.lower()`.
            yield from holders_in_sight(scope, folded(leaf.name)) if leaf.arg_key != "expression" else ()


def holders(sources: Sequence[Source], name: str) -> list[Place]:
    certain = [source for source in sources if name in source.index.columns]
    return [(source, name) for source in certain or sources if source.index.may_hold(name)]


def holders_in_sight(scope: Scope, name: str) -> Iterator[Place]:
    for level in scope.outwards():
        yield from holders(level.sources, name)
        if any(name in source.index.columns for source in level.sources):
            return
        yield from ((source, WHOLE) for source in level.sources if name in source.names and not source.call)


def with_aliased(item: exp.Expr, scope: Scope) -> list[exp.Expr]:
    """An item of the select list, and the earlier ones whose aliases it may use."""
    found = [item]
    seen = {id(item)}
    for node in found:
        for column in node.find_all(exp.Column):
            name = folded(column.name)
            is_column = column.table or any(name in source.index.columns for source in scope.sources)
            if not is_column and name in scope.items and id(scope.items[name]) not in seen:
                seen.add(id(scope.items[name]))
                found.append(scope.items[name])
    return found


def places_behind(item: exp.Expr, scope: Scope) -> frozenset[Place]:
    return frozenset(place for value in with_aliased(item, scope) for place in places_in(value, scope))

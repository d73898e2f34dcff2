"""Which columns of a `select`'s tables an expression reads, and which others hold the same value."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from dpb.runtime.pii.marks import folded
from dpb.tracing.sql.expressions import leaves, parts_of
from dpb.tracing.sql.scope import Scope, Source

Place = tuple[Source, str]


def places_in(value: exp.Expr, scope: Scope) -> Iterator[Place]:
    sources = scope.sources_in_sight()
    for leaf, _ in leaves(value):
        if isinstance(leaf, exp.Column):
            *qualifiers, name = parts_of(leaf)
            if qualifiers and (source := scope.source(qualifiers[-1])):
                yield source, name
            elif len(qualifiers) > 1 and (source := scope.source(qualifiers[0])):  # a field: `t.contact.mail`
                yield source, qualifiers[1]
            else:
                yield from holders(sources, (*qualifiers, name)[0])
        elif isinstance(leaf, exp.Identifier) and isinstance(leaf.parent, exp.Lambda | exp.Dot):
            # As sqlglot reads `f(doc -> 'key')` and `guest.lower()`.
            yield from holders(sources, folded(leaf.name)) if leaf.arg_key != "expression" else ()


def holders(sources: Sequence[Source], name: str) -> list[Place]:
    certain = [source for source in sources if name in source.index.columns]
    return [(source, name) for source in certain or sources if source.index.may_hold(name)]


class Kinship:
    """After `select guest, lower(guest) as key`, whatever `key` is tied to, so is `guest`."""

    def __init__(self) -> None:
        self.roots = cache(self.roots_of)

    def relatives(self, place: Place, scope: Scope) -> list[Place]:
        source, name = place
        if source.call:  # an item tells of its array
            return list(places_in(source.call, scope))
        roots = self.roots(source)
        if name not in roots:
            return []
        return [(source, other) for other, root in roots.items() if root == roots[name] and other != name]

    def roots_of(self, source: Source) -> dict[str, Place]:
        """For each column that its query makes from a single column, the first such column."""
        if not source.made_by:
            return {}
        select, scope = source.made_by
        scope = replace(scope, outer=None)  # which by now has this very table
        scope.notes.budget.spend(len(select.expressions))
        roots: dict[str, Place] = {}
        read: dict[str, Place] = {}  # which a `*` passes on
        for item in select.expressions:
            places = set(places_in(item, scope)) if not item.is_star else set()
            if len(places) == 1:
                ((table, name),) = places
                read[name] = roots[folded(item.alias_or_name)] = self.roots(table).get(name, (table, name))
        if not select.is_star:
            return roots
        for table in scope.sources:
            read = self.roots(table) | read
        return read | roots

"""What the columns of a `select`'s tables are made from, and so which others a condition on one tells of."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.sql.places import holders, places_behind, places_in, with_aliased
from dpb.tracing.sql.scope import Comparison, Descent, Notes, Place, Scope, Selection, Source
from dpb.tracing.table_columns import HASH, NOTHING, Flow, named


class Kinship:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.notes = scope.notes

    def relatives(self, place: Place) -> tuple[list[Place], bool]:
        """After `select guest, lower(guest) as key`, whatever `key` is tied to, so is `guest`.

        Also returns whether that is certain, which it is not if the key is made from several columns.
        """
        source, name = place
        if source.call:  # an item tells of its array
            return list(places_in(source.call, self.scope)), True
        roots = descent_of(place, self.notes).roots
        is_certain = len({column for _, column in first_roots(roots)}) == 1
        if not is_certain and any(origin.how == HASH for origin in source.index.flow_of(name)):
            return [], False  # two hashes of PII and an id are equal, and the id is still an id
        self.notes.tied.update(of_parents(roots))
        return self.made_from(roots, first_roots(roots), source), is_certain

    def grouped_with(self, place: Place) -> list[Place]:
        """To group a union by a column is to join its branches on it."""
        descent = descent_of(place, self.notes)
        others = [(source, name) for source, name in descent.roots if not source.index.flow_of(name)]
        return self.made_from(others, first_roots(others), place[0]) if descent.is_union and others else []

    def note_match(self, place: Place, flow: Flow) -> None:
        """The model may read the same rows again, as in `where id in (select id ... on guest = email)`."""
        roots = descent_of(place, self.notes).roots
        for root in of_parents(roots) if len({name for _, name in roots}) == 1 else ():
            self.notes.matches[root] = self.notes.matches.get(root, NOTHING) | flow

    def compared(self, place: Place) -> Iterator[tuple[list[Place], Flow]]:
        """After `select day, day - born as d`, a condition on `d` ties `day` to `born`."""
        descent = descent_of(place, self.notes)
        for column in of_parents(descent.roots):
            self.notes.tested.setdefault(column, set()).add(place[0])
        for others, flow in descent.comparisons:
            self.notes.tied.update(of_parents(others))
            yield self.made_from(others, first_roots(others), place[0]), flow
        for parent, name in descent.roots:
            if (making := parent.makings.get(name)) and making.compared:
                roots = {(parent, root) for root in making.compared}
                yield self.made_from([(parent, name)], roots, place[0]), frozenset(making.against)

    def made_from(self, inputs: Iterable[Place], roots: set[Place], source: Source) -> list[Place]:
        """The columns that share one of `roots`, in `source` and in what it reads as a lateral."""
        hidden = {name for table, column in inputs for name in (column, *table.makings)}  # behind a `*`
        before = (
            self.scope.sources[: self.scope.sources.index(source)] if source in self.scope.sources else []
        )
        is_lateral = any(branch.scope.outer for branch in source.made_by)
        tables = [source, *(before if is_lateral else ())]
        places = [
            (table, name)
            for table in tables
            for name in sorted(hidden.union(name for name, _ in named(table.relation)))
            if table.index.may_hold(name)
        ]
        self.notes.budget.spend(len(places) // 4)
        return [
            place
            for place in places
            if not roots.isdisjoint(first_roots(descent_of(place, self.notes).roots))
        ]


def of_parents(places: Iterable[Place]) -> Iterator[tuple[int, str]]:
    return ((source.parent, name) for source, name in places if source.parent is not None)


def first_roots(roots: Iterable[Place]) -> set[Place]:
    """With each column of a parent replaced by those that earlier models made it from, if they are known."""
    return {
        (source, root)
        for source, name in roots
        for root in (source.makings[name].roots if name in source.makings else (name,))
    }


def descent_of(place: Place, notes: Notes) -> Descent:
    source, name = place
    if not source.made_by:
        return Descent(frozenset([place]), ())
    key = (source.made_by[-1].scope, source.renames, name)
    if key in notes.descents:
        return notes.descents[key]
    roots: set[Place] = set()
    found: list[Comparison] = []
    is_union = len(source.made_by) > 1
    for branch in source.made_by:
        items = items_called(name, branch, source)
        read = [place for item in items for place in places_behind(item, branch.scope)]
        for earlier in [*read, *passed_by_star(name, branch)]:
            descent = descent_of(earlier, notes)
            roots |= descent.roots
            found += descent.comparisons
            is_union |= descent.is_union
        for item in items:
            for others, flow in comparisons_in(item, branch.scope):
                behind = frozenset(root for other in others for root in descent_of(other, notes).roots)
                found.append(Comparison(behind, flow))
    notes.budget.spend(1 + (len(roots) + len(found)) // 4)
    notes.descents[key] = Descent(frozenset(roots), tuple(dict.fromkeys(found)), is_union)
    return notes.descents[key]


def comparisons_in(item: exp.Expr, scope: Scope) -> Iterator[Comparison]:
    """Its own, and those of the items whose aliases it uses."""
    for used in with_aliased(item, scope) if scope.comparisons else ():
        yield from scope.comparisons.get(id(used), ())


def items_called(name: str, branch: Selection, source: Source) -> list[exp.Expr]:
    """A union takes its names from its first branch, unless the table's alias has others."""
    names = [*source.renames, *source.made_by[0].names[len(source.renames) :]]
    has_star = branch.select.is_star or source.made_by[0].select.is_star
    if not has_star and name in names[: len(branch.names)] and not branch.is_by_name:
        return [branch.items[names.index(name)]]
    return [item for item, own in zip(branch.items, branch.names, strict=True) if own == name]


def passed_by_star(name: str, branch: Selection) -> Iterator[Place]:
    if name in branch.names:
        return
    for item in branch.select.expressions:
        if isinstance(item, exp.Star):
            yield from holders(branch.scope.sources, name)
        elif isinstance(item, exp.Column) and item.is_star:
            table = branch.scope.source(folded(item.table))
            yield from holders([table] if table else [], name)

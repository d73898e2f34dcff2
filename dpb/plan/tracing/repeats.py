"""DuckDB calls a second `email` `email_1`, which no mark on `email` would cover."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from dpb.plan.tracing.combining import as_carried, placed, shuffled
from dpb.plan.tracing.relation import Column, Flow, Gap, Index, Relation, gaps, named, with_flows


def numbered(relation: Relation) -> Relation:
    """With the names that repeated columns get, or may get."""
    names = [name for name, _ in named(relation) if name]
    has_repeats = len(set(names)) < len(names)
    if not gaps(relation):
        return tuple(exactly_numbered(relation)) if has_repeats else relation
    index = Index(relation)
    copies = {name: flow | index.flow_of(name) for name, flow in possible_copies(relation).items()}
    if has_repeats:  # it is no longer known which name is where
        return shuffled((*relation, Gap(maybe=copies, is_listed=True)))
    if not copies:
        return relation
    first = relation.index(index.gaps[0])
    home = replace(index.gaps[0], maybe={**index.gaps[0].maybe, **copies})
    certain = {name: flow for name, flow in copies.items() if name in index.columns}
    return with_flows((*relation[:first], home, *relation[first + 1 :]), certain)


def exactly_numbered(relation: Relation) -> Iterator[Column | Gap]:
    taken: set[str] = set()
    for name, flow in named(relation):
        if not name or name not in taken:
            taken.add(name)
            yield Column(name, flow)
        else:
            copy = next(one for one in copies_of(name) if one not in taken)
            taken.add(copy)
            yield from placed((Column(copy, flow),))


def possible_copies(relation: Relation) -> dict[str, Flow]:
    copies: dict[str, Flow] = defaultdict(frozenset)
    taken: set[str] = set()  # as far as is known
    earlier: list[Gap] = []
    certain = Index(relation).columns
    for slot in relation:
        new = set()
        for name, flow in named((slot,)):
            is_repeat = name in taken
            unseen = sum(name not in gap.maybe and gap.may_hold(name) for gap in earlier) if flow else 0
            choices, free = copies_of(name), unseen + is_repeat
            while name and free:
                copy = next(choices)
                copies[copy] |= flow if is_repeat else as_carried(flow)
                # A gap's `email_1` with no `email` before this one is this very copy, from an earlier step.
                free -= copy not in taken or not (is_repeat or copy in certain)
                if is_repeat:
                    new.add(copy)
            new.add(name)
        taken |= new
        earlier += gaps((slot,))
    return dict(copies)


def copies_of(name: str) -> Iterator[str]:
    return (f"{name}_{number}" for number in count(1))

"""DuckDB calls a second `email` `email_1`, which no mark on `email` would cover."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, dropwhile

from msgspec.structs import replace

from dpb.tracing.combining import as_carried, either, placed, shuffled, with_first_names
from dpb.tracing.dialects import habits_of
from dpb.tracing.table_columns import (
    ANY_NUMBER,
    NOTHING,
    Column,
    Flow,
    Gap,
    Index,
    Relation,
    Untraceable,
    gaps,
    joined,
    named,
    passes_by_name,
    wildcards_for,
    with_flows,
)


def as_table(relation: Relation, first_names: Sequence[str], dialect: str) -> Relation:
    """A query's columns, as whatever selects from it sees them."""
    if not habits_of(dialect).numbers_repeated_names:
        return with_first_names(relation, first_names)
    if not first_names:
        return numbered(relation)
    # Whether repeats are numbered before the first names are given depends on the kind of query.
    versions = (relation, numbered(relation))
    return either([numbered(with_first_names(version, first_names)) for version in versions])


def numbered(relation: Relation) -> Relation:
    """With the names that repeated columns get, or may get."""
    counts = Counter(name for name, _ in named(relation) if name and not name.endswith(ANY_NUMBER))
    repeats = [name for name, times in counts.items() if times > 1]
    if not gaps(relation):
        return tuple(exactly_numbered(relation)) if repeats else relation
    index = Index(relation)
    copies = possible_copies(relation)
    copies |= copies_with_any_number(relation, copies)
    flows = {name: flow | index.flow_of(name) for name, flow in copies.items()}
    if strays := frozenset(origin for gap in index.gaps for origin in gap.rest if not passes_by_name(origin)):
        flows |= {name: strays | flows.get(name, index.flow_of(name)) for name in names_after_gap(relation)}
    if repeats:  # it is no longer known which name is where
        for name in filter(index.flow_of, repeats):
            if counts[name] > 2 or f"{name}_1" in counts:  # and then the numbers are anyone's guess
                raise Untraceable(f"a * gives it several columns called {name}; leave some out")
        return shuffled((*relation, Gap(maybe=flows, is_listed=True)))
    first = relation.index(index.gaps[0])
    loose = {name: flow for name, flow in flows.items() if name not in index.columns}
    home = replace(index.gaps[0], maybe={**index.gaps[0].maybe, **loose})
    certain = {name: flows[name] for name in flows.keys() - loose.keys()}
    return with_flows((*relation[:first], home, *relation[first + 1 :]), certain)


def copies_with_any_number(relation: Relation, copies: Mapping[str, Flow]) -> dict[str, Flow]:
    """A gap may have `phone` and `phone_1` both, so a `phone` after it may take any number."""
    wildcards = {name: flow for name, flow in named(relation) if name.endswith(ANY_NUMBER)}
    earlier: list[Gap] = []
    for slot in relation:
        for name, flow in named((slot,)):
            if flow and name and not name.endswith(ANY_NUMBER) and any(gap.may_hold(name) for gap in earlier):
                wildcards[name + ANY_NUMBER] = wildcards.get(name + ANY_NUMBER, NOTHING) | as_carried(flow)
        if isinstance(slot, Gap) and not slot.is_listed:
            earlier.append(slot)
    found = dict(wildcards)
    for name in [*names_after_gap(relation), *copies] if wildcards else ():
        if flow := joined(wildcards.get(wildcard, NOTHING) for wildcard in wildcards_for(name)):
            found[name] = flow | copies.get(name, NOTHING)
    return found


def names_after_gap(relation: Relation) -> list[str]:
    """The gap may have the column that keeps such a name."""
    return [name for name, _ in named(dropwhile(lambda slot: isinstance(slot, Column), relation))]


def exactly_numbered(relation: Relation) -> Iterator[Column | Gap]:
    taken: set[str] = set()
    untried: dict[str, Iterator[str]] = {}
    for name, flow in named(relation):
        if not name or name not in taken:
            taken.add(name)
            yield Column(name, flow)
        else:
            choices = untried.setdefault(name, copies_of(name))
            copy = next(choice for choice in choices if choice not in taken)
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
            unseen = sum(name not in gap.maybe and gap.may_hold(name) for gap in earlier)
            choices = copies_of(name)
            free = unseen + is_repeat
            while name and free and not name.endswith(ANY_NUMBER):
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

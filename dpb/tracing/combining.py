"""Relations made from others: by position, by name, and under new names."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from dpb.tracing.table_columns import (
    NOTHING,
    Certainty,
    Column,
    Flow,
    Gap,
    Index,
    Relation,
    Slot,
    everything,
    gaps,
    is_closed,
    joined,
    labelled,
    named,
    with_flows,
    without,
)

UNORDERED = "it matches columns by position, behind a * whose order is not known"


def by_name(relations: Sequence[Relation]) -> Relation:
    indexes = [Index(relation) for relation in relations]
    names = dict.fromkeys(name for relation in relations for name, _ in named(relation))
    flows = {name: joined(index.flow_of(name) for index in indexes) for name in names}
    every_gap = [gap for index in indexes for gap in index.gaps]
    if not every_gap:
        return tuple(Column(name, flow) for name, flow in flows.items())
    left_out = {name for gap in every_gap for name in gap.without}
    absent = tuple(sorted(name for name in left_out if not any(index.may_hold(name) for index in indexes)))
    return (Gap("", flows, joined(gap.rest for gap in every_gap), absent, all(map(is_closed, relations))),)


def shuffled(relation: Relation) -> Relation:
    """The same columns, in an order that is not known."""
    return by_name([relation, (Gap(is_listed=True),)])


def with_one_gap(relation: Relation) -> Relation:
    """As a table is kept for its readers: a name that is marked on it could be in any of its gaps."""
    places = [number for number, slot in enumerate(relation) if isinstance(slot, Gap)]
    if len(places) < 2:
        return relation
    first = places[0]
    end = places[-1] + 1
    return (*relation[:first], *by_name([relation[first:end]]), *relation[end:])


def by_position(left: Relation, right: Relation) -> Relation:
    """Under the names of `left`. Columns line up from both ends, as far as the first gaps that differ."""
    head = list(takewhile(line_up, zip(left, right, strict=False)))
    left = left[len(head) :]
    right = right[len(head) :]
    tail = list(takewhile(line_up, zip(reversed(left), reversed(right), strict=False)))
    left = left[: len(left) - len(tail)]
    right = right[: len(right) - len(tail)]

    anywhere = labelled(everything(right), UNORDERED, Certainty.UNKNOWN)
    if right and not left:
        left = (Gap(),)
    middle = [with_more(slot, anywhere) for slot in left]
    return (*map(merged, head), *middle, *map(merged, reversed(tail)))


def line_up(pair: tuple[Slot, Slot]) -> bool:
    left, right = pair
    if isinstance(left, Gap) and isinstance(right, Gap):
        return bool(left.id) and (left.id, left.without) == (right.id, right.without)
    return isinstance(left, Column) and isinstance(right, Column)


def merged(pair: tuple[Slot, Slot]) -> Slot:
    left, right = pair
    if isinstance(left, Gap) and isinstance(right, Gap):
        maybe = {name: left.flow_of(name) | right.flow_of(name) for name in {**left.maybe, **right.maybe}}
        return replace(left, maybe=maybe, rest=left.rest | right.rest)
    return with_more(left, everything((right,)) if isinstance(right, Gap) else right.flow)


def with_more(slot: Slot, flow: Flow) -> Slot:
    if not flow:
        return slot
    if isinstance(slot, Column):
        return Column(slot.name, slot.flow | flow)
    return replace(slot, maybe={name: own | flow for name, own in slot.maybe.items()}, rest=slot.rest | flow)


def placed(relation: Relation) -> Relation:
    """With every flow noted as one that depends on where its column stands."""

    def noted(flow: Flow) -> Flow:
        return frozenset(origin._replace(by_position=True) for origin in flow) if flow else flow

    return tuple(
        Column(slot.name, noted(slot.flow))
        if isinstance(slot, Column)
        else replace(slot, maybe={name: noted(flow) for name, flow in slot.maybe.items()})
        for slot in relation
    )


def with_first_names(relation: Relation, names: Sequence[str]) -> Relation:
    """As by `t (a, b)`."""
    if not names:
        return relation
    certain = list(takewhile(lambda slot: isinstance(slot, Column), placed(relation[: len(names)])))
    first = [Column(name, everything((slot,))) for name, slot in zip(names, certain, strict=False)]
    others = relation[len(first) :]
    if len(first) == len(names):
        return (*first, *others)
    anywhere = labelled(everything(others), UNORDERED, Certainty.UNKNOWN)
    (rest,) = by_name([others, (Gap(),)])
    return (*first, *(Column(name, anywhere) for name in names[len(first) :]), rest)


def renamed(relation: Relation, new_names: Mapping[str, str]) -> Relation:
    """As by `* rename (a as b)`."""

    def slots_of(slot: Slot) -> Relation:
        if isinstance(slot, Column):
            return (Column(new_names.get(slot.name, slot.name), slot.flow),)
        (rest,) = gaps(without((slot,), new_names.keys()))
        moved = {new: slot.flow_of(old) | rest.flow_of(new) for old, new in new_names.items()}
        # Apart from the rest, which may have a column of that name already, before or after it.
        maybe = {name: moved.get(name, flow) for name, flow in rest.maybe.items()}
        return (replace(rest, id="", maybe=maybe), Gap(maybe=moved, is_listed=True))

    return tuple(new_slot for slot in relation for new_slot in slots_of(slot)) if new_names else relation


def as_carried(flow: Flow) -> Flow:
    """For a column that may not exist: it cannot be marked, so it is masked with no question asked."""
    undecided = {origin for origin in flow if origin.certainty == Certainty.UNDECIDED}
    carried = {origin._replace(certainty=Certainty.CARRIED, is_computed=True) for origin in undecided}
    return (flow - undecided) | carried


def either(versions: Sequence[Relation]) -> Relation:
    """A table that is one of these, depending on how its Jinja is rendered."""
    first, *others = versions
    if all(outline(other) == outline(first) for other in others):
        for other in others:
            first = tuple(map(merged, zip(first, other, strict=True)))
        return first
    indexes = [Index(version) for version in versions]
    together = shuffled(by_name(versions))
    return with_flows(
        together,
        {
            name: as_carried(flow)
            for name, flow in named(together)
            if flow != NOTHING and not all(index.may_hold(name) for index in indexes)
        },
    )


def outline(relation: Relation) -> list[object]:
    return [
        slot.name if isinstance(slot, Column) else (slot.id, slot.without, slot.is_listed)
        for slot in relation
    ]

"""What is known of a table or a query: its columns in order, and what flows into each."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace


class Untraceable(Exception):
    """Its message ends the sentence "dpb cannot trace the model, since ..."."""


class Certainty(IntEnum):
    CARRIED = 0
    UNDECIDED = 1  # made from the value, and may or may not reveal it
    UNKNOWN = 2


class Origin(NamedTuple):
    table: str
    column: str
    certainty: Certainty = Certainty.CARRIED
    how: str = ""
    by_position: bool = False  # so it hangs on the order of the columns behind a `*`
    is_computed: bool = False  # by more than a rename or a cast
    is_converted: bool = False  # by a cast, or as a field or an item of the value

    @property
    def is_copy(self) -> bool:
        return self.certainty == Certainty.CARRIED and not self.is_computed

    @property
    def is_rename(self) -> bool:
        return self.is_copy and not self.is_converted


Flow = frozenset[Origin]
NOTHING: Flow = frozenset()
HASH = "a hash"  # these two as an origin's `how`
TIED = "a possible match"
SAME_NAME = "*"  # as an origin's column: whichever one is asked for

# DuckDB numbers a repeated `phone` with the first number that is free, which a `*` can hide.
# The name `phone_999` stands for all of `phone_2`, `phone_3` and so on.
ANY_NUMBER = "_999"
NUMBERED = re.compile(r"(.+)_\d+", re.DOTALL)


def joined(flows: Iterable[Flow]) -> Flow:
    found = [flow for flow in flows if flow]
    if not found:
        return NOTHING
    return found[0] if len(found) == 1 else NOTHING.union(*found)


def labelled(flow: Flow, how: str, certainty: Certainty = Certainty.CARRIED) -> Flow:
    """The flow, with how it is made. The first doubt about a value is the one that is kept."""
    if not flow:
        return flow
    return frozenset(
        origin
        if origin.how and origin.certainty >= certainty
        else origin._replace(certainty=certainty, how=how)
        for origin in flow
    )


def computed(flow: Flow) -> Flow:
    return frozenset(origin._replace(is_computed=True) for origin in flow) if flow else flow


def converted(flow: Flow) -> Flow:
    return frozenset(origin._replace(is_converted=True) for origin in flow) if flow else flow


def unknown(reason: str) -> Flow:
    return frozenset([Origin("", "", Certainty.UNKNOWN, reason)])


class Column(Struct, frozen=True, array_like=True, omit_defaults=True, tag=0, gc=False):
    name: str  # empty if the warehouse makes one up
    flow: Flow = NOTHING


class Gap(Struct, frozen=True, array_like=True, omit_defaults=True, tag=1):
    """Columns of unknown number and order, as behind the `*` of a source."""

    id: str = ""  # gaps that share one hold the same columns, in the same order
    maybe: Mapping[str, Flow] = {}  # for each of these names, should it be there
    rest: Flow = NOTHING  # for any other name
    without: tuple[str, ...] = ()
    is_listed: bool = False  # whether `maybe` has every name

    def may_hold(self, name: str) -> bool:
        return name in self.maybe or not (self.is_listed or name in self.without)

    def flow_of(self, name: str) -> Flow:
        if name in self.maybe:
            return self.maybe[name]
        flow = self.flow_if_named(name)
        if not self.rest or not self.may_hold(name):
            return flow
        return flow.union(
            origin._replace(column=name) if passes_by_name(origin) else origin for origin in self.rest
        )

    def flow_if_named(self, name: str) -> Flow:
        if name in self.maybe:
            return self.maybe[name]
        if not name[-1:].isdigit() or name in self.without:
            return NOTHING
        return joined(self.maybe.get(wildcard, NOTHING) for wildcard in wildcards_for(name))


def wildcards_for(name: str) -> Iterator[str]:
    """The names that stand for a numbered one: `phone_999` for `phone_2`, and for `phone_2_1` too."""
    while numbered := NUMBERED.fullmatch(name):
        name = numbered[1]
        yield name + ANY_NUMBER


def passes_by_name(origin: Origin) -> bool:
    return origin.column == SAME_NAME and origin.certainty == Certainty.CARRIED


Slot = Column | Gap
Relation = tuple[Slot, ...]


def named(relation: Iterable[Slot]) -> Iterator[tuple[str, Flow]]:
    for slot in relation:
        if isinstance(slot, Column):
            yield slot.name, slot.flow
        else:
            yield from slot.maybe.items()


def gaps(relation: Iterable[Slot]) -> list[Gap]:
    return [slot for slot in relation if isinstance(slot, Gap)]


def is_closed(relation: Relation) -> bool:
    """Whether every name is known."""
    return all(gap.is_listed for gap in gaps(relation))


def everything(relation: Relation) -> Flow:
    return joined([*(flow for _, flow in named(relation)), *(gap.rest for gap in gaps(relation))])


class Index:
    """A relation, by name."""

    def __init__(self, relation: Relation) -> None:
        self.gaps = gaps(relation)
        self.columns: dict[str, Flow] = {}
        for slot in relation:
            if isinstance(slot, Column):
                twin = self.columns.get(slot.name)
                self.columns[slot.name] = twin | slot.flow if twin else slot.flow

    def may_hold(self, name: str) -> bool:
        return name in self.columns or "" in self.columns or any(gap.may_hold(name) for gap in self.gaps)

    def flow_if_named(self, name: str) -> Flow:
        flow = self.columns.get(name, NOTHING)
        return joined([flow, *(gap.flow_if_named(name) for gap in self.gaps)]) if self.gaps else flow

    def flow_of(self, name: str) -> Flow:
        if name in self.columns:
            return self.flow_if_named(name)
        return joined([self.columns.get("", NOTHING), *(gap.flow_of(name) for gap in self.gaps)])


def without(relation: Relation, names: Collection[str]) -> Relation:
    if not names:
        return relation
    return tuple(
        replace(
            slot,
            maybe={name: flow for name, flow in slot.maybe.items() if name not in names},
            without=tuple(sorted({*slot.without, *names})),
        )
        if isinstance(slot, Gap)
        else slot
        for slot in relation
        if isinstance(slot, Gap) or slot.name not in names
    )


def without_wildcards(relation: Relation) -> Relation:
    return tuple(
        replace(
            slot, maybe={name: flow for name, flow in slot.maybe.items() if not name.endswith(ANY_NUMBER)}
        )
        if isinstance(slot, Gap)
        else slot
        for slot in relation
    )


def with_flows(relation: Relation, flows: Mapping[str, Flow]) -> Relation:
    """With other flows for these names, wherever they may be."""
    certain = {slot.name for slot in relation if isinstance(slot, Column)}

    def changed(slot: Slot) -> Slot:
        if isinstance(slot, Column):
            return Column(slot.name, flows[slot.name]) if slot.name in flows else slot
        held = {
            name: flow
            for name, flow in flows.items()
            if name in slot.maybe or (name not in certain and slot.may_hold(name))
        }
        return replace(slot, maybe={**slot.maybe, **held})

    return tuple(map(changed, relation))


def identified(relation: Relation, label: str) -> Relation:
    """With an id for each gap, so that two reads of the relation line up."""
    return tuple(
        replace(slot, id=f"{label}:{number}") if isinstance(slot, Gap) and not slot.id else slot
        for number, slot in enumerate(relation)
    )


def watched(shape: Relation, table: str, names: Collection[str] | None) -> Relation:
    """A table as a query's input: each of `names`, or every column, flows from itself."""

    def flow(name: str) -> Flow:
        return frozenset([Origin(table, name)]) if names is None or name in names else NOTHING

    known = {name for name, _ in named(shape)} if names else set()
    loose = sorted(name for name in names or () if name not in known)

    def slot_of(slot: Slot) -> Slot:
        if isinstance(slot, Column):
            is_as_needed = not slot.flow and names is not None and slot.name not in names
            return slot if is_as_needed else Column(slot.name, flow(slot.name))
        maybe = {name: flow(name) for name in (*slot.maybe, *filter(slot.may_hold, loose))}
        rest = flow(SAME_NAME) if names is None else NOTHING
        return Gap(slot.id, maybe, rest, slot.without, slot.is_listed)

    homeless = {name: flow(name) for name in loose if not any(gap.may_hold(name) for gap in gaps(shape))}
    return (*map(slot_of, shape), *([Gap(maybe=homeless, is_listed=True)] if homeless else []))

"""All that the trace of one model depends on, and all that comes of it."""

from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from dpb.dbt.node import Node
from dpb.tracing.table_columns import Certainty, Flow, Origin, Relation, everything, gaps, passes_by_name


class Purpose(Enum):
    FLOWS = "flows"  # where the watched columns go
    COPIES = "copies"  # that, and which columns share a value that the model itself makes
    USES = "uses"  # that, and what the model does with a watched column beside passing it through
    KIN = "kin"  # that, and which columns each one compares
    WRITES = "writes"  # which tables the node's hooks and Jinja write to


COMPARED = "comparison "  # with `Purpose.KIN`, this and a number are the `how` of each operand


class Use(NamedTuple):
    table: str
    column: str
    verb: str  # such as "filters on"


class Write(NamedTuple):
    """A statement that puts values in a table. Tables go by their placeholders, or else by bare names."""

    target: str  # empty if it is only known at run time
    words: tuple[str, ...]  # all that may name a table or a column that it reads
    is_in_place: bool  # whether it may move values between the target's own columns
    is_value: bool = False  # whether the target is a function or a variable, and no table


class Making(NamedTuple):
    """What earlier models made a column from."""

    roots: tuple[str, ...] = ()  # the first columns that flow into it, but for those that are watched
    compared: tuple[str, ...] = ()  # the roots that it compares with a watched column
    against: tuple[Origin, ...] = ()  # those watched columns


class Parent(Struct, frozen=True):
    call: tuple[str, ...]  # ("ref", package, name, version) or ("source", source, name)
    is_latest: bool  # whether a ref with no version means it
    identifiers: tuple[str, ...]  # by which SQL may qualify its columns
    relation: Relation
    makings: Mapping[str, Making] = {}  # of the columns for which an earlier trace showed it to matter


class AnyValue(Struct, frozen=True):
    """As the value of a var: it is only known at run time."""

    printed: str


class Job(Struct, frozen=True):
    node: Node
    adapter: str
    variables: Mapping[str, Any]
    parents: tuple[Parent, ...]
    this: Relation  # what an incremental model finds in its own table, beside what it selects
    purpose: Purpose = Purpose.FLOWS
    skips_missing_columns: bool = False  # whether SQL that names one is taken to fail, and so to move nothing


class Trace(Struct, frozen=True, array_like=True, dict=True):
    relation: Relation
    failure: str | None = None
    macros: Mapping[str, str] = {}  # those that were used -> their checksums
    unreferenced: tuple[str, ...] = ()  # names of the tables that it may read with no ref() or source()
    uses: tuple[Use, ...] = ()
    writes: tuple[Write, ...] = ()
    variables: Mapping[str, bool | None] = {}  # those that were read -> their default, if it is a boolean
    tied: tuple[tuple[int, str], ...] = ()  # the parents' columns that are tied to a watched one, by number
    tested: tuple[tuple[int, str], ...] = ()  # those that any condition uses
    linked: tuple[tuple[int, str], ...] = ()  # those that conditions use in two reads of the parent
    compares: bool = False  # whether it selects a comparison of a watched column with another
    matches: tuple[tuple[int, str, Origin], ...] = ()  # each parent's column that it matches, and with what

    @cached_property
    def origins(self) -> Flow:
        return everything(self.relation)

    @cached_property
    def obstacle(self) -> str | None:
        """Why some watched column may be where the relation does not show it."""
        if self.failure:
            return self.failure
        if reasons := [origin.how for origin in self.origins if origin.certainty == Certainty.UNKNOWN]:
            return min(reasons)
        if any(not passes_by_name(origin) for gap in gaps(self.relation) for origin in gap.rest):
            return "PII goes into a column whose name is not known; name it with `as`"
        return None

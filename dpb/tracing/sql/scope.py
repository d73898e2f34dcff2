"""What the names in one `select` mean."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from dpb.tracing.budget import Budget
from dpb.tracing.combining import shuffled, with_more
from dpb.tracing.job import Making, Purpose, Use
from dpb.tracing.placeholders import LOCAL, OTHER_COLUMNS, UNKNOWN
from dpb.tracing.sql.ties import Sense
from dpb.tracing.table_columns import (
    NOTHING,
    Certainty,
    Column,
    Flow,
    Index,
    Origin,
    Relation,
    computed,
    converted,
    everything,
    joined,
    labelled,
    unknown,
    with_flows,
    without,
)

WHOLE_ROW = "a whole row"
WHOLE = "*"  # as the column of a place: all of them
MAX_STEPS = 1_000_000

# Words that sqlglot may take for columns.
KEYWORDS = {"year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond", "epoch"}
KEYWORDS |= {"microsecond", "dayofweek", "dayofyear", "isoweek", "isoyear", "date", "rowid", "ctid", "user"}
KEYWORDS |= {"current_role", "current_schema", "session_user", "sysdate", "nfc", "nfd", "nfkc", "nfkd"}


class Selection(NamedTuple):
    """A `select` that has been read."""

    select: exp.Select
    scope: "Scope"
    items: list[exp.Expr]  # with those in a `* replace` or a `* rename`
    names: list[str]
    is_by_name: bool = False  # as a branch of a union


@dataclass(eq=False)
class Source:
    names: tuple[str, ...]
    relation: Relation
    hidden: set[str] = field(default_factory=set)  # from `*`, by a join's `using`
    is_shown: bool = True  # the right side of a semi join is not
    made_by: tuple[Selection, ...] = ()  # of a CTE or a subquery: each branch of its union
    renames: tuple[str, ...] = ()  # as in `t (a, b)`
    parent: int | None = None  # its number, if it is one of the model's
    makings: Mapping[str, Making] = field(default_factory=dict)  # of a parent
    call: exp.Expr | None = None  # of a table function, or of `values`

    @cached_property
    def index(self) -> Index:
        return Index(self.relation)

    def add(self, name: str, flow: Flow) -> bool:
        """Adds to what flows into a column. Returns whether that changed anything."""
        if name == WHOLE:
            return self.become(tuple(with_more(slot, flow) for slot in self.relation))
        if flow <= (own := self.index.flow_of(name)):
            return False
        flows = {name: own | flow}
        if name not in self.index.columns and "" in self.index.columns:  # the warehouse may call it so
            flows[""] = self.index.columns[""] | flow
        return self.become(with_flows(self.relation, flows))  # the same, if the table has no such column

    def become(self, relation: Relation) -> bool:
        before = self.relation
        self.relation = relation
        vars(self).pop("index", None)
        return relation != before


Place = tuple[Source, str]


class Comparison(NamedTuple):
    """Columns that a selected value sets against watched ones."""

    others: frozenset[Place]
    flow: Flow


class Descent(NamedTuple):
    """What a column of a CTE or a subquery is made from."""

    roots: frozenset[Place]
    comparisons: tuple[Comparison, ...]
    is_union: bool = False  # whether its rows come from several queries


@dataclass
class Notes:
    """What is asked about one model, and what is found beside its columns."""

    purpose: Purpose = Purpose.FLOWS
    skips_missing_columns: bool = False
    unreferenced: set[str] = field(default_factory=set)
    uses: set[Use] = field(default_factory=set)
    local_values: dict[int, int] = field(default_factory=dict)  # the id of a node -> its number
    selects: dict[int, Selection] = field(default_factory=dict)  # by the id of the node
    bounded: set[tuple[str, str, bool]] = field(default_factory=set)  # columns, and from which side
    descents: dict[tuple["Scope", tuple[str, ...], str], Descent] = field(default_factory=dict)
    tied: set[tuple[int, str]] = field(default_factory=set)  # these four as in `Trace`
    tested: dict[tuple[int, str], set[Source]] = field(default_factory=dict)  # with the reads
    compares: bool = False
    matches: dict[tuple[int, str], Flow] = field(default_factory=dict)
    budget: Budget = field(default_factory=lambda: Budget(MAX_STEPS, "its SQL takes too long to follow"))

    def selections(self, query: exp.Expr) -> tuple[Selection, ...]:
        """Those whose rows the query returns, from left to right."""
        found = []
        pending = [(query, False)]
        while pending:
            node, is_by_name = pending.pop()
            node = node.unnest()
            if isinstance(node, exp.SetOperation):
                if not isinstance(node, exp.Except):
                    pending.append((node.expression, is_by_name or bool(node.args.get("by_name"))))
                pending.append((node.this, is_by_name))
            elif selection := self.selects.get(id(node)):
                found.append(selection._replace(is_by_name=is_by_name))
        return tuple(found)

    def number_of(self, node: exp.Expr) -> int:
        return self.local_values.setdefault(id(node), len(self.local_values))

    def made_by(self, node: exp.Expr, column: str = "") -> Flow:
        """An origin for a value that is no copy of a parent's column, so that its own copies can be found."""
        if self.purpose != Purpose.COPIES and not (self.purpose == Purpose.KIN and column):
            return NOTHING
        return frozenset([Origin(f"{LOCAL}{self.number_of(node)}", column)])

    def use(self, flow: Flow, verb: str) -> None:
        if self.purpose == Purpose.USES:
            self.uses.update(Use(origin.table, origin.column, verb) for origin in flow if origin.is_copy)


@dataclass(eq=False)
class Scope:
    dialect: str
    notes: Notes
    tables: Mapping[str, Source]  # the model's parents, and the CTEs in sight
    read: Callable[[exp.Expr, "Scope"], Relation]  # a query within this one
    outer: "Scope | None" = None
    filtered: tuple[Source, ...] = ()  # outer tables whose rows this query picks, as within `exists`
    sense: Sense = Sense.TRUE  # what this query's conditions are in those rows
    sources: list[Source] = field(default_factory=list)
    aliases: dict[str, Flow] = field(default_factory=dict)  # some dialects let later columns use them
    leading: list[str] = field(default_factory=list)  # what `using` moves to the front of `*`
    is_shuffled: bool = False
    items: dict[str, exp.Expr] = field(default_factory=dict)  # of the select list, by alias
    comparisons: dict[int, list[Comparison]] = field(default_factory=dict)  # by the id of the item

    def as_it_stands(self) -> "Scope":
        """A copy that will not see the tables that outer queries read later, such as this query itself."""
        sources = self.outer.sources_in_sight() if self.outer else []
        outer = Scope(self.dialect, self.notes, self.tables, self.read, sources=sources)
        return replace(self, outer=outer if sources else None)

    def inner(self, tables: Mapping[str, Source] | None = None) -> "Scope":
        return Scope(
            self.dialect, self.notes, tables or self.tables, self.read, self, self.filtered, self.sense
        )

    def filtering(self, sense: Sense | None = None) -> "Scope":
        """The scope of a subquery whose conditions also pick rows of this query's tables."""
        scope = self.inner()
        scope.filtered += tuple(self.sources)
        scope.sense = sense or self.sense
        return scope

    def outwards(self) -> Iterable["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def source(self, name: str) -> Source | None:
        for source in self.sources:
            if name in source.names:
                return source
        return self.outer.source(name) if self.outer else None

    def sources_in_sight(self) -> list[Source]:
        return [source for scope in self.outwards() for source in scope.sources]

    def add_alias(self, name: str, flow: Flow) -> None:
        self.aliases[name] = joined([flow, self.aliases.get(name, flow)])

    def star(self) -> Relation:
        shown = [without(source.relation, source.hidden) for source in self.sources if source.is_shown]
        leading = [Column(name, self.column([name])) for name in self.leading]
        row = (*leading, *(slot for relation in shown for slot in relation))
        self.notes.budget.spend(len(row))
        return shuffled(row) if self.is_shuffled else row

    def everything(self) -> Flow:
        return joined(everything(source.relation) for source in self.sources_in_sight())

    def column(self, parts: list[str]) -> Flow:
        """The flow of `a`, `t.a`, `schema.t.a`, or a field of one of them."""
        if UNKNOWN in " ".join(parts):
            return unknown("it selects text that is only known at run time")
        if OTHER_COLUMNS.search(parts[-1]):
            return NOTHING  # whatever is watched was listed by name beside it
        if (flow := self.find(parts)) is not None:
            return flow
        if parts[-1] in KEYWORDS or parts[-1].startswith("_") or self.notes.skips_missing_columns:
            return NOTHING
        return unknown(f"it reads a column {'.'.join(parts)} that none of its tables is known to have")

    def find(self, parts: list[str]) -> Flow | None:
        for number, part in enumerate(parts[:-1]):
            if (source := self.source(part)) and source.index.may_hold(parts[number + 1]):
                of_table = source.index.flow_of(parts[number + 1])
                if parts[number + 2 :]:
                    of_table = converted(of_table)
                is_certain = number > 0 or parts[1] in source.index.columns
                return of_table if is_certain else of_table | self.fields_of(part)
        if len(parts) > 1 and parts[0] == "alias" and parts[1] in self.aliases:  # DuckDB's `alias.a`
            return self.aliases[parts[1]]
        flow = self.unqualified(parts[0])
        if flow and len(parts) > 1:
            flow = converted(flow)
        if len(parts) > 1 and not any(parts[0] in source.index.columns for source in self.sources):
            # It is a field of a struct, or else its table goes by a name that is not known here.
            field_flow = self.unqualified(parts[-1])
            return flow if field_flow is None else joined([flow or NOTHING, field_flow])
        return flow

    def fields_of(self, name: str) -> Flow:
        """If the table `address` has no `street`, `address.street` is a field of the column `address`."""
        return computed(joined(source.index.flow_if_named(name) for source in self.sources_in_sight()))

    def unqualified(self, name: str) -> Flow | None:
        flows = []
        for scope in self.outwards():
            indexes = [source.index for source in scope.sources]
            if any(name in index.columns for index in indexes):
                if self.dialect == "clickhouse":  # where an alias hides a column
                    flows.append(scope.aliases.get(name, NOTHING))
                return joined([*flows, *(index.flow_if_named(name) for index in indexes)])
            flows += [index.flow_of(name) for index in indexes if index.may_hold(name)]
            if name in scope.aliases:
                flows.append(scope.aliases[name])
            flows += [whole_row(source.relation) for source in scope.sources if name in source.names]
        return joined(flows) if flows else None


def whole_row(relation: Relation) -> Flow:
    return labelled(everything(relation), WHOLE_ROW, Certainty.UNDECIDED)

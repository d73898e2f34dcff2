"""A column that a condition equates with another holds that one's values. Any other tie is undecided."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.dialects import habits_of
from dpb.tracing.job import Purpose
from dpb.tracing.sql.expressions import flow_of, note_uses
from dpb.tracing.sql.kinship import Kinship
from dpb.tracing.sql.picks import extremes_in, first_picked, group_keys, tests_in
from dpb.tracing.sql.places import holders, places_in
from dpb.tracing.sql.scope import Place, Scope, Source
from dpb.tracing.sql.ties import Bound, Sense, Term, Tie, Ties
from dpb.tracing.table_columns import TIED, Certainty, Flow, computed, is_closed, joined, labelled, named

JOIN = "a join"
COPY_STEPS = 20  # what it costs to copy a node


def with_aliases_spelled_out(
    condition: exp.Expr, aliases: Mapping[str, exp.Expr], scope: Scope
) -> Iterator[exp.Expr]:
    """The condition, and each that it may mean where a name in it is an alias of the `select`."""
    yield condition
    unused = dict(aliases)
    while names := unused.keys() & {bare_name(column) for column in condition.find_all(exp.Column)}:
        values = {name: unused.pop(name) for name in names}
        condition = exp.Paren(this=condition.copy())
        for column in list(condition.find_all(exp.Column)):
            if value := values.get(bare_name(column)):
                scope.notes.budget.spend(COPY_STEPS * sum(1 for _ in value.walk()))
                column.replace(value.copy())
        yield condition


def bare_name(column: exp.Column) -> str:
    return "" if column.table else folded(column.name)


class Joins:
    """The ties of one `select`."""

    def __init__(self, scope: Scope, select_list: Sequence[exp.Expr] = ()) -> None:
        self.scope = scope
        self.aliases = {folded(item.alias): item.this for item in select_list if isinstance(item, exp.Alias)}
        self.found = Ties()
        self.shared: list[list[Place]] = []  # by `using`
        self.kinship = Kinship(scope)
        self.tests: list[exp.Expr] = []  # all that picks rows or values
        self.keys: list[exp.Expr] = []  # by which rows are grouped
        self.extremes: list[Term] = []  # the values of which the least or the greatest is picked
        self.wants_doubts = scope.notes.purpose not in (Purpose.USES, Purpose.KIN)

    def on(self, condition: exp.Expr | None, verb: str, sense: Sense | None = None) -> None:
        if condition:
            note_uses(condition, self.scope, verb)
            self.add_condition(condition, sense or self.scope.sense)

    def add_condition(self, condition: exp.Expr, sense: Sense) -> None:
        for version in with_aliases_spelled_out(condition, self.aliases, self.scope):
            self.found.add_condition(version, sense)
            self.tests.append(version)

    def among_values(self, select: exp.Select) -> None:
        """The comparisons in the select list, and in an order that picks the best rows."""
        if not self.wants_doubts:
            return
        for item in select.expressions:
            if not isinstance(value := item.unalias(), exp.Column):
                self.found.add_selected(value)
                for test in tests_in(value):
                    self.tests += with_aliases_spelled_out(test, self.aliases, self.scope)
        if (order := select.args.get("order")) and any(map(select.args.get, ("limit", "distinct"))):
            self.add_condition(order, Sense.EITHER)
            self.extremes += first_picked(select, order)
        self.keys += group_keys(select)
        clauses = [*select.expressions, *filter(None, map(select.args.get, ("having", "qualify")))]
        for clause in clauses:
            for node in clause.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
                if isinstance(node, exp.Window):
                    self.keys += node.args.get("partition_by") or ()
                self.extremes += extremes_in(node)

    def using(self, join: exp.Join, left: Sequence[Source], right: Sequence[Source]) -> None:
        names = [folded(column.name) for column in join.args.get("using") or ()]
        if join.method == "NATURAL":
            every = dict.fromkeys(name for source in (*left, *right) for name, _ in named(source.relation))
            names = [name for name in every if holders(left, name) and holders(right, name)]
        self.shared += [holders(left, name) + holders(right, name) for name in names]
        if join.method == "NATURAL" and not all(is_closed(source.relation) for source in (*left, *right)):
            self.scope.is_shuffled = True
            return
        stays_in_place = habits_of(self.scope.dialect).using_stays_in_place
        for source in right if stays_in_place else (*left, *right):
            source.hidden.update(names)
        if not stays_in_place:
            self.scope.leading = list(dict.fromkeys([*names, *self.scope.leading]))

    def spread(self) -> None:
        """Passes flows along the ties until nothing changes, since a = b and b = c."""
        while self.spread_once():
            pass

    def spread_once(self) -> bool:
        before = [source.relation for source in self.scope.sources]
        for query, sense in self.found.subqueries:
            self.scope.read(query, self.scope.filtering(sense))
        changed = before != [source.relation for source in self.scope.sources]
        for places, flow in self.flows():
            changed |= self.add(places, flow)
        for others, flow in self.earlier_ties() if self.scope.notes.purpose == Purpose.FLOWS else ():
            for source, name in others:
                if not source.index.flow_of(name):  # or else it is masked or asked about already
                    changed |= self.add_to((source, name), computed(doubted(flow)))
        return changed

    def earlier_ties(self) -> Iterator[tuple[list[Place], Flow]]:
        """Those that an earlier query has prepared, and that this one puts to use."""
        for tested in self.tested():
            yield from self.kinship.compared(tested)
        for source, name in (place for key in self.keys for place in self.places_of(key)):
            if flow := frozenset(origin for origin in source.index.flow_of(name) if origin.table):
                yield self.kinship.grouped_with((source, name)), flow

    def places_of(self, value: exp.Expr) -> Iterator[Place]:
        for version in with_aliases_spelled_out(value, self.aliases, self.scope):
            yield from places_in(version, self.scope)

    def tested(self) -> Iterable[Place]:
        """The columns that conditions use, in whatever way."""
        places = [place for shared in self.shared for place in shared]
        for test in self.tests:
            for node in test.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
                if isinstance(node, exp.Column | exp.Identifier):
                    places += places_in(node, self.scope)
        for query, _ in self.found.subqueries:  # as `id` in `in (select id ...)`
            for branch in self.scope.notes.selections(query):
                places += (place for item in branch.items for place in places_in(item, branch.scope))
                if branch.select.is_star and not isinstance(query.parent, exp.Exists):
                    places += (
                        (source, name) for source in branch.scope.sources for name in source.index.columns
                    )
        return dict.fromkeys(places)

    def flows(self) -> Iterable[tuple[Iterable[Place], Flow]]:
        for places in self.shared:
            flow = joined(source.index.flow_of(name) for source, name in places)
            self.scope.notes.use(flow, "joins on")
            yield places, labelled(flow, JOIN)
        ties = [tie for tie in self.found.ties if tie.is_equality or self.wants_doubts]
        if self.wants_doubts:
            ties += self.closed_ranges()
        for sides, is_equality in ties:
            flows = [flow_of(side, self.scope) for side in sides]
            every = joined(flows)
            if not every:
                continue
            every = labelled(every, JOIN) if is_equality else doubted(every)
            for side, own in zip(sides, flows, strict=True):
                if new := new_to(own, every):
                    yield places_in(side, self.scope), new

    def closed_ranges(self) -> list[Tie]:
        """`a >= b` tells little, but with `a <= b`, or anything else that closes the range, it is a tie."""
        limits = [(bound, list(self.limits_of(bound))) for bound in self.found.bounds]
        seen = self.scope.notes.bounded  # the other half may be in an earlier query
        seen.update(limit for _, of_bound in limits for limit in of_bound)
        if limits:  # the least `a` with `a >= b` is as near to `b` as can be
            seen = seen | {
                (" ".join(source.names), name, term.is_greater)
                for term in self.extremes
                for source, name in self.places_of(term.value)
            }
        return [
            Tie([term.value for term in bound])
            for bound, of_bound in limits
            if any((table, column, not is_greater) in seen for table, column, is_greater in of_bound)
        ]

    def limits_of(self, bound: Bound) -> Iterator[tuple[str, str, bool]]:
        """The watched columns in a bound, and those that it compares with one, each with its side."""
        flows = [flow_of(term.value, self.scope) for term in bound]
        watched = [{(origin.table, origin.column) for origin in flow if origin.table} for flow in flows]
        for term, own in zip(bound, watched, strict=True):
            others = set().union(*(columns for columns in watched if columns is not own))
            yield from ((table, column, term.is_greater) for table, column in own - others)
            if others - own:
                for source, name in places_in(term.value, self.scope):
                    yield " ".join(source.names), name, term.is_greater

    def add(self, places: Iterable[Place], flow: Flow) -> bool:
        # A table that is not understood passes on no more through a join than through a filter.
        flow = computed(frozenset(origin for origin in flow if origin.table))
        changed = False
        for place in places if flow else ():
            if self.add_to(place, flow):
                changed = True
                self.kinship.note_match(place, flow)
                relatives, is_certain = self.kinship.relatives(place) if self.wants_doubts else ([], False)
                for relative in relatives:
                    self.add_to(relative, flow if is_certain else doubted(flow))
        return changed

    def add_to(self, place: Place, flow: Flow) -> bool:
        source, name = place
        if source not in self.scope.sources and source not in self.scope.filtered:
            return False
        new = new_to(source.index.flow_of(name), flow)
        self.scope.notes.budget.spend(1 + len(source.relation) // 4 if new else 1)
        return source.add(name, new)


def doubted(flow: Flow) -> Flow:
    return labelled(flow, TIED, Certainty.UNDECIDED)


def new_to(own: Flow, flow: Flow) -> Flow:
    """The origins of `flow` that `own` does not have as surely already."""
    known = {
        (origin.table, origin.column, certainty)
        for origin in own
        for certainty in (origin.certainty, max(origin.certainty, Certainty.UNDECIDED))
    }
    return frozenset(
        origin for origin in flow if (origin.table, origin.column, origin.certainty) not in known
    )

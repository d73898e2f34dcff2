"""From a query to its relation."""

from itertools import count

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.combining import by_name, by_position, placed, shuffled, with_more
from dpb.tracing.dialects import habits_of
from dpb.tracing.job import Purpose
from dpb.tracing.sql.duplicate_names import as_table
from dpb.tracing.sql.from_clause import is_bracketed_join, read_from_clause, rows_of_values
from dpb.tracing.sql.grouping import note_grouping, note_ordering
from dpb.tracing.sql.joins import doubted, new_to
from dpb.tracing.sql.places import places_in
from dpb.tracing.sql.projections import projected, selection_of
from dpb.tracing.sql.scope import Notes, Scope, Source
from dpb.tracing.table_columns import (
    TIED,
    Certainty,
    Column,
    Gap,
    Relation,
    Untraceable,
    computed,
    everything,
    gaps,
    identified,
    joined,
    labelled,
    named,
)

# The clauses that are followed, and those that only choose and order rows.
CLAUSES = {"with_", "kind", "expressions", "from_", "joins", "laterals", "where", "group", "having"}
CLAUSES |= {"qualify", "distinct", "windows", "order", "limit", "offset", "sample", "hint", "locks"}
CLAUSES |= {"settings", "prewhere", "distribute", "sort", "cluster", "options"}
MAX_COLUMNS = 20_000
MAX_ROUNDS = 100
QUERY_STEPS = 50  # what a query costs, beside one step for each column


class Reader:
    def __init__(self, model: str, dialect: str, notes: Notes) -> None:
        self.dialect = dialect
        self.notes = notes
        self.labels = (f"{model}/{number}" for number in count())

    def table(self, query: exp.Expr, tables: dict[str, Source]) -> Relation:
        """The table that the query makes. A column that the warehouse names could have any name."""
        relation = self.settled(self.read(query, Scope(self.dialect, self.notes, tables, self.read)))
        most_bytes = habits_of(self.dialect).max_name_bytes
        for name, flow in named(relation):
            if most_bytes and flow and len(name.encode()) > most_bytes:
                raise Untraceable(f"{self.dialect.title()} would cut the name {name} short")
        return tuple(
            Gap(rest=slot.flow) if isinstance(slot, Column) and not slot.name else slot for slot in relation
        )

    def settled(self, relation: Relation) -> Relation:
        return as_table(relation, (), self.dialect)

    def read(self, query: exp.Expr, outer: Scope) -> Relation:
        self.notes.budget.spend(QUERY_STEPS)
        if ctes := query.args.get("with_"):
            outer = self.with_ctes(ctes, outer)
        if isinstance(query, exp.Select):
            return self.select(query, outer.inner())
        if isinstance(query, exp.SetOperation):
            return self.set_operation(query, outer)
        if isinstance(query, exp.Values):
            return rows_of_values(query, outer)
        is_more = is_bracketed_join(query) or query.args.get("pivots") or query.args.get("joins")
        if isinstance(query, exp.Subquery) and not is_more:
            relation = self.read(query.this, outer)
            note_ordering(query, relation, outer)
            return relation
        raise Untraceable(f"its SQL has a {query.key} that is not understood")

    def select(self, select: exp.Select, scope: Scope) -> Relation:
        if others := [key for key, value in select.args.items() if value and key not in CLAUSES]:
            raise Untraceable(f"its SQL has a clause that is not understood: {others[0].strip('_')}")
        read_from_clause(select, scope)
        relation = projected(select, scope)
        note_grouping(select, relation, scope)
        width = sum(1 for _ in named(relation))
        if width > MAX_COLUMNS:
            raise Untraceable(f"it may have over {MAX_COLUMNS:,} columns")
        stars = len(gaps(relation))  # each may hold any name
        self.notes.budget.spend((width + stars) * (1 + stars))
        self.notes.selects[id(select)] = selection_of(select, scope)
        return (Gap(rest=everything(relation)),) if select.args.get("kind") == "VALUE" else relation

    def set_operation(self, last: exp.SetOperation, outer: Scope) -> Relation:
        operations = [last]  # a long union is deep on its left
        while isinstance(left := operations[-1].this, exp.SetOperation) and not left.args.get("with_"):
            operations.append(left)
        relation = self.read(left, outer)
        has_star = left.is_star
        for operation in reversed(operations):
            only_filters = isinstance(operation, exp.Except) and not operation.args.get("by_name")
            if only_filters:
                relation = self.with_twice_excepted(relation, operation.expression, outer)
            if not isinstance(operation, exp.Union) and outer.filtered:
                self.tie_outer_columns(operation, outer)
            if only_filters and self.notes.purpose != Purpose.USES:
                continue
            right = self.read(operation.expression, outer)
            if operation.args.get("distinct") or not isinstance(operation, exp.Union):
                self.notes.use(everything(relation) | everything(right), "compares rows on")
            if only_filters:
                continue
            if operation.args.get("by_name"):
                relation = by_name([self.settled(relation), self.settled(right)])
                is_partial = any(operation.args.get(key) for key in ("side", "kind", "on"))
                relation = shuffled(relation) if is_partial else relation
            else:
                has_star |= operation.expression.is_star
                relation = by_position(relation, placed(right) if has_star else right)
        note_ordering(last, relation, outer)
        return relation

    def tie_outer_columns(self, operation: exp.SetOperation, outer: Scope) -> None:
        """As `exists (select v.guest intersect select email from people)` does."""
        sides = [operation.this, operation.expression]
        flow = joined(everything(self.read(side, outer)) for side in sides)
        flow = computed(doubted(frozenset(origin for origin in flow if origin.table)))
        for branch in (branch for side in sides for branch in self.notes.selections(side)):
            for source, name in (place for item in branch.items for place in places_in(item, branch.scope)):
                if source in outer.filtered:
                    source.add(name, new_to(source.index.flow_of(name), flow))

    def with_twice_excepted(self, relation: Relation, excepted: exp.Expr, outer: Scope) -> Relation:
        """`a except (a except b)` keeps the rows that are in `b`."""
        inner = excepted.unnest()
        if not isinstance(inner, exp.Except):
            return relation
        kept = labelled(everything(self.read(inner.expression, outer)), TIED, Certainty.UNDECIDED)
        return tuple(with_more(slot, computed(kept)) for slot in relation)

    def with_ctes(self, ctes: exp.With, outer: Scope) -> Scope:
        if ctes.args.get("search"):
            raise Untraceable("its recursive query has a search or cycle clause")
        if len({folded(cte.alias) for cte in ctes.expressions}) < len(ctes.expressions):
            raise Untraceable("two of its queries have names that differ only in case")
        tables = dict(outer.tables)
        scope = outer.inner(tables)
        for cte in ctes.expressions:
            if cte.args.get("scalar"):
                raise Untraceable("its SQL has a scalar in a with clause")
            name = folded(cte.alias)
            label = next(self.labels)
            query = cte.this.unnest()
            if not (ctes.recursive and isinstance(query, exp.Union)):
                tables[name] = self.cte(cte, cte.this, label, scope)
                continue
            tables[name] = self.cte(cte, query.this, label, scope)
            for _ in range(MAX_ROUNDS):
                before = tables[name].relation
                tables[name] = self.cte(cte, query, label, scope)
                if tables[name].relation == before:
                    break
            else:
                raise Untraceable(f"its recursive query {name} does not settle")
        return scope

    def cte(self, cte: exp.CTE, query: exp.Expr, label: str, scope: Scope) -> Source:
        columns = [folded(column) for column in cte.alias_column_names]
        relation = as_table(self.read(query, scope), columns, self.dialect)
        made_by = self.notes.selections(query)
        return Source(
            (folded(cte.alias),), identified(relation, label), made_by=made_by, renames=tuple(columns)
        )

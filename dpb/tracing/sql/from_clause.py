"""The tables that a `select` reads."""

import re
from dataclasses import replace
from itertools import zip_longest

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.dialects import habits_of
from dpb.tracing.names import words_in
from dpb.tracing.placeholders import UNKNOWN, UNKNOWN_MACRO
from dpb.tracing.sql.duplicate_names import as_table
from dpb.tracing.sql.expressions import flow_of, note_tables_in_text
from dpb.tracing.sql.joins import Joins
from dpb.tracing.sql.pivots import pivoted
from dpb.tracing.sql.scope import Scope, Source
from dpb.tracing.sql.ties import Sense
from dpb.tracing.table_columns import (
    NOTHING,
    SAME_NAME,
    Column,
    Gap,
    Relation,
    Untraceable,
    converted,
    joined,
    unknown,
)

# Table functions that sqlglot has no class for, and that read no table behind their arguments' back.
PLAIN_FUNCTION = re.compile(r"(jsonb?|regexp|string_to|generate|read|split|strtok)_\w+|range|flatten|each")
PLAIN_ARRAYS = (exp.Split, exp.StringToArray, exp.RegexpSplit, exp.RegexpExtractAll, exp.GenerateSeries)


def read_from_clause(select: exp.Select, scope: Scope) -> None:
    """Fills the scope's sources."""
    joins = Joins(scope, select.expressions)
    if clause := select.args.get("from_"):
        add_item(clause.this, scope, joins)
    add_joined(select, scope, joins)
    for clause in ("prewhere", "where", "having", "qualify"):  # as in `from a, b where a.x = b.y`
        joins.on(select.args.get(clause), "filters on")
    joins.among_values(select)
    joins.spread()


def add_joined(node: exp.Expr, scope: Scope, joins: Joins) -> None:
    for lateral in node.args.get("laterals") or ():
        add_item(lateral, scope, joins)
    for join in node.args.get("joins") or ():
        left = list(scope.sources)
        add_item(join.this, scope, joins)
        right = scope.sources[len(left) :]
        for condition in (join.args.get("on"), join.args.get("match_condition")):
            joins.on(condition, "joins on")
            # The one keeps the rows that fail it, and the other the nearest, as if bound from both sides.
            if join.kind == "ANTI" or join.method == "ASOF":
                joins.on(condition, "joins on", Sense.FALSE)
        joins.using(join, left, right)
        for source in right:
            source.is_shown &= join.kind not in ("SEMI", "ANTI")
        if join.args.get("pivots") or (
            join.this.args.get("pivots") and not habits_of(scope.dialect).pivots_bind_to_table
        ):
            raise Untraceable("it pivots the result of a join")


def add_item(node: exp.Expr, scope: Scope, joins: Joins) -> None:
    if is_bracketed_join(node) and not node.alias and not node.args.get("pivots"):
        add_item(node.this, scope, joins)
    else:
        joins.spread()  # a lateral item sees what the joins before it equate
        source = aliased(source_of(node, scope), node, scope)
        for pivot in node.args.get("pivots") or ():
            inner = scope.inner()
            inner.sources.append(source)
            source = aliased(Source(source.names, pivoted(pivot, inner)), pivot, scope)
        if node.alias and any(earlier.names == source.names for earlier in scope.sources):
            raise Untraceable(f"its from clause has two tables called {source.names[0]}")
        scope.sources.append(source)
    add_joined(node, scope, joins)


def is_bracketed_join(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Subquery):
        return False
    inner = node.this
    return not isinstance(inner, exp.Query | exp.Values) or bool(
        isinstance(inner, exp.Subquery)
        and (inner.args.get("joins") or inner.alias or is_bracketed_join(inner))
    )


def aliased(source: Source, node: exp.Expr, scope: Scope) -> Source:
    columns = [folded(name) for name in node.alias_column_names]
    if any(UNKNOWN in name or UNKNOWN_MACRO in name for name in (node.alias.lower(), *columns)):
        raise Untraceable("its from clause has text that is only known at run time")
    relation = source.relation
    if not function_of(node) and (columns or not isinstance(node, exp.Table)):
        relation = as_table(relation, columns, scope.dialect)
    names = (folded(node.alias),) if node.alias else source.names
    renames = (*columns, *source.renames[len(columns) :])
    return replace(source, names=names, relation=relation, hidden=set(), renames=renames)


def function_of(node: exp.Expr) -> exp.Expr | None:
    if isinstance(node, exp.Unnest):
        return node
    is_call = isinstance(node, exp.Table | exp.Lateral | exp.TableFromRows) and isinstance(
        node.this, exp.Func
    )
    return node.this if is_call else None


def source_of(node: exp.Expr, scope: Scope) -> Source:
    if function := function_of(node):
        return Source((), rows_of_function(function, node, scope), call=function)
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        return table_called([folded(part.name) for part in node.parts], node, scope)
    if is_bracketed_join(node):
        inner = scope.inner()
        joins = Joins(inner)
        add_item(node.this, inner, joins)
        joins.spread()
        return Source((), inner.star())
    if isinstance(node, exp.Subquery | exp.Lateral):
        # DuckDB needs no `lateral` for a subquery to see the tables before it.
        relation = scope.read(node.this, scope.filtering())
        rows = node.this.unnest()
        call = rows if isinstance(rows, exp.Values) else None
        return Source((), relation, made_by=scope.notes.selections(rows), call=call)
    if isinstance(node, exp.Values):
        return Source((), rows_of_values(node, scope), call=node)
    raise Untraceable(f"it selects from {node.sql(scope.dialect)[:40]}")


def table_called(parts: list[str], node: exp.Expr, scope: Scope) -> Source:
    if len(parts) == 1 and (table := scope.tables.get(parts[0])):
        return replace(table, hidden=set())
    if len(parts) > 1 and scope.source(parts[0]):  # an array in an earlier table
        flow = converted(scope.column(parts))
        return Source((parts[-1],), (Gap(maybe={folded(node.alias_or_name): flow}, rest=flow),))
    is_known = not any(UNKNOWN in part for part in parts)
    name = ".".join(parts) if is_known else "a table"
    scope.notes.unreferenced.add(name if is_known else parts[-1])
    scope.notes.unreferenced.update(words_in(parts[-1]) - {parts[-1]})  # it may be the path of a file
    flow = unknown(f"it reads {name} with no ref() or source()") | scope.notes.made_by(node, SAME_NAME)
    return Source((parts[-1],), (Gap(rest=flow),))


def rows_of_function(function: exp.Expr, node: exp.Expr, scope: Scope) -> Relation:
    # What `unnest` itself is given is data, and names no table.
    for call in function.find_all(exp.Anonymous) if isinstance(function, exp.Unnest) else [function]:
        note_tables_in_text(call, scope)
    # Its columns are values of their own, and not copies of each other.
    flow = flow_of(function, scope) - scope.notes.made_by(function)

    def column(name: str) -> Column:
        return Column(name, flow | scope.notes.made_by(function, name))

    if isinstance(function, exp.Anonymous) and not PLAIN_FUNCTION.fullmatch(function.name.lower()):
        flow |= unknown(f"it selects from the function {function.name.removeprefix(UNKNOWN_MACRO)}")
    names = [folded(name) for name in node.alias_column_names]
    offset = function.args.get("offset")
    counter = (Column(folded(offset.name)),) if isinstance(offset, exp.Expr) else ()
    is_plain = isinstance(function, exp.GenerateSeries) or (
        isinstance(function, exp.Unnest) and not may_hold_structs(function)
    )
    if is_plain and (names or (node.alias and habits_of(scope.dialect).functions_take_alias)):
        return (*map(column, names or [folded(node.alias)]), *counter)
    # The alias names the value itself, and there may be more columns: the fields of a struct.
    alias = {folded(node.alias): flow} if node.alias and not names else {}
    others = Gap(maybe=alias, rest=flow | scope.notes.made_by(function, SAME_NAME))
    return (*map(column, names), others, *counter)


def may_hold_structs(unnest: exp.Expr) -> bool:
    """Whether its rows may be more than one plain value each."""
    arrays = [child for child in unnest.iter_expressions() if child.arg_key in ("this", "expressions")]
    return len(arrays) != 1 or not isinstance(arrays[0], PLAIN_ARRAYS)


def rows_of_values(values: exp.Expr, scope: Scope) -> Relation:
    rows = [[flow_of(cell, scope) for cell in row.expressions or [row]] for row in values.expressions]
    flows = [joined(cells) for cells in zip_longest(*rows, fillvalue=NOTHING)]
    return tuple(Column("", flow) for flow in flows)

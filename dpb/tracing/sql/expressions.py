"""What flows into one expression."""

import re
from collections.abc import Iterator

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.job import Purpose
from dpb.tracing.names import words_in
from dpb.tracing.placeholders import PARENT
from dpb.tracing.sql.functions import MACRO, Argument, arguments, doubt_of
from dpb.tracing.sql.scope import WHOLE_ROW, Scope, whole_row
from dpb.tracing.table_columns import (
    NOTHING,
    Certainty,
    Flow,
    computed,
    converted,
    everything,
    joined,
    labelled,
    unknown,
)

LEAVES = (exp.Column, exp.Identifier, exp.Star, exp.Query, exp.Columns, exp.PositionalColumn)
QUERY_AS_TEXT = re.compile(r"\bselect\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
ROW_FUNCTIONS = (
    "row_to_json",
    "to_json",
    "to_jsonb",
    "hstore",
    "concat",
    "json_agg",
    "jsonb_agg",
    "array_agg",
)


def flow_of(expression: exp.Expr, scope: Scope) -> Flow:
    value = expression.this if isinstance(expression, exp.Alias) else expression
    if isinstance(value, exp.Column):  # as most are
        flow = flow_of_leaf(value, scope)
        scope.notes.budget.spend(1 + len(flow) // 4)
        return flow
    flows = []
    for leaf, doubt in leaves(expression):
        flow = flow_of_leaf(leaf, scope)
        scope.notes.budget.spend(1 + len(flow) // 4)
        flows.append(labelled(flow, doubt, Certainty.UNDECIDED) if doubt else flow)
    if is_copy(expression):
        return converted(joined(flows)) if is_cast(expression) else joined(flows)
    note_uses(expression, scope, "computes on")
    return joined([computed(joined(flows)), scope.notes.made_by(expression)])


def is_copy(expression: exp.Expr) -> bool:
    """Whether it only renames or casts a column, or the value of a subquery."""
    while isinstance(expression, exp.Alias | exp.Cast | exp.Paren):
        expression = expression.this
    return isinstance(expression, exp.Column | exp.Query)


def is_cast(expression: exp.Expr) -> bool:
    while isinstance(expression, exp.Alias | exp.Paren):
        expression = expression.this
    return isinstance(expression, exp.Cast)


def note_uses(clause: exp.Expr, scope: Scope, verb: str) -> None:
    """Notes each column that a clause reads, even where its value flows nowhere, as in `count(email)`."""
    if scope.notes.purpose != Purpose.USES:
        return
    for node in clause.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
        if isinstance(node, exp.Query):
            selected = everything(scope.read(node, scope))
            if not isinstance(node.parent, exp.Exists):
                scope.notes.use(selected, verb)
        elif isinstance(node, exp.Column | exp.Star):
            counts_rows = node.is_star and isinstance(node.parent, exp.Count)
            if not counts_rows:
                scope.notes.use(values_of(node, scope), verb)
        elif isinstance(node, exp.Identifier) and isinstance(node.parent, exp.Dot | exp.Lambda):
            scope.notes.use(scope.find([folded(node.name)]) or NOTHING, verb)


def values_of(node: exp.Column | exp.Star, scope: Scope) -> Flow:
    """The flow of a column, or of each column in a whole row."""
    if isinstance(node, exp.Star):
        return everything(scope.star())
    source = scope.source(folded(node.table if node.is_star else node.name))
    flow = NOTHING if node.is_star else scope.column(parts_of(node))
    is_row = node.is_star or any(origin.how == WHOLE_ROW for origin in flow)
    return everything(source.relation) if source and is_row else flow


def leaves(expression: exp.Expr) -> Iterator[Argument]:
    """The columns and queries that flow into it. No recursion: `a || b || ...` is as deep as it is long."""
    pending: list[Argument] = [(expression, None)]
    while pending:
        node, doubt = pending.pop()
        if isinstance(node, LEAVES) or is_opaque(node):
            yield node, doubt
        else:
            pending += [(argument, doubt or own) for argument, own in arguments(node)]


def is_opaque(node: exp.Expr) -> bool:
    """An unknown macro, or a function that is given a query as text."""
    if not isinstance(node, exp.Anonymous):
        return False
    texts = [argument.name for argument in node.expressions if argument.is_string]
    return doubt_of(node) == MACRO or any(PARENT.search(text) or QUERY_AS_TEXT.search(text) for text in texts)


def note_tables_in_text(call: exp.Expr, scope: Scope) -> None:
    """A function's text may name a table, as in `query_table('raw.people')`."""
    for literal in call.find_all(exp.Literal):
        if literal.is_string:
            scope.notes.unreferenced.update(words_in(literal.name))


def flow_of_leaf(leaf: exp.Expr, scope: Scope) -> Flow:
    if isinstance(leaf, exp.Column) and not leaf.is_star:
        if folded(leaf.name) in ROW_FUNCTIONS and leaf.table and (source := scope.source(folded(leaf.table))):
            return whole_row(source.relation)  # Postgres reads `p.to_json` as `to_json(p)`
        return NOTHING if is_loop_variable(leaf) else scope.column(parts_of(leaf))
    if isinstance(leaf, exp.Identifier):  # as in `email.lower()`; also a field, a schema or a parameter
        return scope.find([folded(leaf.name)]) or NOTHING
    if isinstance(leaf, exp.Query):
        return everything(scope.read(leaf, scope))
    if isinstance(leaf, exp.Column):
        source = scope.source(folded(leaf.table))
        return whole_row(source.relation) if source else scope.column(parts_of(leaf)[:-1])
    if isinstance(leaf, exp.Star):
        return whole_row(scope.star())
    if doubt_of(leaf) == MACRO:  # which may name any column by itself
        given = joined(flow_of(argument, scope) for argument in leaf.expressions)
        known = frozenset(origin for origin in given if origin.table)
        return labelled(known or scope.everything(), MACRO, Certainty.UNDECIDED)
    if isinstance(leaf, exp.Anonymous):
        note_tables_in_text(leaf, scope)
        return unknown(f"it gives {leaf.name} a table or a query as text")
    return unknown(f"it picks columns with {leaf.sql(scope.dialect)[:40]}")


def parts_of(column: exp.Column) -> list[str]:
    return [folded(part.name) for part in column.parts]


def is_loop_variable(column: exp.Column) -> bool:
    """As `x` is in `[x for x in list]`."""
    loop = column.find_ancestor(exp.Comprehension, exp.Select)
    if not isinstance(loop, exp.Comprehension) or folded(loop.expression.name) != parts_of(column)[0]:
        return False
    return all(node is not column for node in loop.args["iterator"].walk())

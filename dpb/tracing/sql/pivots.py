"""`pivot` and `unpivot`, after a table."""

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.dialects import habits_of
from dpb.tracing.sql.expressions import flow_of, note_uses
from dpb.tracing.sql.functions import COMPARISON
from dpb.tracing.sql.scope import Scope
from dpb.tracing.table_columns import (
    NOTHING,
    Certainty,
    Gap,
    Relation,
    Untraceable,
    joined,
    labelled,
    without,
)


def pivoted(pivot: exp.Pivot, scope: Scope) -> Relation:
    if not pivot.fields or not all(isinstance(field, exp.In) for field in pivot.fields):
        raise Untraceable("it has a pivot that does not list its values")
    return unpivoted(pivot, scope) if pivot.unpivot else spread_out(pivot, scope)


def names_in(node: exp.Expr) -> list[str]:
    node = node.unalias().unnest()
    return [folded(item.name) for item in (node.expressions if isinstance(node, exp.Tuple) else [node])]


def unpivoted(pivot: exp.Pivot, scope: Scope) -> Relation:
    values = [name for item in pivot.expressions for name in names_in(item)]
    entries = [entry for field in pivot.fields for entry in field.expressions]
    groups = [names_in(entry) for entry in entries]
    if any(entry.find(exp.Columns, exp.Star, exp.Func) for entry in entries) or any(
        len(group) != len(values) or not all(group) for group in groups
    ):
        raise Untraceable("it has an unpivot that does not list its columns")
    made = {name: NOTHING for field in pivot.fields for name in names_in(field.this)}
    for number, name in enumerate(values):
        made[name] = joined(scope.column([group[number]]) for group in groups)
    used = {name for group in groups for name in group}
    return (*without(scope.star(), used), Gap(maybe=made, is_listed=True))


def spread_out(pivot: exp.Pivot, scope: Scope) -> Relation:
    keys = [field.this for field in pivot.fields]
    for key in keys:
        note_uses(key, scope, "groups by")
    compared = labelled(joined(flow_of(key, scope) for key in keys), COMPARISON, Certainty.UNDECIDED)
    flows = [(folded(item.alias), flow_of(item, scope) | compared) for item in pivot.expressions]
    any_of_them = joined(flow for _, flow in flows)
    used = {
        folded(column.name) for item in (*pivot.expressions, *keys) for column in item.find_all(exp.Column)
    }
    kept = without(scope.star(), () if pivot.args.get("group") else used)

    # The names of the new columns follow rules of each warehouse, unless their parts are given names.
    values = [value for field in pivot.fields for value in field.expressions]
    names = [folded(column.name) for column in pivot.args.get("columns") or ()]
    are_named = names and (len(flows) == 1 or all(alias for alias, _ in flows))
    if not are_named or not all(value.alias or is_plain_text(value, scope.dialect) for value in values):
        return (*kept, Gap(rest=any_of_them))
    made = {name: joined(flow for alias, flow in flows if alias in name) for name in names}
    return (*kept, Gap(maybe=made, is_listed=True))


def is_plain_text(value: exp.Expr, dialect: str) -> bool:
    return habits_of(dialect).pivot_values_are_names and value.is_string and value.name.isidentifier()

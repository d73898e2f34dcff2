"""The columns that a `select` lists."""

from msgspec.structs import replace
from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.combining import by_name, renamed
from dpb.tracing.dialects import habits_of
from dpb.tracing.placeholders import OTHER_COLUMNS, UNKNOWN
from dpb.tracing.sql.comparisons import flow_of_item
from dpb.tracing.sql.expressions import parts_of
from dpb.tracing.sql.from_clause import may_hold_structs
from dpb.tracing.sql.scope import Scope, Selection
from dpb.tracing.table_columns import (
    Column,
    Flow,
    Gap,
    Index,
    Relation,
    Slot,
    Untraceable,
    gaps,
    passes_by_name,
    unknown,
    with_flows,
    without,
)


def projected(select: exp.Select, scope: Scope) -> Relation:
    slots: list[Slot] = []
    opened: dict[str, int] = {}  # where the list of each gap's columns starts
    for item in select.expressions:
        new = slots_of(item, scope)
        slots += new
        if len(new) == 1 and isinstance(new[0], Gap) and (others := OTHER_COLUMNS.fullmatch(new[0].id)):
            if others["side"] == "start":
                opened[others["gap"]] = len(slots) - 1
            elif (start := opened.pop(others["gap"], None)) is not None:
                slots[start:] = [as_one_gap(tuple(slots[start:]), others["gap"])]
    return tuple(slots)


def selection_of(select: exp.Select, scope: Scope) -> Selection:
    items = []
    for item in select.expressions:
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star):
            items += [*(star.args.get("replace") or ()), *(star.args.get("rename") or ())]
        else:
            items.append(item)
    names = [folded(name_of(item, scope.dialect)) for item in items]
    return Selection(select, scope.as_it_stands(), items, names)


def as_one_gap(listed: Relation, label: str) -> Gap:
    """Jinja has listed the columns that a gap may hold, though neither their order nor presence is known."""
    (gap,) = gaps(by_name([listed]))
    return replace(gap, id=" ".join([label, *gap.maybe]))


def slots_of(item: exp.Expr, scope: Scope) -> Relation:
    if isinstance(item, exp.Star):
        return with_modifiers(scope.star(), item, scope)
    if isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
        source = scope.source(folded(item.table))
        relation = source.relation if source else (Gap(rest=fields_of(item, scope)),)
        return with_modifiers(relation, item.this, scope)

    flow = flow_of_item(item, scope)
    name = folded(name_of(item, scope.dialect))
    if isinstance(item, exp.Aliases):
        return tuple(Column(folded(alias.name), flow) for alias in item.aliases)
    if UNKNOWN in name:
        return (Gap(rest=flow | unknown("it selects text that is only known at run time")),)
    if others := OTHER_COLUMNS.search(name):
        passed = (origin for gap in gaps(scope.star()) for origin in gap.rest if passes_by_name(origin))
        return (Gap(others[0], rest=flow.union(passed if others[0] == name else ())),)
    if may_be_several(item, scope.dialect):
        return (Gap(maybe={name: flow} if name else {}, rest=flow),)
    if item.alias:
        scope.add_alias(name, flow)
    return (Column(name, flow),)


def fields_of(star: exp.Column, scope: Scope) -> Flow:
    """The flow of `a.*`, where `a` is no table that is known here: a struct, or a table by another name."""
    parts = parts_of(star)[:-1]
    is_struct = len(parts) > 1 or any(parts[0] in source.index.columns for source in scope.sources)
    return scope.column(parts) if is_struct else unknown(f"it is not known what {parts[0]}.* stands for")


def name_of(item: exp.Expr, dialect: str) -> str:
    """The name of a column. It is empty where the warehouse makes one up."""
    while isinstance(item, exp.Paren) or (isinstance(item, exp.Cast) and habits_of(dialect).casts_keep_names):
        item = item.this
    is_field = isinstance(item, exp.Dot) and isinstance(item.expression, exp.Identifier)
    return item.alias_or_name if is_field or isinstance(item, exp.Alias | exp.Column) else ""


def may_be_several(item: exp.Expr, dialect: str) -> bool:
    """`(row).*`, and in DuckDB `columns(...)`, `* like ...` and `unnest` of a struct."""
    value = item.unalias()
    if isinstance(value, exp.Column):
        return False
    if isinstance(value, exp.Dot) and value.is_star:
        return True
    return habits_of(dialect).expands_expressions and any(
        isinstance(node, exp.Columns)
        or (isinstance(node, exp.Explode) and may_hold_structs(node))
        or (isinstance(node, exp.Binary) and node.this.is_star and not isinstance(node.this, exp.Query))
        for node in value.walk()
    )


def with_modifiers(relation: Relation, star: exp.Star, scope: Scope) -> Relation:
    left_out = star.args.get("except_") or []
    replaced = star.args.get("replace") or []
    new_names = star.args.get("rename") or []
    if star.args.get("ilike"):
        raise Untraceable("it picks columns with * ilike")
    if any(item.unalias().args.get("table") for item in (*left_out, *new_names)):
        raise Untraceable("it has a * that leaves out or renames a qualified column")
    flows = {folded(item.alias): flow_of_item(item, scope) for item in replaced}
    relation = without(relation, {folded(item.name) for item in left_out})
    relation = with_replaced(relation, flows) if flows else relation
    names = {folded(item.this.name): folded(item.alias) for item in new_names}
    for old, new in names.items():
        scope.add_alias(new, Index(relation).flow_of(old))
    return renamed(relation, names)


def with_replaced(relation: Relation, flows: dict[str, Flow]) -> Relation:
    """Where two tables may each have such a column, the second may stay as it was."""
    for name, flow in flows.items():
        holders = [
            slot
            for slot in relation
            if (slot.name == name if isinstance(slot, Column) else name in slot.maybe)
        ]
        if len(holders) > 1:
            raise Untraceable(f"it has a * that replaces one of several columns called {name}")
        relation = with_flows(relation, {name: flow})
    return relation

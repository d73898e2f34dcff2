"""The mistakes in a port's masks and row filters that need no warehouse to find."""

import re
from collections.abc import Iterator

from dpb.errors import Position, Problems, did_you_mean
from dpb.plan.graph import Graph
from dpb.plan.inputs import Inputs
from dpb.plan.model import Plan, Port, ProductPlan, Table, View
from dpb.plan.names import check_length
from dpb.plan.pii.marks import own_marks, view_pii
from dpb.runtime.marks import folded
from dpb.runtime.warehouses import WAREHOUSES
from dpb.runtime.warehouses.catalog import ColumnType
from dpb.runtime.warehouses.masks import Mask, family_of, misfit
from dpb.spec.shapes import Name
from dpb.tracing.table_columns import Untraceable

# A written type that is not one of these, and has no family, may be a domain over one that has.
OTHER_TYPES = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger)?\d*|numeric|decimal|double|float\d*|real|bool(ean)?|uuid|jsonb?)\b.*|.*\]",
    re.IGNORECASE,
)


def check_port_masks(plan: Plan, graph: Graph, inputs: Inputs, problems: Problems) -> None:
    if plan.project.settings.warehouse not in WAREHOUSES:
        return
    for port in plan.ports.values():
        if port.spec.masks:
            check_classes(plan, graph, port, problems)
        for view in port.views:
            check_fit(plan, port, view, problems)
            check_conditions(plan, view, problems)
    for product in plan.products.values():
        for view, at, reader in filtered_reads(plan, graph, inputs, product):
            problems.error(
                at,
                f"{reader} reads {view.label}, which has `rows`, and would get only some of them; "
                f"add {product.name} to the port's pii_products ({inputs.ports[view.port].at}), "
                "or read a port that shows every row",
            )


def all_tables(plan: Plan) -> dict[str, Table]:
    return {table.id: table for product in plan.products.values() for table in product.tables.values()}


def check_classes(plan: Plan, graph: Graph, port: Port, problems: Problems) -> None:
    marks = own_marks(graph, all_tables(plan)).values()
    known = sorted({mark.pii_class for its in marks for mark in its.values() if mark and mark.pii_class})
    for name, entry in port.spec.masks.items():
        if name not in known:
            hint = did_you_mean(name, known) or f"; write `pii_class: {name}` beside a column's `pii: true`"
            problems.error(name.at, f"no column has the class {name}{hint}")
        for role in entry.readers:
            check_length(role, role.at, plan.project, problems)


def declared_type(table: Table, column: str) -> str | None:
    for listed in table.spec.file.columns if table.spec else ():
        if folded(listed.name) == column and listed.type:
            return str(listed.type)
    for name, entry in ((table.node and table.node.columns) or {}).items():
        if folded(name.strip('"`')) == column and entry.get("data_type"):
            return str(entry["data_type"]).strip()
    return None


def written_misfit(mask: Mask, written: str, warehouse: str) -> str | None:
    is_known = family_of(written)[0] or OTHER_TYPES.fullmatch(written)
    return misfit(mask, ColumnType(written), warehouse) if is_known else None


def check_fit(plan: Plan, port: Port, view: View, problems: Problems) -> None:
    shown = {folded(name): folded(column) for name, column in (view.columns or {}).items()}
    for name, source in view_pii(view, plan.pii_sources).items():
        entry = port.spec.masks.get(Name(source.pii_class or ""))
        written = entry and declared_type(view.table, shown.get(name, name))
        if (
            entry
            and written
            and (reason := written_misfit(entry.mask, written, plan.project.settings.warehouse))
        ):
            problems.error(
                entry.line_of("show"),
                f"the mask `{entry.mask}` does not fit {view.label}.{name}, which is {written}: {reason}; "
                "change the mask, or the column's type or class",
            )


def check_conditions(plan: Plan, view: View, problems: Problems) -> None:
    if not view.rows:
        return
    from dpb.tracing.sql.conditions import tables_in_condition  # sqlglot is slow to import

    for role, condition in view.rows.items():
        check_length(role, role.at, plan.project, problems)
        try:
            named = tables_in_condition(condition, plan.project.settings.warehouse)
        except Untraceable:
            problems.error(
                condition.at,
                f"the condition for {role} is not one SQL expression; write what would follow `where`, "
                "such as \"region = 'emea'\"",
            )
            continue
        for table in all_tables(plan).values() if named else ():
            if folded((table.node and table.node.alias) or table.name) in named:
                problems.error(
                    condition.at,
                    f"the condition for {role} reads {table.name}, and a build of that table would drop "
                    f"the view or change its rows; join it to {view.table.name}, or keep it outside dbt",
                )


def filtered_reads(
    plan: Plan, graph: Graph, inputs: Inputs, product: ProductPlan
) -> Iterator[tuple[View, Position, str]]:
    """Each filtered view that a product reads with no right to all its rows, where, and by what."""
    for entry in product.inputs.values():
        if product.name in entry.port.spec.pii_products:
            continue
        for view in entry.port.views:
            if view.rows is not None and (read := first_read(plan, graph, inputs, product, view)):
                yield view, *read


def first_read(
    plan: Plan, graph: Graph, inputs: Inputs, product: ProductPlan, view: View
) -> tuple[Position, str] | None:
    for reader, read_view, read in inputs.model_reads:
        if (reader, read_view.label) == (product.name, view.label):
            return graph.position_of(read), graph.label(read.by)
    for check in product.checks:
        if isinstance(check.to, View) and check.to.label == view.label:
            return check.rule.at, "this rule"
    entry = product.inputs[view.port]
    has_only_such_views = all(other.rows is not None for other in entry.port.views)
    may_be_read = product.spec.python_tables and (
        has_only_such_views or is_named_in_python(plan, product, view)
    )
    if may_be_read or view.label in inputs.reads[product.name]:
        return entry.at, product.name
    return None


def is_named_in_python(plan: Plan, product: ProductPlan, view: View) -> bool:
    """A build function is given all the views of its inputs, by `port.view`."""
    name = re.compile(rf"{re.escape(view.port)}(\.|__){re.escape(view.name)}\b")
    files = (plan.project.root / product.spec.folder).rglob("*")
    texts = (path.read_text("utf-8", "replace") for path in files if path.suffix in (".py", ".sql", ".yaml"))
    return any(map(name.search, texts))

"""What a port promises its readers, as plain data: what `diff` compares, `docs` shows and `export` writes."""

from collections.abc import Mapping

from msgspec import Struct

from dpb.plan.model import Mark, Port, Table, View
from dpb.plan.pii.marks import view_pii
from dpb.report.context import ReportContext
from dpb.report.contract.checks import TableCheck
from dpb.report.contract.exposures import Exposure
from dpb.report.contract.table_columns import TableColumn, text
from dpb.report.describe import schedule_text
from dpb.runtime.marks import folded
from dpb.runtime.warehouses.masks import Mask


class ColumnContract(Struct, frozen=True):
    name: str
    source: str  # the table's own name for it, in lower case
    type: str | None
    is_type_enforced: bool
    description: str | None
    pii: str | None  # the `table.column` that was marked


class TableContract(Struct, frozen=True):
    """A table, or a port's view of it."""

    name: str
    table: str  # its id
    description: str | None
    columns: dict[str, ColumnContract]  # by lower-case name
    is_exact: bool  # if not, `columns` are only the documented ones
    is_picked: bool  # whether the view names its columns
    missing: tuple[str, ...]  # columns that the view names, and the table is known to lack
    other_pii: dict[str, str]  # names that are masked too, should it have such a column
    checks: tuple[TableCheck, ...]
    exposures: tuple[Exposure, ...]
    commit: str | None = None
    classes: dict[str, str] = {}  # the lower-case name of each PII column that has a class -> that class
    rows: dict[str, str] | None = None  # role -> its condition; None if it shows every row

    @property
    def pii(self) -> dict[str, str]:
        """The lower-case name of each column that may be masked -> the table's own name for it."""
        listed = {key: column.source for key, column in self.columns.items() if column.pii}
        return listed | {name: name for name in self.other_pii}


class PortContract(Struct, frozen=True):
    name: str
    product: str
    owner: str | None
    description: str | None
    schedule: str
    freshness: int | None  # in seconds
    readers: tuple[str, ...]
    pii_readers: tuple[str, ...]
    pii_products: tuple[str, ...]
    masks: dict[str, Mask]  # by class
    unmasked_roles: tuple[str, ...]  # those that `pii_products` connect as
    consumers: tuple[str, ...]
    views: dict[str, TableContract]  # by lower-case name

    @property
    def exposures(self) -> list[Exposure]:
        return list(dict.fromkeys(exposure for view in self.views.values() for exposure in view.exposures))


def port_contracts(context: ReportContext) -> dict[str, PortContract]:
    return {str(name): port_contract(context, port) for name, port in context.plan.ports.items()}


def port_contract(context: ReportContext, port: Port) -> PortContract:
    product = context.plan.products[port.product]
    return PortContract(
        name=port.name,
        product=port.product,
        owner=text(product.spec.file.owner),
        description=text(port.spec.description),
        schedule=schedule_text(product.schedule),
        freshness=port.spec.freshness and int(port.spec.freshness),
        readers=tuple(map(str, port.spec.all_readers)),
        pii_readers=tuple(map(str, port.spec.pii_readers)),
        pii_products=tuple(map(str, port.spec.pii_products)),
        masks={str(name): entry.mask for name, entry in port.spec.masks.items()},
        unmasked_roles=port.unmasked_roles,
        consumers=port.consumers,
        views={folded(view.name): table_contract(context, view.table, view) for view in port.views},
    )


def table_contract(context: ReportContext, table: Table, view: View | None = None) -> TableContract:
    known = context.columns_of(table)
    marks = context.plan.pii.get(table.id, {})
    checks = context.checks.get(table.id, [])
    picked = view.columns if view else None
    if picked:
        shown_as = {folded(column): str(name) for name, column in picked.items()}
        checks = [shown for check in checks if (shown := check.through(shown_as))]
        columns = [
            column_contract(name, known.by_name.get(folded(column)) or TableColumn(column), marks)
            for name, column in picked.items()
        ]
    else:
        columns = [column_contract(column.name, column, marks) for column in known.by_name.values()]
    is_exact = known.is_exact or bool(picked)  # publishing fails unless the table has those picked
    others = () if is_exact else sorted(marks.keys() - known.by_name.keys())
    missing = [column.name for column in columns if column.source not in known.by_name]
    sources = view_pii(view, context.plan.pii_sources) if view else context.plan.pii_sources.get(table.id, {})
    return TableContract(
        name=str(view.name if view else table.name),
        table=table.id,
        description=description_of(table),
        columns={folded(column.name): column for column in columns},
        is_exact=is_exact,
        is_picked=bool(picked),
        missing=tuple(missing) if known.is_exact else (),
        other_pii={name: marks[name].origin for name in others},
        checks=tuple(checks),
        exposures=tuple(context.exposures_of(table)),
        commit=view.commit if view else None,
        classes={name: source.pii_class for name, source in sources.items() if source.pii_class},
        rows=view.conditions if view else None,
    )


def description_of(table: Table) -> str | None:
    return text((table.spec and table.spec.file.description) or (table.node and table.node.description))


def column_contract(name: str, column: TableColumn, marks: Mapping[str, Mark]) -> ColumnContract:
    mark = marks.get(source := folded(column.name))
    return ColumnContract(
        str(name),
        source,
        column.type,
        column.is_type_enforced,
        column.description,
        mark.origin if mark else None,
    )

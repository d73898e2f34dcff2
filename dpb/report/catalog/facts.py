"""What the catalog says of each product, port, table, source and exposure: also `dpb docs --json`."""

from collections import defaultdict
from typing import Any

from msgspec.structs import asdict

from dpb.dbt.node import Node
from dpb.plan.model import ProductPlan, Table
from dpb.report.catalog.schedules import schedule_in_words
from dpb.report.context import ReportContext
from dpb.report.contract.exposures import exposure_of
from dpb.report.contract.ports import (
    ColumnContract,
    PortContract,
    TableContract,
    port_contracts,
    table_contract,
)
from dpb.report.contract.table_columns import documented, text
from dpb.report.describe import schedule_text
from dpb.report.diagram.boxes import table_key
from dpb.report.pii_report import pii_facts
from dpb.runtime.marks import folded
from dpb.spec.shapes import Duration

Facts = dict[str, Any]


def catalog_facts(context: ReportContext) -> Facts:
    plan = context.plan
    tables = [table_facts(context, table) for table in context.tables.values()]
    readers = defaultdict(list)
    for table in tables:
        for parent in table["reads"]:
            readers[parent].append(table["id"])
    nodes = [node for key, node in plan.manifest.nodes.items() if key not in context.graph.links]
    return {
        "project": plan.manifest.project_name or "Data products",
        "products": [product_facts(product) for product in plan.products.values()],
        "ports": [port_facts(context, port) for port in port_contracts(context).values()],
        "tables": [table | {"read_by": readers[table["id"]]} for table in tables],
        "sources": [source_facts(context, node) for node in nodes if node.resource_type == "source"],
        "exposures": [exposure_facts(context, node) for node in nodes if node.resource_type == "exposure"],
        "pii": pii_facts(context),
    }


def page_id(context: ReportContext, key: str) -> str | None:
    """The id of a table's or a source's page, which its box in a drawing has too. Other nodes have none."""
    if key in context.tables:
        return table_key(context.tables[key])
    node = context.graph.nodes.get(key)
    if node and node.resource_type == "source" and key not in context.graph.links:
        return f"source/{key}"
    return None


def page_ids(context: ReportContext, keys: list[str]) -> list[str]:
    return [found for key in dict.fromkeys(keys) if (found := page_id(context, key))]


def product_facts(product: ProductPlan) -> Facts:
    file = product.spec.file
    return {
        "id": f"product/{product.name}",
        "name": product.name,
        "owner": text(file.owner),
        "description": text(file.description),
        "schedule": schedule_text(product.schedule),
        "schedule_in_words": schedule_in_words(product.schedule),
        "sources": [entry.source for entry in file.inputs if entry.source],
        "inputs": [
            {"port": name, "wait": entry.wait, "masked": entry.masked}
            for name, entry in product.inputs.items()
        ],
        "ports": list(product.ports),
    }


def port_facts(context: ReportContext, port: PortContract) -> Facts:
    return {
        "id": f"port/{port.name}",
        "name": port.name,
        "schema": context.plan.project.instance.prefix + port.name,
        "product": port.product,
        "owner": port.owner,
        "description": port.description,
        "schedule": port.schedule,
        "readers": port.readers,
        "pii_readers": port.pii_readers,
        "pii_products": port.pii_products,
        "consumers": port.consumers,
        "freshness": str(Duration(port.freshness)) if port.freshness else None,
        "views": [
            contract_facts(view) | {"table": table_key(context.tables[view.table]), "commit": view.commit}
            for view in port.views.values()
        ],
    }


def table_facts(context: ReportContext, table: Table) -> Facts:
    reads = context.reads(table)
    tables = [context.tables[key] for key in reads if key in context.tables]
    sources = [key for key in reads if key not in context.tables]
    # A Python function is given all of its product's inputs, and its code is not read.
    inputs = [] if table.node else [parent for parent in tables if parent.product != table.product]
    return {
        "id": table_key(table),
        "product": table.product,
        "built_by": f"dbt {table.node.resource_type}" if table.node else "Python",
        "file": table.at.file,
        "reads": list(map(table_key, tables)),
        "may_not_read": list(map(table_key, inputs)),
        "sources": list(map(context.label, sources)),
        "source_ids": page_ids(context, sources),
        **contract_facts(table_contract(context, table)),
    }


def source_facts(context: ReportContext, source: Node) -> Facts:
    marks = context.plan.pii.get(source.unique_id, {})
    columns = []
    for entry in (source.columns or {}).values():
        column = documented(entry, False)
        name = folded(column.name)
        origin = marks[name].origin if name in marks else None
        columns.append(column._asdict() | {"source": name, "pii": origin})
    return {
        "id": page_id(context, source.unique_id),
        "name": source.label,
        "description": text(source.description),
        "file": context.graph.properties_file(source),
        "columns": columns,
        "columns_are_exact": False,
        "other_pii": [],
        "rules": [],
    }


def exposure_facts(context: ReportContext, exposure: Node) -> Facts:
    upstream = context.graph.upstream(exposure.unique_id)
    return {
        "id": f"exposure/{exposure.name}",
        **asdict(exposure_of(exposure)),
        "file": context.graph.properties_file(exposure),
        "reads": page_ids(context, [*(read.table for read in upstream.reads), *upstream.sources]),
    }


def contract_facts(contract: TableContract) -> Facts:
    return {
        "name": contract.name,
        "description": contract.description,
        "columns": list(map(column_facts, contract.columns.values())),
        "columns_are_exact": contract.is_exact,
        "other_pii": list(contract.other_pii),
        "other_pii_origins": list(contract.other_pii.values()),
        "rules": [
            {"rule": rule.terms, "columns": rule.columns, "severity": rule.severity}
            for rule in contract.checks
        ],
    }


def column_facts(column: ColumnContract) -> Facts:
    return {
        "name": column.name,
        "source": column.source,
        "type": column.type,
        "description": column.description,
        "pii": column.pii,
    }

"""A product's marks, classes and masks, as the plain data that the runtime takes."""

from collections.abc import Mapping
from typing import Any

from dpb.plan.model import DbtStage, PiiSource, Plan, Port, ProductPlan
from dpb.runtime.product import MaskSpec


def pii_data(plan: Plan, product: ProductPlan) -> dict[str, Any]:
    tables = product.tables.items()
    data: dict[str, Any] = {
        "pii": {name: sorted(plan.pii[table.id]) for name, table in tables if table.id in plan.pii},
        "marks": {name: table.marks for name, table in tables if table.marks},
        "table_nodes": {name: table.id for name, table in tables},
    }
    for name, table in tables:
        for column, source in sorted(plan.pii_sources.get(table.id, {}).items()):
            # A dbt table may keep its rows until a class is given, so their origins are recorded beforehand.
            if source.pii_class or table.node:
                data.setdefault("pii_origins", {}).setdefault(name, {})[column] = list(source.origins)
            if source.pii_class:
                data.setdefault("pii_classes", {}).setdefault(name, {})[column] = source.pii_class
            if source.is_own_class:
                data.setdefault("own_classes", {}).setdefault(name, []).append(column)
    return data


def classed_origins(sources: Mapping[str, PiiSource]) -> dict[str, list[str]]:
    return {column: list(source.origins) for column, source in sorted(sources.items()) if source.pii_class}


def dbt_classes(plan: Plan, stage: DbtStage) -> dict[str, dict[str, str]]:
    nodes = plan.manifest.nodes
    return {key: classes for key in stage.marks if key in nodes and (classes := nodes[key].classes)}


def mask_specs(port: Port) -> dict[str, MaskSpec]:
    specs = {}
    for name, entry in port.spec.masks.items():
        spec = MaskSpec(show=entry.mask.show)
        if entry.mask.length:
            spec["length"] = entry.mask.length
        if entry.mask.readers:
            spec["readers"] = entry.mask.readers
        specs[str(name)] = spec
    return specs

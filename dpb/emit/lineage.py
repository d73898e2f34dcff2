"""The tables that each task reads and writes, as `schema.table`."""

from collections.abc import Iterable

from dpb.plan.model import Plan, ProductPlan, Table, Task, View
from dpb.plan.names import private_schema


def lineage_name(target: Table | View, prefix: str) -> str:
    """A dbt table goes by its product's name, since one file serves every dbt target."""
    if isinstance(target, View):
        return prefix + target.label
    return f"{prefix}{target.product if target.node else private_schema(target.product)}.{target.name}"


def reads_and_writes(plan: Plan, product: ProductPlan, task: Task) -> tuple[list[str], list[str]]:
    def names(targets: Iterable[Table | View | None]) -> list[str]:
        return sorted({lineage_name(one, plan.project.instance.prefix) for one in targets if one})

    views = [view for port in product.ports.values() for view in port.views]
    if task.stage:
        nodes, known = plan.manifest.nodes, task.stage.nodes.keys() | task.stage.links.keys()
        outside = {
            one
            for parents in task.stage.nodes.values()
            for one in parents
            if one not in known and one in nodes
        }
        labels = [
            nodes[one].label if nodes[one].source_name else f"{nodes[one].package_name}.{nodes[one].label}"
            for one in outside
        ]
        return names(task.stage.links.values()) + sorted(labels), names(task.stage.tables)
    if task.checks:
        return names([task.table, *(check.to for check in task.checks)]), []
    if task.table:
        return names(
            [*task.needs, *(view for one in product.inputs.values() for view in one.port.views)]
        ), names([task.table])
    if task.step == "apply_access" or product.spec.settings.warehouse == "other":
        return names(view.table for view in views), names(views)
    return names(views), []

"""A product's plan as the plain data that the runtime takes."""

import posixpath
from typing import Any

from dpb.dbt.project import program_settings
from dpb.plan.containers import container_options
from dpb.plan.model import Check, DbtStage, Plan, Port, ProductPlan, Task, View
from dpb.plan.names import dpb_schema, private_schema
from dpb.plan.pii import view_pii
from dpb.plan.sources import unmasking_environment
from dpb.runtime import product as runtime


def product_data(plan: Plan, product: ProductPlan, root: str, orchestrator: str) -> runtime.Product:
    unmasked = [name for name, one in product.inputs.items() if product.name in one.port.spec.pii_products]
    settings = product.spec.settings
    data: dict[str, Any] = {
        "name": product.name,
        "root": root,
        "connection": settings.connection,
        "private_schema": private_schema(product.name),
        "dpb_schema": dpb_schema(product.name),
        "inputs": {
            view.label: location(plan, view, name in unmasked)
            for name, one in product.inputs.items()
            for view in one.port.views
            if settings.warehouse != "other"
        },
        "checked_by": product.checked_by,
        **pii_data(plan, product),
    }
    if any(task.stage for task in product.tasks):
        env = unmasking_environment(plan.sources.values(), unmasked)
        data["dbt"] = program_settings(settings.dbt, env)
    data["tasks"] = {
        task.id: spec for task in product.tasks if (spec := task_spec(product, task, orchestrator))
    }
    return runtime.Product(**data)  # type: ignore[typeddict-item, no-any-return]


def pii_data(plan: Plan, product: ProductPlan) -> dict[str, Any]:
    tables = product.tables.items()
    return {
        "pii": {name: sorted(plan.pii[table.id]) for name, table in tables if table.id in plan.pii},
        "marks": {name: table.marks for name, table in tables if table.marks},
    }


def location(plan: Plan, view: View, unmasked: bool) -> runtime.Location:
    if unmasked:
        return {
            "schema": dpb_schema(view.table.product),
            "name": view.copy,
            "pii": sorted(view_pii(view, plan.pii)),
        }
    return {"schema": view.port, "name": view.name}


def task_spec(product: ProductPlan, task: Task, orchestrator: str) -> object:
    if task.stage:
        return dbt_spec(task.stage)
    if task.table and task.checks:
        return runtime.AuditSpec(table=task.table.name, rules=[rule_spec(check) for check in task.checks])
    if task.table and (build := task.table.build):
        file, _, function = build.entrypoint.rpartition(":")
        spec = runtime.BuildSpec(
            table=task.table.name,
            file=posixpath.normpath(posixpath.join(product.spec.folder, file)),
            function=function,
            params=build.params,
            needs=[table.name for table in task.needs],
            columns=task.table.declared_columns,
        )
        columns = task.table.spec.file.columns if task.table.spec else ()
        spec.update(without_empty(types={column.name: column.type for column in columns if column.type}))
        if task.settings.runtime != "worker":  # whose working directory is the product's folder
            spec |= {"file": file, "container": container_options(task.table, orchestrator)}
        return spec
    return access_spec(product) if task.step == "apply_access" else None


def without_empty(**entries: object) -> Any:
    return {key: value for key, value in entries.items() if value}


def rule_spec(check: Check) -> runtime.RuleSpec:
    to = check.to and (check.to.label if isinstance(check.to, View) else check.to.name)
    spec: runtime.RuleSpec = {"name": check.name, "rule": check.rule.kind, "severity": check.severity}
    spec.update(without_empty(column=check.column or ", ".join(check.rule.own_columns()), to=to))
    return spec


def dbt_spec(stage: DbtStage) -> runtime.DbtSpec:
    spec: runtime.DbtSpec = {
        "tables": {table.name: table.id for table in stage.tables},
        "nodes": {node: list(parents) for node, parents in stage.nodes.items()},
    }
    spec.update(
        without_empty(
            sources=stage.sources,
            tests=stage.listed_tests,
            tests_elsewhere=stage.tests_elsewhere,
            has_stray_tests=stage.has_stray_tests,
            ports={node: view.label for node, view in stage.ports.items()},
            upstream_of_ports=stage.upstream_of_ports,
            marks=stage.marks,
            traced=stage.traced,
        )
    )
    return spec


def access_spec(product: ProductPlan) -> runtime.AccessSpec:
    return {"tables": list(product.tables), "ports": [port_spec(port) for port in product.ports.values()]}


def port_spec(port: Port) -> runtime.Port:
    spec: runtime.Port = {"name": port.name, "views": [view_spec(view) for view in port.views]}
    spec.update(
        without_empty(
            readers=port.readers,
            pii_readers=port.spec.pii_readers,
            unmasked_roles=port.unmasked_roles,
            consumer_views=port.consumer_views,
        )
    )
    return spec


def view_spec(view: View) -> runtime.View:
    spec: runtime.View = {
        "name": view.name,
        "table": view.table.name,
        "commit": view.commit,
        "copy": view.copy,
    }
    if view.columns:
        spec["columns"] = [
            {"name": column} if name == column else {"name": column, "as": name}
            for name, column in view.columns.items()
        ]
    return spec

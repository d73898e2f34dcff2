"""A product's plan as the plain data that the runtime takes."""

import posixpath
from collections.abc import Iterator
from typing import Any

from dpb.dbt.project import instance_environment, program_settings
from dpb.emit.pii_data import classed_origins, dbt_classes, mask_specs, pii_data
from dpb.emit.shortcut_data import with_shortcut_data
from dpb.emit.sql import audit_statements
from dpb.plan.caching import cached_tables, reading_outside, reads_outside
from dpb.plan.containers import container_options
from dpb.plan.model import Check, DbtStage, Plan, Port, ProductPlan, Task, View
from dpb.plan.names import dpb_schema, private_schema
from dpb.plan.notify import notify_entry
from dpb.plan.other_instances import lenders
from dpb.plan.pii.marks import view_pii
from dpb.plan.reuse import StageCodes
from dpb.runtime import product as runtime
from dpb.runtime.marks import folded
from dpb.runtime.warehouses import dialect_of
from dpb.spec.rules import RowChange


def product_data(plan: Plan, product: ProductPlan, root: str, orchestrator: str) -> runtime.Product:
    settings = product.spec.settings
    (instance, prefix, _) = plan.project.instance
    views = [
        view for read in product.inputs.values() for view in read.port.views if settings.warehouse != "other"
    ]
    cached = [table.name for table in cached_tables(product)]
    others = lenders(plan.project, product.spec)
    data: dict[str, Any] = {
        "name": product.name,
        "prefix": prefix,
        **without_empty(
            instance=instance, project=plan.manifest.project_name, folder=cached and product.spec.folder
        ),
        "root": root,
        "warehouse": settings.warehouse,
        "orchestrator": orchestrator,
        "connection": settings.connection,
        "private_schema": prefix + private_schema(product.name),
        "dpb_schema": prefix + dpb_schema(product.name),
        "inputs": {
            view.label: input_spec(plan, product, view)
            for view in sorted(views, key=lambda view: alias_order(view, product))
        },
        "checked_by": product.checked_by,
        **pii_data(plan, product),
        **without_empty(has_pii=bool(plan.pii)),
        **without_empty(notify=settings.notify and notify_entry(plan.project, product.spec)),
        **without_empty(macros=settings.macros, cached=cached, role=product.spec.file.role),
        **without_empty(lenders=views and others, after=views and task_order(product)),
    }
    if orchestrator in ("local", "prefect"):
        is_inline = settings.upstream == "inline"
        data |= without_empty(upstream=product.upstream, inline=is_inline, fail_fast=settings.fail_fast)
    if any(task.stage for task in product.tasks):
        dbt = settings.dbt
        output = dbt.profile == "connection" and {"schema": f"{prefix}{dbt.schema}", "threads": dbt.threads}
        data["dbt"] = program_settings(dbt, instance_environment(instance, prefix)) | without_empty(
            templated_vars=dbt.templated_vars,
            artifacts=dbt.artifacts,
            source_freshness=dbt.source_freshness,
            output=output,
        )
        if not dbt.shortcuts:
            data["dbt"]["shortcuts"] = False
    elif settings.dbt.executable != "dbt":
        data["dbt_executable"] = str(settings.dbt.executable)
    data["tasks"] = {
        task.id: spec
        for task in product.tasks
        if (spec := task_spec(plan, product, task, orchestrator, prefix))
    }
    return runtime.Product(**data)  # type: ignore[typeddict-item, no-any-return]


def whole_product_data(plan: Plan, product: ProductPlan) -> runtime.Product:
    """For a command that performs steps itself, with no generated files."""
    data = product_data(plan, product, ".", "local")
    data["steps"] = plan.steps.above(table.id for table in product.tables.values())
    return data


def alias_order(view: View, reader: ProductPlan) -> tuple[bool, str]:
    """Of two inputs with one alias, the first gets it. It matters only to a `ref()`."""
    return not (view.table.node and view in reader.reads), view.table.id


def input_spec(plan: Plan, reader: ProductPlan, view: View) -> runtime.Input:
    spec: runtime.Input = {"product": view.table.product}
    node = view.table.node
    if node and node.alias and view in reader.reads:
        names = {"schema": node.schema or "", "alias": node.alias, "relation_name": node.relation_name}
        alias = dialect_of(plan.project.settings.warehouse).place_of(names).name
        if alias != view.name:
            spec["alias"] = alias
    if view.port in plan.sources and view.name in plan.sources[view.port].tables:
        spec["is_source"] = True
    if uses := reader.input_uses.get(view.label):
        spec["uses"] = uses
    if reader.name in reader.inputs[view.port].port.spec.pii_products:
        spec["pii"] = sorted(view_pii(view, plan.pii))
        spec.update(without_empty(origins=classed_origins(view_pii(view, plan.pii_sources))))
    return spec


def task_order(product: ProductPlan) -> dict[str, list[str]]:
    tasks = (task for task in product.tasks if task.table or task.stage)
    return {task.id: list(task.after) for task in tasks if task.after}


def task_spec(
    plan: Plan, product: ProductPlan, task: Task, orchestrator: str, prefix: str
) -> runtime.TaskSpec | None:
    if task.stage:
        whole = (
            dbt_spec(task.stage)
            | reuse_spec(plan, product, task.stage)
            | without_empty(classes=dbt_classes(plan, task.stage), has_pii=bool(plan.pii))
            | {"parsed": {key: plan.conclusions.as_parsed(key) for key in task.stage.nodes}}
        )
        return with_shortcut_data(plan, product, whole)
    if task.table and task.checks:
        return runtime.AuditSpec(
            step="audit_table", table=task.table.name, rules=[rule_spec(check, task) for check in task.checks]
        )
    if task.table and (build := task.table.build):
        file, _, function = build.entrypoint.rpartition(":")
        spec = runtime.BuildSpec(
            step="build_table",
            table=task.table.name,
            file=posixpath.normpath(posixpath.join(product.spec.folder, file)),
            function=function,
            params=build.params,
            needs=[table.name for table in task.needs],
            columns=task.table.declared_columns,
        )
        columns = task.table.spec.file.columns if task.table.spec else ()
        spec.update(without_empty(types={column.name: column.type for column in columns if column.type}))
        spec.update(without_empty(templated_params=build.templated_params, attrs=task.settings.attrs))
        if task.settings.cache:
            fingerprint = build.fingerprint and posixpath.join(product.spec.folder, build.fingerprint)
            spec.update(without_empty(fingerprint=fingerprint, reads_outside=reads_outside(product, build)))
        if task.settings.runtime != "worker":  # whose working directory is the product's folder
            spec["file"] = file
            spec["folder"] = product.spec.folder
            spec["runtime"] = task.settings.runtime
            spec["container"] = container_options(task.table, orchestrator)
        return spec
    return access_spec(product, prefix) if task.step == "apply_access" else None


def without_empty(**entries: object) -> Any:
    return {key: value for key, value in entries.items() if value}


def rule_spec(check: Check, task: Task) -> runtime.RuleSpec:
    to = check.to and (check.to.label if isinstance(check.to, View) else check.to.name)
    spec: runtime.RuleSpec = {"name": check.name, "rule": check.rule.kind, "severity": check.severity}
    spec.update(without_empty(column=check.column or ", ".join(check.rule.own_columns()), to=to))
    spec.update(without_empty(**audit_statements(check, task.settings.warehouse, len(task.checks))))
    return spec


def dbt_spec(stage: DbtStage) -> runtime.DbtSpec:
    spec: runtime.DbtSpec = {
        "step": "build_dbt",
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
            same_tables=stage.same_tables,
            namesakes=stage.namesakes,
            dpb_schemas=stage.dpb_schemas,
            traced=stage.traced,
            assumed=stage.assumed,
            turn=stage.turn,
        )
    )
    return spec


def reuse_spec(plan: Plan, product: ProductPlan, stage: DbtStage) -> Any:
    links = {
        key: link.label if isinstance(link, View) else link.name for key, link in sorted(stage.links.items())
    }
    is_cached = any(table.settings.cache for table in stage.tables)
    spec = without_empty(links=links, reading_outside=is_cached and reading_outside(stage))
    if product.spec.settings.warehouse == "other":  # where dpb keeps no records
        return spec
    codes, dropped_types = StageCodes(plan.node_reader, product, stage).reuse()
    return spec | {"codes": codes} | without_empty(dropped_types=dropped_types)


def access_spec(product: ProductPlan, prefix: str = "") -> runtime.AccessSpec:
    spec: runtime.AccessSpec = {
        "step": "apply_access",
        "tables": sorted(product.tables),
        "ports": [port_spec(port, prefix) for port in product.ports.values()],
    }
    if product.spec.settings.keep != 1:
        spec["keep"] = product.spec.settings.keep
    spec.update(without_empty(row_changes=list(row_change_specs(product))))
    return spec


def row_change_specs(product: ProductPlan) -> Iterator[runtime.RowChangeSpec]:
    for check in product.checks:
        if isinstance(check.rule, RowChange):
            spec = runtime.RowChangeSpec(table=check.table.name, name=check.name, severity=check.severity)
            if check.rule.max_drop is not None:
                spec["max_drop"] = float(check.rule.max_drop)
            if check.rule.max_growth is not None:
                spec["max_growth"] = float(check.rule.max_growth)
            yield spec


def port_spec(port: Port, prefix: str) -> runtime.Port:
    spec: runtime.Port = {"name": prefix + port.name, "views": [view_spec(view) for view in port.views]}
    spec.update(
        without_empty(
            readers=port.readers,
            pii_readers=port.spec.pii_readers,
            masks=mask_specs(port),
            consumers=[name for name in port.consumers if name not in port.spec.pii_products],
            pii_consumers=[name for name in port.consumers if name in port.spec.pii_products],
            consumer_roles=port.consumer_roles,
            unmasked_roles=port.unmasked_roles,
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
    if file := view.table.spec and view.table.spec.file:
        described = {folded(column.name): column.description for column in file.columns if column.description}
        spec.update(without_empty(description=file.description, column_descriptions=described))
    if view.conditions:
        spec["rows"] = view.conditions
    if view.columns:
        spec["columns"] = [
            {"name": column} if name == column else {"name": column, "as": name}
            for name, column in view.columns.items()
        ]
    return spec

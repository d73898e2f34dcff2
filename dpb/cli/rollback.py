"""`dpb rollback`."""

import uuid
from datetime import UTC, datetime
from typing import Any

from dpb.cli.connections import connection_url, dbt_schema, warehouse_kind, warehouse_of
from dpb.cli.records import named_products
from dpb.cli.workspace import Workspace
from dpb.emit.product_data import whole_product_data
from dpb.errors import failure
from dpb.plan.model import Plan, ProductPlan
from dpb.runtime.history.recording import record
from dpb.runtime.options import Options
from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.publishing.publisher import request_for, roll_back
from dpb.runtime.publishing.request import Mode
from dpb.runtime.reporting import TaskError, counted, listed
from dpb.runtime.run import Deployment, Run
from dpb.runtime.task_report import Ending, TaskReport
from dpb.runtime.warehouses.base import named_errors


def roll_back_product(workspace: Workspace, name: str, generation: int | None) -> dict[str, Any]:
    [spec] = named_products(workspace, [name])
    workspace.override(warehouse=warehouse_kind(workspace, [connection_url(workspace, spec.settings)]))
    plan = workspace.plan()
    product = plan.products[name]
    if not product.ports:
        raise failure(f"{name} has no port, so there is nothing to roll back")

    report = TaskReport()
    run = rollback_run(workspace, plan, product, Options(rollback=generation or True))._replace(report=report)
    request = request_for(run, Mode.ROLLBACK)
    try:
        with named_errors(run.connection, "the rollback"), run.warehouse.whole_run(request.home):
            roll_back(run, request)
    except TaskError as error:
        raise failure(str(error)) from None
    record(run, report)

    assert report.ending
    consumers = sorted({consumer for port in product.ports.values() for consumer in port.consumers})
    return rollback_facts(run, report.ending, consumers)


def rollback_run(workspace: Workspace, plan: Plan, product: ProductPlan, options: Options) -> Run:
    warehouse = warehouse_of(workspace, product.spec.settings)
    if not warehouse:
        raise failure(f"{product.name} has not been published, so there is nothing to roll back")
    if workspace.dbt:
        warehouse.dbt_folder = workspace.dbt.folder
    data = whole_product_data(plan, product)
    if schema := dbt_schema(workspace, product):  # so that a developer's target cannot roll production back
        data["dbt_schema"] = schema
    deployment = Deployment(data, str(plan.project.root / f"{product.name}.py"))
    now = datetime.now(UTC)
    run_id = f"rollback__{now:%FT%TZ}_{uuid.uuid4().hex[:6]}"
    return Run(deployment, run_id, "apply_access", now, options, warehouse, LocalLog(product.name), now)


def rollback_facts(run: Run, ending: Ending, consumers: list[str]) -> dict[str, Any]:
    return {
        "product": run.product["name"],
        "run_id": run.id,
        "outcome": ending.outcome,
        "generation": ending.generation,
        "rows": ending.row_counts,
        "change": ending.row_changes,
        "consumers": consumers,
    }


def rollback_text(facts: dict[str, Any]) -> list[str]:
    lines = [f"{facts['product']}: rolled back to generation {facts['generation']}"]
    for view, rows in facts["rows"].items():
        lines.append(f"  {view}: {'live, and left as it is' if rows is None else counted(rows, 'row')}")
    lines.append("The next run publishes afresh: mend the cause first, or pause the schedule.")
    if facts["consumers"]:
        lines.append(f"No consumer was started. Run these again: {listed(facts['consumers'])}")
    return lines

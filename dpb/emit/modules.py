"""What every generated module holds, whatever runs it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from dpb.emit.bundle import bundle
from dpb.emit.product_data import product_data
from dpb.emit.python_text import Block, triple_quoted
from dpb.emit.shipped import header
from dpb.emit.sql import audit_statements, own_statement
from dpb.plan.model import Plan, ProductPlan, Task
from dpb.spec.settings import Settings


class RuntimeName(NamedTuple):
    module: str  # in dpb/runtime/
    name: str


WAREHOUSES = {
    "duckdb": RuntimeName("in_duckdb", "DuckDB"),
    "postgres": RuntimeName("in_postgres", "Postgres"),
}


def step_code(task: Task, orchestrator: str) -> RuntimeName:
    runtime = task.settings.runtime if task.step == "build_table" else "worker"
    if runtime == "worker" and task.step == "build_table" and task.settings.warehouse in WAREHOUSES:
        return RuntimeName(f"load_{task.settings.warehouse}", f"step_build_in_{task.settings.warehouse}")
    if runtime == "worker":
        return RuntimeName(task.step, f"step_{task.step}")
    if orchestrator == "airflow":
        return RuntimeName(f"{runtime}_operator", f"{runtime.title()}StepOperator")
    return RuntimeName(f"{runtime}_client", f"step_build_in_{runtime}")


def tries(settings: Settings) -> dict[str, object]:
    return {
        "retries": settings.retries,
        "retry_delay": settings.retries and settings.retry_delay,
        "timeout": settings.timeout,
    }


def module_values(
    plan: Plan, product: ProductPlan, root: str, orchestrator: str, modules: Iterable[str]
) -> dict[str, Any]:
    """`root` is the repo, from the folder of the file. `modules` are the orchestrator's own."""
    driver = WAREHOUSES.get(plan.project.settings.warehouse)
    steps = sorted({step_code(task, orchestrator).module for task in product.tasks} - {"publish_outputs"})
    return {
        "header": header("#", product.spec.folder),
        "docstring": triple_quoted(summary(product)),
        "data": product_data(plan, product, root, orchestrator),
        "sql": {name: Block(sql) for name, sql in statements(plan, product).items()} if driver else {},
        "warehouse": driver.name if driver else None,
        "runtime": bundle((*modules, *steps, *([driver.module] if driver else []))),
    }


def summary(product: ProductPlan) -> str:
    file = product.spec.file
    facts = {"Owner": file.owner, "Reads": ", ".join(product.inputs), "Publishes": ", ".join(product.ports)}
    paragraphs = [f"The data product {product.name}.", (file.description or "").strip()]
    paragraphs.append("\n".join(f"- {label}: {fact}" for label, fact in facts.items() if fact))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def statements(plan: Plan, product: ProductPlan) -> dict[str, str]:
    dialect = plan.project.settings.warehouse
    sql = {
        f"{check.table.name}: {check.name}: {part}": text
        for task in product.tasks
        for check in task.checks
        for part, text in audit_statements(check, dialect, len(task.checks)).items()
    }
    macros = {"create_schema": f"{dialect}_create_schema", "open_records": "", "record_builds": ""}
    if product.checked_by:
        macros["record_checks"] = ""
    if product.ports:
        macros |= {"unpassed_builds": "", "record_publisher": "", "publish": f"{dialect}_publish"}
    return sql | {name: own_statement(macro or name) for name, macro in macros.items()}

"""What every generated module holds, whatever runs it."""

from collections.abc import Iterable
from typing import Any

from dpb.emit.addons import RuntimeName, addons_of
from dpb.emit.bundle import bundle
from dpb.emit.product_data import product_data
from dpb.emit.python_text import Block, Call, Code, triple_quoted
from dpb.emit.shipped import header
from dpb.emit.sql import audit_statements, own_statement
from dpb.plan.model import Plan, ProductPlan, Task
from dpb.plan.run_settings import BUILT_IN_RUNTIMES, runtime_operator
from dpb.spec.settings import Settings

FOR_INSTANCE = ", for the instance "
STATEMENTS_BY_DIALECT = ("create_schema", "signature", "labels", "publish")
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
        module = f"{runtime}_operator" if runtime in BUILT_IN_RUNTIMES else "container_operator"
        return RuntimeName(module, runtime_operator(runtime))
    return RuntimeName(f"{runtime}_client", f"step_build_in_{runtime}")


def tries(settings: Settings) -> dict[str, object]:
    return {
        "retries": settings.retries,
        "retry_delay": settings.retries and settings.retry_delay,
        "timeout": settings.timeout,
    }


def module_values(
    plan: Plan, products: list[ProductPlan], root: str, orchestrator: str, modules: Iterable[str]
) -> dict[str, Any]:
    """The file is of the last product. `root` is the repo, from its folder."""
    *inside, product = products
    driver, instance = WAREHOUSES.get(plan.project.settings.warehouse), plan.project.instance.name
    needed = {step_code(task, orchestrator).module for one in products for task in one.tasks}
    needed.discard("publish_outputs")  # its step is in run.py, which every file has
    needed |= {addon.module for one in products for addon in addons_of(plan, one).values()}
    sql = audit_sql(plan, product)
    for one in products if driver else ():
        sql |= own_statements(plan, one)
    return {
        "header": header("#", product.spec.folder + (f"{FOR_INSTANCE}{instance}" if instance else "")),
        "docstring": triple_quoted(summary(product)),
        "product": product.name,
        "instance": instance,
        "data": product_data(plan, product, root, orchestrator),
        "inside": {one.name: product_data(plan, one, root, orchestrator) for one in inside},
        "sql": sql,
        "inside_sql": {one.name: audit_sql(plan, one) for one in inside},
        "deployment": deployment(plan, product, "PRODUCT", "SQL"),
        "runtime": bundle((*modules, *sorted(needed), *([driver.module] if driver else []))),
    }


def deployment(plan: Plan, product: ProductPlan, data: str, sql: str) -> Call:
    driver = WAREHOUSES.get(plan.project.settings.warehouse)
    arguments = [Code(data), Code(sql), driver and Code(driver.name), Code("__file__")]
    addons = {field: Code(addon.name) for field, addon in addons_of(plan, product).items()}
    return Call("Deployment", (*arguments, *([Call("Addons", keywords=addons)] if addons else [])))


def summary(product: ProductPlan) -> str:
    file = product.spec.file
    facts = {"Owner": file.owner, "Reads": ", ".join(product.inputs), "Publishes": ", ".join(product.ports)}
    paragraphs = [f"The data product {product.name}.", (file.description or "").strip()]
    paragraphs.append("\n".join(f"- {label}: {fact}" for label, fact in facts.items() if fact))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def audit_sql(plan: Plan, product: ProductPlan) -> dict[str, Block]:
    return {
        f"{check.table.name}: {check.name}: {part}": Block(text)
        for task in product.tasks
        for check in task.checks
        for part, text in audit_statements(check, plan.project.settings.warehouse, len(task.checks)).items()
    }


def own_statements(plan: Plan, product: ProductPlan) -> dict[str, Block]:
    dialect, addons = plan.project.settings.warehouse, addons_of(plan, product)
    names = ["create_schema", "open_records", "read_builds", "record_builds"]
    if product.checked_by:
        names.append("record_checks")
    if "python_cache" in addons or any(task.stage for task in product.tasks):
        names.append("signature")
    if "claim_tables" in addons:
        names.append("labels")
    if product.ports:
        names += ["unpassed_builds", "record_publisher", "publish"]
    macros = {name: f"{dialect}_{name}" if name in STATEMENTS_BY_DIALECT else name for name in names}
    return {name: Block(own_statement(macro)) for name, macro in macros.items()}

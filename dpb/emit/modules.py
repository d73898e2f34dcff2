"""What every generated module holds, whatever runs it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from dpb.emit.bundle import bundle
from dpb.emit.product_data import product_data
from dpb.emit.python_text import Block, triple_quoted
from dpb.emit.shipped import header
from dpb.emit.sql import for_runtime, macros, own_statement, rule_arguments
from dpb.plan.model import Plan, ProductPlan


class Driver(NamedTuple):
    module: str  # in dpb/runtime/
    name: str


WAREHOUSES = {"duckdb": Driver("in_duckdb", "DuckDB")}


def module_values(plan: Plan, product: ProductPlan, root: str, orchestrator: Iterable[str]) -> dict[str, Any]:
    """`root` is the repo, from the folder of the file. `orchestrator` names its runtime modules."""
    driver = WAREHOUSES.get(plan.project.settings.warehouse)
    steps = sorted({task.step for task in product.tasks} - {"publish_outputs"})
    return {
        "header": header("#", product.spec.folder),
        "docstring": triple_quoted(summary(product)),
        "data": product_data(plan, product, root),
        "sql": {name: Block(sql) for name, sql in statements(plan, product).items()} if driver else {},
        "warehouse": driver.name if driver else None,
        "runtime": bundle((*orchestrator, *steps, *([driver.module] if driver else []))),
    }


def summary(product: ProductPlan) -> str:
    file = product.spec.file
    facts = {"Owner": file.owner, "Reads": ", ".join(product.inputs), "Publishes": ", ".join(product.ports)}
    paragraphs = [f"The data product {product.name}.", (file.description or "").strip()]
    paragraphs.append("\n".join(f"- {label}: {fact}" for label, fact in facts.items() if fact))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def statements(plan: Plan, product: ProductPlan) -> dict[str, str]:
    dialect, sql = plan.project.settings.warehouse, {}
    for task in product.tasks:
        for check in task.checks:
            count = macros()["count_breaking_rows"](check.rule.kind, rule_arguments(check, dialect))
            sql[f"{check.table.name}: {check.name}"] = for_runtime(count)
    steps = {task.step for task in product.tasks}
    needed = {
        "create_schema": "build_table" in steps,
        "open_records": True,
        "record_builds": True,
        "record_checks": bool(product.passed_by),
    }
    sql |= {name: own_statement(name) for name, is_needed in needed.items() if is_needed}
    if product.ports:
        sql["publish"] = own_statement(f"{dialect}_publish")
    return sql

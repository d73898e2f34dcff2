"""`_dpb/`: the part of the runtime that a repo uses, as it lies beside the generated files."""

from collections.abc import Collection, Iterable
from pathlib import Path

from dpb.emit.git_attributes import ATTRIBUTES_FILE, attributes_text
from dpb.emit.runtime_imports import RUNTIME, RuntimeModules
from dpb.emit.shipped import header
from dpb.plan.caching import cached_tables
from dpb.plan.model import Plan
from dpb.runtime.shared_sql import mask_files, proof_files, sql_folder
from dpb.runtime.warehouses import WAREHOUSES, dialect_of

RUNTIME_FOLDER = "_dpb"
ORIGIN = "its runtime"
# Airflow reads a pattern as a glob or as a regular expression, by a setting. This one works as both.
EVERY_MODULE = "[a-z_]*.py"


def runtime_files(plan: Plan, output: Path, generated: Iterable[str]) -> dict[Path, str]:
    """What the `generated` modules need."""
    parts = used_parts(plan)
    warehouses = parts.intersection(WAREHOUSES)
    texts = {
        ".airflowignore": f"{header('#', ORIGIN)}\n{EVERY_MODULE}\n",
        ".gitignore": f"{header('#', ORIGIN)}\n__pycache__/\n",
        ATTRIBUTES_FILE: attributes_text(["*"]),
        **module_texts(RuntimeModules().reached_from(generated, parts)),
        **sql_texts(warehouses or WAREHOUSES),  # under `warehouse: other`, dbt may have any adapter
    }
    return {output / RUNTIME_FOLDER / name: text for name, text in texts.items()}


def runtime_contents() -> dict[str, bytes]:
    """The whole runtime, by the names in that folder."""
    texts = module_texts(sorted(RuntimeModules().paths)) | sql_texts(WAREHOUSES)
    return {name: text.encode() for name, text in texts.items()}


def used_parts(plan: Plan) -> set[str]:
    parts: set[str] = set()
    for product in plan.products.values():
        warehouse = product.spec.settings.warehouse
        parts.add(warehouse)
        if not dialect_of(warehouse).has_transactions:
            parts.add("stepwise")
        if cached_tables(product):
            parts.add("cache")
        for task in product.tasks:
            parts.add(task.step)
            if task.step == "build_table" and plan.project.settings.orchestrator != "airflow":
                parts.add(task.settings.runtime)  # on Airflow, a DAG loads the runtime's operator
    return parts


def module_texts(paths: Iterable[str]) -> dict[str, str]:
    return {path: f"{header('#', ORIGIN)}\n{(RUNTIME / path).read_text('utf-8')}" for path in paths}


def sql_texts(warehouses: Collection[str]) -> dict[str, str]:
    sql = sql_folder()
    return {
        f"sql/{path.relative_to(sql).as_posix()}": f"{header('--', ORIGIN)}\n{path.read_text('utf-8')}"
        for path in [*mask_files(), *proof_files()]
        if path.parent == sql or path.parent.name in warehouses
    }

"""All the files of a plan, and the places in which dpb's earlier files may lie."""

import os
from collections.abc import Callable
from pathlib import Path

from dpb.dbt.project import DbtProject
from dpb.emit.dbt_files import dbt_files
from dpb.emit.for_airflow import airflow_module
from dpb.emit.for_dagster import dagster_module
from dpb.emit.for_local import local_module
from dpb.emit.writer import Changes, changes
from dpb.plan.model import Plan, ProductPlan

ORCHESTRATORS: dict[str, Callable[[Plan, ProductPlan, str], str]] = {
    "airflow": airflow_module,
    "dagster": dagster_module,
    "local": local_module,
}


def pending_changes(plan: Plan, dbt: DbtProject | None, output: Path | None) -> Changes:
    """What it takes to bring the files up to date. With no `output`, only those in the dbt project."""
    files, earlier = dict[Path, str](), list[Path]()
    if dbt:
        files |= dbt_files(plan, dbt)
        for kind in ("model-paths", "test-paths", "macro-paths"):
            earlier += (dbt.folder / dbt.generated_folder(kind)).rglob("*.*") if dbt.paths[kind] else ()
    if output:
        module = ORCHESTRATORS[plan.project.settings.orchestrator]
        root = os.path.relpath(plan.project.root, output.resolve())
        files |= {
            output / f"{name}.py": module(plan, product, root) for name, product in plan.products.items()
        }
        earlier += output.glob("*.py")
    return changes(plan.project.root, files, earlier)

"""All the files of a plan, and the places in which dpb's earlier files may lie."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from dpb.dbt.project import DbtProject
from dpb.emit.airflow_ignore import ignore_files
from dpb.emit.dbt_files import dbt_files
from dpb.emit.editor_schemas import kept_schemas
from dpb.emit.findings import Findings
from dpb.emit.for_airflow import airflow_module
from dpb.emit.for_dagster import dagster_module
from dpb.emit.for_local import local_module
from dpb.emit.for_prefect import prefect_module
from dpb.emit.git_attributes import ATTRIBUTES_FILE, attributes_files
from dpb.emit.modules import FOR_INSTANCE
from dpb.emit.python_text import python
from dpb.emit.runtime_files import RUNTIME_FOLDER, runtime_files
from dpb.emit.writer import Changes, changes, is_ours
from dpb.errors import Position, Problems
from dpb.plan.model import Plan, ProductPlan

DAG_ID = re.compile(r'^ +dag_id=(".*"),$', re.MULTILINE)
ORCHESTRATORS: dict[str, Callable[[Plan, ProductPlan, Findings], str]] = {
    "airflow": airflow_module,
    "dagster": dagster_module,
    "prefect": prefect_module,
    "local": local_module,
}


def pending_changes(plan: Plan, dbt: DbtProject | None, output: Path | None) -> Changes:
    """What it takes to bring the files up to date. With no `output`, only those in the dbt project."""
    files: dict[Path, str] = {}
    earlier: list[Path] = []
    if dbt:
        kinds = (kind for kind in ("model-paths", "test-paths", "macro-paths") if dbt.paths[kind])
        folders = [dbt.folder / dbt.generated_folder(kind) for kind in kinds]
        files |= dbt_files(plan, dbt)
        files |= attributes_files(folders, files)
        earlier += (path for folder in folders for path in folder.rglob("*.*"))
    if output:
        folder = output
        output = output / (plan.project.instance.name or "")
        module = ORCHESTRATORS[plan.project.settings.orchestrator]
        findings = Findings(plan, dbt, os.path.relpath(plan.project.root, output.resolve()))
        modules = {
            output / f"{name}.py": module(plan, product, findings) for name, product in plan.products.items()
        }
        files |= modules
        if modules:
            files |= runtime_files(plan, output, modules.values()) | findings.files(output)
        if not plan.project.root.is_relative_to(output.resolve()):
            files |= attributes_files([output], files)
        files |= kept_schemas(plan.project.root)
        earlier += [*output.glob("*.py"), output / ATTRIBUTES_FILE]
        earlier += (output / RUNTIME_FOLDER).rglob("*")
        earlier += files_of_others(plan, folder, output)
        if plan.project.settings.orchestrator == "airflow" and output.resolve().is_relative_to(
            plan.project.root
        ):
            ignored = ignore_files(plan.project, dbt, folder)
            pending = changes(plan.project.root, files | ignored.files, earlier + ignored.earlier)
            return pending._replace(warnings=ignored.warnings)
    return changes(plan.project.root, files, earlier)


def files_of_others(plan: Plan, folder: Path, ours: Path) -> list[Path]:
    """Returns those of instances that are gone. Raises if one that is left has a DAG id of ours."""
    project = plan.project
    gone = []
    problems = Problems()
    is_airflow = project.settings.orchestrator == "airflow"
    dag_ids = {python(project.instance.prefix + name) for name in plan.products}
    for path in [*folder.glob("*.py"), *folder.glob("*/*.py")]:
        text = path.read_text("utf-8", "replace") if path.parent != ours and is_ours(path) else ""
        is_of_instance = f"{FOR_INSTANCE}{path.parent.name}. " in text.partition("\n")[0]
        if is_of_instance and path.parent.name not in project.instances:
            gone += [path, path.with_name(ATTRIBUTES_FILE), *path.with_name(RUNTIME_FOLDER).rglob("*")]
        elif is_airflow and (found := DAG_ID.search(text)) and found[1] in dag_ids:
            problems.error(
                Position(os.path.relpath(path, project.root)),
                f"this file has the DAG id {found[1]}, which {project.instance.name or 'the top level'} "
                "would have too; give one a prefix or an output_dir of its own, or remove this file",
            )
    problems.stop_on_errors()
    return gone

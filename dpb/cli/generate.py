"""`dpb generate`."""

import os
from pathlib import Path

import click

from dpb.cli.git_checks import check_what_git_carries
from dpb.cli.workspace import Workspace, progress
from dpb.emit.generation import pending_changes
from dpb.emit.git_attributes import ATTRIBUTES_FILE
from dpb.emit.runtime_files import RUNTIME_FOLDER
from dpb.emit.writer import apply
from dpb.runtime.reporting import counted


def generate_files(
    workspace: Workspace, check: bool, strict: bool, output: Path | None, orchestrator: str | None
) -> int:
    if orchestrator:
        workspace.override(orchestrator=orchestrator)
    plan = workspace.with_variants(workspace.plan())
    root = workspace.project.root
    if workspace.dbt:
        check_what_git_carries(workspace.dbt, plan.manifest, workspace.problems)
    workspace.show_warnings()
    pending = pending_changes(
        plan, workspace.dbt, output.absolute() if output else root / plan.project.settings.output_dir
    )
    for warning in pending.warnings:
        progress(str(warning))
    if not check:
        apply(pending)

    verbs = ("out of date:", "left over:") if check else ("wrote", "removed")
    written = {shown_name(path, root) for path in pending.write}
    removed = {shown_name(path, root) for path in pending.remove} - written
    for verb, names in zip(verbs, (written, removed), strict=True):
        for name in sorted(names, key=lambda name: (name.endswith(("/", ATTRIBUTES_FILE)), name)):
            click.echo(f"{verb} {name}")
    if check and (pending.write or pending.remove):
        progress("the generated files are not up to date; run dpb generate")
        return 1
    warnings = [one for one in (*workspace.problems.found, *pending.warnings) if one.level == "warning"]
    if strict and warnings:
        progress(f"--strict allows no warning, and found {len(warnings)}")
        return 1
    click.echo(
        f"{counted(len(plan.products), 'product')}; {counted(pending.unchanged, 'file')} already up to date"
    )
    return 0


def shown_name(path: Path, root: Path) -> str:
    """The runtime's many files are one line."""
    before, runtime, _ = os.path.relpath(path, root).partition(f"/{RUNTIME_FOLDER}/")
    return before + runtime

"""`dpb validate`."""

import json
from collections.abc import Callable

import click

from dpb.cli.workspace import Workspace, progress
from dpb.emit.generation import pending_changes
from dpb.errors import DpbError
from dpb.runtime.reporting import counted


def validate_project(open_workspace: Callable[[], Workspace], strict: bool, as_json: bool) -> int:
    try:
        workspace = open_workspace()
        plan = workspace.plan()
        pending_changes(plan, workspace.dbt, plan.project.root / plan.project.settings.output_dir)
        problems, summary = sorted(workspace.problems.found), counted(len(plan.products), "product") + ", "
    except DpbError as error:
        problems, summary = error.problems, ""
    errors, warnings = (sum(problem.level == level for problem in problems) for level in ("error", "warning"))
    is_valid = not errors and not (strict and warnings)

    if as_json:
        found = [{**one.at._asdict(), "level": one.level, "message": one.message} for one in problems]
        click.echo(json.dumps({"valid": is_valid, "problems": found}, indent=2, ensure_ascii=False))
    else:
        for problem in problems:
            progress(str(problem))
        click.echo(f"{summary}{counted(errors, 'error')}, {counted(warnings, 'warning')}", err=not is_valid)
    return 0 if is_valid else 1

"""`dpb validate`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click

from dpb.cli.options import show
from dpb.cli.pii import remind_of_suggestions
from dpb.cli.workspace import Workspace, progress
from dpb.emit.generation import pending_changes
from dpb.emit.writer import is_ours
from dpb.errors import DpbError
from dpb.runtime.reporting import counted
from dpb.spec.project import Project


def validate_project(open_workspace: Callable[[], Workspace], strict: bool, as_json: bool) -> int:
    summary = []
    try:
        workspace = open_workspace()
        plan = workspace.plan()
        pending_changes(plan, workspace.dbt, output_to_check(workspace.project))
        problems = sorted(workspace.problems.found)
        summary.append(counted(len(plan.products), "product"))
        remind_of_suggestions(plan, workspace.cache)
    except DpbError as error:
        problems = error.problems
    levels = Counter(problem.level for problem in problems)
    summary += [counted(levels["error"], "error"), counted(levels["warning"], "warning")]
    is_valid = not levels["error"] and not (strict and levels["warning"])

    if as_json:
        found = [
            {**problem.at._asdict(), "level": problem.level, "message": problem.message}
            for problem in problems
        ]
        show({"valid": is_valid, "problems": found}, as_text=None)
    else:
        for problem in problems:
            progress(str(problem))
        click.echo(", ".join(summary), err=not is_valid)
    return 0 if is_valid else 1


def output_to_check(project: Project) -> Path | None:
    """None for a top level that is never generated, since its instances are: it has no DAGs to clash."""
    folder = project.root / project.settings.output_dir
    is_top_level = project.instances and not project.instance.name
    if is_top_level and not any(map(is_ours, folder.glob("*.py"))):
        return None
    return folder

"""A new generation's row counts against the last one's: the rule `row_change`, and views that empty."""

from collections.abc import Mapping
from dataclasses import replace

from ..product import RowChangeSpec
from ..records.tables import Generation, PublishedView
from ..reporting import TaskError, counted
from ..run import Run
from ..run_records import BrokenCheck, Outcome
from ..task_report import Ending
from ..warehouses.base import Session
from ..warehouses.copy import Copy
from .observe import Observation
from .request import Mode, Request

ADVICE = "If the change is right, run again with accept_row_change (--accept-row-change)."


def check_row_changes(
    session: Session, run: Run, request: Request, seen: Observation, copies: Mapping[str, Copy]
) -> dict[str, int]:
    """Raises if a rule is broken. Returns the count of each table with a rule, for the next publish."""
    counts = {}
    for table in {rule["table"] for rule in request.row_changes}:
        rows = copies[table].rows if table in copies else None
        if rows is None:
            rows = session.value(f"select count(*) from {session.dialect.relation(seen.builds[table].place)}")
        counts[table] = rows

    failures = []
    for rule in request.row_changes:
        before = last_count(rule["table"], seen.current)
        after = counts[rule["table"]]
        if not before or not (breach := breach_of(rule, before, after)):
            continue
        if run.options.accept_row_change:
            run.log.info(f"accepted: {breach}")
            continue
        check = BrokenCheck(
            f"{rule['table']}.{rule['name']}", rule["name"], rule["severity"], abs(after - before)
        )
        run.report_broken(check, breach)
        if rule["severity"] == "error":
            failures.append(breach)
    if failures:
        raise TaskError("\n".join([*failures, ADVICE]))
    return counts


def last_count(table: str, generation: Generation | None) -> int | None:
    if not generation:
        return None
    return generation.copies[table].rows if table in generation.copies else generation.table_rows.get(table)


def breach_of(rule: RowChangeSpec, before: int, after: int) -> str | None:
    if after < before:
        limit = rule.get("max_drop")
        option = "max_drop"
    else:
        limit = rule.get("max_growth")
        option = "max_growth"
    if limit is None or abs(after - before) * 100 <= limit * before:
        return None
    return (
        f"{rule['name']} (row_change on {rule['table']}) is broken: {counted(before, 'row')} "
        f"became {after:,} ({(after - before) / before:+.1%}), and {option} is {limit:g}%"
    )


def view_counts(generation: Generation | None) -> dict[str, int | None]:
    return {str(view.place): view.row_count for view in generation.views} if generation else {}


def emptied(view: PublishedView, request: Request, before: Generation | None) -> list[str]:
    """The warning, if the view has lost all its rows, and no rule says how far its table may drop."""
    has_rule = any(rule["table"] == view.table_name and "max_drop" in rule for rule in request.row_changes)
    if view.row_count == 0 and not has_rule and (rows := view_counts(before).get(str(view.place))):
        return [f"{view.place} had {counted(rows, 'row')}, and now has none"]
    return []


def with_emptied_views(request: Request, before: Generation | None, after: Generation) -> Generation:
    views = [replace(view, warnings=view.warnings + emptied(view, request, before)) for view in after.views]
    return replace(after, views=views)


def report_ending(run: Run, request: Request, before: Generation | None, after: Generation) -> None:
    for view in after.views:
        for warning in emptied(view, request, before):
            run.warn(warning)
    if run.report:
        run.report.ending = ending_of(request, before, after)


def ending_of(request: Request, before: Generation | None, after: Generation) -> Ending:
    outcome = Outcome.PUBLISHED if after.run_id == request.run_id else Outcome.KEPT
    if request.mode == Mode.ROLLBACK:
        outcome = Outcome.ROLLED_BACK
    earlier = view_counts(before)
    counts = view_counts(after)
    changes = {
        view: rows - old
        for view, rows in counts.items()
        if rows is not None and (old := earlier.get(view)) is not None
    }
    return Ending(outcome, after.number, counts, changes)

"""Adding a task's report to `_dpb_runs`, and telling `notify` when that ends the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..findings import with_findings
from ..records.opening import open_records
from ..records.tables import Records, now
from ..reporting import TaskError, first_line
from ..run import Run
from ..run_records import Outcome, RunRecord
from ..task_report import Ending, TaskReport
from .notify import notify

RUNS_KEPT = 200


@contextmanager
def reporting_to_history(run: Run) -> Iterator[Run]:
    """Yields the run with a report for its step to fill, and records that however the step ends."""
    report = TaskReport()
    try:
        yield run._replace(report=report)
    except BaseException:  # a time-out too
        report.failures.insert(0, f"{run.task} failed")
        record(run, report)
        raise
    record(run, report)


def report_failure(spec: object, run: Run) -> None:
    """For a task that could not report its own: it was killed, or never started."""
    try:
        run = run._replace(deployment=with_findings(run.deployment))
    except TaskError:  # so the records cannot be opened, but `notify` can still be told
        run = run._replace(connection=None)
    record(run, TaskReport(failures=[f"{run.task or 'the run'} did not finish"]))


def record(run: Run, report: TaskReport) -> None:
    """A history that cannot be written fails no task, and holds back no alert."""
    if run.options.is_partial or report.is_empty:
        return
    entry = with_report(new_entry(run), run, report)
    is_news = bool(entry.failures or entry.warnings) and not (report.failures and run.will_retry)
    # A rollback that is refused changes nothing, not even the history.
    if run.connection and not (run.options.rollback and report.failures):
        try:
            with run.warehouse.read_session() as session, session.transaction():
                entry, is_news = store(open_records(session, run), run, report)
        except (TaskError, OSError, run.warehouse.error) as error:
            if not report.failures:  # the task's own failure says more
                run.log.warning(f"this run could not be added to the history: {first_line(error)}")
    if is_news:
        notify(run, entry)


def new_entry(run: Run) -> RunRecord:
    return RunRecord(run.id, run.started or now(), now())


def with_report(entry: RunRecord, run: Run, report: TaskReport) -> RunRecord:
    def by_task(earlier: dict[str, list[str]], texts: list[str]) -> dict[str, list[str]]:
        return {task: found for task, found in (earlier | {run.task: texts}).items() if found}

    entry = replace(entry, ended_at=now(), warnings=by_task(entry.warnings, report.warnings))
    if report.ending:
        return with_ending(entry, report.ending)
    if report.failures and not run.will_retry:
        return replace(entry, outcome=Outcome.FAILED, failures=by_task(entry.failures, report.failures))
    return entry


def with_ending(entry: RunRecord, ending: Ending) -> RunRecord:
    """The tasks that had failed have since been cleared, and have passed."""
    return replace(
        entry,
        outcome=ending.outcome,
        generation=ending.generation,
        row_counts=ending.row_counts,
        row_changes=ending.row_changes,
        failures={},
    )


def store(records: Records, run: Run, report: TaskReport) -> tuple[RunRecord, bool]:
    """Returns the run's entry, and whether `notify` has yet to hear of it. Tasks take turns at this."""
    records.session.take_turn(records.home)
    [entry, *_] = [*records.runs.read(run_id=run.id), new_entry(run)]
    entry = with_report(entry, run, report)
    is_news = False
    if entry.outcome and (entry.failures or entry.warnings) and entry.outcome not in entry.notified_of:
        is_news = True
        entry = replace(entry, notified_of=[*entry.notified_of, entry.outcome])
    records.runs.replace([entry], run_id=run.id)

    if not run.options.builds_nothing:
        checks = [*report.broken_checks, *records.broken_checks.read(check_id=report.kept_checks)]
        by_id = {check.check_id: replace(check, task=run.task, run_id=run.id) for check in checks}
        records.broken_checks.replace(by_id.values(), task=run.task)
    if entry.outcome:
        forget_old_runs(records)
    return entry, is_news


def forget_old_runs(records: Records) -> None:
    runs = records.runs.relation
    newest = f"select ended_at from {runs} where outcome is not null order by 1 desc"
    oldest_kept = f"{newest} {records.session.dialect.row_after(RUNS_KEPT - 1)}"
    if old := records.session.rows(f"select run_id from {runs} where ended_at < ({oldest_kept})"):
        records.runs.delete(run_id=[run_id for (run_id,) in old])

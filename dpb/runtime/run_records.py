"""The rows of `_dpb_runs` and `_dpb_broken_checks`. They hold names, counts and SQL, and never a value."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from .reporting import counted


class Outcome(StrEnum):
    PUBLISHED = "published"
    FAILED = "failed"
    KEPT = "kept"  # the cache found nothing new
    ROLLED_BACK = "rolled_back"


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    started_at: datetime
    ended_at: datetime
    outcome: Outcome | None = None  # until the run has one
    generation: int | None = None
    row_counts: dict[str, int | None] = field(default_factory=dict)  # by `port.view`; a live view has none
    row_changes: dict[str, int] = field(default_factory=dict)  # since the generation before
    failures: dict[str, list[str]] = field(default_factory=dict)  # by task
    warnings: dict[str, list[str]] = field(default_factory=dict)
    notified_of: list[str] = field(default_factory=list)  # outcomes: a cleared run can have a second


@dataclass(frozen=True)
class BrokenCheck:
    """A test or rule that its task found broken, the last time that the task ran."""

    check_id: str  # of a dbt test; or else `table.rule`
    name: str
    severity: str
    breaking_rows: int | None  # None if it could not run
    sql: str | None = None  # of a dbt test, with its secrets hidden
    relations: dict[str, str] = field(default_factory=dict)  # each node or table read -> its name in SQL
    task: str = ""
    run_id: str = ""

    def __str__(self) -> str:
        if self.breaking_rows is None:
            return f"{self.name} could not run"
        return f"{self.name} is broken by {counted(self.breaking_rows, 'row')}"

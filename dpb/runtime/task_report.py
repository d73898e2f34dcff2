"""What one try of a task has to say for its run's history."""

from dataclasses import dataclass, field

from .run_records import BrokenCheck, Outcome


@dataclass(frozen=True)
class Ending:
    """How a run that did not fail has left the ports."""

    outcome: Outcome
    generation: int | None = None
    row_counts: dict[str, int | None] = field(default_factory=dict)
    row_changes: dict[str, int] = field(default_factory=dict)


@dataclass
class TaskReport:
    """Names and counts only. An error's own text may quote a value, so none goes in."""

    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    broken_checks: list[BrokenCheck] = field(default_factory=list)
    kept_checks: list[str] = field(default_factory=list)  # ids of those that were kept, and still warn
    ending: Ending | None = None

    @property
    def is_empty(self) -> bool:
        return self == TaskReport()

"""The setting `notify`: the user's function, called when a run fails or warns."""

from collections.abc import Mapping

from ..processes import failing_after
from ..reporting import TaskError
from ..run import Run
from ..run_records import Outcome, RunRecord
from ..user_code import user_function

PATIENCE_SECONDS = 60


def notify(run: Run, entry: RunRecord) -> None:
    if "notify" not in run.product:
        return
    event = {
        "product": run.product["name"],
        "outcome": str(entry.outcome or Outcome.PUBLISHED),
        "run_id": entry.run_id,
        "failures": of_all_tasks(entry.failures),
        "warnings": of_all_tasks(entry.warnings),
    }
    file, _, name = run.product["notify"].rpartition(":")
    try:
        with failing_after(PATIENCE_SECONDS), user_function(run.root, file, name) as function:
            function(event)
    except (TaskError, OSError) as error:
        run.log.warning(f"notify failed: {error}")


def of_all_tasks(texts: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(text for of_task in texts.values() for text in of_task))

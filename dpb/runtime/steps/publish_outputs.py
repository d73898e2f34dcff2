"""The step `publish_outputs`: let go of the run's inputs, and decide whether to start the consumers."""

from ..inputs.views import release_inputs
from ..records.builds import records_of
from ..records.opening import open_records
from ..records.tables import Generation
from ..reporting import TaskError
from ..run import Run
from ..run_records import Outcome
from ..task_report import Ending


def publish_outputs(spec: None, run: Run) -> bool:
    """An orchestrator that gets true tells the consumers, and then calls `mark_announced`."""
    if run.options.access_only:
        return False
    if not run.tasks.access:  # which would have ended the run
        if run.options.rollback:
            raise TaskError(f"{run.product['name']} publishes no views, so there is nothing to roll back")
        if run.report:
            run.report.ending = Ending(Outcome.PUBLISHED)
    is_cached = "cached" in run.product
    if not run.connection or not (is_cached or run.product["inputs"]):
        return True
    with run.warehouse.write_lock(run.product["dpb_schema"], run.task), run.warehouse.session() as session:
        records = open_records(session, run)
        release_inputs(session, run)
        current = records.generations.read(is_current=True) if run.tasks.access else []
    if is_cached and all(is_announced(generation, run) for generation in current):
        run.log.info("nothing has changed, so no product downstream is started")
        return False
    return True


def is_announced(generation: Generation, run: Run) -> bool:
    """A local run starts no orchestrator's consumers, so its word counts only for other local runs."""
    return any(name != "local" or name == run.product["orchestrator"] for name in generation.announced_on)


def mark_announced(spec: None, run: Run) -> None:
    """Until this is done, every run announces the current generation, even one that has kept it all."""
    if not run.connection or "cached" not in run.product:
        return
    with run.warehouse.write_lock(run.product["dpb_schema"], run.task), run.warehouse.session() as session:
        generations = records_of(session, run).generations
        for generation in generations.read(is_current=True):
            is_later = run.started and generation.run_id != run.id and generation.published_at > run.started
            if not is_later:
                announced_on = sorted({*generation.announced_on, run.product["orchestrator"]})
                generations.update({"announced_on": announced_on}, number=generation.number)

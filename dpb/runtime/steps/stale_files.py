"""What a task does when the repo is not as generation saw it."""

from pathlib import Path
from typing import Any, cast

from ..dbt.packages import with_packages
from ..dbt.variables import with_run_vars
from ..product import Product
from ..records.opening import reading_records
from ..reporting import TaskError
from ..run import Run
from ..staleness import Staleness, staleness_of


def find_staleness(run: Run, runs_dbt: bool) -> Staleness:
    """`dpb run` has just read the repo, so nothing is stale for it."""
    if "files" not in run.product:
        return Staleness([], [])
    files = run.product["files"]
    project = project_with_packages(run) if runs_dbt else run.root / files["layout"]["project"]
    return staleness_of(run.root, files, project)


def project_with_packages(run: Run) -> Path:
    settings, secrets = with_run_vars(run.product["dbt"], run)
    settings = with_packages(run.root, settings, lambda line: run.detail(secrets.scrub_message(line)))
    return run.root / settings["project_dir"]


def going_on(run: Run, staleness: Staleness) -> Run:
    """The run, with no shortcut and no cache. Raises if it cannot go on."""
    if staleness.of_plan or run.product.get("has_pii") or records_show_pii(run):
        run.report_failure("the generated files are stale")
        raise TaskError(f"the generated files are stale; run dpb generate: {staleness}")
    run.warn(
        f"the generated files are stale, so there is no shortcut and no cache; run dpb generate: {staleness}"
    )
    product: dict[str, Any] = {**run.product, "is_stale": True}
    product.pop("cached", None)
    if "dbt" in product:
        product["dbt"] = product["dbt"] | {"shortcuts": False}
    product["tasks"] = product["tasks"] | {
        task: spec | {"is_stale": True} for task, spec in run.tasks.dbt.items()
    }
    return run._replace(deployment=run.deployment._replace(product=cast(Product, product)))


def records_show_pii(run: Run) -> bool:
    """An incremental model may still hold PII, though the last mark is gone."""
    if not run.connection:
        return False
    with (
        run.warehouse.read_session() as session,
        reading_records(session, run.product["dpb_schema"]) as records,
    ):
        return any(build.pii_columns for build in (records.builds.read() if records else ()))

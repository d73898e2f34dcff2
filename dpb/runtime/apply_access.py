"""The step `apply_access`: publish the product's ports."""

from contextlib import suppress

from dpb.runtime.builds import open_records
from dpb.runtime.product import AccessSpec
from dpb.runtime.reporting import TaskError, counted
from dpb.runtime.run import Run


def step_apply_access(spec: AccessSpec, run: Run) -> None:
    product, warehouse, home = run.product, run.warehouse, run.product["dpb_schema"]
    request = {
        **spec,
        "product": product["name"],
        "home": home,
        "pii": product["pii"],
        "run_id": run.id,
        "access_only": run.options.access_only,
        "take_over": run.options.take_over,
    }
    with warehouse.turn(home, None), warehouse.session() as session:
        open_records(session, run)
        try:
            warehouse.publish(session, run.sql["publish"], home, request)
        except TaskError as error:
            # New masks and revocations must not wait for the data to be mended.
            if not run.options.access_only:
                with suppress(TaskError, warehouse.error):
                    warehouse.publish(session, run.sql["publish"], home, request | {"access_only": True})
            raise TaskError(f"nothing was published, and readers keep the last good data:\n{error}") from None
    done = "applied access to" if run.options.access_only else "published"
    for port in spec["ports"]:
        run.log.info(f"{done} {port['name']}: {counted(len(port['views']), 'view')}")

"""The step `apply_access`: publish the product's ports."""

import os
from collections.abc import Mapping
from typing import Any

from dpb.runtime.builds import open_records
from dpb.runtime.product import AccessSpec
from dpb.runtime.reporting import TaskError, counted, first_line
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def step_apply_access(spec: AccessSpec, run: Run) -> None:
    product, warehouse, home = run.product, run.warehouse, run.product["dpb_schema"]
    request = {
        "mode": "access" if run.options.access_only else "publish",
        "product": product["name"],
        "home": home,
        "tables": {table: product["pii"].get(table, []) for table in spec["tables"]},
        "ports": spec["ports"],
        "run_id": run.id,
        "one_run": True,
        "take_over": run.options.take_over,
        "patience": float(os.environ.get("DPB_LOCK_WAIT", 20)),
    }
    with warehouse.turn(home, None), warehouse.session() as session:
        open_records(session, run, () if run.options.access_only else spec["tables"])
        try:
            if not run.options.access_only:
                refuse([reason for (reason,) in session.call(run.sql["unpassed_builds"], home, request)])
            publish(session, run, request)
        except (TaskError, warehouse.error) as error:
            # New masks and revocations must not wait for the rest to be mended.
            try:
                publish(session, run, request | {"mode": "restrict"})
            except (TaskError, warehouse.error) as also:
                run.log.warning(f"new masks and revocations could not be applied either: {also}")
            if not isinstance(error, TaskError):
                raise
            raise TaskError(f"nothing was published, and readers keep the last good data:\n{error}") from None
    done = "applied access to" if run.options.access_only else "published"
    for port in spec["ports"]:
        run.log.info(f"{done} {port['name']}: {counted(len(port['views']), 'view')}")


def refuse(reasons: list[str]) -> None:
    if reasons:
        raise TaskError("\n".join(sorted(reasons)))


def publish(session: Session, run: Run, request: Mapping[str, Any]) -> None:
    """The publishing SQL decides. This does as its rows say."""
    home, again = request["home"], True
    while again:
        with session.transaction():
            rows = session.call(run.sql["publish"], home, request)
            refuse([text for kind, text, _ in rows if kind == "refusal"])
            for statement, failure in (
                (text, failure) for kind, text, failure in rows if kind == "statement"
            ):
                try:
                    session.rows(statement)
                except run.warehouse.error as error:
                    raise TaskError(f"{failure}: {first_line(error)}") from None
            again = any(kind == "again" for kind, _, _ in rows)
            if request["mode"] == "publish" and not again:
                session.call(run.sql["record_publisher"], home, request)
    for kind, text, _ in rows:
        if kind == "warning":
            run.log.warning(text)
        elif kind == "afterwards":
            try:
                session.rows(text)
            except run.warehouse.error as error:
                run.log.warning(f"the ports are published, but `{text}` failed: {first_line(error)}")

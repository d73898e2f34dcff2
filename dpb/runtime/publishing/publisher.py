"""Observe, plan and apply, under the product's lock."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..inputs.readings import require_same_inputs
from ..lineage.recording import Origins
from ..product import AccessSpec
from ..records.opening import open_records, reading_records
from ..records.ownership import own_relations
from ..records.tables import now
from ..reporting import TaskError, first_line, listed
from ..run import Run
from ..warehouses.base import LostLockError, Session
from .apply import Publication, UnfinishedError
from .observe import observe, read_generations
from .plan import plan_publish
from .request import Mode, Request
from .rollback import generation_to_restore
from .testing import CopyTests


def request_for(run: Run, mode: Mode) -> Request:
    product = run.product
    spec = run.tasks.access or AccessSpec(step="apply_access", tables=list(product["pii"]), ports=[])
    return Request(
        mode=mode,
        product=product["prefix"] + product["name"],
        home=product["dpb_schema"],
        run_id=run.id,
        time=now(),
        ports=spec["ports"],
        pii={table: product["pii"].get(table, []) for table in spec["tables"]},
        pii_origins=product.get("pii_origins", {}),
        pii_classes=product.get("pii_classes", {}),
        prefix=product["prefix"],
        keep=spec.get("keep", 1),
        own_role=product.get("role"),
        keeps_unchanged="cached" in product,
        takes_over=run.options.take_over,
        row_changes=spec.get("row_changes", ()),
        generation=None if isinstance(run.options.rollback, bool) else run.options.rollback,
        nodes=product.get("table_nodes", {}),
    )


def roll_back(run: Run, request: Request) -> None:
    """Unlike a publish that fails, one that is refused leaves even masks and grants as they were."""
    with run.warehouse.write_lock(request.home, None) as lock:
        try:
            with run.warehouse.session() as session:
                with reading_records(session, request.home) as records:
                    generation_to_restore(read_generations(records) if records else [], request)
                open_records(session, run)
            carry_out(run, request, lock)
        except UnfinishedError:
            raise
        except TaskError as error:
            raise TaskError(f"nothing was rolled back: {error}") from None


def publish(run: Run, request: Request) -> None:
    warehouse = run.warehouse
    with warehouse.write_lock(request.home, None) as lock:
        with warehouse.session() as session:
            open_records(session, run, request.pii if request.mode == Mode.PUBLISH else ())
        try:
            carry_out(run, request, lock)
        except (LostLockError, UnfinishedError):
            raise
        except (TaskError, warehouse.error) as error:
            # New masks and revocations must not wait for the rest to be mended.
            try:
                carry_out(run, replace(request, mode=Mode.RESTRICT), lock)
            except (TaskError, warehouse.error) as also:
                run.log.warning(f"new masks and revocations could not be applied either: {also}")
            discard_unpublished(run, request)
            if not isinstance(error, TaskError):
                raise
            raise TaskError(f"nothing was published, and readers keep the last good data:\n{error}") from None


def carry_out(run: Run, request: Request, lock: Sequence[int]) -> None:
    with run.warehouse.session() as session:
        publication = planned(session, run, request)
        if publication.must_restrict_first:
            carry_out(run, replace(request, mode=Mode.RESTRICT), lock)
            publication = planned(session, run, request)
        publication.prepare(session)
        if not publication.tests.dbt_tests:
            commit(session, publication)
            return
    publication.tests.run_with_dbt(publication.copies, lock)
    with run.warehouse.session() as session:
        commit(session, publication)


def planned(session: Session, run: Run, request: Request) -> Publication:
    seen = observe(session, request)
    seen = replace(seen, later_pii=Origins(session, run).in_generations(seen.generations))
    plan = plan_publish(request, seen, session.dialect)
    if plan.refusals:
        raise TaskError("\n".join(sorted(plan.refusals)))
    if request.mode == Mode.PUBLISH and request.is_one_run:
        require_same_inputs(session, run)
    tests = CopyTests.of(session, run, request, seen.builds, plan.loads)
    if tests.dbt_tests:  # dbt sees only what is committed, and an update in place is not, until the end
        plan = plan_publish(request, seen, session.dialect, may_update=False)
    if session.dialect.has_transactions:
        return Publication(plan, request, seen, tests, run)
    from .stepwise import StepwisePublication  # only for: stepwise

    return StepwisePublication(plan, request, seen, tests, run)


def commit(session: Session, publication: Publication) -> None:
    publication.commit(session)
    publication.report()
    if publication.request.mode == Mode.PUBLISH:
        try:
            publication.warn_of_other_readers(session)
            publication.tidy(session)
        except session.error as error:
            publication.warnings.append(
                f"the ports are published, but tidying up failed: {first_line(error)}"
            )
    for warning in publication.warnings:
        publication.run.log.warning(warning)


def discard_unpublished(run: Run, request: Request) -> None:
    """Free the slots that a failed publish has filled. The next one would do so too."""
    with suppress(TaskError, run.warehouse.error), run.warehouse.session() as session:
        run.warehouse.require_locks(session, request.home)
        generations = read_generations(open_records(session, run))
        copies = [copy for generation in generations for copy in generation.copies.values()]
        session.store(request.home, request.mark).tidy(copies)


def withdraw_ports(run: Run) -> None:
    """For a product that has no port now: those that it had lose their readers. `prune` drops them."""
    if not run.warehouse.dialect_type.has_roles:
        return
    request = request_for(run, Mode.RESTRICT)
    with run.warehouse.session() as session:
        ours = own_relations(session.catalog, request.product)
        ports = [place for place in ours if place.schema != request.home]
        has_grants = session.catalog.has_grants
        if not ports or (has_grants and not any(session.catalog.grants(ports).values())):
            return
    publish(run, request)
    names = listed(sorted({place.schema for place in ports}))
    if has_grants:
        run.log.info(f"{names} left the YAML, and no one can read it now")
    else:
        run.warn(f"{names} left the YAML, and is masked for all. With no grants, only dpb prune closes it.")

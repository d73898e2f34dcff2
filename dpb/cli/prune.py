"""`dpb prune`."""

from collections.abc import Sequence
from contextlib import suppress

import click

from dpb.cli.connections import connection_url, warehouse_kind, warehouse_of
from dpb.cli.options import show
from dpb.cli.workspace import Workspace, progress
from dpb.errors import failure
from dpb.plan.names import dpb_schema
from dpb.report.orphans import Orphan, find_orphans
from dpb.runtime.records.dependents import views_downstream
from dpb.runtime.records.ownership import strike_ports
from dpb.runtime.records.tables import Records
from dpb.runtime.reporting import TaskError
from dpb.runtime.warehouses.base import Session, Warehouse, named_errors
from dpb.runtime.warehouses.catalog import Relation

LOCK_WAIT_SECONDS = 2


def prune_warehouse(workspace: Workspace, is_confirmed: bool, everything: bool, as_json: bool) -> int:
    project = workspace.project
    if everything and not project.instance.prefix:
        raise click.UsageError("--all is for an instance with a prefix; give --instance or --per-user")
    levels = [project.settings, *(product.settings for product in project.products.values())]
    connections = {settings.connection: settings for settings in reversed(levels)}.values()
    urls = [connection_url(workspace, settings) for settings in connections]
    workspace.override(warehouse=warehouse_kind(workspace, urls))
    plan = workspace.plan()

    listing: dict[str, dict[str, object]] = {}
    try:
        for warehouse in filter(None, (warehouse_of(workspace, settings) for settings in connections)):
            with named_errors(warehouse, "dpb prune"):
                with warehouse.read_session() as session:
                    orphans = [
                        found
                        for found in find_orphans(session, plan, everything)
                        if found.product not in listing
                    ]
                errors = drop_orphans(warehouse, orphans) if is_confirmed else {}
            for orphan in orphans:
                listing[orphan.product] = report(orphan, is_confirmed, errors.get(orphan.product), as_json)
    except TaskError as error:
        raise failure(str(error)) from None

    has_failed = any(entry["error"] for entry in listing.values())
    if as_json:
        show(list(listing.values()), None)
    if not listing:
        progress("there is nothing to prune")
    elif not has_failed:
        progress("dropped" if is_confirmed else "nothing was dropped; to drop these, run it again with --yes")
    return int(has_failed)


def report(orphan: Orphan, is_confirmed: bool, error: str | None, as_json: bool) -> dict[str, object]:
    """Lists it, and returns what `--json` says of it."""
    relations = (found for group in (orphan.inputs, *orphan.groups) for found in group)
    objects = list(dict.fromkeys(f"{found.kind} {found.place}" for found in relations))
    if not as_json:
        click.echo("\n  ".join([f"{orphan.product}: {orphan.reason}", *objects]))
    if error:
        progress(f"error: {error}")
    return {
        "product": orphan.product,
        "reason": orphan.reason,
        "objects": objects,
        "dropped": is_confirmed and not error,
        "error": error,
    }


def drop_orphans(warehouse: Warehouse, orphans: Sequence[Orphan]) -> dict[str, str]:
    """Returns what stopped each product that is not pruned."""
    errors = {
        orphan.product: f"{orphan.product} is not pruned: {orphan.obstacle}"
        for orphan in orphans
        if orphan.obstacle
    }
    inputs_alone = [
        orphan._replace(groups=[orphan.inputs], schemas=[]) for orphan in orphans if orphan.inputs
    ]
    for orphan in [*inputs_alone, *orphans]:
        if orphan.product in errors:
            continue
        try:
            drop_orphan(warehouse, orphan)
        except (TaskError, warehouse.error) as error:
            said = " ".join(str(error).partition("\nHINT")[0].split())
            errors[orphan.product] = f"{orphan.product} is not pruned: {said}. Change or drop that first."
    return errors


def drop_orphan(warehouse: Warehouse, orphan: Orphan) -> None:
    home = dpb_schema(orphan.product)
    with warehouse.write_lock(home, None), warehouse.session() as session:
        for group in orphan.groups:
            drop_group(session, group, Records(session, home), orphan.ports)
    with warehouse.read_session() as session:  # the lock may itself be in one of the schemas
        for schema in orphan.schemas if session.dialect.drops_only_empty_schemas else ():
            with suppress(warehouse.error):  # it holds something of someone else's
                session.execute(session.dialect.drop_schema(schema))


def drop_group(session: Session, group: Sequence[Relation], records: Records, ports: list[str]) -> None:
    """All of it or none, and nothing else."""
    places = [relation.place for relation in group]
    readers = [view.place for view in views_downstream(session.catalog, places)]
    working = [view for view in readers if session.dialect.binds_views or session.is_readable(view)]
    with session.transaction():
        if working and (session.dialect.binds_views or not session.dialect.has_transactions):
            raise TaskError(f"the view {working[0]} depends on it")
        owned = [relation for relation in group if relation.is_owned]
        statements = [session.dialect.drop(relation.kind, relation.place) for relation in owned]
        if len(owned) < len(group):  # views that dbt made under another role, on an input of this one's
            statements = [f"{statement} cascade" for statement in statements]
        session.change(statements, [relation.place for relation in owned], LOCK_WAIT_SECONDS)
        for view in working:
            if not session.is_readable(view):
                raise TaskError(f"the view {view} depends on it")
        if ports:
            strike_ports(records, ports)

"""Making the warehouse's grants what they should be."""

from collections.abc import Collection, Mapping

from ..warehouses.base import Session
from ..warehouses.catalog import Place, Privilege
from .access import Access, grant_changes


def has_grants(session: Session) -> bool:
    return session.dialect.has_roles and session.catalog.has_grants


def set_grants(
    session: Session, places: Collection[Place], wanted: Mapping[Place, Access]
) -> list[Privilege]:
    """On these places. Returns what was withheld from a role that may only keep what it has."""
    changes = grant_changes(wanted, session.catalog.grants(places), session.user)
    session.change_grants(changes.revoked, changes.granted)
    return changes.withheld


def give_to(session: Session, views: Collection[Place], role: str | None) -> None:
    """Let only the product's own role read these views: dbt or a container may connect as it."""
    if not views or not has_grants(session):
        return
    roles = session.catalog.existing_roles([session.dialect.role(role)] if role else []) - {session.user}
    set_grants(session, views, {view: Access(granted=roles) for view in views})
    schemas = {Place(view.schema) for view in views if session.dialect.has_schema_grants}
    session.change_grants([], [Privilege(schema, name) for schema in schemas for name in roles])

"""Making the warehouse's grants what they should be. Neither a grant nor a revocation waits for a reader."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .base import Session
from .catalog import Grant, Place, Privilege


@dataclass
class Access:
    """To select from a view, or to use a schema."""

    granted: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)  # roles that keep it if they have it, but do not gain it


class GrantChanges(NamedTuple):
    revoked: list[Privilege]
    granted: list[Privilege]
    withheld: list[Privilege]  # what a role may keep, and does not have


def grant_changes(
    wanted: Mapping[Place, Access], held: Mapping[Place, list[Grant]], owner: str
) -> GrantChanges:
    """Every other grant on the places in `held` is revoked, whether a person or a default gave it."""
    changes = GrantChanges([], [], [])
    for place, its_grants in held.items():
        access = wanted.get(place, Access())
        holders = {grant.role for grant in its_grants}
        roles = (access.granted | (access.kept & holders)) - {owner}
        is_sound = {grant.role for grant in its_grants if grant.is_plain and grant.role in roles}
        changes.revoked.extend(Privilege(place, role) for role in sorted(holders - is_sound, key=str))
        changes.granted.extend(Privilege(place, role) for role in sorted(roles - is_sound))
        changes.withheld.extend(Privilege(place, role) for role in sorted(access.kept - roles - {owner}))
    return changes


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

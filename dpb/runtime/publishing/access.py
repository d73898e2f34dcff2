"""Who may read what, and the grants and revocations that make it so. Neither waits for a reader."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..records.tables import Generation
from ..warehouses.catalog import Grant, Place, Privilege, views_in
from ..warehouses.dialect import Dialect
from .generations import is_as_declared
from .observe import Observation
from .ownership import generation_views
from .request import Request


@dataclass
class Access:
    """To select from a view, or to use a schema."""

    granted: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)  # roles that keep it if they have it, but do not gain it


class GrantChanges(NamedTuple):
    revoked: list[Privilege]
    granted: list[Privilege]
    withheld: list[Privilege]  # what a role may keep, and does not have


def wanted_access(
    request: Request, seen: Observation, generations: Sequence[Generation], dialect: Dialect
) -> dict[Place, Access]:
    access: dict[Place, Access] = {}

    def allow(place: Place, roles: Collection[str], may_gain: bool) -> None:
        existing = set(map(dialect.role, seen.roles.intersection(roles)))
        for securable in (place, Place(place.schema)):
            entry = access.setdefault(securable, Access())
            (entry.granted if may_gain else entry.kept).update(existing)

    ports = {port["name"]: port for port in request.ports}
    for generation in generations:
        for view in generation.views:
            if not (port := ports.get(view.port)):
                continue
            opened = [view]  # by a grant
            if not dialect.has_view_grants:
                opened = [other for other in generation.views if other.port == view.port]
                allowed = access.setdefault(Place(request.home), Access())
                allowed.granted.update((views_in(view.port), views_in(request.home)))
            may_gain = generation.is_current and all(is_as_declared(other, request) for other in opened)
            unmasked_roles = port.get("unmasked_roles", [])
            if generation.is_current:
                allow(
                    view.place,
                    [*port.get("readers", []), *port.get("pii_readers", []), *unmasked_roles],
                    may_gain,
                )
                allow(Place(request.home, view.copy_name), unmasked_roles, may_gain)
            for place, is_masked in generation_views(request.home, generation, view).items():
                allow(place, port.get("consumer_roles", []) if is_masked else unmasked_roles, may_gain)

    if request.own_role:  # for the views of its inputs
        access.setdefault(Place(request.home), Access()).kept.add(dialect.role(request.own_role))
    return access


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

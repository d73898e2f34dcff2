"""Who may read what."""

from collections.abc import Collection, Sequence

from ..records.ownership import generation_views
from ..records.tables import Generation
from ..warehouses.catalog import Place, views_in
from ..warehouses.dialect import Dialect
from ..warehouses.grants import Access
from .generations import is_as_declared
from .observe import Observation
from .request import Request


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

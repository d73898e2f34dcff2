"""What a publish will do, decided with no connection."""

from dataclasses import dataclass, field

from ..records.tables import Generation
from ..warehouses.catalog import Place
from ..warehouses.copy import Copy
from ..warehouses.dialect import Dialect
from ..warehouses.grants import Access
from ..warehouses.store import Load
from .access import wanted_access
from .copies import indexes_on_pii, plan_copies
from .generations import earlier_generations, next_generation, with_todays_masks
from .mask_checks import unfit_masks, withheld_classes
from .observe import Observation
from .refusals import (
    broken_readers,
    exposed_copies,
    in_the_way,
    missing_roles,
    ports_of_other_products,
    unfit_tables,
    ungrantable_readers,
)
from .renames import with_former_names
from .request import Mode, Request
from .rollback import plan_rollback
from .views import ViewChange, WantedView, view_changes, wanted_views


@dataclass(frozen=True)
class Plan:
    refusals: list[str] = field(default_factory=list)  # if there is one, nothing else is done
    warnings: list[str] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)  # each is tested before any is published
    generations: list[Generation] = field(default_factory=list)  # all that stay; the current one is first
    views: list[WantedView] = field(default_factory=list)  # all that there should be
    view_changes: list[ViewChange] = field(default_factory=list)
    new_schemas: list[str] = field(default_factory=list)
    dropped_indexes: dict[Place, str] = field(default_factory=dict)  # each, and the table whose copy has it
    access: dict[Place, Access] = field(default_factory=dict)  # all else of the product's is for no one

    @property
    def copies(self) -> list[Copy]:
        return [copy for generation in self.generations for copy in generation.copies.values()]


def plan_publish(request: Request, seen: Observation, dialect: Dialect, may_update: bool = True) -> Plan:
    """`may_update` allows an expiring copy to be brought up to date, in place of a new one."""
    request = with_former_names(request, seen.generations)
    loads: list[Load] = []
    warnings: list[str] = []
    refusals = missing_roles(request, seen) + ungrantable_readers(request, seen)
    refusals += ports_of_other_products(request, seen)

    if request.mode == Mode.PUBLISH:
        # Every table must have passed, and must be what its views and marks say.
        refusals += unfit_tables(request, seen, dialect) + in_the_way(request, seen)
        refusals += exposed_copies(request, seen, dialect)
        if refusals:
            return Plan(refusals)
        # A new generation has a copy of each published table, and the views that the YAML declares.
        copies, loads, warnings = plan_copies(request, seen, dialect, may_update)
        current = next_generation(request, seen, copies)
        # `keep` earlier ones stay, and any that a consumer still reads.
        generations = [current, *earlier_generations(request, seen, current, loads)]
    elif request.mode == Mode.ROLLBACK:
        # A kept generation becomes the current one, with the views that the YAML declares today.
        generations, warnings, against = plan_rollback(request, seen, dialect)
        refusals += against + in_the_way(request, seen)
    else:
        # `access_only`, and the pass after a failure, leave the generations as they are.
        generations = seen.generations

    # Rows that were published before never lose a mask, and gain today's.
    generations = [with_todays_masks(generation, request, seen) for generation in generations]

    # A view is changed only if it must be, since that makes readers wait. No one's own view may break.
    views = wanted_views(request, seen, generations, dialect)
    changes = view_changes(request, seen, views, dialect)
    refusals += broken_readers(request, seen, changes, dialect)
    refusals += unfit_masks(request, seen, generations, dialect)
    if refusals:
        return Plan(refusals)

    return Plan(
        warnings=[*warnings, *withheld_classes(request, generations)],
        loads=loads,
        generations=generations,
        views=views,
        view_changes=changes,
        new_schemas=[
            port["name"]
            for port in request.ports
            if request.mode.moves_ports and port["name"] not in seen.schemas
        ],
        dropped_indexes=indexes_on_pii(request, seen, generations),
        access=wanted_access(request, seen, generations, dialect),
    )

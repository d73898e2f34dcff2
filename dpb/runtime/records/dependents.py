"""The views that others have on a product's own: those of its consumers, which give way, and all the rest."""

from collections.abc import Collection, Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple

from ..warehouses.base import Session
from ..warehouses.catalog import Catalog, Dependent, Kind, Place
from .comments import PUBLISHED_BY, READ_BY, marked_product
from .opening import all_labels
from .tables import Label


class Dependents(NamedTuple):
    """Each list has a view before those that it reads."""

    of_consumers: list[Dependent]  # which their next run makes again
    of_readers: list[Dependent]


def views_downstream(catalog: Catalog, places: Collection[Place]) -> list[Dependent]:
    """All that read these, however indirectly. Each comes before those that it reads."""
    found: dict[Place, Dependent] = {}
    order: TopologicalSorter[Place] = TopologicalSorter()
    seen = set(places)
    level = set(places)
    while level:
        dependents = catalog.dependents(level)
        level = {view.place for views in dependents.values() for view in views} - seen
        for place, views in dependents.items():
            # Views that find each other by name can form a circle, and may be dropped in any order.
            if catalog.session.dialect.binds_views:
                order.add(place, *(view.place for view in views))
            for view in views:
                order.add(view.place)
                found[view.place] = view
        seen |= level
    return [found[place] for place in order.static_order() if place in found and place not in places]


def dependents_by_owner(session: Session, places: Collection[Place], prefix: str) -> Dependents:
    """A consumer is a product of the same instance. Its views count only if this role may drop them."""
    views = views_downstream(session.catalog, places)
    consumers = {marked_product(view.comment, READ_BY) for view in views} - {None}
    labels = all_labels(session) if consumers else []
    labels = [label for label in labels if label.prefix == prefix and prefix + label.product in consumers]
    relations = session.catalog.relations([view.place for view in views if is_made_by(view, labels)])
    theirs = {place for place, found in relations.items() if found.is_owned and found.kind == Kind.VIEW}
    return Dependents(
        of_consumers=[view for view in views if view.place in theirs],
        of_readers=[view for view in views if view.place not in theirs],
    )


def is_made_by(view: Dependent, products: Iterable[Label]) -> bool:
    """By one of these, or by its dbt."""
    marked = marked_product(view.comment, READ_BY) or marked_product(view.comment, PUBLISHED_BY)
    return any(
        marked == label.prefix + label.product
        or str(view.place).lower() in map(str.lower, label.dbt_tables.values())
        for label in products
    )

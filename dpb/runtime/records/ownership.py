"""Which tables and views are a product's. A comment marks each; the records speak for one that lost it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..warehouses.catalog import Catalog, Kind, Place, Relation
from ..warehouses.dialect import shortened
from .comments import PUBLISHED_BY, marked_product
from .tables import Build, Generation, PublishedView, Records

COPY_TABLES = ("_slot", "_copy_", "_dpb_slots")  # how the names of those that hold a product's copies start


def own_relations(catalog: Catalog, product: str, start: str = PUBLISHED_BY) -> dict[Place, Relation]:
    """The tables and views that bear the product's mark."""
    found = catalog.commented(start + product).items()
    return {
        place: relation for place, relation in found if marked_product(relation.comment, start) == product
    }


def views_of_other_products(catalog: Catalog, ports: Iterable[str], product: str) -> dict[Place, Relation]:
    """In these schemas, which must exist."""
    return {
        place: relation
        for port in ports
        for place, relation in catalog.in_schema(port).items()
        if marked_product(relation.comment) not in (None, product)
    }


def generation_view(home: str, number: int, copy_name: str, is_masked: bool) -> Place:
    """The view by which a consumer reads that very generation."""
    return Place(home, shortened(f"_{'masked' if is_masked else 'unmasked'}{number}_{copy_name}"))


def generation_views(home: str, generation: Generation, view: PublishedView) -> dict[Place, bool]:
    """Those that a view has, and whether each is masked."""
    kinds = {True: view.has_consumers, False: view.has_pii_consumers}
    return {
        generation_view(home, generation.number, view.copy_name, is_masked): is_masked
        for is_masked, is_needed in kinds.items()
        if is_needed and not view.is_live
    }


def recorded_views(home: str, generations: Iterable[Generation]) -> set[Place]:
    """All that these generations have on record, in their ports and behind them."""
    places: set[Place] = set()
    for generation in generations:
        for view in generation.views:
            places.update(generation_views(home, generation, view))
            if generation.is_current:
                places.update((view.place, Place(home, view.copy_name)))
    return places


def unmarked_relations(
    catalog: Catalog,
    home: str,
    generations: Sequence[Generation],
    builds: Mapping[str, Build],
    found: Mapping[Place, Relation],
) -> dict[Place, Relation]:
    """The product's own that have lost their mark, as in a restore with no comments.

    `found` has what is now at each place on record. A view in a port counts only if it still reads the
    product's rows, since someone may have put their own there.
    """
    recorded = recorded_views(home, generations)
    views = {
        place: relation
        for place, relation in found.items()
        if place in recorded and relation.kind == Kind.VIEW and lacks_mark(relation)
    }
    if not views:
        return {}
    at_home = catalog.in_schema(home)
    live = {view.table_name for view in generations[0].views if view.is_live and view.row_filter}
    rows = [*at_home, *(builds[table].place for table in live & builds.keys())]
    readers = {reader.place for readers in catalog.dependents(rows).values() for reader in readers}
    return {
        place: relation
        for place, relation in views.items()
        if place.schema == home or relation.place in readers
    } | {
        place: relation
        for place, relation in at_home.items()
        if relation.kind == Kind.TABLE and place.name.startswith(COPY_TABLES) and lacks_mark(relation)
    }


def lacks_mark(relation: Relation) -> bool:
    return relation.is_owned and not marked_product(relation.comment)


def with_ports(generation: Generation, ports: Collection[str]) -> Generation:
    """The part of it that these show."""
    views = [view for view in generation.views if view.port in ports]
    shown = {view.table_name for view in views}
    copies = {table: copy for table, copy in generation.copies.items() if table in shown}
    return replace(generation, views=views, copies=copies)


def strike_ports(records: Records, ports: Collection[str]) -> None:
    """Take them out of a product's records."""
    records.views.delete(port=list(ports))
    if not records.session.catalog.relations([records.generations.place]):  # as in format 1
        return
    generations = [
        with_ports(generation, {view.port for view in generation.views}.difference(ports))
        for generation in records.generations.read()
    ]
    records.generations.replace(found for found in generations if found.views or found.is_current)

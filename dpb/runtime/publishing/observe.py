"""All that the plan depends on, read from the records and the catalog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..records.ownership import own_relations, recorded_views, unmarked_relations, views_of_other_products
from ..records.tables import Build, Generation, MadeView, Records, State
from ..warehouses.base import Session
from ..warehouses.catalog import (
    Column,
    Dependent,
    Index,
    InheritedGrant,
    Kind,
    Place,
    Relation,
    Schema,
)
from ..warehouses.store import Shelf, Store
from .request import Mode, Request
from .row_filters import UnfitConditions, unfit_conditions

UPDATED_IN_PLACE = ("incremental", "snapshot")


@dataclass(frozen=True)
class BuiltTable:
    relation: Relation
    columns: list[Column]
    indexes: list[Index] = field(default_factory=list)


@dataclass(frozen=True)
class Observation:
    builds: Mapping[str, Build] = field(default_factory=dict)
    built: Mapping[str, BuiltTable] = field(default_factory=dict)  # those that are there, if it is to publish
    built_columns: Mapping[Place, list[Column]] = field(default_factory=dict)  # of each build, passed or not
    generations: list[Generation] = field(default_factory=list)  # the current one, then the newest first
    # What bears the product's mark, whatever else has a name that it wants, and other products' in its ports.
    relations: Mapping[Place, Relation] = field(default_factory=dict)
    columns: Mapping[Place, list[Column]] = field(default_factory=dict)  # of the views among those
    dependents: Mapping[Place, list[Dependent]] = field(default_factory=dict)
    unmarked: frozenset[Place] = frozenset()  # those that are the product's by its records alone
    made_views: Mapping[Place, MadeView] = field(default_factory=dict)
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    roles: frozenset[str] = frozenset()  # those of the request that exist
    has_grants: bool = True
    inherited_grants: Sequence[InheritedGrant] = ()  # on the product's own schema, if it has rows to hide
    shelves: Mapping[str, Shelf] = field(default_factory=dict)
    intact_copies: frozenset[str] = frozenset()  # tables that were not built since, and whose copy is whole
    near_copies: frozenset[tuple[str, int]] = frozenset()  # (table, slot) with a small difference
    lost_copies: frozenset[tuple[int, str]] = frozenset()  # (generation, table)
    unfit_conditions: UnfitConditions = field(default_factory=dict)
    # By generation and table: the columns that later marks reach by the code of that time.
    later_pii: Mapping[int, Mapping[str, set[str]]] = field(default_factory=dict)

    @property
    def current(self) -> Generation | None:
        return self.generations[0] if self.generations else None


def observe(session: Session, request: Request) -> Observation:
    catalog = session.catalog
    records = Records(session, request.home)
    store = session.store(request.home, request.mark)
    builds = {build.table_name: build for build in records.builds.read() if build.table_name in request.pii}
    generations = read_generations(records)

    relations = own_relations(catalog, request.product)
    wanted = [Place(port["name"], view["name"]) for port, view in request.views()]
    wanted += [Place(request.home, view["copy"]) for _, view in request.views()]
    others = catalog.relations({*wanted, *recorded_views(request.home, generations)} - relations.keys())
    unmarked = unmarked_relations(catalog, request.home, generations, builds, others)
    schemas = catalog.schemas([port["name"] for port in request.ports])
    new_ports = schemas.keys() - {place.schema for place in relations} | request.taken_ports
    foreign = views_of_other_products(catalog, sorted(new_ports), request.product)
    unmarked |= {place: view for place, view in foreign.items() if place.schema in request.taken_ports}
    relations |= foreign | unmarked | {place: others[place] for place in wanted if place in others}
    views = [place for place, relation in relations.items() if relation.kind == Kind.VIEW]
    tables = {*request.copied_tables(), *(table for generation in generations for table in generation.copies)}

    is_publishing = request.mode == Mode.PUBLISH
    built_columns = catalog.columns([build.place for build in builds.values()])
    built = built_tables(session, builds, built_columns) if is_publishing else {}
    shelves = store.shelves(tables)
    damaged = damaged_copies(generations, shelves)
    return Observation(
        builds=builds,
        built=built,
        built_columns=built_columns,
        generations=generations,
        relations=relations,
        columns=catalog.columns(views),
        dependents=catalog.dependents(relations),
        unmarked=frozenset(unmarked),
        made_views={Place(view.schema_name, view.name): view for view in records.made_views.read()},
        schemas=schemas,
        roles=frozenset(catalog.existing_roles(request.roles())),
        has_grants=catalog.has_grants,
        inherited_grants=catalog.inherited_grants(request.home)
        if is_publishing and hides_something(request, builds)
        else (),
        shelves=shelves,
        intact_copies=intact_copies(store, generations, builds)
        if is_publishing and request.keeps_unchanged and not damaged
        else frozenset(),
        unfit_conditions=unfit_conditions(session, request, generations, builds),
        lost_copies=damaged | lost_copies(session, request, generations),
        near_copies=near_copies(store, [] if damaged else generations[request.keep :], builds, built),
    )


def hides_something(request: Request, builds: Mapping[str, Build]) -> bool:
    has_filter = any("rows" in view for _, view in request.views())
    copied = request.copied_tables()
    has_pii = any(request.pii[table] or (table in builds and builds[table].pii_columns) for table in copied)
    return has_filter or has_pii


def read_generations(records: Records) -> list[Generation]:
    generations = records.generations.read()
    return sorted(
        generations, key=lambda found: (found.is_current, found.published_at, found.number), reverse=True
    )


def built_tables(
    session: Session, builds: Mapping[str, Build], columns: Mapping[Place, list[Column]]
) -> dict[str, BuiltTable]:
    places = {
        table: build.place
        for table, build in builds.items()
        if build.state == State.PASSED and build.database_name.lower() == session.database.lower()
    }
    relations = session.catalog.relations(places.values())
    indexes = session.catalog.indexes(relations)
    return {
        table: BuiltTable(relations[place], columns.get(place, []), indexes.get(place, []))
        for table, place in places.items()
        if place in relations
    }


def intact_copies(store: Store, generations: list[Generation], builds: Mapping[str, Build]) -> frozenset[str]:
    copies = generations[0].copies if generations else {}
    return frozenset(
        table
        for table, copy in copies.items()
        if table in builds and copy.build_id == builds[table].build_id and store.count(copy) == copy.rows
    )


def damaged_copies(generations: list[Generation], shelves: Mapping[str, Shelf]) -> frozenset[tuple[int, str]]:
    """Those that have lost a column, as `drop type ... cascade` does to them."""
    return frozenset(
        (generation.number, table)
        for generation in generations
        for table, copy in generation.copies.items()
        if table in shelves and not shelves[table].columns >= {column.stored_as for column in copy.columns}
    )


def lost_copies(
    session: Session, request: Request, generations: list[Generation]
) -> frozenset[tuple[int, str]]:
    """Those that someone has dropped or emptied. Counting their rows would take too long."""
    lost = set()
    for generation in generations[1:] if request.mode == Mode.ROLLBACK else ():
        for table, copy in generation.copies.items():
            query = f"select 1 from {session.dialect.copy_rows(request.home, copy)} limit 1"
            if session.mistake_in(query) or (copy.rows and not session.rows(query)):
                lost.add((generation.number, table))
    return frozenset(lost)


def near_copies(
    store: Store, expiring: list[Generation], builds: Mapping[str, Build], built: Mapping[str, BuiltTable]
) -> frozenset[tuple[str, int]]:
    return frozenset(
        (table, copy.slot)
        for generation in expiring
        for table, copy in generation.copies.items()
        if table in built
        and builds[table].materialized in UPDATED_IN_PLACE
        and store.has_small_difference(builds[table].place, copy)
    )

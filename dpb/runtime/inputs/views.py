"""The views in a product's own schema by which it holds its inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..records.builds import records_of
from ..records.comments import READ_BY
from ..records.dependents import views_downstream
from ..records.ownership import own_relations
from ..run import Run
from ..warehouses.base import BlockedError, Session, seconds_from_environment
from ..warehouses.catalog import Kind, Place, Relation
from ..warehouses.dialect import shortened
from ..warehouses.grants import give_to
from .readings import Reading

UNMASKED = "\nIt is not masked."


def input_mark(run: Run) -> str:
    return READ_BY + run.product["prefix"] + run.product["name"]


def alias_of(run: Run, input_name: str) -> str:
    alias = run.product["inputs"][input_name].get("alias", input_name.partition(".")[2])
    return run.warehouse.dialect_type.typed(alias)


def make_input_views(session: Session, run: Run, readings: Mapping[str, Reading]) -> dict[str, Place]:
    """Returns where each input is to be read."""
    views = view_places(session, run, inputs_needing_views(session, run, readings))
    existing = session.catalog.relations(views.values())
    changed = {}
    for name, place in views.items():
        reading = readings[name]
        rows = f"{session.dialect.relation_in_view(reading.source)} as dpb_input"
        query = session.dialect.select(reading.values, rows) if reading.values else f"select * from {rows}"
        comment = f"{input_mark(run)}\nselect * from {rows}{UNMASKED if reading.is_unmasked else ''}"
        is_as_wanted = place in existing and existing[place].comment == comment
        # Unlike a generation's view, a port's may have gained columns.
        if not is_as_wanted or reading.record.generation is None:
            if not session.dialect.binds_views and lifts_masks(existing.get(place), reading.is_unmasked):
                drop_live_ports(session, run, place)
            replace_view(session, place, query, comment, existing.get(place))
            changed[name] = place
    give_to(session, changed.values(), run.product.get("role"))

    # Another run of the product that is under way has lost its hold on these.
    records = records_of(session, run).inputs
    for read in records.read(input_name=list(changed), is_released=False):
        if read.run_id != run.id:
            records.update({"generation": None}, run_id=read.run_id, input_name=read.input_name)
    return {name: views.get(name, reading.source) for name, reading in readings.items()}


def inputs_needing_views(session: Session, run: Run, readings: Mapping[str, Reading]) -> list[str]:
    """dbt's source for a port has one schema, so all of a port's inputs get a view, or none."""
    ports = {
        reading.record.port
        for name, reading in readings.items()
        if not reading.may_read_directly or reading.source.name != alias_of(run, name)
    }
    sources = session.catalog.relations([reading.source for reading in readings.values()])
    return [
        name
        for name, reading in readings.items()
        if reading.record.port in ports and reading.source in sources
    ]


def view_places(session: Session, run: Run, inputs: Sequence[str]) -> dict[str, Place]:
    """Each bears its table's alias if that is free, since a model may say `orders.id`."""
    home = run.product["dpb_schema"]
    existing = session.catalog.relations([Place(home, alias_of(run, name)) for name in inputs])
    others = {
        place: found for place, found in existing.items() if not found.comment.startswith(input_mark(run))
    }
    # The records speak for a view that has lost its comment.
    read_before = records_of(session, run).inputs.distinct("input_name") if others else set()
    ours = {alias_of(run, name) for name in read_before.intersection(inputs)}
    taken = {
        place.name.lower()
        for place, found in others.items()
        if found.comment or found.kind != Kind.VIEW or place.name not in ours
    }
    places = {}
    for name in inputs:
        view = alias_of(run, name)
        if view.lower() in taken:
            view = shortened(f"_input_{name.replace('.', '__')}".lower())
        taken.add(view.lower())
        places[name] = Place(home, view)
    return places


def lifts_masks(old: Relation | None, is_unmasked: bool) -> bool:
    """A live port that reads the old view has no masks yet for what would then come through."""
    return old is not None and is_unmasked and not old.comment.endswith(UNMASKED)


def drop_live_ports(session: Session, run: Run, input_view: Place) -> None:
    """Where views find each other by name, none can keep the old input. The publish makes them again."""
    ports = {port["name"].lower() for port in run.tasks.ports}
    views = [view.place for view in views_downstream(session.catalog, [input_view])]
    session.execute_all(
        session.dialect.drop(Kind.VIEW, view) for view in views if view.schema.lower() in ports
    )


def replace_view(session: Session, place: Place, query: str, comment: str, old: Relation | None) -> None:
    """The product's dbt views may hold on to the old one, which then stays until dbt has built them again."""
    dialect = session.dialect
    statements = dialect.create_marked_view(place, query, comment)
    is_unmasked = comment.endswith(UNMASKED)
    if (
        old
        and dialect.binds_views
        and (lifts_masks(old, is_unmasked) or not session.can_replace_view(place, query))
    ):
        statements.insert(0, dialect.rename_view(place, shortened(f"_old{old.identity}_{place.name}")))
    session.change(statements, [place] if old else [], seconds_from_environment("DPB_LOCK_WAIT", 20))


def release_inputs(session: Session, run: Run) -> None:
    """At the end of a run, so that the producers can drop those generations. A dbt view keeps its own."""
    records = records_of(session, run).inputs
    reads = records.read()
    started = min((read.taken_at for read in reads if read.run_id == run.id), default=None)
    others = {read.run_id for read in reads if read.run_id != run.id}
    later = {read.run_id for read in reads if started and read.run_id in others and read.taken_at > started}
    records.delete(run_id=sorted(others - later))
    records.update({"is_released": True}, run_id=run.id)
    if later:
        return

    views = own_relations(session.catalog, run.product["prefix"] + run.product["name"], READ_BY)
    in_use = session.catalog.dependents(views)
    unused = [place for place in views if place not in in_use]
    with suppress(BlockedError):
        session.change([session.dialect.drop(Kind.VIEW, place) for place in unused], unused, patience=0)

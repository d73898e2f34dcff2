"""Where a task reads each input."""

from collections.abc import Mapping

from ..digests import digest_of
from ..product import Input, Location, source_variables
from ..records.builds import records_of
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from .readings import Reading, choose_readings
from .views import make_input_views


def input_relations(session: Session, inputs: Mapping[str, Location]) -> dict[str, str]:
    return {name: session.relation(place["schema"], place["name"]) for name, place in inputs.items()}


def input_places(session: Session, run: Run) -> dict[str, Location]:
    """By `port.view`. The records must be open."""
    if not run.product["inputs"]:
        return {}
    with session.transaction():
        session.take_turn(run.product["dpb_schema"])
        readings = choose_readings(session, run)
        places = make_input_views(session, run, readings)
        taken = [reading.record for reading in readings.values() if reading.record.stamp]
        if run.task not in run.tasks.audits:  # an audit writes nothing
            records_of(session, run).inputs.replace(taken, run_id=run.id, task=run.task)
    return {
        name: location(name, run.product["inputs"][name], readings[name], places[name]) for name in readings
    }


def location(name: str, declared: Input, reading: Reading, place: Place) -> Location:
    record = reading.record
    found: Location = {
        "schema": place.schema,
        "name": place.name,
        "port": record.port,
        "masked": record.masked,
        "nulls": record.nulls,
    }
    if record.stamp:
        found["version"] = digest_of(
            record.port, record.stamp, record.masked, record.nulls, reading.is_unmasked
        )
    if reading.is_unmasked:
        found["pii"] = declared["pii"]
        found["origins"] = record.origins
    if declared.get("is_source"):
        found["dbt_env"] = dict(zip(source_variables(*name.split(".", 1)), place, strict=True))
    return found

"""How a task tells that a table's rows are those that it saw before."""

from collections.abc import Mapping

from dpb.runtime.builds import Build
from dpb.runtime.digests import digest_of
from dpb.runtime.product import Location
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def data_stamp(
    session: Session, name: str, inputs: Mapping[str, Location], builds: Mapping[str, Build]
) -> str | None:
    """Of an input, or a table of the product. It changes when the rows may have. None: no telling."""
    if name not in inputs:
        return builds.get(name, {}).get("build_id")
    place = inputs[name]
    comment = session.comment(place["port"], name.partition(".")[2])
    is_versioned = "\nVersion: " in comment and not place.get("is_live")
    return digest_of(place["schema"], comment) if is_versioned else None


def table_signature(session: Session, run: Run, relation: str, most_rows: int | None = None) -> str | None:
    """Changes with any write, and reads every row. None if the table is gone, or too long."""
    try:
        if most_rows and session.rows(f"select 1 from {relation} limit 1 offset {most_rows}"):
            return None
        return digest_of(session.columns(relation), session.rows(run.sql["signature"].format(home=relation)))
    except run.warehouse.error:
        return None

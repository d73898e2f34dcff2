"""Whether a build function wrote into the table that was there, which may then have its old rows."""

from contextlib import suppress
from dataclasses import replace

from ..warehouses.base import Session
from ..warehouses.catalog import Kind, Place, Relation

TAG = "Built by a function of its data product"


def tagged_table(session: Session, place: Place) -> Relation | None:
    """Where the warehouse gives a table no identity, its comment does: a new table has none."""
    table = session.catalog.relations([place]).get(place)
    if not table or table.kind == Kind.VIEW:
        return None
    if not table.identity and not table.comment:
        with suppress(session.error):
            session.execute(session.dialect.comment(Kind.TABLE, place, TAG))
            return replace(table, comment=TAG)
    return table


def is_same_table(session: Session, before: Relation | None) -> bool:
    if not before or not (after := session.catalog.relations([before.place]).get(before.place)):
        return False
    if before.identity:
        return after.identity == before.identity
    return bool(after.comment) or not before.comment

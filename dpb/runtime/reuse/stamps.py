"""Stamps, by which a task tells that what it reads is what an earlier build read."""

from collections.abc import Mapping
from typing import NamedTuple

from ..digests import digest_of
from ..product import Location
from ..records.receipts import SourceWatch
from ..records.tables import Build
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from ..warehouses.watching import Unsure, Watcher

SETTINGS = "the warehouse's version, time zone or types"  # an input of every table


class SourceStamps(NamedTuple):
    stamps: dict[str, str]
    obstacles: dict[str, str]  # why each of the other sources cannot be watched


def watcher_of(run: Run, session: Session) -> Watcher:
    return run.warehouse.watcher(session, run.product["dpb_schema"])


def data_stamp(name: str, inputs: Mapping[str, Location], builds: Mapping[str, Build]) -> str | None:
    """Of an input, or a table of the product. It changes when the rows may have. None: no telling."""
    if name not in inputs:
        return builds[name].build_id if name in builds else None
    return inputs[name].get("version")


def stamp_sources(watcher: Watcher, watches: Mapping[str, SourceWatch]) -> SourceStamps:
    found = SourceStamps({}, {})
    for source, watch in watches.items():
        try:
            if not watch.relation:
                raise Unsure("has no relation that dpb may read")
            if watch.loaded_at:
                found.stamps[source] = watcher.loaded_at_stamp(watch.relation, watch.loaded_at)
            else:
                found.stamps[source] = watcher.stamp(watch.relation)
        except Unsure as obstacle:
            found.obstacles[source] = f"{source} cannot be watched, since it {obstacle}"
    return found


def table_relation(session: Session, build: Build) -> str:
    return session.relation(build.schema_name, build.identifier)


def signature_of(watcher: Watcher, relation: str) -> str | None:
    try:
        return watcher.signature(relation)
    except Unsure:
        return None


def dbt_signature(watcher: Watcher, build: Build, has_grants: bool) -> str | None:
    """With its grants, if dbt gives it any."""
    signature = signature_of(watcher, table_relation(watcher.session, build))
    if not signature or not has_grants:
        return signature
    try:
        with watcher.reading():
            return digest_of(signature, watcher.grants(Place(build.schema_name, build.identifier)))
    except Unsure:
        return None


def contents_of(watcher: Watcher, relation: str) -> str | None:
    try:
        return watcher.contents(relation)
    except Unsure:
        return None


def table_exists(watcher: Watcher, relation: str) -> bool:
    try:
        return bool(watcher.session.columns(relation))
    except watcher.error:
        return False

"""The record of each table's PII. It follows the table in the warehouse, from one product to another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import product

from ..records.builds import records_of
from ..records.pii import TablePii
from ..records.rows import RecordTable, Row
from ..records.tables import now
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Kind, Place
from .lineage import combined, held_lineage


@dataclass(frozen=True)
class BuildMasks:
    """What every version of dpb has written in `_dpb_builds`."""

    table_name: str
    schema_name: str = ""
    identifier: str = ""
    materialized: str | None = None
    pii_columns: list[str] = field(default_factory=list)


class History:
    def __init__(self, session: Session, run: Run) -> None:
        self.session = session
        self.run = run
        self.table = records_of(session, run).pii
        self.own = {record.table_name: record for record in self.table.read()}

    def save(self, records: Iterable[TablePii]) -> None:
        changed = [record for record in records if record != self.own.get(record.table_name)]
        changed += filter(None, map(self.left_behind, changed.copy()))
        if changed:
            self.table.replace(changed, table_name=[record.table_name for record in changed])
            self.own |= {record.table_name: record for record in changed}

    def left_behind(self, record: TablePii) -> TablePii | None:
        """The record of the table in a model's former place, which dbt leaves there for the model to find."""
        old = self.own.get(record.table_name)
        if not old or not old.identifier or is_of(old, record) or not (old.columns or old.untraced):
            return None
        return replace(old, table_name=f"{old.schema_name}.{old.identifier}", node="")

    def announce(self, tables: Iterable[TablePii]) -> None:
        """Note the PII that dbt is about to write, since the task may not live to record it."""
        records = []
        for table in tables:
            record = self.own.get(table.table_name) or TablePii(table.table_name, table.node)
            lineage = table.lineage or {}
            has_other_lineage = combined(held_lineage(record), lineage) != lineage
            is_suspect = record.untraced or record.columns.difference(table.traced) or has_other_lineage
            if is_suspect and record.identifier and not self.holds_rows(record):
                record = replace(
                    record,
                    traced=[],
                    lingering=[],
                    pending=[],
                    origins={},
                    lineage={},
                    untraced=[],
                    built_at=now(),
                )
            record = replace(record, origins=record.origins_with(table))
            if (lineage := combined(held_lineage(record), lineage)) != held_lineage(record):
                record = replace(record, lineage=lineage, pending_at=now())
            if new := set(table.traced) - record.columns:
                record = replace(record, pending=sorted(new.union(record.pending)), pending_at=now())
            if record.columns or table.table_name in self.own:
                records.append(record)
        self.save(records)

    def holds_rows(self, record: TablePii) -> bool:
        """A view holds none, and nor does a table that someone has dropped."""
        place = place_of(record)
        unquoted = Place(place.schema.lower(), place.name.lower())
        relations = self.session.catalog.relations({place, unquoted})
        return any(relation.kind != Kind.VIEW for relation in relations.values())

    def of_places(self, tables: Mapping[str, TablePii]) -> dict[str, TablePii]:
        """What is on record of each table's place, in any product that this role may read."""
        if not tables:
            return {}
        identifiers = ["", *(table.identifier for table in tables.values())]
        records = list(self.own.values())
        for place in self.session.catalog.named(self.table.place.name).keys() - {self.table.place}:
            records += self.readable_rows(place, TablePii, identifiers)
        places = {(record.schema_name, record.identifier) for record in records}
        if unknown := [
            table for table in tables.values() if (table.schema_name, table.identifier) not in places
        ]:
            records += self.of_older_versions([table.identifier for table in unknown])
            records += self.of_renamed_tables(unknown)

        found = {}
        for name, table in tables.items():
            # A build that never finished is on record with no place, or with the place before.
            unplaced = [record for record in records if record.node == table.node and not record.identifier]
            unplaced += [self.own[name]] if name in self.own else []
            found[name] = latest(table, [*unplaced, *(record for record in records if is_of(record, table))])
        return found

    def of_renamed_tables(self, tables: Sequence[TablePii]) -> Iterator[TablePii]:
        """A table with PII that is gone may be one of these, unless their identities show otherwise."""
        catalog = self.session.catalog
        with_pii = [old for old in self.own.values() if old.identifier and (old.columns or old.untraced)]
        present = catalog.identities([place_of(table) for table in (*with_pii, *tables)]) if with_pii else {}
        if not (gone := [old for old in with_pii if place_of(old) not in present]):
            return
        builds = records_of(self.session, self.run).builds.read()
        identities = {build.place: build.identity for build in builds}
        for old, table in product(gone, tables):
            if identities.get(place_of(old)) in (None, present.get(place_of(table))):
                yield replace(
                    table,
                    pending=sorted(old.columns),
                    origins=old.origins,
                    lineage=old.lineage,
                    untraced=old.untraced,
                    pending_at=old.built_at or old.pending_at,
                )

    def of_older_versions(self, identifiers: list[str]) -> Iterator[TablePii]:
        """From before there was `_dpb_pii`, only the masks of a table's last build are known."""
        for place in self.session.catalog.named(records_of(self.session, self.run).builds.place.name):
            for build in self.readable_rows(place, BuildMasks, identifiers):
                masks = [] if build.materialized == "view" else build.pii_columns
                yield TablePii(build.table_name, "", build.schema_name, build.identifier, pending=masks)

    def readable_rows(self, place: Place, row_type: type[Row], identifiers: list[str]) -> list[Row]:
        """None of another role's records: dbt could not build on that role's tables either."""
        try:
            return RecordTable(self.session, place.schema, place.name, row_type).read(identifier=identifiers)
        except self.session.error as error:
            if self.session.is_interruption(error):
                raise
            return []


def place_of(record: TablePii) -> Place:
    return Place(record.schema_name, record.identifier)


def is_of(record: TablePii, table: TablePii) -> bool:
    return (record.schema_name, record.identifier) == (table.schema_name, table.identifier)


def latest(table: TablePii, records: list[TablePii]) -> TablePii:
    """The last finished build in a table's place, with the PII of every build that has started since."""
    finished = [record for record in records if record.built_at and is_of(record, table)]
    last = max(finished, key=lambda record: seconds(record.built_at), default=TablePii(table.table_name))
    for record in records:
        if seconds(record.pending_at) < seconds(last.built_at):
            continue
        if record.pending or record.pending_at:
            last = replace(last, lineage=combined(held_lineage(last), held_lineage(record)))
        if record.pending_at:
            unseen = [rows for rows in record.untraced if rows not in last.untraced]
            last = replace(last, untraced=[*last.untraced, *unseen])
        if record.pending:
            started = TablePii(table.table_name, pending=record.pending, origins=record.origins)
            pending = sorted({*last.pending, *started.pending})
            last = replace(last, pending=pending, origins=last.origins_with(started))
    return last


def seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0

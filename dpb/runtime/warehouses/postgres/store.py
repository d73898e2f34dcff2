"""Copies on Postgres: the slots of a table are partitions of one, and a row in a table points at one.

Moving that pointer waits for no reader, and an older snapshot keeps seeing the older slot. The slots stay
attached and are filled in turn, since a statement that was planned earlier would not see a new partition.

A table can only ever have had 1,600 columns, dropped ones included. So a shelf that has run out of them is
followed by a new one, and is dropped with its last generation.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ...quoting import sql_name, sql_text
from ..catalog import Kind, Place, Relation
from ..dialect import SLOTS_PER_SHELF, shelf_of
from ..store import Load, Loaded, Shelf, Slot, Store
from .catalog import CLASSES, at
from .dialect import POINTER, RESERVED_COLUMNS, SLOT_COLUMN, parent_of, parent_place
from .differences import has_small_difference, load_difference, watermark_of

if TYPE_CHECKING:
    from ..copy import Copy

POINTER_COLUMNS = "table_name text, slot integer, is_current boolean, retired_by bigint"
TRUNCATE_TRIES = 5
MAX_COLUMNS = 1600

# A copy from format 1 is no partition yet, and so has a row with no number.
SLOTS = f"""
select relname, substring(pg_get_expr(slot.bound, slot.oid) from '\\d+')::int,
       pg_relation_size(slot.oid) = 0, greatest(relnatts, slot.columns)
from {CLASSES} left join pg_inherits on inhparent = pg_class.oid
left join (select oid, relpartbound as bound, relnatts as columns from pg_class) as slot
    on slot.oid = inhrelid
where nspname = {{home}} and starts_with(relname, '_copy_') and relkind in ('r', 'p') order by 2
"""
# Whether a snapshot here, or on a standby that reports back, is from before the slot was retired.
MAY_BE_SEEN = """
select exists (
    select from {pointer}, (
        select backend_xmin from pg_stat_activity
        where pid <> pg_backend_pid() and coalesce(datname, current_database()) = current_database()
          and (usename is not null or datname is null)
        union all select xmin from pg_replication_slots
    ) as snapshots (oldest)
    where (table_name, slot) = ({table}, {slot}) and txid_current() - age(oldest) <= retired_by
)
"""


class PostgresStore(Store):
    @property
    def pointer(self) -> str:
        return self.dialect.relation(Place(self.home, POINTER))

    def shelves(self, tables: Collection[str]) -> dict[str, Shelf]:
        rows = self.session.rows(SLOTS.format(home=sql_text(self.home))) if tables else []
        numbers = {0, *(shelf_of(number or 0) for _, number, _, _ in rows)}
        parents = {parent_place(self.home, table, shelf): table for table in tables for shelf in numbers}
        found = [(Place(self.home, name), *rest) for name, *rest in rows if Place(self.home, name) in parents]
        places = {
            (parent, number): self.dialect.slot_place(self.home, parents[parent], number)
            for parent, number, _, _ in found
            if number is not None
        }
        indexes = self.session.catalog.indexes([*places.values(), *parents])

        names = {table: set(RESERVED_COLUMNS) for table in tables}
        for parent, columns in self.session.catalog.columns(parents).items():
            names[parents[parent]].update(column.name for column in columns)
        slots: dict[str, list[Slot]] = {table: [] for table in tables}
        used: dict[Place, int] = {}
        room: dict[str, int] = {}
        for parent, number, is_empty, column_count in found:  # the newest shelf is last
            table = parents[parent]
            used[parent] = max(used.get(parent, 0), column_count + (number is None))
            room[table] = MAX_COLUMNS - used[parent]
            if number is not None:
                slots[table].append(Slot(number, is_empty, indexes.get(places[parent, number], [])))
            elif parent in indexes:
                slots[table].append(Slot(0, False, indexes[parent]))
        return {table: Shelf(slots[table], frozenset(names[table]), room.get(table)) for table in tables}

    def has_small_difference(self, source: Place, copy: "Copy") -> bool:
        return has_small_difference(self.session, source, copy)

    def take_over(self, relations: Collection[Relation], patience: float) -> None:
        places = [relation.place for relation in relations]
        statements = [f"alter table {self.dialect.relation(place)} owner to current_user" for place in places]
        for schema in sorted({place.schema for place in places}):
            statements.append(f"alter schema {sql_name(schema)} owner to current_user")
        self.session.change(statements, places, patience)

    # Before a load

    def make_room(self, copies: Collection["Copy"], spare_slots: int, patience: float) -> None:
        if not copies:
            return
        if not self.session.catalog.relations([Place(self.home, POINTER)]):
            with self.session.transaction():
                self.create_table(Place(self.home, POINTER), POINTER_COLUMNS)
        firsts = [parent_place(self.home, copy.table) for copy in copies]
        existing = self.session.catalog.relations({*firsts, *(parent_of(self.home, copy) for copy in copies)})
        shelves = self.shelves([copy.table for copy in copies])
        for copy in copies:
            numbers = {slot.number for slot in shelves[copy.table].slots}
            if parent_place(self.home, copy.table) in existing and not any(numbers):
                self.adopt(copy.table, patience)
            if parent_of(self.home, copy) in existing:
                self.add_columns(copy, patience)
            else:
                self.create_parent(copy)
                numbers.add(copy.slot)
            start = shelf_of(copy.slot) * SLOTS_PER_SHELF
            wanted = {copy.slot, *range(start + 1, max(copy.slot + 1, start + spare_slots) + 1)} - {0}
            for number in sorted(wanted - numbers):
                self.attach_slot(copy.table, number)

    def create_table(self, place: Place, columns: str, options: str = "") -> None:
        create, identity = self.dialect.create_record_table(place, columns)
        self.session.execute_all(
            [create + options, identity, self.dialect.comment(Kind.TABLE, place, self.mark)]
        )

    def create_parent(self, copy: "Copy") -> None:
        columns = [
            f"{sql_name(column.stored_as)} {self.dialect.type(column.type.stored)}" for column in copy.columns
        ]
        definition = ", ".join([f"{SLOT_COLUMN} integer not null", *columns])
        with self.session.transaction():
            self.create_table(parent_of(self.home, copy), definition, f" partition by list ({SLOT_COLUMN})")
            self.attach_slot(copy.table, copy.slot)  # by which `shelves` finds it

    def attach_slot(self, table: str, number: int) -> None:
        """Unlike `partition of`, this waits for no reader."""
        parent = parent_place(self.home, table, shelf_of(number))
        slot = self.dialect.slot_place(self.home, table, number)
        with self.session.transaction():
            self.create_table(slot, f"like {self.dialect.relation(parent)}")
            self.attach(parent, slot, number)

    def attach(self, parent: Place, slot: Place, number: int) -> None:
        partition = f"partition {self.dialect.relation(slot)} for values in ({number})"
        self.session.execute(f"alter table {self.dialect.relation(parent)} attach {partition}")

    def add_columns(self, copy: "Copy", patience: float) -> None:
        parent = parent_of(self.home, copy)
        present = {column.name for column in self.session.catalog.columns([parent])[parent]}
        additions = [
            f"add column {sql_name(column.stored_as)} {self.dialect.type(column.type.stored)}"
            for column in copy.columns
            if column.stored_as not in present
        ]
        if additions:
            self.alter(
                parent, [f"alter table {self.dialect.relation(parent)} {', '.join(additions)}"], patience
            )

    def alter(self, place: Place, statements: list[str], patience: float) -> None:
        with self.session.transaction():
            # With a short lock_timeout, autovacuum would never give way.
            self.session.execute(f"lock table {self.dialect.relation(place)} in share update exclusive mode")
            self.session.change(statements, [place], patience)

    def adopt(self, table: str, patience: float) -> None:
        """Make format 1's copy slot 0. Its views still read it, and its scan is done under no lock."""
        parent = parent_place(self.home, table)
        name = self.dialect.relation(parent)
        if self.session.value(f"select relkind = 'p' from {CLASSES} where {at([parent])}"):
            return
        if SLOT_COLUMN not in self.session.columns(name):
            column = f"add column {SLOT_COLUMN} smallint not null default 0"
            check = f"add constraint slot_0 check ({SLOT_COLUMN} = 0) not valid"
            self.alter(parent, [f"alter table {name} {column}, {check}, replica identity full"], patience)
        self.session.execute(f"alter table {name} validate constraint slot_0")

        slot = self.dialect.slot_place(self.home, table, 0)
        with self.session.transaction():
            self.alter(parent, [f"alter table {name} rename to {sql_name(slot.name)}"], patience)
            self.create_table(
                parent, f"like {self.dialect.relation(slot)}", f" partition by list ({SLOT_COLUMN})"
            )
            self.attach(parent, slot, 0)
            self.session.execute(f"insert into {self.pointer} values ({sql_text(table)}, 0, true, null)")

    def format_1_copy(self, table: str, unmasked_view: Place, sources: Mapping[str, str]) -> Place:
        return parent_place(self.home, table)  # which `adopt` moves, once a publish needs its name

    # Loading

    def load(self, load: Load) -> Loaded:
        slot = self.place_of(load.copy)
        name = self.dialect.relation(slot)
        watermark = watermark_of(self.session, load.source)
        if load.base and (rows := load_difference(self.session, load, slot)) is not None:
            return Loaded(rows, watermark)

        targets = ", ".join(sql_name(column.stored_as) for column in load.copy.columns)
        values = ", ".join(
            f"{sql_name(column.name)}::{column.type.stored.name}" for column in load.copy.columns
        )
        source = self.dialect.relation(load.source)
        self.session.execute(f"delete from {name}")  # if it could not be emptied before
        self.session.execute(
            f"insert into {name} ({SLOT_COLUMN}, {targets}) select {load.copy.slot}, {values} from {source}"
        )
        rows = self.session.cursor.rowcount
        # Never unique: it would refuse a row, and print it.
        self.session.execute_all(
            f"create index if not exists {sql_name(index.name)} on {name} {index.definition}"
            for index in load.indexes
        )
        self.analyze(load.copy, rows)
        return Loaded(rows, watermark)

    def analyze(self, copy: "Copy", rows: int) -> None:
        """Joins are planned from the parent's statistics, which autovacuum never gathers."""
        parent = parent_of(self.home, copy)
        known = self.session.value(f"select reltuples from {CLASSES} where {at([parent])}")
        has_gaps = self.session.value(
            f"select count(*) <= {len(copy.columns)} from pg_stats "
            f"where (schemaname, tablename) = ({sql_text(parent.schema)}, {sql_text(parent.name)})"
        )
        if has_gaps or not rows / 2 <= known <= rows * 4:
            self.session.execute(f"analyze {self.dialect.relation(parent)}")
            return
        # A small sample serves until autovacuum takes a full one.
        with self.session.with_settings({"default_statistics_target": "20"}):
            self.session.execute(f"analyze {self.dialect.relation(self.place_of(copy))}")

    def point_at(self, copies: Collection["Copy"]) -> None:
        if not self.session.catalog.relations([Place(self.home, POINTER)]):
            return
        self.session.execute(
            f"update {self.pointer} set is_current = false, retired_by = txid_current() where is_current"
        )
        if pairs := ", ".join(f"({sql_text(copy.table)}, {copy.slot})" for copy in copies):
            self.session.execute(f"delete from {self.pointer} where (table_name, slot) in (values {pairs})")
            self.session.execute(
                f"insert into {self.pointer} select *, true from (values {pairs}) as current"
            )

    # Afterwards

    def unused_columns(self, copies: Collection["Copy"]) -> dict[Place, list[str]]:
        used: dict[Place, set[str]] = {}
        for copy in copies:
            names = used.setdefault(parent_of(self.home, copy), {SLOT_COLUMN})
            names.update(column.stored_as for column in copy.columns)
        statements = {}
        for parent, columns in self.session.catalog.columns(used).items():
            drops = [
                f"drop column {sql_name(column.name)}"
                for column in columns
                if column.name not in used[parent]
            ]
            if drops:
                statements[parent] = [f"alter table {self.dialect.relation(parent)} {', '.join(drops)}"]
        return statements

    def tidy(self, copies: Collection["Copy"]) -> None:
        needed = {(copy.table, copy.slot) for copy in copies}
        tables = {copy.table for copy in copies}
        for table, shelf in self.shelves(tables).items():
            for slot in shelf.slots:
                if (table, slot.number) not in needed and (slot.indexes or not slot.is_empty):
                    self.empty(table, slot)

        parents = {parent_of(self.home, copy) for copy in copies}
        for place in self.own_tables():
            if place.name.startswith("_copy_") and place not in parents:
                self.if_unlocked([self.dialect.drop(Kind.TABLE, place)])

    def empty(self, table: str, slot: Slot) -> None:
        """Truncating is free, but needs a moment with no reader, and no snapshot from when it was in use."""
        name = self.dialect.relation(self.dialect.slot_place(self.home, table, slot.number))
        may_be_seen = MAY_BE_SEEN.format(pointer=self.pointer, table=sql_text(table), slot=slot.number)
        indexes = [self.dialect.drop_index(Place(self.home, index.name)) for index in slot.indexes]
        for _ in range(TRUNCATE_TRIES):
            if not self.session.value(may_be_seen) and self.if_unlocked([f"truncate {name}", *indexes]):
                return
            time.sleep(0.01)
        self.session.execute(f"delete from {name}")
        self.session.execute(f"vacuum (truncate false, skip_locked) {name}")  # a truncation waits for readers

    def if_unlocked(self, statements: list[str]) -> bool:
        from psycopg.errors import DependentObjectsStillExist, LockNotAvailable

        with (
            suppress(LockNotAvailable, DependentObjectsStillExist),
            self.session.with_settings({"lock_timeout": "1"}),
        ):
            self.session.execute_all(statements)
            return True
        return False

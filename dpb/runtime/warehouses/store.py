"""Where a warehouse keeps the copies of a product's tables. Each copy fills a numbered slot."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .catalog import Index, Kind, Place, Relation

if TYPE_CHECKING:
    from .base import Session
    from .copy import Copy


@dataclass(frozen=True)
class Slot:
    number: int
    is_empty: bool
    indexes: list[Index]


@dataclass(frozen=True)
class Shelf:
    """The slots that a table has, where they are partitions, and the columns that they share."""

    slots: list[Slot] = field(default_factory=list)
    columns: frozenset[str] = frozenset()
    room: int | None = None  # for more columns, on the newest shelf; None if there is no shelf yet


@dataclass(frozen=True)
class Load:
    """A copy to be made."""

    source: Place
    copy: "Copy"
    indexes: list[Index]
    settings: Mapping[str, str]  # of the session in which dbt would read the source
    base: "Copy | None" = None  # an old copy in the same slot, to be brought up to date by its difference
    key: Sequence[str] = ()  # the columns by which that is found
    is_of_table: bool = False  # and not of a view, so it may be cloned


@dataclass(frozen=True)
class Loaded:
    rows: int
    watermark: str | None = None


class Store:
    """The plain way: each slot is a table, made when it is loaded and dropped when it is not needed."""

    def __init__(self, session: "Session", home: str, mark: str) -> None:
        self.session = session
        self.dialect = session.dialect
        self.home = home
        self.mark = mark  # the comment on all that it makes

    def place_of(self, copy: "Copy") -> Place:
        return self.dialect.slot_place(self.home, copy.table, copy.slot)

    def shelves(self, tables: Collection[str]) -> dict[str, Shelf]:
        return {}

    def count(self, copy: "Copy") -> int | None:
        """The rows that it has now. None if it is gone."""
        if not self.session.catalog.relations([self.place_of(copy)]):
            return None
        return int(self.session.value(f"select count(*) from {self.dialect.copy_rows(self.home, copy)}"))

    def has_small_difference(self, source: Place, copy: "Copy") -> bool:
        """Whether bringing the copy up to date would cost less than making a new one."""
        return False

    def take_over(self, relations: Collection[Relation], patience: float) -> None:
        """Make this user the owner of these, and of their schemas."""

    def make_room(self, copies: Collection["Copy"], spare_slots: int, patience: float) -> None:
        """Prepare the slots of these copies, in steps that are each harmless alone."""

    def load(self, load: Load) -> Loaded:
        slot = self.place_of(load.copy)
        items = ", ".join(self.dialect.quoted(column.name) for column in load.copy.columns)
        query = f"select {items} from {self.dialect.relation(load.source)}"
        self.session.execute(f"create or replace table {self.dialect.relation(slot)} as {query}")
        self.session.execute(self.dialect.comment(Kind.TABLE, slot, self.mark))
        return Loaded(self.session.value(f"select count(*) from {self.dialect.relation(slot)}"))

    def point_at(self, copies: Collection["Copy"]) -> None:
        """The write that moves the ports to these copies, if they follow a pointer."""

    def unused_columns(self, copies: Collection["Copy"]) -> dict[Place, list[str]]:
        """Statements, by the table that they lock, that drop the columns which none of these uses."""
        return {}

    def tidy(self, copies: Collection["Copy"]) -> None:
        """Free all slots but theirs. This waits for no reader; what is in use is left for the next time."""
        needed = {self.place_of(copy) for copy in copies}
        for place, relation in self.own_tables().items():
            if place not in needed and place.name.startswith("_slot"):
                self.session.execute(self.dialect.drop(relation.kind, place))

    def own_tables(self) -> dict[Place, Relation]:
        return {
            place: relation
            for place, relation in self.session.catalog.commented(self.mark).items()
            if relation.comment == self.mark and relation.kind == Kind.TABLE
        }

    def format_1_copy(self, table: str, unmasked_view: Place, sources: Mapping[str, str]) -> Place:
        """The table that holds what format 1 published, as slot 0, under the built table's column names."""
        raise NotImplementedError("format 1 did not publish on this warehouse")

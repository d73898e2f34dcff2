"""What the cache asks of a warehouse: whether a relation has changed, and which functions are pure."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..digests import digest_of
from ..graphs import reachable
from .catalog import Place

if TYPE_CHECKING:
    from .base import Session

CLOCK_KEYWORD = re.compile(r"(?i)\b(?:current_(?:date|time|timestamp)|localtime|localtimestamp)\b")
SESSION_WORDS = re.compile(
    r"current_(date|time|timestamp|datetime|user|role|schema|catalog)|localtime(stamp)?|(session|system)_user"
    r"|sys(date|timestamp)|system_time|nextval"
)
# With a bracket after them, these are keywords, types, or functions that standard SQL has as syntax.
SYNTAX_WORDS = """
    all and any as between by case cube distinct else except exclude exists filter from group grouping having
    ilike in intersect join lateral like limit materialized not on or over qualify rename replace rollup row
    select sets some then union using values when where offset pivot unpivot try zone
    array bignumeric char date decimal float interval number numeric string struct timestamp varchar
    cast coalesce columns extract if ifnull nullif try_cast
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number
    percentile_cont percentile_disc
"""
# With any time or zone after it, as in 'today 12:00 UTC'.
CLOCK_LITERAL = re.compile(r"(?i)(?<=['$])[\s\d:]*(now|today|yesterday|tomorrow)\b[\w :+/.-]*['$]")
SAMPLING = re.compile(r"(?i)\b(?:tablesample|using\s+sample)\b")
FUNCTION_CALL = re.compile(r"(\w+)\"?\s*\(")


class Unsure(Exception):
    """The warehouse cannot vouch for something. The message goes after its name, and quotes no row."""


class Watcher(ABC):
    """Questions in one session, outside any transaction. Each method may raise `Unsure`.

    A `relation` is SQL, as dbt writes it. An `item` is the warehouse's one name for a table, view or file.
    """

    def __init__(self, session: "Session", error: type[Exception]) -> None:
        self.session = session
        self.error = error
        self.signatures: dict[str, str] = {}

    @abstractmethod
    def items(self, relation: str) -> list[str]:
        """What stands behind a relation."""

    @abstractmethod
    def items_beneath(self, item: str) -> list[str]:
        """What a view reads. Unsure if the item's rows depend on anything more, such as the clock."""

    @abstractmethod
    def scan(self, item: str) -> object:
        """A value that changes with any committed change to the item. Of a view, only its definition."""

    @abstractmethod
    def hash_rows(self, relation: str) -> object:
        """A value that is the same for the same rows, even if they were written again."""

    @abstractmethod
    def impure_functions(self, names: Collection[str]) -> set[str]:
        """Those of the names that are functions here, and are not known to be pure."""

    @abstractmethod
    def settings(self) -> object:
        """What pure functions depend on all the same, such as the time zone, or a type of the user's."""

    def prepare(self, relations: Collection[str]) -> None:  # noqa: B027 (most warehouses need not)
        """Notice that these will be asked about, so that a warehouse can do them all in a few queries."""

    def parts(self, item: str) -> list[str]:
        """The tables that hold some of a table's rows: its partitions."""
        return []

    def signature(self, relation: str) -> str:
        """Changes when something writes to a table, or redefines a view."""
        with self.reading():
            items = reachable(self.items(relation), self.parts)
            return digest_of([self.item_signature(item) for item in items])

    def stamp(self, relation: str) -> str:
        """Changes whenever a query of the relation may give other rows."""
        with self.reading():
            items = reachable(self.items(relation), self.items_beneath)
            return digest_of([self.item_signature(item) for item in items])

    def loaded_at_stamp(self, relation: str, loaded_at: str) -> str:
        with self.reading():
            time = self.session.dialect.as_text(f"max({loaded_at})")
            newest = self.session.rows(f"select count(*), {time} from {relation}")
            return digest_of(self.session.columns(relation), newest)

    def contents(self, relation: str) -> str:
        with self.reading():
            return digest_of(self.session.columns(relation), self.hash_rows(relation))

    def grants(self, place: Place) -> object:
        """Changes when a privilege on the table is given or revoked."""
        return sorted(map(str, self.session.catalog.grants([place]).get(place, ())))

    def impure_calls(self, names: Collection[str]) -> set[str]:
        """Of the functions that generation found in a query. A `.` before one stands for a qualifier."""
        return self.impure_functions(names)

    def impure_word(self, text: str) -> str | None:
        """A function or keyword that is not pure, in the strings of Python code."""
        for pattern in (CLOCK_KEYWORD, SAMPLING):
            if found := pattern.search(text):
                return found[0]
        if clock := CLOCK_LITERAL.search(text):
            return f"'{clock[1]}'"
        called = {name.lower() for name in FUNCTION_CALL.findall(text)}
        return min(self.impure_functions(called), default=None) if called else None

    def item_signature(self, item: str) -> str:
        """Each item is scanned once, however many views read it."""
        if item not in self.signatures:
            self.signatures[item] = digest_of(item, self.scan(item))
        return self.signatures[item]

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except self.error as error:
            raise Unsure(f"cannot be examined ({type(error).__name__})") from None

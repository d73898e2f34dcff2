"""What the cache asks of a warehouse: whether a relation has changed, and what a query depends on."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..digests import digest_of
from ..graphs import reachable

if TYPE_CHECKING:
    from .base import Session

CLOCK_KEYWORD = re.compile(r"(?i)\b(?:current_(?:date|time|timestamp)|localtime|localtimestamp)\b")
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
    def items_read(self, query: str) -> list[str]:
        """What a query reads. Unsure unless all of its functions are known to be pure."""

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

    def require_pure(self, query: str, relations: Collection[str]) -> None:
        """Unsure unless the query's rows depend on these relations and nothing else."""
        if clock := CLOCK_LITERAL.search(query):
            raise Unsure(f"uses '{clock[1]}'")
        with self.reading():
            strangers = set(self.items_read(query))
        for relation in relations:
            try:
                with self.reading():
                    strangers.difference_update(self.items(relation))
            except Unsure:
                continue  # a port stands in for it
        if strangers:
            raise Unsure(f"reads {min(strangers)} with no ref() or source()")

    def impure_word(self, text: str) -> str | None:
        """A function or keyword that is not pure, in text that may hold pieces of SQL."""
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

"""Watching where a scan is paid for: tables by what the catalog says of them, and views by their text."""

from abc import abstractmethod
from collections.abc import Collection
from typing import ClassVar, NamedTuple

from ...sql_tokens import Name, Token, groups_in, names_in, nested_tokens
from ..base import Session
from ..watching import SESSION_WORDS, SYNTAX_WORDS, Unsure, Watcher
from .query_text import Path, calls_in, path_at, tables_read

# The functions that depend on nothing but their arguments, on any such warehouse.
PURE_WORDS = """
    abs acos asin atan atan2 ceil cos exp floor greatest least ln log mod pow power round sign sin sqrt
    tan trunc
    avg bit_and bit_or bit_xor corr count covar_pop covar_samp max max_by min min_by stddev stddev_pop
    stddev_samp sum var_pop var_samp variance array_agg
    ascii chr concat initcap left length lower lpad ltrim md5 regexp_instr regexp_replace regexp_substr repeat
    reverse right rpad rtrim sha1 split substr substring translate trim upper array_to_string
    date_trunc last_day time parse_json
"""
NO_TELLING = "is on a warehouse where dpb cannot tell whether it has changed"
SAMPLING = ("sample", "tablesample")


class BlindWatcher(Watcher):
    """For a warehouse that cannot vouch for a table, which the cache and a retry then build again."""

    def items(self, relation: str) -> list[str]:
        raise Unsure(NO_TELLING)

    def items_beneath(self, item: str) -> list[str]:
        raise Unsure(NO_TELLING)

    def scan(self, item: str) -> object:
        raise Unsure(NO_TELLING)

    def hash_rows(self, relation: str) -> object:
        raise Unsure(NO_TELLING)

    def impure_functions(self, names: Collection[str]) -> set[str]:
        return set(names)

    def settings(self) -> object:
        return None


class Metadata(NamedTuple):
    state: object  # which changes with each write to a table
    view_definition: str | None = None


class MetadataWatcher(Watcher):
    """An item is the database, schema and name as the catalog has them."""

    pure_functions: ClassVar[str]  # the warehouse's own, beside PURE_WORDS

    def __init__(self, session: Session, error: type[Exception]) -> None:
        super().__init__(session, error)
        self.places: dict[str, tuple[str, str, str]] = {}
        self.descriptions: dict[str, Metadata] = {}

    @abstractmethod
    def resolved(self, path: Path) -> tuple[str, str, str] | None:
        """None, if where it is depends on the session."""

    @abstractmethod
    def metadata(self, database: str, schema: str, name: str) -> Metadata:
        """Unsure unless it is a view, or a table whose every change the catalog shows."""

    def described(self, item: str) -> Metadata:
        if item not in self.descriptions:
            self.descriptions[item] = self.metadata(*self.places[item])
        return self.descriptions[item]

    def item_at(self, path: Path) -> str:
        if not (place := self.resolved(path)):
            raise Unsure(f"reads {'.'.join(path) or 'something'}, which is no table's full name")
        item = ".".join(place)
        self.places[item] = place
        return item

    def tokens_of(self, sql: str) -> list[Token]:
        try:
            return nested_tokens(sql, self.session.dialect.lexicon)
        except ValueError:
            raise Unsure("has SQL that dpb cannot read") from None

    def items(self, relation: str) -> list[str]:
        tokens = self.tokens_of(relation)
        path = path_at(tokens, 0)
        return [self.item_at(path if len(tokens) == 2 * len(path) - 1 else ())]

    def items_beneath(self, item: str) -> list[str]:
        definition = self.described(item).view_definition
        if definition == "":
            raise Unsure(f"depends on the view {item}, whose definition is hidden")
        return self.items_read(definition) if definition else []

    def items_read(self, query: str) -> list[str]:
        tokens = self.tokens_of(query)
        if impure := self.impure_functions(set(calls_in(tokens))):
            raise Unsure(f"calls {min(impure).removesuffix('?')}()")
        if names := [name for name in names_in(tokens) if SESSION_WORDS.fullmatch(name) or name in SAMPLING]:
            raise Unsure(f"uses {min(names)}")
        signs = (token for group in groups_in(tokens) for token in group if not isinstance(token, Name))
        if any(sign in ("$", "@") for sign in signs):
            raise Unsure("reads a variable or a stage")
        return sorted({self.item_at(path) for path in tables_read(tokens)})

    def scan(self, item: str) -> object:
        return self.described(item)

    def impure_functions(self, names: Collection[str]) -> set[str]:
        return set(names).difference(SYNTAX_WORDS.split(), PURE_WORDS.split(), self.pure_functions.split())

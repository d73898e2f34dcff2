"""What dpb reads from a warehouse's catalog, in the same types for all."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .base import Session


class Place(NamedTuple):
    """Where a table or view is. With no name, it is the schema itself."""

    schema: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.name else self.schema


class Kind(StrEnum):
    TABLE = "table"
    VIEW = "view"
    SCHEMA = "schema"
    OTHER = "relation"  # such as a sequence, or a materialized view


@dataclass(frozen=True)
class ColumnType:
    name: str
    collation: str | None = None
    base: str | None = None  # of a domain: the type without its constraints
    refuses_null: bool = False

    @property
    def stored(self) -> "ColumnType":
        """As a copy holds it. A constraint there could only refuse rows, and quote them."""
        return ColumnType(self.base or self.name, self.collation)


@dataclass(frozen=True)
class UserType:
    """What is known of a type that is not built in, and so can be dropped."""

    names: frozenset[str]  # of all whose dropping would take it along
    stand_in: ColumnType  # a built-in type that holds the same values
    is_row_of_table: bool


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    comment: str = ""
    user_type: UserType | None = None


@dataclass(frozen=True)
class Index:
    name: str
    columns: frozenset[str]  # all that it mentions
    definition: str  # what follows the table's name in `create index`


@dataclass(frozen=True)
class Relation:
    place: Place
    kind: Kind
    comment: str = ""
    definition: str = ""  # of a view, as the warehouse prints it
    identity: str | None = None  # which is new if it is dropped and made again; None if there is no telling
    is_owned: bool = True  # by this user, or by a role of theirs
    has_row_security: bool = False


@dataclass(frozen=True)
class Dependent:
    """A view, or the like, that reads a relation."""

    place: Place
    title: str  # such as "the view bi.board"
    comment: str
    columns: frozenset[str]  # those that it uses, in lower case


@dataclass(frozen=True)
class Schema:
    owner: str
    comment: str
    is_owned: bool
    is_used_by_others: bool


class Grant(NamedTuple):
    role: str | None  # None is everyone
    is_plain: bool  # just what dpb would grant: to select from a view, or to use a schema


def one_for_each_role(grants: Iterable[Grant]) -> list[Grant]:
    """A role's is plain only if all that it holds is."""
    is_plain: dict[str | None, bool] = {}
    for grant in grants:
        is_plain[grant.role] = is_plain.get(grant.role, True) and grant.is_plain
    return [Grant(*grant) for grant in is_plain.items()]


def views_in(schema: str) -> str:
    """The grantee, where a view needs a grant of its own."""
    return f"views:{schema}"


class Privilege(NamedTuple):
    place: Place
    role: str | None  # None is everyone


class InheritedGrant(NamedTuple):
    """One that reaches whatever is made in a schema, and that dpb cannot revoke there."""

    role: str
    title: str  # such as "the future grant of select on tables in the database shop to bi"


class Catalog(ABC):
    """What is not there is left out of a result. The methods with a body are for optional features."""

    def __init__(self, session: "Session") -> None:
        self.session = session

    @abstractmethod
    def relations(self, places: Collection[Place]) -> dict[Place, Relation]: ...

    @abstractmethod
    def commented(self, start: str) -> dict[Place, Relation]:
        """The tables and views whose comment starts so."""

    @abstractmethod
    def named(self, name: str) -> dict[Place, Relation]:
        """The tables of this name, in any schema."""

    @abstractmethod
    def in_schema(self, schema: str) -> dict[Place, Relation]:
        """All of its tables and views."""

    @abstractmethod
    def columns(self, places: Collection[Place]) -> dict[Place, list[Column]]: ...

    @abstractmethod
    def dependents(self, places: Collection[Place]) -> dict[Place, list[Dependent]]:
        """What reads each directly. Where the warehouse keeps no track of that, all that may."""

    @abstractmethod
    def schemas(self, names: Collection[str]) -> dict[str, Schema]: ...

    def existing(self, places: Collection[Place]) -> set[Place]:
        return set(self.relations(places))

    def identities(self, places: Collection[Place]) -> dict[Place, str | None]:
        return {place: relation.identity for place, relation in self.relations(places).items()}

    @property
    def has_grants(self) -> bool:
        """Otherwise access is left to rules that dpb cannot set."""
        return True

    def indexes(self, places: Collection[Place]) -> dict[Place, list[Index]]:
        return {}

    def existing_roles(self, names: Collection[str]) -> set[str]:
        return set(names)

    def grants(self, places: Collection[Place]) -> dict[Place, list[Grant]]:
        """Of each that exists, but for its owner's."""
        return {}

    def inherited_grants(self, schema: str) -> list[InheritedGrant]:
        return []

    def other_readers(self, place: Place, columns: Collection[str], trusted: Collection[str]) -> list[str]:
        """The roles that can read one of these columns, and are no members of a trusted role."""
        return []

"""A catalog that is read from `information_schema`. Dependents are found in the views' text."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from ...sql_tokens import Name, Token, names_in, nested_tokens
from ..catalog import Catalog, Column, ColumnType, Dependent, Kind, Place, Relation, Schema
from .query_text import paths_in, selects_all


class ListedCatalog(Catalog):
    """A condition is on the columns `table_schema` and `table_name`, and on the one that is asked for."""

    type_fields: ClassVar[str] = "data_type"  # of `information_schema.columns`

    @abstractmethod
    def comments_query(self) -> str:
        """Of each table and view: `table_schema`, `table_name` and `table_comment`."""

    def table(self, name: str) -> str:
        return f"{self.session.dialect.quoted(self.session.database)}.information_schema.{name}"

    def type_name(self, fields: Sequence[Any]) -> str:
        """From a column's `type_fields`."""
        return str(fields[0])

    def query_in(self, definition: str) -> str:
        """Of a view."""
        return definition

    def listed(self, query: str, condition: str) -> dict[Place, str]:
        rows = self.session.rows(f"select * from ({query}) as listed where {condition}")
        return {self.place_of(schema, name): text or "" for schema, name, text in rows}

    def comments_where(self, condition: str) -> dict[Place, str]:
        return self.listed(self.comments_query(), condition)

    def definitions_where(self, condition: str) -> dict[Place, str]:
        views = f"select table_schema, table_name, view_definition from {self.table('views')}"
        return {place: self.query_in(text) for place, text in self.listed(views, condition).items()}

    def place_of(self, schema: str, name: str) -> Place:
        return Place(self.session.dialect.from_stored(schema), self.session.dialect.from_stored(name))

    def as_listed(self, place: Place) -> Place:
        return self.place_of(*map(self.session.dialect.stored, place))

    def among(self, column: str, names: Iterable[str]) -> str:
        dialect = self.session.dialect
        return f"{column} in ({', '.join(sorted({dialect.text(dialect.stored(name)) for name in names}))})"

    def in_schemas_of(self, places: Iterable[Place]) -> str:
        return self.among("table_schema", (place.schema for place in places))

    def at(self, places: Collection[Place]) -> str:
        """A condition that holds for these places, and maybe for others."""
        return (
            f"{self.in_schemas_of(places)} and {self.among('table_name', (place.name for place in places))}"
        )

    def contains(self, column: str, text: str) -> str:
        return f"position({self.session.dialect.text(text)} in {column}) > 0"

    def comments_in(self, schema: str) -> dict[str, str]:
        """Of each table and view, by name."""
        comments = self.comments_where(self.among("table_schema", [schema]))
        return {place.name: comment for place, comment in comments.items()}

    def relations_of(self, comments: dict[Place, str]) -> dict[Place, Relation]:
        definitions = self.definitions_where(self.at(comments)) if comments else {}
        return {
            place: Relation(
                place, Kind.VIEW if place in definitions else Kind.TABLE, comment, definitions.get(place, "")
            )
            for place, comment in comments.items()
        }

    def relations(self, places: Collection[Place]) -> dict[Place, Relation]:
        if not places:
            return {}
        wanted = {self.as_listed(place) for place in places}
        nearby = self.comments_where(self.in_schemas_of(places))
        found = self.relations_of({place: comment for place, comment in nearby.items() if place in wanted})
        return {place: found[self.as_listed(place)] for place in places if self.as_listed(place) in found}

    def existing(self, places: Collection[Place]) -> set[Place]:
        nearby = self.comments_where(self.in_schemas_of(places)) if places else {}
        return {place for place in places if self.as_listed(place) in nearby}

    def identities(self, places: Collection[Place]) -> dict[Place, str | None]:
        return {}

    def commented(self, start: str) -> dict[Place, Relation]:
        comments = self.comments_where(self.contains("table_comment", start))
        return self.relations_of({place: text for place, text in comments.items() if text.startswith(start)})

    def named(self, name: str) -> dict[Place, Relation]:
        return self.relations_of(self.comments_where(self.among("table_name", [name])))

    def in_schema(self, schema: str) -> dict[Place, Relation]:
        return self.relations_of(
            {Place(schema, name): text for name, text in self.comments_in(schema).items()}
        )

    def columns(self, places: Collection[Place]) -> dict[Place, list[Column]]:
        if not places:
            return {}
        rows = self.session.rows(
            f"select ordinal_position, table_schema, table_name, column_name, comment, {self.type_fields} "
            f"from {self.table('columns')} where {self.at(places)}"
        )
        found: dict[Place, list[Column]] = {}
        for _, schema, table, name, comment, *fields in sorted(rows, key=lambda row: row[0]):
            column_type = ColumnType(self.type_name(fields))
            column = Column(self.session.dialect.from_stored(name), column_type, comment or "")
            found.setdefault(self.place_of(schema, table), []).append(column)
        return {place: found[self.as_listed(place)] for place in places if self.as_listed(place) in found}

    def listed_schemas(self, names: Collection[str], *fields: str) -> dict[str, Sequence[Any]]:
        """These fields of `information_schema.schemata`, for each that exists."""
        if not names:
            return {}
        rows = self.session.rows(
            f"select {', '.join(['schema_name', *fields])} from {self.table('schemata')} "
            f"where {self.among('schema_name', names)}"
        )
        found = {row[0]: row[1:] for row in rows}
        stored = self.session.dialect.stored
        return {name: found[stored(name)] for name in names if stored(name) in found}

    def schemas(self, names: Collection[str]) -> dict[str, Schema]:
        """For a warehouse with no grants on schemas, where sharing one opens nothing."""
        schema = Schema(self.session.user, comment="", is_owned=True, is_used_by_others=False)
        return dict.fromkeys(self.listed_schemas(names), schema)

    def dependents(self, places: Collection[Place]) -> dict[Place, list[Dependent]]:
        if not places:
            return {}
        wanted = {Place(place.schema.lower(), place.name.lower()): place for place in places}
        # What follows a quote is left out, since the text has it doubled.
        names = sorted({place.name.partition('"')[0] for place in wanted})
        mentions = " or ".join(self.contains("lower(view_definition)", name) for name in names)
        views = {place: self.tokens_of(text) for place, text in self.definitions_where(mentions).items()}
        reads = {place: places_named(place, tokens) & wanted.keys() for place, tokens in views.items()}
        if not (readers := [place for place in views if reads[place]]):
            return {}
        comments = self.comments_where(self.in_schemas_of(readers))
        found: dict[Place, list[Dependent]] = {}
        for place in readers:
            words = names_in(views[place]) | ({"*"} if selects_all(views[place]) else set())
            dependent = Dependent(place, f"the view {place}", comments.get(place, ""), frozenset(words))
            for read in reads[place]:
                found.setdefault(wanted[read], []).append(dependent)
        return found

    def tokens_of(self, definition: str) -> list[Token]:
        with suppress(ValueError):
            return nested_tokens(definition, self.session.dialect.lexicon)
        return []


def places_named(view: Place, tokens: list[Token]) -> set[Place]:
    """In lower case. A bare name counts in the view's own schema."""
    own_schema = Name.of(view.schema, is_quoted=False)
    places = {Place(*map(str, (own_schema, *path)[-2:])) for path in paths_in(tokens)}
    return places - {Place(own_schema, view.name.lower())}

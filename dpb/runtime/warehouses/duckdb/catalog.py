"""DuckDB's catalog, in which names have no case."""

import re
from collections.abc import Collection

from ...quoting import sql_text
from ..catalog import Catalog, Column, ColumnType, Dependent, Kind, Place, Relation, Schema

RELATIONS = """
select * from (
    select schema_name, table_name as name, 'table', coalesce(comment, '') as comment, ''
    from duckdb_tables() where database_name = current_database()
    union all
    select schema_name, view_name, 'view', coalesce(comment, ''), sql
    from duckdb_views() where database_name = current_database() and not internal
)
"""
NAME = r'(?:"(?:[^"]|"")+"|[\w$]+)'
# In a view as DuckDB prints it: a name where a table can stand, with its qualifiers.
# `query_table` takes one in a literal.
TABLE_REFERENCE = re.compile(
    rf"(?:\b(?:FROM|JOIN|PIVOT|UNPIVOT) | , |query_table\(')\(*({NAME}(?:\.{NAME})*)"
)


def lowered(place: Place) -> Place:
    return Place(place.schema.lower(), place.name.lower())


def names_in(sql: str) -> list[str]:
    return [
        name[1:-1].replace('""', '"') if name[0] == '"' else name for name in re.findall(NAME, sql.lower())
    ]


def places_read(view: Relation) -> set[Place]:
    """In lower case. A bare name may be in the view's own schema, or in `main`."""
    places = set()
    for reference in TABLE_REFERENCE.findall(view.definition):
        *qualifiers, name = names_in(reference)
        schemas = qualifiers[-1:] or [view.place.schema.lower(), "main"]
        places |= {Place(schema, name) for schema in schemas}
    return places - {lowered(view.place)}


def in_schemas(places: Collection[Place]) -> str:
    schemas = ", ".join(f"lower({sql_text(schema)})" for schema in {place.schema for place in places})
    return f"lower(schema_name) in ({schemas})"


class DuckDBCatalog(Catalog):
    def relations_where(self, condition: str) -> dict[Place, Relation]:
        return {
            Place(schema, name): Relation(Place(schema, name), Kind(kind), comment, definition)
            for schema, name, kind, comment, definition in self.session.rows(f"{RELATIONS} where {condition}")
        }

    def relations(self, places: Collection[Place]) -> dict[Place, Relation]:
        if not places:
            return {}
        nearby = self.relations_where(in_schemas(places))
        found = {lowered(place): relation for place, relation in nearby.items()}
        return {place: found[lowered(place)] for place in places if lowered(place) in found}

    def commented(self, start: str) -> dict[Place, Relation]:
        return self.relations_where(f"starts_with(comment, {sql_text(start)})")

    def named(self, name: str) -> dict[Place, Relation]:
        return self.relations_where(f"name = {sql_text(name)}")

    def in_schema(self, schema: str) -> dict[Place, Relation]:
        found = self.relations_where(in_schemas([Place(schema)]))
        return {Place(schema, place.name): relation for place, relation in found.items()}

    def columns(self, places: Collection[Place]) -> dict[Place, list[Column]]:
        if not places:
            return {}
        rows = self.session.rows(
            "select schema_name, table_name, column_name, data_type, comment from duckdb_columns() "
            f"where database_name = current_database() and {in_schemas(places)} order by column_index"
        )
        found: dict[Place, list[Column]] = {}
        for schema, table, name, data_type, comment in rows:
            if name is not None:  # as of a view that no longer works
                column = Column(name, ColumnType(data_type), comment or "")
                found.setdefault(lowered(Place(schema, table)), []).append(column)
        return {place: found[lowered(place)] for place in places if lowered(place) in found}

    def dependents(self, places: Collection[Place]) -> dict[Place, list[Dependent]]:
        """DuckDB keeps no track of them, so they are found in the views' text."""
        if not places:
            return {}
        wanted = {lowered(place): place for place in places}
        found: dict[Place, list[Dependent]] = {}
        for view in self.relations_where("true").values():
            for read in places_read(view) & wanted.keys():
                words = frozenset(names_in(view.definition))
                dependent = Dependent(view.place, f"the view {view.place}", view.comment, words)
                found.setdefault(wanted[read], []).append(dependent)
        return found

    def schemas(self, names: Collection[str]) -> dict[str, Schema]:
        rows = self.session.rows(
            "select schema_name from duckdb_schemas() where database_name = current_database()"
        )
        existing = {name.lower() for (name,) in rows}
        schema = Schema(self.session.user, comment="", is_owned=True, is_used_by_others=False)
        return {name: schema for name in names if name.lower() in existing}

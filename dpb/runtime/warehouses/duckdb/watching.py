"""Watching on DuckDB: tables and files by their contents, and views by DuckDB's own parse trees."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...digests import file_digest
from ...quoting import sql_name, sql_text
from ..base import Session
from ..watching import CLOCK_KEYWORD, Unsure, Watcher

FILE = "the file "  # how an item starts that is a path or a glob
FILE_READER = re.compile(r"read_(csv|json|ndjson)(_auto|_objects)?|read_(parquet|xlsx)|parquet_scan")
ROW_MAKERS = ("range", "generate_series", "unnest", "repeat", "json_each", "json_tree")
# Functions that are not marked consistent only since they follow the time zone, or raise.
FOLLOWS_SETTINGS = re.compile(
    r"[-+]|range|generate_series|strftime|time_bucket|make_timestamptz|timezone(_hour|_minute)?|error|unnest"
    r"|date_?(diff|sub|trunc|part)|(micro|milli)?second|minute|hour|(last_)?day|dayof(week|month|year)"
    r"|(day|month)name|week(day|ofyear)?|month|quarter|(iso)?year|yearweek|isodow|julian|decade|century"
    r"|millennium|era"
)
WRONGLY_CONSISTENT = re.compile(r"(get_)?current_\w+|now|today|age|getenv|getvariable")  # in some versions
SETTINGS = (
    "TimeZone",
    "Calendar",
    "default_collation",
    "default_null_order",
    "default_order",
    "file_search_path",
    "ieee_floating_point_ops",
    "integer_division",
)
CREATE_VIEW = re.compile(r'CREATE VIEW (?:"[^"]*"|[^"])*? AS (.*);\s*', re.DOTALL)
# For any other type, `hash` gives some different values one hash: [[1], [2]] and [[1, 2]], say.
HASHES_EXACTLY = re.compile(
    r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|DECIMAL\((\d|1[0-8]),\d+\)|DATE|TIMESTAMP[A-Z_ ]*|BLOB"
)


class Overload(NamedTuple):
    is_built_in: bool
    kind: str
    stability: str | None
    macro: str | None


class DuckDBWatcher(Watcher):
    def __init__(self, session: Session, error: type[Exception], folder: Path) -> None:
        """`folder` is where dbt runs, and so where a relative path starts."""
        super().__init__(session, error)
        self.folder = folder

    @cached_property
    def catalog(self) -> dict[tuple[str, str], str | None]:
        """By lower-case schema and name: a view's statement, or None for a table."""
        here = "where database_name = current_database() and not internal"
        rows = self.session.rows(
            f"select schema_name, table_name, null from duckdb_tables() {here} "
            f"union all select schema_name, view_name, sql from duckdb_views() {here}"
        )
        return {(schema.lower(), name.lower()): sql for schema, name, sql in rows}

    @cached_property
    def views(self) -> dict[str, str]:
        return {self.session.relation(*place): sql for place, sql in self.catalog.items() if sql}

    @cached_property
    def functions(self) -> dict[str, list[Overload]]:
        found = defaultdict(list)
        for name, *overload in self.session.rows(
            "select distinct function_name, internal, function_type, stability, macro_definition "
            "from duckdb_functions() where function_type <> 'pragma'"
        ):
            found[name.lower()].append(Overload(*overload))
        return dict(found)

    def items(self, relation: str) -> list[str]:
        return self.items_read(f"select * from {relation}")

    def items_beneath(self, item: str) -> list[str]:
        if item not in self.views:
            return []
        if not (statement := CREATE_VIEW.fullmatch(self.views[item])):
            raise Unsure(f"depends on {item}, whose definition cannot be read")
        return self.items_read(statement[1])

    def items_read(self, query: str) -> list[str]:
        [(text,)] = self.session.rows(f"select json_serialize_sql({sql_text(query)})")
        try:
            tree = json.loads(text)
            if tree["error"]:
                raise Unsure("is more than a plain select")
            return sorted(set(self.walk(tree["statements"], frozenset())))
        except RecursionError:
            raise Unsure("is nested too deeply") from None

    def walk(self, node: Any, ctes: frozenset[str]) -> Iterator[str]:
        """The items that a part of the tree reads. `ctes` are the common tables that it can see."""
        if isinstance(node, list):
            for child in node:
                yield from self.walk(child, ctes)
        if not isinstance(node, dict):
            return
        if node.get("type") == "RECURSIVE_CTE_NODE":
            yield from self.walk(node.pop("left"), ctes)
            ctes |= {node["cte_name"].lower()}
        for cte in node.pop("cte_map", {}).get("map", ()):
            yield from self.walk(cte["value"], ctes)
            ctes |= {cte["key"].lower()}
        yield from self.own_items(node, ctes)
        yield from self.walk(list(node.values()), ctes)

    def own_items(self, node: dict[str, Any], ctes: frozenset[str]) -> list[str]:
        kind = node.get("type")
        if node.get("sample"):
            raise Unsure("takes a sample")
        if kind == "SHOW_REF":
            raise Unsure("reads the catalog")
        if kind == "COLUMN_REF" and CLOCK_KEYWORD.fullmatch(node["column_names"][-1]):
            raise Unsure(f"uses {node['column_names'][-1]}")
        if kind in ("FUNCTION", "WINDOW_AGGREGATE") and not self.is_pure(node["function_name"].lower()):
            raise Unsure(f"calls {node['function_name']}()")
        if kind == "TABLE_FUNCTION":
            call = node["function"]
            call["type"] = None  # it is judged here, and its arguments by the walk
            return self.files_read(call)
        if kind == "BASE_TABLE":
            qualifiers = [node[key].lower() for key in ("catalog_name", "schema_name") if node.get(key)]
            if qualifiers or node["table_name"].lower() not in ctes:
                return [self.table_item(qualifiers, node["table_name"])]
        return []

    def table_item(self, qualifiers: list[str], name: str) -> str:
        database = self.session.database.lower()
        places = [
            (schema, table)
            for schema, table in self.catalog
            if table == name.lower() and qualifiers in ([], [schema], [database], [database, schema])
        ]
        if len(places) == 1:
            return self.session.relation(*places[0])
        if not qualifiers and "." in name:
            return FILE + name
        raise Unsure(f"depends on {name}, which is not one table of this database")

    def files_read(self, call: dict[str, Any]) -> list[str]:
        name = call["function_name"].lower()
        is_built_in = all(overload.is_built_in for overload in self.functions.get(name, ()))
        if is_built_in and name in ROW_MAKERS:
            return []
        if not is_built_in or not FILE_READER.fullmatch(name):
            raise Unsure(f"calls {name}()")
        paths = arguments(call)[:1]
        if paths and paths[0].get("function_name") == "list_value":
            paths = arguments(paths[0])
        if not paths or any(path["class"] != "CONSTANT" for path in paths):
            raise Unsure(f"gives {name}() a path that is computed")
        return [FILE + constant_text(path) for path in paths]

    def is_pure(self, function: str) -> bool:
        overloads = self.functions.get(function)
        if not overloads or WRONGLY_CONSISTENT.fullmatch(function):
            return False
        return all(self.is_pure_overload(function, overload) for overload in overloads)

    def is_pure_overload(self, function: str, overload: Overload) -> bool:
        if not overload.is_built_in:
            return False
        if overload.stability == "CONSISTENT" or FOLLOWS_SETTINGS.fullmatch(function):
            return True
        if overload.kind != "macro":
            return function in ROW_MAKERS
        if f"{function}(" in str(overload.macro):  # another name for the function of that name
            return False
        try:
            return not self.items_read(f"select {overload.macro}")
        except Unsure:
            return False

    def scan(self, item: str) -> object:
        if item.startswith(FILE):
            return self.file_digests(item.removeprefix(FILE))
        return self.views.get(item) or self.hash_rows(item)

    def file_digests(self, pattern: str) -> dict[str, str | None]:
        pattern = str(Path(pattern).expanduser())
        paths = glob.glob(pattern, root_dir=self.folder, recursive=True, include_hidden=True)  # noqa: PTH207
        files = [path for path in paths if not (self.folder / path).is_dir()]
        digests = {path: file_digest(self.folder / path) for path in files}
        if not digests or None in digests.values():
            raise Unsure("depends on files that are not on this machine")
        return digests

    def hash_rows(self, relation: str) -> object:
        columns = [row[:2] for row in self.session.rows(f"describe select * from {relation}")]
        values = ", ".join(exact_value(sql_name(name), kind) for name, kind in columns)
        return [columns, self.session.rows(f"select count(*), sum(hash(hash(1, {values}))) from {relation}")]

    def impure_functions(self, names: Collection[str]) -> set[str]:
        return {name for name in names if name in self.functions and not self.is_pure(name)}

    def impure_calls(self, names: Collection[str]) -> set[str]:
        """One that this session lacks is of an extension or a plugin, which only dbt has loaded."""
        return {name for name in names if not self.is_pure(name.removeprefix("."))}

    def settings(self) -> object:
        names = ", ".join(map(sql_text, SETTINGS))
        values = self.session.rows(
            f"select name, value from duckdb_settings() where name in ({names}) "
            "union all select 'version', version() order by 1"
        )
        return [values, self.user_types()]

    def user_types(self) -> object:
        """Each as DuckDB spells it out, with an enum's labels and a struct's fields."""
        types = self.session.rows(
            "select schema_name, type_name from duckdb_types() "
            "where database_name = current_database() and not internal order by 1, 2"
        )
        casts = ", ".join(f"cast(null as {sql_name(*place)})" for place in types)
        return [types, types and [row[1] for row in self.session.rows(f"describe select {casts}")]]


def exact_value(column: str, kind: str) -> str:
    """What `hash` is given for a column. As bytes, text has no collation."""
    if HASHES_EXACTLY.fullmatch(kind):
        return column
    if kind in ("FLOAT", "DOUBLE"):
        return f"{column}, signbit({column})"
    return f"encode(cast({column} as varchar))"


def arguments(call: dict[str, Any]) -> list[dict[str, Any]]:
    """The key is `children` before DuckDB 2."""
    return call.get("children") or [argument["expression"] for argument in call.get("arguments", ())]


def constant_text(constant: dict[str, Any]) -> str:
    """The key is `value` before DuckDB 2."""
    if "literal" in constant:
        return str(constant["literal"].get("text"))
    return str(constant["value"].get("value"))

"""Watching on Postgres: rows by the transactions that wrote them, and views by their parse trees."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ...quoting import sql_text
from ..base import Session
from ..catalog import Place
from ..watching import Unsure, Watcher

FIRST_USER_OID = 16384
WRITERS = "count(*), sum(hash_array_extended(array[xmin], 0))"
TABLES_A_QUERY = 50  # each takes a lock, and a transaction has room for only so many

# Built-in functions that are only `stable` since they follow a setting, such as the time zone.
FOLLOWS_SETTINGS = "|".join(
    [
        "to_(char|date|timestamp|number|jsonb?|tsvector|tsquery)",
        "date|time|timestamp|timestamptz|timezone|make_timestamptz|overlaps|generate_series",
        "date_(trunc|part|add|subtract)|extract|money|numeric",
        "(date|timestamp|timestamptz|interval)_(eq|ne|lt|le|gt|ge|cmp|pl|mi)_[a-z]+",
        "concat|concat_ws|format|textanycat|anytextcat|quote_(literal|nullable)|array_to_string",
        "convert_(to|from)|length",
        "(row|array)_to_json|jsonb?_(agg|object_agg|build_object|build_array|(to|populate)_record(set)?)",
    ]
)
# A user's function is never pure, whatever it declares: it can be replaced, and it can read tables.
IS_PURE = f"""case
    when pg_proc.oid < {FIRST_USER_OID} then provolatile = 'i' or proname ~ '^({FOLLOWS_SETTINGS})$'
    else provolatile = 'i' and exists (
        select from pg_depend where (classid, objid, deptype) = ('pg_proc'::regclass, pg_proc.oid, 'e')
    ) end"""
BEHIND_OPERATORS = f"""
select min(proname::text) from pg_proc
where oid >= {FIRST_USER_OID} and provolatile <> 'i'
and oid in (select oprcode::oid from pg_operator union all select castfunc from pg_cast)
and oid not in (select objid from pg_depend where (classid, deptype) = ('pg_proc'::regclass, 'e'))
"""
GRANTS = """
select relacl::text, array(select attacl::text from pg_attribute where attrelid = pg_class.oid order by 1)
from pg_class where oid = to_regclass({table})
"""
FUNCTION_IN_TREE = re.compile(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)")
RELATION_IN_TREE = re.compile(r":relid (\d+)")
IMPURE_NODES = {
    "{SQLVALUEFUNCTION ": "the clock or the session",
    "{TABLESAMPLECLAUSE ": "tablesample",
}
# What turns text into a value as the query runs, when 'now' or 'today' may be among that text.
CAST_OF_TEXT = re.compile(r":resulttype (\d+) :resultcollid \d+ :coerceformat")
READS_TEXT_BY_CLOCK = """
select min(name) from (
    select 'casts to ' || format_type(pg_type.oid, null) from pg_type join pg_proc on pg_proc.oid = typinput
    where pg_type.oid in ({types}) and provolatile <> 'i' and proname !~ '^(enum|interval|cash)_in$'
    union all
    select 'calls ' || proname || '()' from pg_proc where oid in ({functions}) and proname ~ '_record(set)?$'
) as found (name)
"""
# Where the things are defined that a query can use without reading a table or calling a function of the
# user's. A write to any of these rows counts as a change to every table.
DEFINITIONS = (
    *("pg_enum", "pg_range", "pg_cast", "pg_collation", "pg_extension"),
    *("pg_operator", "pg_opclass", "pg_amop", "pg_amproc"),
    *("pg_ts_config", "pg_ts_config_map", "pg_ts_dict"),
    "pg_type where typrelid = 0 and typelem = 0",  # not those that each table brings
    "pg_constraint where contypid <> 0",
    "pg_attribute where attrelid = any (array(select oid from pg_class where relkind = 'c'))",
    # A function that may take the place of a built-in one, or that one of the above calls.
    f"""pg_proc where oid >= {FIRST_USER_OID} and (
        exists (select from pg_proc as own where own.proname = pg_proc.proname and own.oid < {FIRST_USER_OID})
        or exists (
            select from pg_depend where (refclassid, refobjid) = ('pg_proc'::regclass, pg_proc.oid)
            and classid::regclass::text ~ '^pg_(constraint|operator|cast|amproc|type)$'
        )
    )""",
)
SETTINGS = (
    "server_version_num",
    "TimeZone",
    "timezone_abbreviations",
    "DateStyle",
    "IntervalStyle",
    "search_path",
    "extra_float_digits",
    "bytea_output",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "default_text_search_config",
)

# A column's values also change, with no row written, when it is dropped and added again, and when an
# enum's label or a composite's field is renamed.
DESCRIBE = f"""
select relation, pg_class.oid::regclass::text, pg_class.oid::bigint, relkind::text, relrowsecurity,
    coalesce((select amname::text from pg_am where pg_am.oid = relam), 'heap'),
    case when relkind = 'v' then pg_get_viewdef(pg_class.oid) end,
    array(select inhrelid::regclass::text from pg_inherits where inhparent = pg_class.oid order by 1),
    array(
        select concat_ws(' ', attnum, attname, atttypid, atttypmod, attcollation,
            case when attgenerated <> '' then pg_attribute.xmin end)
        from pg_attribute where attrelid = pg_class.oid and attnum > 0 and not attisdropped order by attnum
    ),
    case when exists (select from pg_attribute where attrelid = pg_class.oid and atttypid >= {FIRST_USER_OID})
    then array(
        select concat_ws(' ', oid, enumlabel) from pg_enum
        union all
        select concat_ws(' ', attrelid, attnum, attname) from pg_attribute
        where attrelid in (select oid from pg_class as composite where composite.relkind = 'c')
        order by 1
    ) end
from unnest(array[{{relations}}]) as relation join pg_class on pg_class.oid = to_regclass(relation)
"""


class Description(NamedTuple):
    oid: int
    kind: str
    has_row_security: bool
    storage: str
    view_definition: str | None
    children: list[str]  # partitions, and tables that inherit
    columns: list[str]
    user_types: list[str] | None

    @property
    def is_plain_table(self) -> bool:
        return self.kind in ("r", "m", "p") and self.storage == "heap"


class ParsedView(NamedTuple):
    oid: str
    tree: str

    def oids(self, pattern: re.Pattern[str]) -> str:
        """Those that the pattern finds, but for the view's own, as a list in SQL."""
        return ", ".join(set(pattern.findall(self.tree)) - {self.oid}) or "null"


class PostgresWatcher(Watcher):
    def __init__(self, session: Session, error: type[Exception]) -> None:
        super().__init__(session, error)
        self.descriptions: dict[str, Description] = {}
        self.resolved: dict[str, str] = {}
        self.writers: dict[str, object] = {}

    def items(self, relation: str) -> list[str]:
        if relation not in self.resolved:
            self.look_up([relation])
        if relation not in self.resolved:
            raise Unsure("is not there")
        return [self.resolved[relation]]

    def prepare(self, relations: Collection[str]) -> None:
        with suppress(self.error):  # asked about one at a time, only the one at fault fails
            self.look_up(relations)
            items = {self.resolved[relation] for relation in relations if relation in self.resolved}
            self.scan_tables([item for item in items if self.descriptions[item].is_plain_table])

    def items_beneath(self, item: str) -> list[str]:
        found = self.describe(item)
        if found.has_row_security:
            raise Unsure(f"depends on the row-level security of {item}")
        if found.kind == "v":
            view = self.parsed(item)
            self.require_no_text_as_time(view)
            return self.items_of_view(view)
        return found.children

    def parts(self, item: str) -> list[str]:
        return self.describe(item).children

    def parsed(self, view: str) -> ParsedView:
        [(oid, tree)] = self.session.rows(
            f"select ev_class, ev_action::text from pg_rewrite "
            f"where ev_class = {sql_text(view)}::regclass and rulename = '_RETURN'"
        )
        return ParsedView(str(oid), tree)

    def require_no_text_as_time(self, view: ParsedView) -> None:
        if "{TABLEFUNC " in view.tree:
            raise Unsure("reads XML or JSON as a table, whose text may stand for the clock")
        query = READS_TEXT_BY_CLOCK.format(
            types=view.oids(CAST_OF_TEXT), functions=view.oids(FUNCTION_IN_TREE)
        )
        [(found,)] = self.session.rows(query)
        if found:
            raise Unsure(f"{found}, where a text such as 'now' stands for the clock")

    def items_of_view(self, view: ParsedView) -> list[str]:
        for node, meaning in IMPURE_NODES.items():
            if node in view.tree:
                raise Unsure(f"uses {meaning}")
        functions = view.oids(FUNCTION_IN_TREE)
        relations = view.oids(RELATION_IN_TREE)
        [(impure, items)] = self.session.rows(
            f"select (select min(proname::text) from pg_proc where oid in ({functions}) and not {IS_PURE}), "
            f"array(select oid::regclass::text from pg_class where oid in ({relations}) order by 1)"
        )
        if impure:
            raise Unsure(f"calls {impure}()")
        return list(items)

    def scan(self, item: str) -> object:
        """A write leaves rows of a transaction that no earlier scan saw, or fewer rows.

        That holds for a transaction that was open during the earlier scan, and freezing a row keeps its
        xmin. The xmins are hashed, since sums of different ones can be equal.
        """
        found = self.describe(item)
        if found.oid < FIRST_USER_OID:
            raise Unsure(f"depends on the catalog, {item}")
        if found.kind == "v":
            return [found.view_definition, found.columns]
        if not found.is_plain_table:
            raise Unsure(f"depends on {item}, which is a foreign table or has storage of another kind")
        if item not in self.writers:
            self.scan_tables([item])
        return [found, self.writers[item]]

    def scan_tables(self, items: list[str]) -> None:
        for start in range(0, len(items), TABLES_A_QUERY):
            queries = (
                f"select {sql_text(item)}, {WRITERS} from only {item}"
                for item in items[start:][:TABLES_A_QUERY]
            )
            for item, *writers in self.session.rows(" union all ".join(queries)):
                self.writers[item] = writers

    def hash_rows(self, relation: str) -> object:
        row = "hashtextextended(row(_dpb_row.*)::text, 0)"
        return self.session.rows(f"select count(*), sum({row}) from {relation} as _dpb_row")

    def impure_functions(self, names: Collection[str]) -> set[str]:
        listed = ", ".join(map(sql_text, names))
        sql = f"select proname::text from pg_proc where proname in ({listed}) and not {IS_PURE}"
        return {name for (name,) in self.session.rows(sql)}

    def impure_calls(self, names: Collection[str]) -> set[str]:
        """A query may call the function of an operator or a cast without naming it."""
        if unnamed := self.session.value(BEHIND_OPERATORS):
            raise Unsure(f"may call {unnamed}() by an operator or a cast")
        impure = self.impure_functions({name.removeprefix(".") for name in names}) if names else set()
        return {name for name in names if name.removeprefix(".") in impure}

    def grants(self, place: Place) -> object:
        return self.session.rows(GRANTS.format(table=sql_text(self.session.relation(*place))))

    def settings(self) -> object:
        values = ", ".join(f"current_setting('{name}')" for name in SETTINGS)
        writers = ", ".join(f"(select row({WRITERS})::text from {rows})" for rows in DEFINITIONS)
        return self.session.rows(f"select {values}, {writers}")

    def describe(self, item: str) -> Description:
        return self.descriptions.get(item) or self.descriptions[self.items(item)[0]]

    def look_up(self, relations: Collection[str]) -> None:
        if relations:
            query = DESCRIBE.format(relations=", ".join(map(sql_text, relations)))
            for relation, item, *description in self.session.rows(query):
                self.resolved[relation] = item
                self.descriptions[item] = Description(*description)

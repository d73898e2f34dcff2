"""Postgres's catalog, which every role can read."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ...quoting import sql_text
from ..catalog import (
    Catalog,
    Column,
    ColumnType,
    Dependent,
    Grant,
    Index,
    Kind,
    Place,
    Relation,
    Schema,
    UserType,
)

KINDS = {"r": Kind.TABLE, "p": Kind.TABLE, "v": Kind.VIEW}
FIRST_USER_OID = 16384
CLASSES = "pg_class join pg_namespace on pg_namespace.oid = relnamespace"

RELATIONS = f"""
select nspname, relname, relkind, coalesce(obj_description(pg_class.oid, 'pg_class'), ''),
       case when relkind = 'v' and {{is_dpbs}}
            then pg_get_viewdef(pg_class.oid) || concat(reloptions) else '' end,
       pg_class.oid::text, pg_has_role(relowner, 'USAGE'), relrowsecurity
from {CLASSES}
where {{condition}}
"""
COLUMNS = f"""
select nspname, relname, attname, format_type(atttypid, atttypmod),
       (select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation
        where oid = attcollation and attcollation <> typcollation),
       coalesce(col_description(attrelid, attnum), ''), atttypid::bigint
from {CLASSES}
join pg_attribute on attrelid = pg_class.oid and attnum > 0 and not attisdropped
join pg_type on pg_type.oid = atttypid
where {{condition}} order by attnum
"""
# Each type, then what it is a domain over or an array of, and so on down.
TYPE_CHAINS = """
with recursive chain (top, depth, type, modifier) as (
    select oid, 0, oid, -1 from pg_type where oid in ({oids})
    union all
    select top, depth + 1, case typtype when 'd' then typbasetype else typelem end, typtypmod
    from chain join pg_type on pg_type.oid = type
    where typtype = 'd' or typcategory = 'A'
)
select top::bigint, format_type(type, nullif(modifier, -1)), typtype = 'd', typnotnull, typcategory = 'A',
       type >= {first_user_oid}, exists (select from pg_class where oid = typrelid and relkind <> 'c'),
       array[typname::text, (select nspname::text from pg_namespace where oid = typnamespace)] || array(
           select extname::text from pg_depend join pg_extension on pg_extension.oid = refobjid
           where (classid, objid, deptype) = ('pg_type'::regclass, type, 'e'))
from chain join pg_type on pg_type.oid = type
order by depth
"""
DEPENDENTS = f"""
select nspname, relname, (select nspname from pg_namespace where oid = reader.schema), reader.name,
       pg_describe_object('pg_class'::regclass, ev_class, 0),
       coalesce(obj_description(ev_class, 'pg_class'), ''),
       array_remove(array_agg(lower(attname::text)), null)
from {CLASSES}
join pg_depend
    on (refclassid, refobjid, classid) = ('pg_class'::regclass, pg_class.oid, 'pg_rewrite'::regclass)
join pg_rewrite on pg_rewrite.oid = objid and ev_class <> pg_class.oid
join (select oid, relnamespace as schema, relname as name from pg_class) as reader on reader.oid = ev_class
left join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)
where {{condition}} group by 1, 2, 3, 4, 5, 6
"""
# Those that mention the whole row are left out, since that has every column in it.
INDEXES = f"""
select nspname, relname, (select relname from pg_class where oid = indexrelid),
       array(select attname::text from pg_attribute where attrelid = indrelid and attnum in (
           select refobjsubid from pg_depend
           where (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid)
           union all select unnest(indkey))),
       pg_get_indexdef(indexrelid), indrelid::regclass::text
from {CLASSES} join pg_index on indrelid = pg_class.oid
where {{condition}} and indisvalid and concat(indexprs, indpred) !~ ':varattno 0 '
"""
SCHEMAS = """
select nspname, pg_get_userbyid(nspowner), coalesce(obj_description(oid, 'pg_namespace'), ''),
       pg_has_role(nspowner, 'USAGE'),
       exists (select from pg_depend
               left join pg_class on pg_class.oid = objid and classid = 'pg_class'::regclass
               where (refclassid, refobjid, deptype) = ('pg_namespace'::regclass, pg_namespace.oid, 'n')
                 and (pg_class.oid is null
                      or exists (select from aclexplode(nspacl) where grantee <> nspowner)
                      or exists (select from aclexplode(relacl) where grantee <> relowner)))
from pg_namespace where nspname = any ({names})
"""
GRANTS = f"""
with objects as (
    select nspname, relname, relowner as owner, relacl as acl, 'SELECT' as privilege, pg_class.oid as id
    from {CLASSES} where {{condition}}
    union all
    select nspname, '', nspowner, nspacl, 'USAGE', 0 from pg_namespace where nspname = any ({{schemas}})
)
select nspname, relname, held.grantee is not null, (select rolname from pg_roles where oid = grantee),
       bool_and(is_plain)
from objects left join lateral (
    select grantee, privilege_type = privilege and not is_grantable and grantor = owner as is_plain
    from aclexplode(acl)
    union all
    select (aclexplode(attacl)).grantee, false from pg_attribute where attrelid = id
) as held on grantee <> owner
group by 1, 2, 3, 4
"""
OTHER_READERS = f"""
select rolname from {CLASSES}, pg_roles
where {{condition}} and not rolsuper and rolname !~ '^pg_'
  and not pg_has_role(pg_roles.oid, relowner, 'USAGE')
  and has_schema_privilege(pg_roles.oid, relnamespace, 'USAGE')
  and exists (select from unnest({{columns}}) as name
              where has_column_privilege(pg_roles.oid, pg_class.oid, name, 'SELECT'))
  and not exists (select from pg_roles as trusted
                  where trusted.rolname = any ({{trusted}})
                    and pg_has_role(pg_roles.oid, trusted.oid, 'USAGE'))
order by 1
"""


class TypeLink(NamedTuple):
    """A row of TYPE_CHAINS."""

    name: str
    is_domain: bool
    refuses_null: bool
    is_array: bool
    is_user_defined: bool
    is_row_of_table: bool
    names: list[str]  # its own, its schema's and its extension's


def text_array(texts: Collection[str]) -> str:
    return f"array[{', '.join(map(sql_text, texts))}]::text[]"


def at(places: Collection[Place]) -> str:
    schemas = text_array([place.schema for place in places])
    names = text_array([place.name for place in places])
    return f"(nspname, relname) in (select * from unnest({schemas}::name[], {names}::name[]))"


def column_of(
    name: str, type_name: str, collation: str | None, comment: str, chain: list[TypeLink]
) -> Column:
    if not chain:
        return Column(name, ColumnType(type_name, collation), comment)
    base = next(link for link in chain if not link.is_domain)
    domains = chain[: chain.index(base)]
    refuses_null = any(domain.refuses_null for domain in domains)
    column_type = ColumnType(type_name, collation, base.name if domains else None, refuses_null)
    stand_in = column_type.stored
    if base.is_user_defined:
        stand_in = ColumnType("text[]" if base.is_array else "text")
    names = frozenset(name.lower() for link in chain if link.is_user_defined for name in link.names)
    user_type = UserType(names, stand_in, any(link.is_row_of_table for link in chain))
    return Column(name, column_type, comment, user_type)


class PostgresCatalog(Catalog):
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """With a bare search path, every name is printed in full."""
        with self.session.with_settings({"search_path": "pg_catalog", "jit": "off"}):
            return self.session.rows(query)

    def relations_where(self, condition: str) -> dict[Place, Relation]:
        # Printing a view takes a lock on it, so it is done only for those that may be dpb's.
        is_dpbs = (
            "obj_description(pg_class.oid, 'pg_class') like '% by dpb %' and pg_has_role(relowner, 'USAGE')"
        )
        found = {}
        for schema, name, kind, *rest in self.rows(RELATIONS.format(condition=condition, is_dpbs=is_dpbs)):
            place = Place(schema, name)
            found[place] = Relation(place, KINDS.get(kind, Kind.OTHER), *rest)
        return found

    def relations(self, places: Collection[Place]) -> dict[Place, Relation]:
        return self.relations_where(at(places)) if places else {}

    def commented(self, start: str) -> dict[Place, Relation]:
        return self.relations_where(
            "pg_class.oid in (select objoid from pg_description where classoid = 'pg_class'::regclass "
            f"and objsubid = 0 and starts_with(description, {sql_text(start)}))"
        )

    def named(self, name: str) -> dict[Place, Relation]:
        return self.relations_where(f"relname = {sql_text(name)}")

    def in_schema(self, schema: str) -> dict[Place, Relation]:
        return self.relations_where(f"nspname = {sql_text(schema)} and relkind in ('r', 'p', 'v')")

    def columns(self, places: Collection[Place]) -> dict[Place, list[Column]]:
        rows = self.rows(COLUMNS.format(condition=at(places))) if places else []
        chains = self.type_chains({row[-1] for row in rows if row[-1] >= FIRST_USER_OID})
        found: dict[Place, list[Column]] = {}
        for schema, table, name, type_name, collation, comment, oid in rows:
            column = column_of(name, type_name, collation, comment, chains.get(oid, []))
            found.setdefault(Place(schema, table), []).append(column)
        return found

    def type_chains(self, oids: set[int]) -> dict[int, list[TypeLink]]:
        chains: dict[int, list[TypeLink]] = {}
        if oids:
            query = TYPE_CHAINS.format(oids=", ".join(map(str, oids)), first_user_oid=FIRST_USER_OID)
            for top, *link in self.rows(query):
                chains.setdefault(top, []).append(TypeLink(*link))
        return chains

    def dependents(self, places: Collection[Place]) -> dict[Place, list[Dependent]]:
        rows = self.rows(DEPENDENTS.format(condition=at(places))) if places else []
        found: dict[Place, list[Dependent]] = {}
        for schema, name, its_schema, its_name, title, comment, columns in rows:
            dependent = Dependent(Place(its_schema, its_name), f"the {title}", comment, frozenset(columns))
            found.setdefault(Place(schema, name), []).append(dependent)
        return found

    def indexes(self, places: Collection[Place]) -> dict[Place, list[Index]]:
        rows = self.rows(INDEXES.format(condition=at(places))) if places else []
        found: dict[Place, list[Index]] = {}
        for schema, table, name, columns, statement, printed_table in rows:
            method = statement.partition(f"{printed_table} USING ")[2].replace(" NULLS NOT DISTINCT", "")
            found.setdefault(Place(schema, table), []).append(
                Index(name, frozenset(columns), f"using {method}")
            )
        return found

    def schemas(self, names: Collection[str]) -> dict[str, Schema]:
        return {name: Schema(*rest) for name, *rest in self.rows(SCHEMAS.format(names=text_array(names)))}

    def existing_roles(self, names: Collection[str]) -> set[str]:
        query = f"select rolname from pg_roles where rolname::text = any ({text_array(names)})"
        return {name for (name,) in self.rows(query)} if names else set()

    def grants(self, places: Collection[Place]) -> dict[Place, list[Grant]]:
        relations = at([place for place in places if place.name])
        schemas = text_array([place.schema for place in places if not place.name])
        found: dict[Place, list[Grant]] = {}
        for schema, name, is_held, role, is_plain in self.rows(
            GRANTS.format(condition=relations, schemas=schemas)
        ):
            grants = found.setdefault(Place(schema, name), [])
            if is_held:
                grants.append(Grant(role, is_plain))
        return found

    def other_readers(self, place: Place, columns: Collection[str], trusted: Collection[str]) -> list[str]:
        query = OTHER_READERS.format(
            condition=at([place]), columns=text_array(columns), trusted=text_array(trusted)
        )
        return [role for (role,) in self.rows(query)]

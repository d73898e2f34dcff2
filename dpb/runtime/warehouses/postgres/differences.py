"""Bringing a copy up to date by the rows that were written since it was made.

A watermark says which table was copied, and the oldest transaction that the copy may have missed.
"""

from typing import TYPE_CHECKING

from ...quoting import sql_name
from ..catalog import Place
from ..store import Load
from .catalog import CLASSES, at
from .dialect import SLOT_COLUMN

if TYPE_CHECKING:
    from ..base import Session
    from ..copy import Copy

LARGEST_SHARE = 0.25  # of rows changed, beyond which a whole copy is faster
SAMPLED_PAGES = 500
TRANSACTION_IDS = 2**32


def watermark_of(session: "Session", source: Place) -> str | None:
    """None unless it is a plain table. A change of its file or columns can change rows with no write."""
    rows = session.rows(
        "select txid_snapshot_xmin(txid_current_snapshot()) || ' ' || md5(concat_ws(' ', "
        "pg_class.oid, relfilenode, "
        "array(select (attnum, attname) from pg_attribute where attrelid = pg_class.oid order by attnum))) "
        f"from {CLASSES} where {at([source])} and relkind = 'r' and not relhassubclass"
    )
    return str(rows[0][0]) if rows else None


def written_since(session: "Session", source: Place, copy: "Copy") -> str | None:
    """A condition for the rows that the copy may lack. None if there is no telling."""
    then, _, table_then = (copy.watermark or "").partition(" ")
    now, _, table_now = (watermark_of(session, source) or "").partition(" ")
    if not table_then or table_then != table_now or not 0 <= int(now) - int(then) < TRANSACTION_IDS // 4:
        return None
    return f"age(xmin) <= age('{int(then) % TRANSACTION_IDS}'::xid)"


def has_small_difference(session: "Session", source: Place, copy: "Copy") -> bool:
    if not (is_new := written_since(session, source, copy)):
        return False
    pages = session.value(f"select pg_relation_size(pg_class.oid) / 8192 from {CLASSES} where {at([source])}")
    percent = 100 * min(1, SAMPLED_PAGES / (pages or 1))
    sample = f"{session.dialect.relation(source)} tablesample system ({percent})"
    share = session.value(f"select coalesce(avg(({is_new})::int), 0) from {sample}")
    return bool(share <= LARGEST_SHARE)


def load_difference(session: "Session", load: Load, slot: Place) -> int | None:
    """Returns the copy's rows, or None if it must be loaded whole after all."""
    from psycopg.errors import InsufficientPrivilege, ProgramLimitExceeded, UndefinedFunction

    session.execute("savepoint difference")
    try:
        rows = replace_written_keys(session, load, slot)
    except (InsufficientPrivilege, ProgramLimitExceeded, UndefinedFunction):  # such as a key with no `=`
        rows = None
    session.execute("rollback to difference" if rows is None else "release difference")
    return rows


def replace_written_keys(session: "Session", load: Load, slot: Place) -> int | None:
    """Replace the rows of each key that was written, then remove those of keys that are gone.

    All other rows are as they were copied, so if the counts then agree, the tables do.
    """
    source = session.dialect.relation(load.source)
    copy = session.dialect.relation(slot)
    session.execute(f"lock table {source} in share mode")  # rows are found again by where they lie
    if not load.base or not (is_new := written_since(session, load.source, load.base)):
        return None
    stored = {column.name: sql_name(column.stored_as) for column in load.copy.columns}
    key = ", ".join(map(sql_name, load.key))
    stored_key = ", ".join(stored[name] for name in load.key)

    [(total, written, keyless)] = session.rows(
        f"select count(*), coalesce(array_agg(ctid) filter (where {is_new}), '{{}}')::text, "
        f"count(*) filter (where {is_new} and not row({key}) is not null) from {source}"
    )
    if keyless:
        return None

    def rows_of_written_keys(table: str, its_key: str) -> str:
        # Found first and written after, since only a plain select is run in parallel.
        keys = f"select {key} from {source} where ctid = any ('{written}'::tid[])"
        found = f"select ctid from {table} where ({its_key}) in ({keys}) offset 0"
        places = session.value(f"select coalesce(array_agg(ctid), '{{}}')::text from ({found}) as found")
        return f"{table} where ctid = any ('{places}'::tid[])"

    session.execute(f"delete from {rows_of_written_keys(copy, stored_key)}")
    values = ", ".join(f"{sql_name(column.name)}::{column.type.stored.name}" for column in load.copy.columns)
    session.execute(
        f"insert into {copy} ({SLOT_COLUMN}, {', '.join(stored.values())}) "
        f"select {load.copy.slot}, {values} from {rows_of_written_keys(source, key)}"
    )
    rows = session.value(f"select count(*) from {copy}")
    if rows > total:
        same_key = " and ".join(f"new.{sql_name(name)} = old.{stored[name]}" for name in load.key)
        session.execute(
            f"delete from {copy} as old where row({stored_key}) is not null "
            f"and not exists (select from {source} as new where {same_key})"
        )
        rows -= session.cursor.rowcount
    return int(total) if rows == total else None

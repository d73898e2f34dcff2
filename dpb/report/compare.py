"""How a view differs between two instances: in its columns, and in counts of rows. No value is read."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import merge
from itertools import groupby
from typing import NamedTuple, TypedDict

from dpb.report.columns import aligned
from dpb.report.contract.checks import EXEMPTIONS, TableCheck
from dpb.runtime.marks import folded
from dpb.runtime.records.comments import read_notice
from dpb.runtime.reporting import listed
from dpb.runtime.warehouses.base import Session
from dpb.runtime.warehouses.catalog import Column, Place


class Side(NamedTuple):
    """A view, in one instance."""

    session: Session
    port_view: Place
    unmasked_view: Place


class RowCounts(NamedTuple):
    added: int
    removed: int
    changed: int | None  # only a key tells a changed row from a new one


class Comparison(TypedDict):
    view: str
    only_in: str | None  # the instance, if the other lacks the view
    columns_added: list[str]
    columns_removed: list[str]
    columns_retyped: dict[str, list[str]]  # the old type, and the new
    columns_not_compared: list[str]  # since they are masked for this role
    key: list[str]
    added: int | None
    removed: int | None
    changed: int | None


def uncompared(view: str, only_in: str | None = None) -> Comparison:
    return Comparison(
        view=view,
        only_in=only_in,
        columns_added=[],
        columns_removed=[],
        columns_retyped={},
        columns_not_compared=[],
        key=[],
        added=None,
        removed=None,
        changed=None,
    )


def keys_of(checks: Sequence[TableCheck]) -> list[list[str]]:
    """The keys that a view's checks guarantee, the best first."""
    sure = [check for check in checks if check.severity == "error" and not EXEMPTIONS & check.options.keys()]
    required = {folded(column) for check in sure if check.kind == "not_null" for column in check.columns}
    keys = [list(map(folded, check.columns)) for check in sure if check.kind == "primary_key"]
    unique = [list(map(folded, check.columns)) for check in sure if check.kind == "unique" and check.columns]
    return keys + sorted(unique, key=lambda key: not required.issuperset(key))


def compare_view(label: str, new: Side, old: Side, keys: Sequence[list[str]]) -> Comparison:
    new_columns = columns_of(new)
    old_columns = columns_of(old)
    shared = [name for name in new_columns if name in old_columns]
    found = uncompared(label)
    found["columns_added"] = [column.name for name, column in new_columns.items() if name not in shared]
    found["columns_removed"] = [column.name for name, column in old_columns.items() if name not in shared]
    for name in shared:
        if old_columns[name].type.name != new_columns[name].type.name:
            found["columns_retyped"][name] = [old_columns[name].type.name, new_columns[name].type.name]

    is_unmasked = all(side.session.is_readable(side.unmasked_view) for side in (new, old))
    if not is_unmasked:
        masked = read_notice("", [*new_columns.values(), *old_columns.values()]).masked
        found["columns_not_compared"] = [name for name in shared if name in masked]
        shared = [name for name in shared if name not in masked]
    key = found["key"] = next((key for key in keys if set(shared).issuperset(key)), [])

    as_text = {
        name for name in shared if name in found["columns_retyped"] or not has_equality(new_columns[name])
    }
    new_rows = rows_query(new, is_unmasked, [new_columns[name] for name in shared], as_text)
    old_rows = rows_query(old, is_unmasked, [old_columns[name] for name in shared], as_text)
    names = [f"c{position}" for position in range(len(shared))]
    key_names = [names[shared.index(name)] for name in key]
    if new.session is not old.session:
        counts = merged_counts(
            digests(new.session, new_rows, names, key_names), digests(old.session, old_rows, names, key_names)
        )
        counts = counts if key else counts._replace(changed=None)
    elif key:
        counts = RowCounts(*new.session.rows(keyed_query(new_rows, old_rows, names, key_names))[0])
    else:
        added, removed = new.session.rows(unkeyed_query(new_rows, old_rows, names))[0]
        counts = RowCounts(int(added), int(removed), None)
    return found | {"added": counts.added, "removed": counts.removed, "changed": counts.changed}


def columns_of(side: Side) -> dict[str, Column]:
    columns = side.session.catalog.columns([side.port_view])[side.port_view]
    return {folded(column.name): column for column in columns}


def has_equality(column: Column) -> bool:
    """For sure. Other types, such as JSON, are compared as text."""
    plain = (
        "int",
        "bigint",
        "smallint",
        "numeric",
        "number",
        "decimal",
        "double",
        "real",
        "float",
        "bool",
        "date",
        "time",
    )
    return column.type.name.lower().startswith((*plain, "text", "string", "char", "varchar", "uuid"))


def rows_query(side: Side, is_unmasked: bool, columns: Sequence[Column], as_text: set[str]) -> str:
    dialect = side.session.dialect
    items = {"present": "1"}
    for position, column in enumerate(columns):
        value = dialect.quoted(column.name)
        items[f"c{position}"] = dialect.as_text(value) if folded(column.name) in as_text else value
    relation = dialect.relation(side.unmasked_view if is_unmasked else side.port_view)
    return dialect.select(items, f"{relation} as dpb_compared")


def keyed_query(new_rows: str, old_rows: str, names: Sequence[str], key: Sequence[str]) -> str:
    """A row whose key is NULL matches none."""
    differences = [f"a.{name} is distinct from b.{name}" for name in names if name not in key]
    same_key = " and ".join(f"a.{name} = b.{name}" for name in key)
    return f"""
        select count(*) - count(b.present), count(*) - count(a.present),
               count(case when a.present = b.present and ({" or ".join(differences) or "false"}) then 1 end)
        from ({new_rows}) as a full join ({old_rows}) as b on {same_key}
    """


def unkeyed_query(new_rows: str, old_rows: str, names: Sequence[str]) -> str:
    """A row that occurs once more than before is one added row."""
    return f"""
        select coalesce(sum(greatest(surplus, 0)), 0), coalesce(sum(greatest(-surplus, 0)), 0)
        from (
            select sum(sign) as surplus
            from (
                select 1 as sign, * from ({new_rows}) as a union all select -1, * from ({old_rows}) as b
            ) as signed
            group by {", ".join(["present", *names])}
        ) as counted
    """


def digests(
    session: Session, rows: str, names: Sequence[str], key: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Of each row's key, and of the row, in order. For two databases, which no query can join."""
    dialect = session.dialect

    def digest(columns: Sequence[str]) -> str:
        parts = [f"coalesce({dialect.digest(dialect.as_text(name))}, '-')" for name in columns]
        return dialect.digest(" || ".join(parts) or "''")

    return session.stream(
        f"select {digest(key or names)}, {digest(names)} from ({rows}) as compared order by 1"
    )


def merged_counts(new: Iterator[tuple[str, str]], old: Iterator[tuple[str, str]]) -> RowCounts:
    signed = merge(((key, 1, row) for key, row in new), ((key, -1, row) for key, row in old), key=first)
    added = removed = changed = 0
    for _, same_key in groupby(signed, key=first):
        surplus = 0
        rows: Mapping[int, set[str]] = {1: set(), -1: set()}
        for _, sign, row in same_key:
            surplus += sign
            rows[sign].add(row)
        added += max(surplus, 0)
        removed += max(-surplus, 0)
        changed += bool(rows[1] and rows[-1] and rows[1] != rows[-1])
    return RowCounts(added, removed, changed)


def first(row: tuple[str, int, str]) -> str:
    return row[0]


def comparison_text(comparisons: Sequence[Comparison]) -> list[str]:
    table = [("VIEW", "KEY", "ADDED", "REMOVED", "CHANGED")]
    for found in comparisons:
        counts = [
            "-" if count is None else f"{count:,}"
            for count in (found["added"], found["removed"], found["changed"])
        ]
        table.append((found["view"], ", ".join(found["key"]) or "-", counts[0], counts[1], counts[2]))
    remarks = [f"{found['view']}: {note}" for found in comparisons for note in notes(found)]
    if not comparisons:
        return ["no port is published in both instances"]
    return aligned(table) + (["", *remarks] if remarks else [])


def notes(found: Comparison) -> Iterator[str]:
    if found["only_in"]:
        yield f"only {found['only_in']} has it"
    for column in found["columns_added"]:
        yield f"the column {column} is added"
    for column in found["columns_removed"]:
        yield f"the column {column} is removed"
    for column, (old, new) in found["columns_retyped"].items():
        yield f"the column {column} was {old}, and is {new}"
    if found["columns_not_compared"]:
        yield f"not compared, since they are masked for this role: {listed(found['columns_not_compared'])}"

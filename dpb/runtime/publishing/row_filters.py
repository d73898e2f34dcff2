"""A view's row filter: which one holds today, its SQL, and whether the warehouse takes its conditions."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from ..product import View
from ..records.tables import Build, Generation, PublishedView
from ..reporting import first_line
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from ..warehouses.copy import Copy
from ..warehouses.dialect import Dialect
from ..warehouses.masks import RowFilter, enclosed
from .request import Request

# By generation and view: each condition that fails on its rows, and why.
UnfitConditions = Mapping[tuple[int, Place], Mapping[str, str]]


def declared_filter(view: View | None) -> dict[str, list[str]] | None:
    if not view or "rows" not in view:
        return None
    return {role: [condition] for role, condition in view["rows"].items()}


def declaration_of(view: PublishedView, request: Request) -> View | None:
    for port, declared in request.views():
        if Place(port["name"], declared["name"]) == view.place:
            return declared
    return None


def todays_filter(
    view: PublishedView, may_widen: bool, request: Request, unfit: Collection[str]
) -> dict[str, list[str]] | None:
    """A role whose condition does not work on these rows sees none of them."""
    old = view.row_filter
    declared = declared_filter(declaration_of(view, request))
    if declared is None:
        return None if may_widen and not view.has_row_security else old
    new = {role: conditions for role, conditions in declared.items() if set(conditions).isdisjoint(unfit)}
    if may_widen or old is None:
        return new
    return {role: list(dict.fromkeys(old[role] + new[role])) for role in new if role in old}


def conditions_of(row_filter: RowFilter | None) -> list[str]:
    return [condition for conditions in (row_filter or {}).values() for condition in conditions]


def copied_table(
    copy: Copy, rows: str, shown: Collection[str], conditions: Sequence[str], dialect: Dialect
) -> str:
    """A copy under its table's names, for conditions to read. Other columns stay free to come and go."""
    text = " ".join(conditions).lower().replace('""', '"')
    items = {
        column.name: dialect.copied_value(column)
        for column in copy.columns
        if column.name in shown or column.name.lower() in text
    }
    return f"({dialect.select(items, rows)}) as {dialect.quoted(copy.table)}"


def live_table(build: Build, dialect: Dialect) -> str:
    return f"{dialect.relation_in_view(build.place)} as {dialect.quoted(build.table_name)}"


def table_behind(
    view: PublishedView,
    copy: Copy | None,
    build: Build,
    conditions: Sequence[str],
    home: str,
    dialect: Dialect,
) -> str:
    if view.is_live or not copy:
        return live_table(build, dialect)
    shown = {column.source for column in view.view_columns}
    return copied_table(copy, dialect.copy_rows(home, copy), shown, conditions, dialect)


def unfit_conditions(
    session: Session, request: Request, generations: Iterable[Generation], builds: Mapping[str, Build]
) -> UnfitConditions:
    """Tries each of today's conditions on the published rows that it is new to. Not within a transaction."""
    found: dict[tuple[int, Place], dict[str, str]] = {}
    for generation in generations:
        for view in generation.views:
            table = view.table_name
            todays = conditions_of(declared_filter(declaration_of(view, request)))
            build = builds.get(table) or Build(table, request.run_id)
            for condition in set(todays).difference(conditions_of(view.row_filter)):
                copy = generation.copies.get(table)
                rows = table_behind(view, copy, build, [condition], request.home, session.dialect)
                if mistake := condition_mistake(session, rows, condition):
                    found.setdefault((generation.number, view.place), {})[condition] = mistake
    return found


def mistake_in(session: Session, query: str) -> str | None:
    """Why a query fails on the real rows. Within a transaction, a mistake ends it."""
    has_read_rows = False
    try:
        session.rows(f"{query} limit 0")
        has_read_rows = True
        session.rows(query)
    except session.error as error:
        if session.is_interruption(error):
            raise
        return session.withheld(error) if has_read_rows else first_line(error)
    return None


def condition_mistake(session: Session, table: str, condition: str) -> str | None:
    return mistake_in(session, f"select count(*) from {table} where {enclosed(condition)}")

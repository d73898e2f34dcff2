"""Which columns of a finished query, such as a compiled test, can be shown."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlglot import exp

from dpb.runtime.marks import folded
from dpb.tracing.placeholders import parent_name
from dpb.tracing.sql.parsing import parse
from dpb.tracing.sql.queries import Reader
from dpb.tracing.sql.scope import Notes, Scope, Source
from dpb.tracing.table_columns import NOTHING, Column, Origin, Untraceable


class QueriedTable(NamedTuple):
    relation: str  # as the query writes it
    columns: Sequence[str]
    hidden: Collection[str]  # those of them that are PII, or may be


def columns_free_of_pii(sql: str, tables: Sequence[QueriedTable], dialect: str) -> list[bool]:
    """For each column of the result, in order. Raises Untraceable."""
    sources = {}
    for number, table in enumerate(tables):
        name = parent_name(number)
        sql = re.sub(rf"(?<![\w$.]){re.escape(table.relation)}(?![\w$\"])", name, sql)
        columns = (
            Column(folded(column), frozenset([Origin(name, column)]) if column in table.hidden else NOTHING)
            for column in table.columns
        )
        sources[name] = Source((name, folded(table.relation.rpartition(".")[2].strip('"'))), tuple(columns))

    notes = Notes()
    reader = Reader("test", dialect, notes)
    try:
        query = doubting_functions(parse(sql, dialect))
        relation = reader.read(query, Scope(dialect, notes, sources, reader.read))
    except Untraceable:
        raise
    except Exception as error:  # a tree of a shape that was not foreseen must not pass for clean
        raise Untraceable(f"its SQL is not understood ({type(error).__name__})") from None
    if not all(isinstance(slot, Column) for slot in relation):
        raise Untraceable("its columns are not all known")
    return [isinstance(slot, Column) and not slot.flow for slot in relation]


def doubting_functions(query: exp.Expr) -> exp.Expr:
    """A function of the user's own may read any table, so its value counts as one of an unknown table."""
    for call in list(query.find_all(exp.Anonymous)):
        if not isinstance(call.parent, exp.Table | exp.Lateral):
            whole = call.parent if isinstance(call.parent, exp.Dot) else call
            whole.replace(exp.select("anything").from_("dpb__function").subquery())
    return query

"""Today's classes of PII, under the names that kept generations have for their tables and columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..marks import folded
from ..records.tables import Generation, PublishedView
from .request import Request
from .row_filters import declaration_of


class TableColumn(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


def with_former_names(request: Request, generations: Iterable[Generation]) -> Request:
    """So a column keeps its class through a rename. It never gains one: old rows must have had the same."""
    origins = {table: dict(columns) for table, columns in request.pii_origins.items()}
    classes = {table: dict(columns) for table, columns in request.pii_classes.items()}
    views = (view for generation in generations for view in generation.views)
    for old, new in (pair for view in views for pair in successors(view, request)):
        pii_class = request.pii_classes.get(new.table, {}).get(new.column)
        if pii_class and old.column not in origins.setdefault(old.table, {}):
            todays = request.pii_origins[new.table][new.column]
            origins[old.table][old.column] = [str(old) if origin == str(new) else origin for origin in todays]
            classes.setdefault(old.table, {})[old.column] = pii_class
    return replace(request, pii_origins=origins, pii_classes=classes)


def successors(view: PublishedView, request: Request) -> Iterator[tuple[TableColumn, TableColumn]]:
    """What each column of a published view was read from, and what the YAML now reads it from."""
    if not (declared := declaration_of(view, request)):
        return
    sources = {folded(pick.get("as", pick["name"])): pick["name"] for pick in declared.get("columns", ())}
    for column in view.view_columns:
        source = sources.get(folded(column.name), column.name)
        old = TableColumn(view.table_name, folded(column.source))
        yield old, TableColumn(declared["table"], folded(source))

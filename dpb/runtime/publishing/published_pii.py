"""Which columns of a generation are PII by today's marks, though tables and columns have been renamed."""

from collections.abc import Collection, Iterator

from ..lineage.new_marks import holds, newly_pii
from ..pii.marks import folded
from ..records.tables import Generation, PublishedView
from .masks import is_pii, pii_names
from .observe import Observation
from .request import Request
from .row_filters import declaration_of


def published_pii(generation: Generation, request: Request, seen: Observation) -> dict[str, set[str]]:
    """By table. Today's tracing speaks only for today's columns; the generation's lineage, for the others."""

    def todays_pii(name: str) -> Collection[str]:
        return pii_names(name, request, seen) if name in request.pii else request.outside_pii.get(name, ())

    latest = {table: build.lineage for table, build in seen.builds.items() if build.lineage}
    newly_marked = newly_pii(generation, todays_pii, latest)
    tables = {*generation.copies, *(view.table_name for view in generation.views)}
    found = {table: pii_names(table, request, seen) for table in tables}
    for view in generation.views:
        table = view.table_name
        gone = gone_columns(view, request, seen)
        found[table].update(name for name in gone if holds(newly_marked.get(table, ()), name))
        found[table].update(marked_in_successor(view, request, seen))
    return found


def gone_columns(view: PublishedView, request: Request, seen: Observation) -> set[str]:
    """Those that the view shows, and that its table's last build does not have."""
    shown = {folded(column.source) for column in view.view_columns}
    if view.table_name not in request.pii:
        return shown
    build = seen.builds.get(view.table_name)
    if not build or build.place not in seen.built_columns:
        return set()
    return shown.difference(folded(column.name) for column in seen.built_columns[build.place])


def marked_in_successor(view: PublishedView, request: Request, seen: Observation) -> Iterator[str]:
    """The YAML may now give a view another table, or a column another source. Their marks hold by name."""
    if not (declared := declaration_of(view, request)):
        return
    marks = pii_names(declared["table"], request, seen)
    sources = {folded(pick.get("as", pick["name"])): pick["name"] for pick in declared.get("columns", ())}
    for column in view.view_columns:
        if is_pii(sources.get(folded(column.name), column.name), marks) or is_pii(column.source, marks):
            yield folded(column.source)

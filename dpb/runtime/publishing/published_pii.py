"""Which columns of a generation are PII by today's marks, though tables and columns have been renamed."""

from collections.abc import Iterator

from ..lineage.edges import holds
from ..marks import folded
from ..records.tables import Generation, PublishedView
from .masks import is_pii, pii_names
from .observe import Observation
from .request import Request
from .row_filters import declaration_of


def published_pii(generation: Generation, request: Request, seen: Observation) -> dict[str, set[str]]:
    """By table, the names that are PII by today's tracing."""
    tables = {*generation.copies, *(view.table_name for view in generation.views)}
    found = {table: pii_names(table, request, seen) for table in tables}
    for view in generation.views:
        found[view.table_name].update(marked_in_successor(view, request, seen))
    return found


def is_marked_since(
    column: str, table: str, generation: Generation, request: Request, seen: Observation
) -> bool:
    """Whether a later mark reaches the column by the code that built these rows, and not by today's."""
    is_new = generation.built_at == request.time.timestamp()  # its builds have looked for such marks
    return not is_new and holds(seen.later_pii.get(generation.number, {}).get(table, ()), column)


def marked_in_successor(view: PublishedView, request: Request, seen: Observation) -> Iterator[str]:
    """The YAML may now give a view another table, or a column another source. Their marks hold by name."""
    if not (declared := declaration_of(view, request)):
        return
    marks = pii_names(declared["table"], request, seen)
    sources = {folded(pick.get("as", pick["name"])): pick["name"] for pick in declared.get("columns", ())}
    for column in view.view_columns:
        if is_pii(sources.get(folded(column.name), column.name), marks) or is_pii(column.source, marks):
            yield folded(column.source)

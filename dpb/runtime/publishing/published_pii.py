"""Which columns of a generation are PII by today's marks, though tables and columns have been renamed."""

from collections.abc import Iterator

from ..lineage.edges import holds
from ..records.tables import Generation, PublishedView
from .masks import is_pii, pii_names
from .observe import Observation
from .renames import successors
from .request import Request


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
    for old, new in successors(view, request):
        marks = pii_names(new.table, request, seen)
        if is_pii(new.column, marks) or is_pii(old.column, marks):
            yield old.column

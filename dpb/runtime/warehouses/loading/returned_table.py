"""Writing the table that a build function returned."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...product import BuildSpec
from ...reporting import TaskError, listed
from .arrow import ReturnedArrow
from .rows import ReturnedRows
from .table_load import TableLoad
from .values import MisfitError

Batches = ReturnedRows | ReturnedArrow


def is_table(returned: object) -> bool:
    """If not, the function has written its own. It may well end in `return cursor.execute(...)`."""
    if isinstance(returned, tuple):
        return bool(returned) and isinstance(returned[0], Mapping)
    if type(returned).__name__ == "LazyFrame":  # or the old rows would pass for the new
        raise TaskError("a build function returned a LazyFrame; return what its collect() gives")
    is_rows = isinstance(returned, list | Iterator) and not hasattr(returned, "fetchone")
    return is_rows or hasattr(returned, "__arrow_c_stream__")


def write_table(spec: BuildSpec, returned: Any, load: TableLoad, when_read: Callable[[], None]) -> int:
    """Returns the number of rows. The first batch decides whatever the table file leaves open."""
    batches = ReturnedArrow(returned) if hasattr(returned, "__arrow_c_stream__") else ReturnedRows(returned)
    declared = spec.get("types", {})
    rows = 0
    size = batches.advance()
    if not size and not batches.names:  # such as a DataFrame that was made from no rows
        batches = ReturnedRows([])
    old = load.old_types()
    names = spec["columns"] or list(batches.names.values()) or ([] if size else list(old))
    if not names:
        raise TaskError("it has no columns; list them in the table file")
    if isinstance(batches, ReturnedArrow):
        require_columns(names, batches)

    suggested = {name: one_type(name, batches.types(name)) for name in names if name not in declared}
    types = {name: kind for name, kind in old.items() if name in suggested} | declared
    types |= {name: load.spelled(kind) for name, kind in suggested.items() if kind}
    guessed = {name: kind or "text" for name, kind in suggested.items() if kind or name not in types}
    load.begin({name: types.get(name, "text") for name in names})

    refuse_other_columns(names, batches, is_declared=bool(spec["columns"]))
    while size:
        batches.add_to(load)
        rows = rows + size
        size = batches.advance()
        refuse_other_columns(names, batches, is_declared=bool(spec["columns"]))
        require_same_types(guessed, batches)
    if rows:
        require_columns(names, batches)
    when_read()
    load.finish()
    return rows


def one_type(column: str, types: set[str]) -> str | None:
    if types & {"double precision", "numeric"}:
        types = types - {"bigint"}
    if len(types) > 1:
        raise MisfitError(column, f"mixes {' and '.join(sorted(types))}; give it a type in the table file")
    return next(iter(types), None)


def require_same_types(guessed: Mapping[str, str], batches: Batches) -> None:
    for name, kind in guessed.items():
        if (now := one_type(name, {kind} | batches.types(name))) != kind:
            raise MisfitError(name, f"began as {kind} and goes on as {now}; give it a type in the table file")


def require_columns(names: list[str], batches: Batches) -> None:
    if missing := [name for name in names if name.lower() not in batches.names]:
        raise TaskError(f"it lacks the declared column {listed(missing)}")


def refuse_other_columns(names: list[str], batches: Batches, is_declared: bool) -> None:
    known = {name.lower() for name in names}
    if others := [name for key, name in batches.names.items() if key not in known]:
        if not is_declared:
            raise MisfitError(others[0], "is not in the first rows; list the columns in the table file")
        absent = [name for name in names if name.lower() not in batches.names]
        instead = f", and lacks {listed(absent)}" if absent else ""
        raise TaskError(f"it has the column {listed(others)}, which the table file does not list{instead}")

"""Which PII a table holds after a build: that of today's SQL, and that of the rows that it kept."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..digests import digest_of
from ..marks import is_among
from ..records.lineage import ANY_COLUMN
from ..records.pii import KnownFlow, TablePii, UntracedRows
from ..reporting import listed
from .lineage import UNKNOWN, combined, held_lineage, lineage_after, mixed_columns

LINGERING = "lingering"  # the kind of fact that says that a parent's column held PII that was not traced


class ParentPii(NamedTuple):
    """A table or an input, as its child finds it."""

    traced: Collection[str] = ()
    lingering: Collection[str] = ()
    untraced: Collection[UntracedRows] = ()
    mixed: Collection[Sequence[str]] = ()  # as in `TablePii`


class NewBuild(NamedTuple):
    table: TablePii  # its place, and what is traced today
    parents: Mapping[str, ParentPii]  # by table, or by `port.view`
    namesakes: Collection[str]  # PII above it, so old rows that have such a column may hold it
    exposed: Collection[str]  # reached by a mark that came after the rows; `*` is all
    cleared: Collection[str]  # by `pii: false`
    cleared_marks: Collection[str]  # above it, as `table.column`
    vouched: Collection[str]  # by a `pii_class` of their own
    keeps_rows: bool
    flow: KnownFlow | None  # None if the code that ran may not be the code that was traced
    code: Mapping[str, str]  # the facts of all the code that it came through
    breaches: Collection[UntracedRows]
    real_columns: Callable[[], Collection[str] | None]
    still_holds: Callable[[KnownFlow], bool]
    is_covered: Callable[[UntracedRows], bool]


def untraced_rows(cause: str, facts: Mapping[str, str]) -> UntracedRows:
    return UntracedRows(f"rows.{digest_of(facts)[:8]}", cause, dict(facts))


def pii_after(build: NewBuild, earlier: TablePii) -> TablePii:
    old_rows = earlier if build.keeps_rows else TablePii(earlier.table_name)
    suspects = old_rows.columns - released(old_rows, build.cleared_marks)
    if build.keeps_rows:
        suspects.update(build.namesakes)
    untraced = [*old_rows.untraced, *build.breaches]
    for parent in build.parents.values():
        untraced += [replace(rows, facts={**build.code, **rows.facts}) for rows in parent.untraced]

    flow = build.flow
    inherited: set[str] = set()
    if lingering := {name: parent.lingering for name, parent in build.parents.items() if parent.lingering}:
        inherited.update(*lingering.values())
        if earlier.flow and follows(earlier.flow, lingering) and build.still_holds(earlier.flow):
            inherited.update(earlier.flow.outputs)
            flow = merged(earlier.flow, flow) if flow else earlier.flow
        else:
            untraced += [rows for rows, _ in lingering_inputs(build)]
            flow = earlier.flow  # it holds again if the edit is undone

    exposed = set(build.real_columns() or ()) if ANY_COLUMN in build.exposed else set(build.exposed)
    columns = lingering_columns(build, suspects | inherited | exposed)
    held = {*build.table.traced, *columns} - inherited  # what a parent's old rows came from is not known
    origins = {name: marks for name, marks in build.table.origins_with(old_rows).items() if name in held}
    distinct = {digest_of(rows.name, rows.facts): rows for rows in untraced}
    lineage = lineage_of_rows(build, old_rows, exposed)
    return replace(
        build.table,
        lineage=lineage,
        mixed=mixed_columns(build.table.lineage or {}, lineage),
        lingering=columns,
        origins=origins,
        flow=flow,
        untraced=[rows for rows in distinct.values() if not build.is_covered(rows)],
    )


def released(table: TablePii, cleared_marks: Collection[str]) -> set[str]:
    """The columns that were PII only by marks which now say `pii: false`."""
    return {column for column, marks in table.origins.items() if marks and set(marks).issubset(cleared_marks)}


def lineage_of_rows(build: NewBuild, old_rows: TablePii, exposed: set[str]) -> dict[str, list[str]]:
    mixed = [origins for parent in build.parents.values() for origins in parent.mixed]
    if any(parent.lingering for parent in build.parents.values()):
        mixed.append([])  # that PII may have gone into any column
    kept = combined(held_lineage(old_rows), dict.fromkeys(exposed, (UNKNOWN,)))
    return lineage_after(build.table.lineage or {}, kept, mixed, build.vouched)


def lingering_columns(build: NewBuild, suspects: set[str]) -> list[str]:
    """Those that the table has, and that are neither traced today nor cleared."""
    traced = set(build.table.traced)
    if suspects.issubset({*traced, *build.cleared}):
        return []
    held = (column for column in build.real_columns() or suspects if is_among(column, suspects))
    return sorted(column for column in held if not is_among(column, traced) and column not in build.cleared)


def follows(flow: KnownFlow, columns: Mapping[str, Collection[str]]) -> bool:
    return all(
        is_among(name, flow.inputs.get(parent, ())) for parent, names in columns.items() for name in names
    )


def merged(earlier: KnownFlow, today: KnownFlow) -> KnownFlow:
    """Two traces of the same code, as one."""
    inputs = {
        parent: sorted({*earlier.inputs.get(parent, ()), *today.inputs.get(parent, ())})
        for parent in sorted({*earlier.inputs, *today.inputs})
    }
    assumed = earlier.assumed.copy()
    assumed["vars"] = [*earlier.assumed.get("vars", ())]
    assumed["vars"] += [var for var in today.assumed.get("vars", ()) if var not in assumed["vars"]]
    assumed["orders"] = [*earlier.assumed.get("orders", ())]
    assumed["orders"] += [
        order for order in today.assumed.get("orders", ()) if order not in assumed["orders"]
    ]
    return KnownFlow(inputs, sorted({*earlier.outputs, *today.outputs}), earlier.code | today.code, assumed)


def lingering_inputs(build: NewBuild) -> Iterator[tuple[UntracedRows, str]]:
    """For each parent with PII that generation did not know of: the rows made from it, and what to write."""
    table = build.table.table_name
    for parent, pii in build.parents.items():
        if not (names := sorted(pii.lingering)):
            continue
        if "." in parent:
            question = (
                f"the input {parent} has a new PII mark, on {listed(names)}; run dpb generate. If only the "
                "rows of earlier builds hold that PII, first mark the column `pii: true` in its own product."
            )
        else:
            entries = ", ".join(f"{{name: {name}, pii: true}}" for name in names)
            question = (
                f"{table} reads {parent}, which may hold PII from earlier builds in {listed(names)}, and dpb "
                f"has not traced where that goes. Write `columns: [{entries}]` in tables/{parent}.yaml, or "
                "`pii: false` if the rows hold none, and run dpb generate. A full_refresh drops such rows "
                "too, except a snapshot's."
            )
        facts = {f"{LINGERING} {parent} {name}": name for name in names}
        cause = f"{parent} had PII in {listed(names)} that was not traced"
        yield untraced_rows(cause, {**build.code, **facts}), question

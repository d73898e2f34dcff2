"""The ways into a table that dbt's graph does not show: hooks, tests, and tables named with no ref."""

from collections.abc import Iterable, Iterator

from dpb.plan.model import Mark
from dpb.plan.pii.spreading import HiddenInput, Spread
from dpb.runtime.graphs import reachable
from dpb.runtime.marks import folded
from dpb.tracing.hooks import Change
from dpb.tracing.job import Trace
from dpb.tracing.names import OF_PACKAGE, without_comments, words_in
from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.recordings import Recordings
from dpb.tracing.tracer import Tracer, watch_nothing
from dpb.tracing.wiring import Place

UNKNOWN_TABLE = "it reads a table whose name is only known at run time"

Columns = dict[Place, Mark | None]


class HiddenInputs:
    """Finds them, for one spread after another, since each that is found may lead to more."""

    def __init__(self, tracer: Tracer) -> None:
        self.scout = tracer.fork()  # reads the models that no PII is known to reach
        self.hooks = tracer.hooks
        self.wiring = tracer.wiring
        self.recordings = Recordings(tracer.hooks)
        self.scouted: dict[str, Trace] = {}
        self.found: dict[str, HiddenInput] = {}

    def find_more(self, spread: Spread) -> bool:
        """Adds to `found`, and returns whether there was any to add."""
        spread.above_ports = self.above([*spread.wiring.holding, *self.hooks.guessed_targets], spread)
        masked_by_name = set(self.found)
        is_more = False
        for key, (reason, columns) in [
            *self.by_tests(spread),
            *self.by_hooks(spread),
            *self.by_names(spread),
        ]:
            found = self.found.get(key) or HiddenInput(reason, {})
            names = {place.column for place in found.columns}
            for place, mark in columns.items():
                # Tables that name each other would otherwise each list every column of all the others.
                is_repeat = place.table in masked_by_name and place.column in names
                if place not in found.columns and not is_repeat:
                    found.columns[place] = mark
                    self.found[key] = found
                    is_more = True
        return is_more

    def by_tests(self, spread: Spread) -> Iterator[tuple[str, HiddenInput]]:
        """The review lists the marks above what is tested, so that a new model does not reopen it."""
        marks_above: dict[frozenset[str], Columns] = {}
        recordings = self.recordings.all if spread.own else []
        published = self.above(spread.wiring.holding, spread) if recordings else set()
        for key, reason, sources in recordings:
            if key not in published:
                continue
            if sources not in marks_above:
                above = self.wiring.with_ancestors(table for table in sources if spread.present.get(table))
                marks_above[sources] = {
                    place: mark for table in sorted(above) for place, mark in marked_in(table, spread).items()
                }
            columns = {place: mark for place, mark in marks_above[sources].items() if place.table != key}
            yield key, HiddenInput(reason, columns)

    def by_hooks(self, spread: Spread) -> Iterator[tuple[str, HiddenInput]]:
        for key, changes in self.hooks.changes.items():
            for change in changes:
                columns = pii_of(sorted(change.sources), spread)
                if change.is_in_place:
                    columns |= marked_in(key, spread)
                yield key, HiddenInput(self.hooks.reason(change, key), columns)
        for node, _, write in self.hooks.blind_updates:
            change = Change(node.unique_id, frozenset(), is_in_place=True, is_guessed=False)
            for key in spread.wiring.holding:
                columns = pii_of([key], spread)
                named = {place: mark for place, mark in columns.items() if place.column in write.words}
                yield key, HiddenInput(self.hooks.reason(change, key), named)

    def above(self, tables: Iterable[str], spread: Spread) -> set[str]:
        """The tables with a path to one of these, by any way."""

        def read_by(key: str) -> Iterator[str]:
            yield from self.wiring.parent_keys(key)
            for change in self.hooks.changes.get(key, ()):
                yield from change.sources
            for name in self.names_in(key, spread):
                yield from self.tables_called(name)

        return set(reachable(tables, read_by))

    def tables_called(self, name: str) -> list[str]:
        bare = name.rpartition(".")[2]
        tables = set(self.wiring.tables_meant_by(bare))
        if bare in self.hooks.scratch_tables:
            tables |= self.hooks.behind([bare])
        if not tables and bare in self.recordings.tests_named:
            tables |= self.recordings.read_by(self.recordings.tests_named[bare])
        return sorted(tables)

    def by_names(self, spread: Spread) -> Iterator[tuple[str, HiddenInput]]:
        for key in sorted(spread.above_ports):
            for name in self.names_in(key, spread):
                if name == UNKNOWN:
                    for table in sorted(spread.own.keys() - {key}):
                        yield key, HiddenInput(UNKNOWN_TABLE, marked_in(table, spread))
                for table in self.tables_called(name):
                    if table != key:
                        shown = name.rpartition(OF_PACKAGE)[2]
                        reason = f"it reads {shown} with no ref() or source(){self.advice(table, shown)}"
                        yield key, HiddenInput(reason, pii_of([table], spread))

    def names_in(self, key: str, spread: Spread) -> list[str]:
        if not self.scout.has_code(key):
            return []
        if key not in spread.traces and key not in self.scouted:
            self.scouted[key] = self.scout.trace_aside(key, watch_nothing)
        trace = spread.traces.get(key) or self.scouted[key]
        names = [*trace.unreferenced, *self.values_in(key)]
        if not trace.failure:
            return names
        # These are all the words of its code, where a parent's name also qualifies its columns.
        parents = {folded(self.wiring.manifest.nodes[parent].name) for parent in self.wiring.parent_keys(key)}
        return [name for name in names if name.rpartition(OF_PACKAGE)[2] not in parents]

    def values_in(self, key: str) -> list[str]:
        """The functions and variables of hooks that a model's code names."""
        if not self.hooks.values:
            return []
        texts = self.hooks.calls.texts(self.wiring.manifest.nodes[key].raw_code or "")
        return sorted(self.hooks.values & words_in(" ".join(map(without_comments, texts))))

    def advice(self, table: str, name: str) -> str:
        node = self.wiring.manifest.nodes.get(table)
        if not node or table not in self.wiring.tables_named.get(name.rpartition(".")[2], ()):
            return ""
        call = f"source({node.source_name!r}, {node.name!r})" if node.source_name else f"ref({node.name!r})"
        return f" (write {{{{ {call} }}}}, and dpb can trace it)"


def pii_of(tables: Iterable[str], spread: Spread) -> Columns:
    places = (Place(table, column) for table in tables for column in spread.present.get(table, ()))
    return {place: spread.mark_of(place) for place in places}


def marked_in(table: str, spread: Spread) -> Columns:
    marks = {**spread.lifted.get(table, {}), **spread.own.get(table, {})}
    return {Place(table, column): mark for column, mark in marks.items() if mark}

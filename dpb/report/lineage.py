"""Where a column comes from and which ports it reaches, as data for `--json` and as text."""

from collections.abc import Iterable, Mapping
from typing import Any

from dpb.errors import did_you_mean, failure
from dpb.plan.model import Plan, View
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.positions import mark_position
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.wiring import PlanWiring, folded_columns, link_through
from dpb.report.columns import aligned
from dpb.runtime.marks import folded
from dpb.tracing.lineage import Step, steps_down, steps_up
from dpb.tracing.table_columns import ANY_NUMBER, SAME_NAME, Certainty, Index, named
from dpb.tracing.tracer import Tracer
from dpb.tracing.wiring import Place

Facts = dict[str, Any]


class Lineage:
    def __init__(self, plan: Plan, wiring: PlanWiring, spread: Spread | None, tracer: Tracer) -> None:
        self.plan = plan
        self.wiring = wiring
        self.tracer = tracer
        self.doubts = spread.doubts if spread else {}
        self.by_name_alone = spread.by_name_alone if spread else set()

    def of(self, name: str, column: str) -> Facts:
        start = find(self.wiring, name, folded(column))
        above = steps_up(self.tracer, start)
        shape = self.tracer.shape(start.table)
        if not Index(shape).may_hold(start.column):
            raise failure(f"{name} has no column {column}{did_you_mean(column, dict(named(shape)))}")
        origin = self.real_place(start)
        reached = steps_down(self.tracer, origin)
        return {
            "column": self.label(start),
            "pii": self.mark(start),
            "comes_from": [
                {"column": self.label(step.target), "from": self.label(step.source), **self.manner(step)}
                for step in above
            ],
            "reaches": self.reaches(origin, reached),
            "exposures": self.exposures(table for table, columns in reached.items() if columns),
        }

    def real_place(self, place: Place) -> Place:
        """A source that points at a seed is that seed, and other models may read it with ref()."""
        if place.table not in self.wiring.aliases:
            return place
        [link] = self.wiring.parents(place.table)
        columns = link.ways[0] or {}
        return Place(link.parent, columns.get(place.column, place.column))

    def label(self, place: Place) -> str | None:
        return self.wiring.label_of(place) if place.table else None

    def mark(self, place: Place) -> Facts | None:
        if not (mark := self.plan.pii.get(place.table, {}).get(place.column)):
            return None
        return {
            "from": mark.origin,
            "at": str(mark_position(self.plan.project.root, mark)),
            "by_name_alone": place in self.by_name_alone,
        }

    def manner(self, step: Step) -> Facts:
        """A hash or the like is undecided only while the question is open. Otherwise it is just derived."""
        certainty = step.certainty.name.lower()
        is_open = step.target.column in self.doubts.get(step.target.table, ())
        if step.certainty == Certainty.UNDECIDED and not is_open:
            certainty = "derived"
        return {"certainty": certainty, "how": step.how or None}

    def exposures(self, tables: Iterable[str]) -> list[str]:
        """dbt's exposures that read any of these tables."""
        by_table = self.wiring.graph.exposures
        return sorted({exposure.name for table in tables for exposure in by_table.get(table, ())})

    def reaches(self, start: Place, reached: Mapping[str, Mapping[str, Step]]) -> list[Facts]:
        def arrival(view: View, shown: str, step: Step) -> Facts:
            path = [step.target]
            while path[-1] != start:
                path.append(reached[path[-1].table][path[-1].column].source)
            return {
                "port": view.port,
                "view": view.name,
                "column": None if shown == SAME_NAME else shown,
                "masked": shown in view_pii(view, self.plan.pii),
                "by_name_alone": not self.by_name_alone.isdisjoint(path),
                **self.manner(step),
                "path": [self.label(place) for place in reversed(path)],
            }

        arrivals = []
        for view in self.wiring.views:
            link = link_through(view.table.id, [view])
            for column, step in sorted(reached.get(view.table.id, {}).items()):
                if column.endswith(ANY_NUMBER) and column != start.column:
                    continue
                names = [column] if column == SAME_NAME else link.names_of(column)
                arrivals += [arrival(view, shown, step) for shown in names]
        return arrivals


def find(wiring: PlanWiring, name: str, column: str) -> Place:
    """A column of a table, a source, `product.table` or `port.view`."""
    for view in wiring.views:
        if view.label == name:
            columns = folded_columns(view) or {column: column}
            if column not in columns:
                raise failure(f"{name} has no column {column}{did_you_mean(column, columns)}")
            return Place(view.table.id, columns[column])
    names = {key: wiring.label(key) for key in wiring.links}
    in_full = {key: f"{table.product}.{table.name}" for key, table in wiring.tables.items()}
    keys = [key for key in names if name in (names[key], in_full.get(key))]
    keys = [key for key in keys if key not in wiring.aliases] or keys
    if len(keys) > 1:
        raise failure(f"{name} could be {' or '.join(in_full.get(key, key) for key in keys)}; say which")
    if not keys:
        known = [*names.values(), *(view.label for view in wiring.views)]
        raise failure(f"there is no table, source or view {name}{did_you_mean(name, known)}")
    return Place(keys[0], column)


def lineage_text(facts: Facts) -> list[str]:
    lines = [f"column {facts['column']}"]
    if (mark := facts["pii"]) and mark["by_name_alone"]:
        lines.append(f"  PII for its name alone, though none flows into it: see {mark['from']}  {mark['at']}")
    elif mark:
        lines.append(f"  PII: marked on {mark['from']}  {mark['at']}")
    above = [(step["column"], "<-", step["from"] or "?", note(step)) for step in facts["comes_from"]]
    lines += ["  comes from:", *aligned(above, "    ")] if above else ["  comes from no other column"]
    lines.append("  reaches:" if facts["reaches"] else "  reaches no port")
    for arrival in facts["reaches"]:
        words = [f"    {arrival['port']}.{arrival['view']}.{arrival['column'] or SAME_NAME}"]
        if arrival["masked"]:
            words.append("masked for its name alone" if arrival["by_name_alone"] else "masked")
        lines.append("  ".join([*words, note(arrival)]).rstrip())
        if len(arrival["path"]) > 1:
            lines.append(f"      {' -> '.join(arrival['path'])}")
    if facts["exposures"]:
        lines.append(f"  exposures that read it: {', '.join(facts['exposures'])}")
    return lines


def note(step: Facts) -> str:
    how: str = step["how"] or ""
    return how if step["certainty"] in ("carried", "derived") else f"{step['certainty']}: {how}"

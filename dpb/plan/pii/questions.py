"""What tracing leaves for a person to settle, and how each is put to them."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from dpb.errors import Position, Problems
from dpb.plan.model import View
from dpb.plan.pii.answers import folder_review_yaml, mark_yaml, review_yaml, reviewed_entries
from dpb.plan.pii.positions import column_position
from dpb.plan.pii.spreading import Doubt, Spread
from dpb.plan.pii.wiring import PlanWiring, link_through
from dpb.runtime.marks import folded
from dpb.runtime.reporting import listed
from dpb.tracing.table_columns import ANY_NUMBER, Index
from dpb.tracing.wiring import Place

MANY = 4  # so many models that one macro gives the same input are asked about together


class Undecided(NamedTuple):
    doubt: Doubt
    reaches: list[tuple[View, str]]  # with the column of the view's table


class Unreviewed(NamedTuple):
    model: str
    reason: str
    inputs: list[Place]  # all that hold PII
    new: list[Place]  # those that are not listed as reviewed


def undecided(spread: Spread) -> list[Undecided]:
    """The undecided columns that reach a port."""
    reaches = defaultdict(list)
    for view in spread.wiring.views:
        link = link_through(view.table.id, [view])
        for column, doubts in sorted(spread.doubts.get(view.table.id, {}).items()):
            for doubt in doubts if link.names_of(column) and not column.endswith(ANY_NUMBER) else ():
                reaches[doubt].append((view, column))
    return [Undecided(doubt, reaches[doubt]) for doubt in sorted(reaches)]


def unreviewed(spread: Spread) -> list[Unreviewed]:
    """The tables with a path to a port that cannot be traced, and whose PII inputs no one has checked."""
    return unanswered(spread, spread.above_ports)


def unanswered(spread: Spread, tables: Collection[str]) -> list[Unreviewed]:
    found = []
    for key in sorted(spread.obstacles.keys() & tables):
        inputs = sorted(place for place in spread.inputs[key] if not is_numbered_copy(spread, place))
        if new := [place for place in inputs if not is_reviewed(spread.wiring, key, place)]:
            found.append(Unreviewed(key, spread.obstacles[key], inputs, new))
    return found


def is_reviewed(wiring: PlanWiring, key: str, place: Place) -> bool:
    entries = reviewed_entries(wiring, key)
    if place.table == key:  # a mark that answers a review must not reopen it
        return bool(entries)
    return f".{folded(wiring.label_of(place))}".endswith(tuple(f".{folded(entry)}" for entry in entries))


def is_numbered_copy(spread: Spread, place: Place) -> bool:
    """Whether it is like `email_1`, which DuckDB makes only if two tables behind a `*` have an `email`."""
    original = re.sub(r"(_\d+)+$", "", place.column)
    return (
        original != place.column
        and (original in spread.present[place.table] or place.column.endswith(ANY_NUMBER))
        and place.column not in spread.written.get(place.table, ())
        and place.column not in Index(spread.tracer.shape(place.table)).columns
    )


class Asker:
    def __init__(self, spread: Spread, problems: Problems) -> None:
        self.spread = spread
        self.wiring = spread.wiring
        self.problems = problems

    def ask_all(self) -> None:
        reviews = {question.model: question for question in unreviewed(self.spread)}
        alike = defaultdict(list)
        for model in reviews.values():
            alike[model.reason, tuple(model.inputs)].append(model)
        for models in alike.values():
            if folder := self.shared_folder(models):
                self.ask_for_one_review(models, folder)
            else:
                for model in models:
                    self.ask_for_review(model)
        for question in undecided(self.spread):
            if question.doubt.place.table not in reviews:
                self.ask_for_mark(question)
        for place in self.masked_by_name_alone():
            self.warn_of_name(place)

    def ask_for_mark(self, question: Undecided) -> None:
        place, how = question.doubt
        view, column = question.reaches[0]
        shown = link_through(view.table.id, [view]).names_of(column)[0]
        others = f" and {len(question.reaches) - 1} more" if len(question.reaches) > 1 else ""
        yaml = mark_yaml(self.wiring, place, "true", "  # or false, if it reveals nothing")
        self.problems.error(
            column_position(self.spread, place),
            f"{self.wiring.label_of(place)} is {how} of PII, and reaches {view.label}.{shown}{others}; "
            f"say whether it is PII\n  {self.path(place)}\n{yaml}",
        )

    def ask_for_review(self, model: Unreviewed) -> None:
        lines = [f"  {self.path(place)}" for place in model.new[:5]]
        if len(model.new) > 5:
            lines.append(f"  and {len(model.new) - 5} more")
        lines.append(review_yaml(self.wiring, model.model, map(self.wiring.label_of, model.inputs)))
        what = "reads PII" if len(model.new) == len(model.inputs) else "reads PII that was not reviewed"
        self.problems.error(
            self.table_position(model.model, model.new[0].table),
            f"{self.wiring.label(model.model)} {what} and cannot be traced, since {model.reason}; "
            "mark its PII columns, and list the inputs that you checked\n" + "\n".join(lines),
        )

    def shared_folder(self, models: list[Unreviewed]) -> list[str]:
        """The `fqn` of the folder of these models, if they are many and can share one review."""
        keys = [model.model for model in models]
        nodes = self.wiring.graph.nodes
        can_share = all(
            key in self.spread.hidden and key.startswith("model.") and not reviewed_entries(self.wiring, key)
            for key in keys
        )
        if len(keys) < MANY or not can_share:
            return []
        shared = takewhile(
            lambda parts: len(set(parts)) == 1, zip(*(nodes[key].fqn for key in keys), strict=False)
        )
        return [parts[0] for parts in shared]

    def ask_for_one_review(self, models: list[Unreviewed], folder: list[str]) -> None:
        first = models[0]
        names = listed((self.wiring.label(model.model) for model in models), 3)
        lines = [f"  {self.path(place)}" for place in first.inputs[:5]]
        lines.append(folder_review_yaml(self.wiring, folder, map(self.wiring.label_of, first.inputs)))
        self.problems.error(
            self.table_position(first.model, first.new[0].table),
            f"each of {len(models)} models ({names}) reads PII and cannot be traced, since {first.reason}; "
            "mark their PII columns, and list the inputs that you checked\n" + "\n".join(lines),
        )

    def masked_by_name_alone(self) -> list[Place]:
        """The columns that no PII flows into, and for whose sake a port masks something."""
        if not self.spread.by_name_alone:
            return []
        found = set()
        for view in self.wiring.views:
            link = link_through(view.table.id, [view])
            for column in filter(link.names_of, self.spread.present.get(view.table.id, ())):
                found |= self.spread.by_name_alone.intersection(
                    self.spread.path_to(Place(view.table.id, column))
                )
        return sorted(found)

    def warn_of_name(self, place: Place) -> None:
        mark = self.spread.pii[place.table][place.column]
        node = self.wiring.graph.nodes[place.table]
        keeps_rows = node.resource_type == "snapshot" or (
            node.config and node.config.materialized == "incremental"
        )
        condition = "if its earlier rows hold none either" if keeps_rows else "if it is not PII"
        self.problems.warn(
            column_position(self.spread, place),
            f"{self.wiring.label_of(place)} is masked for its name alone, "
            f"after {mark.through or mark.origin}, though no PII flows into it; "
            f"{condition}, clear it\n{mark_yaml(self.wiring, place, 'false')}",
        )

    def path(self, place: Place) -> str:
        places = self.spread.path_to(place)
        steps = [self.wiring.label_of(step) for step in places]
        mark = self.spread.mark_of(places[0])
        if mark and mark.origin != steps[0]:  # it is inherited by name, or has come up from a copy
            steps.insert(0, mark.origin)
        if mark:
            steps[0] += f" (marked in {mark.at.file})"
        return " -> ".join(steps if len(steps) <= 8 else [*steps[:3], "...", *steps[-4:]])

    def table_position(self, key: str, mention: str) -> Position:
        graph = self.wiring.graph
        return graph.position(graph.nodes[key], mention) if key in graph.nodes else self.wiring.tables[key].at

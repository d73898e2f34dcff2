"""Which edits reach each table, and what they can do to its columns."""

import re
from functools import cached_property
from graphlib import TopologicalSorter

from dpb.dbt.node import Node
from dpb.report.context import ReportContext
from dpb.report.diff.edit import UNKNOWN, Edit, edit_between
from dpb.report.diff.seed_edits import seed_edit
from dpb.report.diff.sql_edits import sql_edit, through_sql
from dpb.report.diff.table_inputs import TableInputs
from dpb.runtime.graphs import reachable

Causes = dict[str, Edit]  # by what was edited


class Edits:
    def __init__(self, old: ReportContext, new: ReportContext) -> None:
        self.old = old
        self.new = new
        self.old_inputs = TableInputs(old)
        self.new_inputs = TableInputs(new)
        self.dialect = new.plan.manifest.adapter or ""
        self.known: dict[str, Causes] = {}

    @cached_property
    def former_ids(self) -> dict[str, str]:
        """Of each model that has a new name and the same SQL."""
        before = self.old.plan.manifest.nodes
        after = self.new.plan.manifest.nodes
        gone = {node.raw_code: key for key, node in before.items() if key not in after and is_model(node)}
        new = (node for key, node in after.items() if key not in before and is_model(node))
        return {node.unique_id: gone.pop(node.raw_code) for node in new if node.raw_code in gone}

    def former_id(self, key: str) -> str:
        return self.former_ids.get(key, key)

    def reaching(self, table: str) -> Causes:
        """What was edited in the table and above it, nearest first."""
        keys = reachable([table], lambda key: [] if key in self.known else self.old_parents(key))
        parents = {key: self.old_parents(key) for key in keys if key not in self.known}
        for key in TopologicalSorter(parents).static_order():
            if key not in self.known:
                self.known[key] = self.with_those_above(key, parents[key])
        return self.known[table]

    def old_parents(self, key: str) -> list[str]:
        """A new parent is part of the edit that brought it, and nothing gets past a pinned one."""
        before = set(self.old_inputs.parents(self.former_id(key)))
        parents = (parent for parent in self.new_inputs.parents(key) if self.former_id(parent) in before)
        return [parent for parent in parents if not self.is_pinned(parent)]

    def with_those_above(self, key: str, parents: list[str]) -> Causes:
        found = self.edits_of(key)
        for parent in parents:
            for cause, edit in (self.known[parent] | self.declared_edits(parent)).items():
                passed = self.passed_through(key, edit)
                found[cause] = passed.joined_with(found.get(cause, passed))
        return found

    def passed_through(self, key: str, edit: Edit) -> Edit:
        node = self.new.plan.manifest.nodes.get(key)
        if link := self.new.graph.links.get(key):
            return edit if not link[1] else self.through_port(link[0], edit)
        if node and node.language != "python":
            return through_sql(edit, node.raw_code or "", self.dialect)
        return UNKNOWN if edit.gone or edit.remade or edit.is_unknown else edit

    def through_port(self, table: str, edit: Edit) -> Edit:
        """A view may show a remade column under another name."""
        views = (view for port in self.new.plan.ports.values() for view in port.views)
        picks = (pick for view in views if view.table.id == table for pick in (view.columns or {}).items())
        shown_as = {name.lower() for name, column in picks if column.lower() in edit.remade}
        return edit._replace(remade=edit.remade | shown_as)

    def edits_of(self, key: str) -> Causes:
        label = self.new.label(key)
        before = self.old_inputs.of(self.former_id(key), label)
        after = self.new_inputs.of(key, label)
        parts = [part for part in after | before if before.get(part) != after.get(part)]
        if label in parts:  # a macro that came or went follows from that
            kept = before.keys() & after.keys()
            return {part: UNKNOWN for part in parts if part in kept} | {label: self.own_edit(key)}
        parents = {self.former_id(parent) for parent in self.new_inputs.parents(key)}
        if parents != set(self.old_inputs.parents(self.former_id(key))):
            parts.append(f"what {label} reads")
        return dict.fromkeys(parts, UNKNOWN)

    def own_edit(self, key: str) -> Edit:
        old = self.old.plan.manifest.nodes.get(self.former_id(key))
        new = self.new.plan.manifest.nodes.get(key)
        if not old or not new:
            return UNKNOWN
        if new.resource_type == "seed":
            delimiter = self.new.plan.manifest.details_of(key).setting("delimiter") or ","
            before = self.old_inputs.accounts.path_of(old)
            return seed_edit(before, self.new_inputs.accounts.path_of(new), delimiter)
        if not old.raw_code or not new.raw_code:
            return UNKNOWN
        return sql_edit(self.with_new_names(old.raw_code), new.raw_code, self.dialect)

    def with_new_names(self, code: str) -> str:
        """Old SQL, with its refs to renamed models brought up to date."""
        names = {self.old.label(old): self.new.label(new) for new, old in self.former_ids.items()}
        return re.sub(r"""(ref\(\s*['"])(\w+)""", lambda ref: ref[1] + names.get(ref[2], ref[2]), code)

    def declared_edits(self, key: str) -> Causes:
        """To the columns that a Python table lists, which give it its names and types."""
        if key not in self.old.tables or key not in self.new.tables or self.new.tables[key].node:
            return {}
        before = self.types_of(self.old, key)
        after = self.types_of(self.new, key)
        if list(before.items()) == list(after.items()):
            return {}
        edit = edit_between(before, after)._replace(renamed={}) if before and after else UNKNOWN
        return {f"the columns of {self.new.label(key)}": edit}

    def is_pinned(self, key: str) -> bool:
        """Whether its names and types are enforced, and as they were."""
        if key not in self.old.tables or key not in self.new.tables:
            return False
        node = self.new.tables[key].node
        if node and not node.has_enforced_contract:
            return False
        columns = self.new.columns_of(self.new.tables[key]).by_name.values()
        is_enforced = bool(columns) and all(column.is_type_enforced and column.type for column in columns)
        return is_enforced and self.signature(self.old, key) == self.signature(self.new, key)

    @staticmethod
    def types_of(side: ReportContext, key: str) -> dict[str, str | None]:
        return {name: column.type for name, column in side.columns_of(side.tables[key]).by_name.items()}

    @staticmethod
    def signature(side: ReportContext, key: str) -> list[tuple[str, str | None, bool]]:
        columns = side.columns_of(side.tables[key]).by_name.items()
        return [(name, column.type, column.is_type_enforced) for name, column in columns]


def is_model(node: Node) -> bool:
    return node.resource_type == "model" and bool(node.raw_code)

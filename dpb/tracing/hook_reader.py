"""The SQL that a node runs beside its query, in hooks and `run_query`, on every way through its Jinja."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.runtime.warehouses import dialect_of
from dpb.tracing.hook_effects import (
    ANY_TABLE,
    DROP,
    Effects,
    dropped_names,
    effects_of,
    names_in_text,
    parents_not_just_read,
    statements_in,
)
from dpb.tracing.jinja.pure_context import Printed, PureRenderer
from dpb.tracing.job import AnyValue, Job, Purpose
from dpb.tracing.job_runner import parent_of
from dpb.tracing.names import MacroCalls
from dpb.tracing.placeholders import UNKNOWN, parent_name
from dpb.tracing.table_columns import Gap
from dpb.tracing.writes import scripts_of

RUNS_SQL = re.compile(r"run_query|statement\s*\(|sql_header|adapter\.(execute|drop_|truncate_|rename_)")
Variables = Mapping[str, Any]


class AnyVars(dict[str, Any]):
    """Each may have any value."""

    def get(self, name: str, default: object = None) -> AnyValue:
        return AnyValue(UNKNOWN)


class HookReader:
    def __init__(
        self, manifest: Manifest, adapter: str, search_orders: Mapping[str, Sequence[str]] = {}
    ) -> None:
        self.manifest = manifest
        self.adapter = adapter
        self.search_orders = search_orders

    @cached_property
    def calls(self) -> MacroCalls:
        return MacroCalls(self.manifest.macros)

    @cached_property
    def renderer(self) -> PureRenderer:
        quotes = dialect_of(self.adapter).quoted("")
        return PureRenderer(self.manifest.macros, self.manifest.project_name, self.search_orders, quotes)

    def parents(self, node: Node) -> dict[str, str]:
        """By placeholder."""
        keys = sorted(self.manifest.nodes.keys() & node.parents)
        return {parent_name(number): key for number, key in enumerate(keys)}

    def printed(self, node: Node, variables: Variables, template: str) -> Printed:
        if "{" not in template:
            return Printed([template])
        parents = tuple(parent_of(self.manifest.nodes[key], (Gap(),)) for key in self.parents(node).values())
        job = Job(node, self.adapter, variables, parents, (Gap(),), Purpose.WRITES)
        return self.renderer.printed(job, template)

    def statements(self, node: Node, variables: Variables) -> tuple[list[str], bool]:
        """And whether those are all that its hooks may run."""
        hooks = [self.printed(node, variables, script) for script in scripts_of(node)]
        scripts = [sql for hook in hooks for sql in (*hook.texts, *hook.queries)]
        code = node.raw_code or ""
        if not node.is_project_hook and node.language != "python" and self.calls.reaches(code, RUNS_SQL):
            scripts += self.printed(node, variables, code).queries
        return statements_in(scripts), all(hook.is_whole for hook in hooks)

    def effects(self, node: Node, variables: Variables) -> Effects:
        """A parent goes by its id."""
        statements, is_whole = self.statements(node, variables)
        if not is_whole:
            return Effects(is_idle=False, tables={ANY_TABLE})
        own_name = None if node.is_project_hook else (node.alias or node.name).lower()
        effects = effects_of(statements, self.adapter, own_name)
        parents = self.parents(node)
        effects.tables = {parents.get(name, name) for name in effects.tables}
        return effects

    def changed_parents(self, node: Node) -> set[str]:
        """Those that it writes to, analyzes, indexes or grants on: all but plain reads."""
        statements, _ = self.statements(node, AnyVars())
        names = parents_not_just_read(statements)
        return {key for name, key in self.parents(node).items() if name in names}

    def dropped_types(self, node: Node, variables: Variables) -> set[str]:
        """If a name is only known at run time, any word of the hook, its macros or its vars may be it."""
        found: set[str] = set()
        for script in scripts_of(node):
            texts = self.calls.texts(script)
            texts += [
                str(value) for name, value in variables.items() if any(str(name) in text for text in texts)
            ]
            if any(map(DROP.search, texts)):
                hook = self.printed(node, variables, script)
                names = dropped_names([*hook.texts, *hook.queries])
                found |= names_in_text(texts) if UNKNOWN in names or not hook.is_whole else names
        return found

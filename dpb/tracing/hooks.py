"""Which tables are changed by the hooks of any node or of the project, and from which tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.runtime.graphs import reachable
from dpb.tracing.job import Job, Purpose, Write
from dpb.tracing.job_runner import JobRunner, parent_of
from dpb.tracing.names import MacroCalls, without_comments, words_in
from dpb.tracing.placeholders import THIS, parent_name
from dpb.tracing.table_columns import Gap
from dpb.tracing.wiring import Wiring
from dpb.tracing.writes import ASKS_WAREHOUSE, JINJA_VALUE, MAY_WRITE, ROW_CHANGE, scripts_of


class Change(NamedTuple):
    """What a hook does to one table."""

    by: str  # the node that has the hook
    sources: frozenset[str]  # the other tables that it may read
    is_in_place: bool
    is_guessed: bool  # whether the hook only names the table, and its target is not known


class Statement(NamedTuple):
    node: Node
    placeholders: dict[str, str]  # -> the table that each stands for
    write: Write


class Hooks:
    def __init__(self, wiring: Wiring, runner: JobRunner) -> None:
        self.wiring = wiring
        self.nodes = wiring.manifest.nodes
        self.runner = runner
        self.may_write = cache(self.has_writing_words)

    @cached_property
    def calls(self) -> MacroCalls:
        manifest = self.wiring.manifest
        return MacroCalls(manifest.macros, manifest.project_name, self.runner.recorders)

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for node in self.nodes.values() for statement in self.statements_of(node)]

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        """By the table that is changed."""
        changes = defaultdict(list)
        for statement in self.statements:
            node, _, write = statement
            if write.is_value and write.target:
                continue
            sources = self.tables_in(write.words, statement) | self.behind(write.words)
            # A target that is only known at run time may be any table that the hook names.
            targets = self.tables_in([write.target] if write.target else write.words, statement)
            for target in sorted(targets):
                is_in_place = write.is_in_place or target in sources
                if is_in_place or sources:
                    changes[target].append(
                        Change(node.unique_id, frozenset(sources - {target}), is_in_place, not write.target)
                    )
        return dict(changes)

    @property
    def blind_updates(self) -> list[Statement]:
        """Those that change the columns of a table whose name is only known at run time."""
        return [found for found in self.statements if found.write.is_in_place and not found.write.target]

    def rearranging(self, key: str) -> str | None:
        """Why a table's values may not be in the columns where its SQL put them."""
        for change in self.changes.get(key, ()):
            if change.is_in_place:
                return self.reason(change, key)
        return None

    def reason(self, change: Change, table: str) -> str:
        node = self.nodes[change.by]
        hook = "a hook" if change.by == table else f"a hook or query of {node.label}"
        if node.resource_type == "operation":
            kind = "on-run-start" if "on-run-start" in node.name else "on-run-end"
            hook = f"an {kind} hook of {node.package_name}"
        if change.is_guessed:
            return f"{hook} changes its rows or columns, or copies them to a table that is named at run time"
        return f"{hook} changes its rows or columns"

    @property
    def guessed_targets(self) -> list[str]:
        """The tables that a hook may copy to any other, and so to a port."""
        return [key for key, changes in self.changes.items() if any(change.is_guessed for change in changes)]

    def macros_of(self, key: str) -> list[str]:
        """Those that a node's own hooks may call."""
        scripts = scripts_of(self.nodes[key]) if key in self.nodes else ()
        return [macro for script in scripts for macro in self.calls.called_by(script)]

    def names_computed_on(self, node: Node) -> set[str]:
        """All that may be a column by which a node's own hooks pick or make rows."""
        texts = (without_comments(text) for script in scripts_of(node) for text in self.calls.texts(script))
        clauses = (clause for text in texts for clause in ROW_CHANGE.findall(JINJA_VALUE.sub(" ", text)))
        return words_in(" ".join(clauses))

    def behind(self, names: Iterable[str]) -> set[str]:
        """The tables from which hooks fill these names, where dbt has no node for them."""
        tables: set[str] = set()
        for name in reachable(self.scratch_tables.keys() & names, self.scratch_tables_behind):
            for statement in self.scratch_tables[name]:
                tables |= self.tables_in(statement.write.words, statement)
        return tables

    @cached_property
    def scratch_tables(self) -> dict[str, list[Statement]]:
        found = defaultdict(list)
        for statement in self.statements:
            name = statement.write.target
            if name and (statement.write.is_value or not self.tables_in([name], statement)):
                found[name].append(statement)
        return dict(found)

    @cached_property
    def values(self) -> set[str]:
        """The functions and variables that hooks define."""
        return {found.write.target for found in self.statements if found.write.is_value} - {""}

    def scratch_tables_behind(self, name: str) -> list[str]:
        words = (word for statement in self.scratch_tables[name] for word in statement.write.words)
        return [word for word in words if word in self.scratch_tables]

    def tables_in(self, words: Iterable[str], statement: Statement) -> set[str]:
        tables = set()
        for word in words:
            if word in statement.placeholders:
                tables.add(statement.placeholders[word])
            else:
                tables.update(self.wiring.tables_meant_by(word))
        return tables

    def statements_of(self, node: Node) -> Iterator[Statement]:
        if node.is_test or not (any(map(self.may_write, scripts_of(node))) or self.sends_writes(node)):
            return
        parents = [self.nodes[key] for key in sorted(set(node.parents)) if key in self.nodes]
        job = Job(
            node=node,
            adapter=self.runner.adapter,
            variables=self.runner.variables(node),
            parents=tuple(parent_of(parent, (Gap(),)) for parent in parents),
            this=(Gap(),),
            purpose=Purpose.WRITES,
        )
        placeholders = {
            parent_name(number): self.wiring.real_table(parent.unique_id)
            for number, parent in enumerate(parents)
        }
        if node.resource_type != "operation":
            placeholders[THIS] = node.unique_id
        for write in self.runner.run(job).writes:
            yield Statement(node, placeholders, write)

    def has_writing_words(self, template: str) -> bool:
        return any(map(MAY_WRITE.search, self.calls.texts(template)))

    def sends_writes(self, node: Node) -> bool:
        """Whether a model's own Jinja may send a statement that writes."""
        code = node.raw_code or ""
        if node.resource_type not in ("model", "snapshot") or node.language not in (None, "sql"):
            return False
        return self.calls.reaches(code, ASKS_WAREHOUSE) and self.may_write(code)

"""Which dbt tasks must run alone. Two that grant on one schema at the same moment collide, for one."""

import re
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.dbt.side_statements import STRING_OR_COMMENT, SideStatements, Sketch
from dpb.tracing.names import MacroCalls
from dpb.tracing.writes import scripts_of

THIS = "\0this\0"
# The statements that are known to change nothing but the node's own table, or its session.
KEEPS_TO_ITSELF = re.compile(
    rf"""( analyze | vacuum (\ \w+)* | cluster | update | delete\ from | insert\ into | truncate (\ table)?
    | alter\ (table|view) | comment\ on\ \w+ | create\ (unique\ )? index\ [^\0]* on
    | (grant|revoke)\ [^\0]* \ on (\ table)? ) \ {THIS} (?!.*\b(references|inherit|attach)\b) .*
    | set\ .* | begin | commit | """,
    re.VERBOSE | re.DOTALL,
)
RUNS_SQL = re.compile(r"run_query|statement\s*\(|adapter\.execute|set_sql_header")
CHANGES = re.compile(
    r"\b(grant|revoke|alter|create|drop|truncate|comment\s+on|insert\s+into|delete\s+from|merge\s+into)\s"
    r"|\bupdate\s.*\sset\s",
    re.IGNORECASE,
)
# dbt calls these by itself, for any node.
CALLED_BY_DBT = re.compile(r"\.(materialization_\w+|\w*(apply_grants|get_grant_sql|create_schema))$")
WIDE_GRANT = re.compile(r"\bon\s+(schema|database|all)\s|\bdefault\s+privileges\b", re.IGNORECASE)


class Turns:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.calls = MacroCalls(manifest.macros)
        self.side_statements = SideStatements(manifest)
        self.keeps_to_itself = cache(self.script_keeps_to_itself)

    def of(self, nodes: Iterable[str]) -> str:
        """For the task that builds these. It is empty where no task of the project needs a turn."""
        if self.concerns_every_task or not self.far_reaching.isdisjoint(nodes):
            return "alone"
        return "shared" if self.far_reaching else ""

    @cached_property
    def concerns_every_task(self) -> bool:
        if any(node.is_project_hook for node in self.manifest.nodes.values()):
            return True
        called = (macro for key, macro in self.manifest.macros.items() if CALLED_BY_DBT.search(key))
        return any(self.calls.reaches(macro.macro_sql, WIDE_GRANT) for macro in called)

    @cached_property
    def far_reaching(self) -> set[str]:
        """The nodes that may change what is not theirs alone. Each task that uses a function makes it."""
        return {
            key
            for key, node in self.manifest.nodes.items()
            if node.resource_type == "function" or (node.is_table and self.reaches_far(node))
        }

    def reaches_far(self, node: Node) -> bool:
        if not all(map(self.keeps_to_itself, scripts_of(node))):
            return True
        code = node.raw_code or ""
        return self.calls.reaches(code, RUNS_SQL) and self.calls.reaches(code, CHANGES)

    def script_keeps_to_itself(self, script: str) -> bool:
        if self.calls.reaches(script, WIDE_GRANT):  # on any branch, and in any macro
            return False
        sketch = Sketch(self.side_statements, Node("", "", "model", ""))
        text = ";".join([sketch.of_template(script, {"this": THIS}), *sketch.statements])
        statements = STRING_OR_COMMENT.sub(" ", text).lower().split(";")
        return all(KEEPS_TO_ITSELF.fullmatch(" ".join(statement.split())) for statement in statements)


@lru_cache(1)
def turns_of(manifest: Manifest) -> Turns:
    return Turns(manifest)

"""Which dbt tasks must run alone. Two that grant on one schema at the same moment collide, for one."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.tracing.hook_effects import statements_in
from dpb.tracing.hook_reader import RUNS_SQL, AnyVars, HookReader
from dpb.tracing.placeholders import THIS
from dpb.tracing.writes import scripts_of

# The statements that are known to change nothing but the node's own table, or its session.
KEEPS_TO_ITSELF = re.compile(
    rf"""( analyze | vacuum (\ \w+)* | cluster | update | delete\ from | insert\ into | truncate (\ table)?
    | alter\ (table|view) | comment\ on\ \w+ | create\ (unique\ )? index ((?!\ on\ ).)* \ on
    | (grant|revoke) ((?!\ on\ ).)* \ on (\ table)? ) \ {THIS}
    (?!.*\b(references|inherit|attach)\b) .*
    | set\ .* | begin | commit | """,
    re.VERBOSE | re.DOTALL,
)
ASKS_ABOUT_ITS_NODE = re.compile(r"\b(model|config)[.\[]")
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
        self.hooks = HookReader(manifest, manifest.adapter or "")
        self.calls = self.hooks.calls
        self.verdicts: dict[str, bool] = {}  # by script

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
        if not all(self.keeps_to_itself(script, node) for script in scripts_of(node)):
            return True
        code = node.raw_code or ""
        return self.calls.reaches(code, RUNS_SQL) and self.calls.reaches(code, CHANGES)

    def keeps_to_itself(self, script: str, node: Node) -> bool:
        """Most scripts are on many nodes, and do the same on each."""
        if script not in self.verdicts or self.calls.reaches(script, ASKS_ABOUT_ITS_NODE):
            printed = self.hooks.printed(node, AnyVars(), script)
            statements = statements_in([*printed.texts, *printed.queries])
            plain = (" ".join(re.sub("'[^']*'", " ", statement).lower().split()) for statement in statements)
            is_known = printed.is_whole and not self.calls.reaches(script, WIDE_GRANT)
            self.verdicts[script] = is_known and all(map(KEEPS_TO_ITSELF.fullmatch, plain))
        return self.verdicts[script]


@lru_cache(1)
def turns_of(manifest: Manifest) -> Turns:
    return Turns(manifest)

"""The dbt tables that cannot be in a port, because dpb would find no rows to copy."""

import re

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.plan.graph import Graph
from dpb.runtime.graphs import reachable

MAKES_A_RELATION = re.compile(
    r"""\bcreate \s+ (or\s+replace\s+)? ((temp|temporary|unlogged|materialized|foreign|recursive)\s+)?
    (table|view)\b | create_\w*(table|view) | \bmaterialization_(table|view|incremental)_""",
    re.IGNORECASE | re.VERBOSE,
)
MAKES_SOMETHING_ELSE = re.compile(
    r"""\bcreate \s+ (or\s+replace\s+)? (function|macro|procedure|type|sequence)\b
    | relations['"] \s* : \s* \[\s*\]""",
    re.IGNORECASE | re.VERBOSE,
)


def why_unpublishable(node: Node, graph: Graph) -> str | None:
    """With the fix."""
    manifest = graph.manifest
    if leaves_no_relation(node, manifest):
        return (
            f"its materialization, {node.materialized}, leaves no table or view to read; "
            "publish a model that selects from it"
        )
    if is_in_another_database(node, manifest):
        return (
            f"it is in the database {node.database}, and dpb publishes from {manifest.database}; "
            "build it there, or publish a table that selects from it"
        )
    if attached := attached_table_under(node, graph):
        return (
            f"it is a view on {attached.label}, in {attached.database}, a database that only dbt attaches; "
            "materialize it as a table"
        )
    return None


def attached_table_under(node: Node, graph: Graph) -> Node | None:
    """dpb evaluates a view when it copies it, and with it every view that it reads."""
    if not graph.manifest.has_attached_databases:
        return None

    def read_when_queried(key: str) -> list[str]:
        if graph.nodes[key].materialized not in ("view", "ephemeral"):
            return []
        return [parent for parent in graph.nodes[key].parents if parent in graph.nodes]

    read = (graph.nodes[key] for key in reachable([node.unique_id], read_when_queried))
    stored = (table for table in read if not table.is_inlined and "external_location" not in table.all_meta)
    return next((table for table in stored if is_in_another_database(table, graph.manifest)), None)


def leaves_no_relation(node: Node, manifest: Manifest) -> bool:
    if node.materialized == "table_function":
        return True
    if node.materialized in (None, "table", "view", "incremental", "seed", "snapshot"):
        return False
    names = [f"materialization_{node.materialized}_{adapter}" for adapter in (manifest.adapter, "default")]

    def macros_called_by(key: str) -> list[str]:
        return macros_named(re.findall(r"(\w+)\s*\(", manifest.macros[key].macro_sql), manifest)

    used = reachable(macros_named(names, manifest)[:1], macros_called_by)
    code = "\n".join([node.raw_code or "", *(manifest.macros[key].macro_sql for key in used)])
    return bool(used and MAKES_SOMETHING_ELSE.search(code) and not MAKES_A_RELATION.search(code))


def macros_named(names: list[str], manifest: Manifest) -> list[str]:
    return [manifest.macro_ids[name] for name in names if name in manifest.macro_ids]


def is_in_another_database(node: Node, manifest: Manifest) -> bool:
    if not node.database or not manifest.database:
        return False
    return node.database.strip('"').lower() != manifest.database.strip('"').lower()

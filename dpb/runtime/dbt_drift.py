"""Changes to the dbt project that a generated file cannot follow by itself."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dpb.runtime.pii_marks import pii_marks
from dpb.runtime.product import DbtSpec

DbtNodes = Mapping[str, Mapping[str, Any]]


def dbt_parents(node: Mapping[str, Any]) -> list[str]:
    return list((node.get("depends_on") or {}).get("nodes") or ())


def dbt_drift(spec: DbtSpec, nodes: DbtNodes, ran: Collection[str]) -> Iterator[str]:
    for node in [*spec["nodes"], *spec.get("tests", ())]:
        if node not in nodes:
            yield f"{node} is no longer in the dbt project"
    for node, parents in spec["nodes"].items():
        for parent in sorted(set(dbt_parents(nodes.get(node, {}))).difference(parents)):
            yield f"{node} has a new parent, {parent}"

    elsewhere = set(spec.get("tests_elsewhere", ()))
    for test, details in nodes.items():
        if details.get("attached_node") in spec["nodes"] and test not in ran and test not in elsewhere:
            yield f"{test} did not run: it is new, and reads a table from outside this task"

    known, seen = spec.get("marks", {}), set()
    pending = list(spec.get("upstream_of_ports", ()))
    while pending:
        if (node := pending.pop()) in nodes and node not in seen:
            seen.add(node)
            pending += dbt_parents(nodes[node])
            then, now = known.get(node, {}), pii_marks(nodes[node].get("columns", {}).values())
            for column, is_pii in now.items():
                if is_pii and not then.get(column):
                    yield f"{node} has a new PII mark, on {column}"
    for node, then in known.items():
        now = pii_marks(nodes.get(node, {}).get("columns", {}).values())
        for column, is_pii in then.items():
            if node in nodes and not is_pii and column not in now:
                yield f"{node} no longer says that {column} is not PII"

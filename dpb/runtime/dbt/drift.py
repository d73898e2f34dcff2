"""Changes to the dbt project that a generated file cannot follow by itself."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from ..graphs import reachable
from ..marks import pii_classes, pii_marks
from ..product import DbtSpec
from .same_tables import new_same_tables

DbtNodes = Mapping[str, Mapping[str, Any]]


def dbt_parents(node: Mapping[str, Any]) -> list[str]:
    return list((node.get("depends_on") or {}).get("nodes") or ())


def code_checksum(code: str) -> str:
    """The same however the lines end or are indented."""
    lines = filter(None, map(str.strip, code.splitlines()))
    return hashlib.md5("\n".join(lines).encode(errors="replace"), usedforsecurity=False).hexdigest()[:16]


def node_checksum(key: str, code: str, unique_key: object, updated_at: object) -> str:
    """dbt makes columns of a snapshot from those two settings, which a var or a YAML file may give."""
    if key.startswith("snapshot."):
        code += f"\n{unique_key}\n{updated_at}"
    return code_checksum(code)


def checksum_in_manifest(key: str, node: Mapping[str, Any]) -> str:
    config = node.get("config") or {}
    code = node.get("raw_code") or node.get("macro_sql") or ""
    return node_checksum(key, code, config.get("unique_key"), config.get("updated_at"))


def dbt_drift(spec: DbtSpec, nodes: DbtNodes) -> list[str]:
    return list(dict.fromkeys(differences(spec, nodes)))


def differences(spec: DbtSpec, nodes: DbtNodes) -> Iterator[str]:
    for node in [*spec["nodes"], *spec.get("tests", ())]:
        if node not in nodes:
            yield f"{node} is no longer in the dbt project"
    for node, parents in spec["nodes"].items():
        for parent in sorted(set(dbt_parents(nodes.get(node, {}))).difference(parents)):
            yield f"{node} has a new parent, {parent}"
    if "is_stale" in spec:
        yield from harmful_edits(spec, nodes)
    else:
        yield from (f"{node} is not the code that generation read" for node in other_code(spec, nodes))
    if "has_pii" in spec:
        for node in other_hooks(spec, nodes):
            yield f"{node} has other hooks than at generation, which needs this run's dbt target and vars"
    for key, checksum in spec.get("traced", {}).items():
        if key in nodes and checksum_in_manifest(key, nodes[key]) != checksum:
            yield f"{key} was edited, and PII is traced through it"

    yield from map(str, new_same_tables(spec, nodes))

    known = spec.get("marks", {})
    same = spec.get("same_tables", {})
    names_of_own = [other for node in spec["nodes"] for other in same.get(node, ())]
    seen = set(
        reachable(
            [*spec.get("upstream_of_ports", ()), *names_of_own],
            lambda node: [*dbt_parents(nodes.get(node, {})), *same.get(node, ())],
        )
    )
    for node in sorted((seen | known.keys()) & nodes.keys()):
        then = known.get(node, {})
        now = pii_marks(nodes[node].get("columns", {}).values())
        for column in sorted(now.keys() | then.keys()):
            if now.get(column) and not then.get(column) and node in seen:
                yield f"{node} has a new PII mark, on {column}"
            elif column not in now and not then[column]:
                yield f"{node} no longer says that {column} is not PII"
        classes = pii_classes(nodes[node].get("columns", {}).values())
        traced = spec.get("classes", {}).get(node, {})
        for column in sorted(then):
            if classes.get(column) != traced.get(column):
                yield f"{node} has another pii_class on {column}"


def harmful_edits(spec: DbtSpec, nodes: DbtNodes) -> Iterator[str]:
    """In a project that had no PII, and whose code has changed since generation."""
    for node, parents in spec["nodes"].items():
        for parent in sorted(set(parents).difference(dbt_parents(nodes[node]))) if node in nodes else ():
            yield f"{node} no longer reads {parent}"
    for key in sorted(nodes):
        for column, is_pii in pii_marks(nodes[key].get("columns", {}).values()).items():
            if is_pii:
                yield f"{key} has a new PII mark, on {column}"


def other_code(spec: DbtSpec, nodes: DbtNodes) -> list[str]:
    """The task's nodes that dbt has read otherwise than generation did, as when a deploy lands in mid-run."""
    return [
        key
        for key, parsed in spec.get("parsed", {}).items()
        if key in nodes and code_checksum(nodes[key].get("raw_code") or "") != parsed["code"]
    ]


def other_hooks(spec: DbtSpec, nodes: DbtNodes) -> Iterator[str]:
    """The same files can give a node other hooks, for another target."""
    for key, parsed in spec.get("parsed", {}).items():
        if key not in nodes:
            continue
        config = nodes[key].get("config") or {}
        hooks = [hook["sql"] for side in ("pre-hook", "post-hook") for hook in config.get(side) or ()]
        hooks += filter(None, [config.get("sql_header")])
        known = parsed.get("hooks", [])
        pairs = zip(hooks, known, strict=False)
        if len(hooks) != len(known) or any(then and code_checksum(hook) != then for hook, then in pairs):
            yield key


def tests_left_out(spec: DbtSpec, nodes: DbtNodes, ran: Collection[str]) -> Iterator[str]:
    """Those that this task should have run: new ones that reach outside it, or ones switched off."""
    here = {*spec["nodes"], *spec.get("sources", ())}
    listed_tests = set(spec.get("tests", ()))
    for test in sorted(nodes.keys() - {*ran, *spec.get("tests_elsewhere", ())}):
        if nodes[test]["resource_type"] != "test" or not nodes[test]["config"]["enabled"]:
            continue
        parents = set(dbt_parents(nodes[test]))
        tables = {parent for parent in parents if not parent.startswith("source.")}
        is_ours = test in listed_tests or (not parents and spec.get("has_stray_tests"))
        if not is_ours and parents & here:
            # dbt picks a test by itself wherever it builds a parent that has all the others above it.
            is_ours = not any(tables <= dbt_ancestry(nodes, [other]) for other in tables - here)
        if is_ours:
            yield test


def dbt_ancestry(nodes: DbtNodes, start: Iterable[str]) -> set[str]:
    """These nodes, and all above them."""
    return set(reachable(start, lambda node: dbt_parents(nodes.get(node, {}))))

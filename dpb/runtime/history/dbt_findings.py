"""What a `dbt build` adds to its task's report."""

from collections.abc import Mapping
from typing import Any

from ..dbt.commands import DbtBuild
from ..dbt.drift import DbtNodes, dbt_parents
from ..dbt.verdict import NodeReports, is_failure
from ..graphs import reachable
from ..product import DbtSpec
from ..run import Run
from ..run_records import BrokenCheck
from ..warehouses import dialect_of
from ..warehouses.catalog import Place
from ..warehouses.dialect import Dialect


def report_dbt_build(run: Run, build: DbtBuild) -> None:
    for key, result in build.results.items():
        node = build.manifest.nodes.get(key, {})
        is_test = key.startswith("test.")
        if is_test and (is_failure(result) or result["status"] == "warn"):
            run.report_broken(broken_test(key, result, build, run))
        elif is_failure(result):
            run.report_failure(f"{node.get('name', key)} failed")


def report_kept_tests(run: Run, reports: NodeReports, warnings: Mapping[str, list[str]]) -> None:
    """A warning stands for as long as its table is kept."""
    for warning in dict.fromkeys(warning for of_node in warnings.values() for warning in of_node):
        run.warn(warning)
    if run.report:
        kept = (key for key, report in reports.items() if report["status"] == "kept" and report["rows"])
        run.report.kept_checks.extend(kept)


def broken_test(key: str, result: Mapping[str, Any], build: DbtBuild, run: Run) -> BrokenCheck:
    test = build.manifest.nodes.get(key, {})
    return BrokenCheck(
        check_id=key,
        name=test.get("name", key),
        severity="warning" if result["status"] == "warn" else "error",
        breaking_rows=result["failures"] if result["status"] in ("fail", "warn") else None,
        sql=build.secrets.scrub(result.get("compiled_code") or test.get("compiled_code") or "") or None,
        relations=relations_read(key, build, run.tasks.dbt[run.task], dialect_of(run.product["warehouse"])),
    )


def relations_read(key: str, build: DbtBuild, spec: DbtSpec, dialect: type[Dialect]) -> dict[str, str]:
    """Each table of the product, input or other node that a node reads, and how its SQL names that."""
    nodes = build.manifest.nodes
    ports = spec.get("ports", {})
    names = ports | spec.get("links", {}) | {node: table for table, node in spec["tables"].items()}
    relations = {}
    for parent in tables_read(key, nodes):
        node = nodes.get(parent, {})
        name = names.get(parent, parent)
        relations[name] = node.get("relation_name") or ""
        if parent in ports and build.inputs and "database" in node:
            place = build.inputs[name]
            relations[name] = dialect.as_dbt_writes(node["database"], Place(place["schema"], place["name"]))
    return relations


def tables_read(key: str, nodes: DbtNodes) -> list[str]:
    """The nodes that a node's compiled SQL names: its parents, and those of the ephemeral ones."""

    def is_inlined(node: str) -> bool:
        return node == key or nodes.get(node, {}).get("config", {}).get("materialized") == "ephemeral"

    found = reachable([key], lambda node: dbt_parents(nodes.get(node, {})) if is_inlined(node) else [])
    return [node for node in found if not is_inlined(node)]

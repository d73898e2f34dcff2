"""The made-up state by which dbt builds exact nodes, and reads ports in place of their tables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..product import DbtSpec, Location
from ..warehouses import dialect_of
from ..warehouses.catalog import Place
from ..warehouses.dialect import Dialect

EMPTY_SECTIONS = (
    *("sources", "macros", "docs", "exposures", "metrics", "groups", "selectors", "disabled"),
    *("parent_map", "child_map", "group_map", "saved_queries", "semantic_models", "unit_tests"),
)


class DbtSelection(NamedTuple):
    chosen: list[str]
    left_out: list[str]  # tests
    indirect: str  # which other tests dbt is to add


def whole_selection(spec: DbtSpec) -> DbtSelection:
    chosen = [*spec["nodes"], *spec.get("sources", ()), *spec.get("tests", ())]
    return DbtSelection(chosen, spec.get("tests_elsewhere", []), "buildable")


def write_dbt_state(
    folder: Path, selection: DbtSelection, adapter: str, database: str, ports: Mapping[str, Location]
) -> list[str]:
    """Write the state, and return the arguments that use it. `ports` stand in for other products' nodes.

    Names and paths select by prefix, and thousands overflow a command line. The results of an "earlier
    run" select by id: what it skipped is built, and what it passed is left out.
    """
    folder.mkdir()
    statuses = dict.fromkeys(selection.chosen, "skipped") | dict.fromkeys(selection.left_out, "pass")
    run_results = {
        "metadata": metadata("run-results/v5"),
        "results": [made_up_result(node, status) for node, status in statuses.items()],
        "elapsed_time": 0,
        "args": {"command": "build", "which": "build"},
    }
    (folder / "run_results.json").write_text(json.dumps(run_results))
    manifest = {
        "metadata": metadata("manifest/v11") | {"adapter_type": adapter},
        "nodes": {
            node: stand_in_node(node, dialect_of(adapter)(database), place) for node, place in ports.items()
        },
        **{section: {} for section in EMPTY_SECTIONS},
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))

    arguments = ["--state", str(folder), "--select", "result:skipped"]
    arguments += ["--indirect-selection", selection.indirect]
    if selection.left_out:
        arguments += ["--exclude", "result:pass"]
    if ports:
        arguments += ["--defer", "--favor-state"]
    return arguments


def metadata(schema: str) -> dict[str, object]:
    """That of dbt 1.7, whose artifacts every later dbt reads. dbt 2 needs each of these keys."""
    return {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
        "dbt_version": "1.7.0",
        "generated_at": "2024-01-01T00:00:00Z",
        "invocation_id": "00000000-0000-0000-0000-000000000000",
        "env": {},
    }


def made_up_result(node: str, status: str) -> dict[str, object]:
    return {
        "unique_id": node,
        "status": status,
        "timing": [],
        "thread_id": "",
        "execution_time": 0,
        "adapter_response": {},
        **dict.fromkeys(("message", "failures", "compiled", "compiled_code", "relation_name")),
    }


def stand_in_node(node: str, dialect: Dialect, place: Location) -> dict[str, object]:
    return {
        "unique_id": node,
        "resource_type": "model",
        "database": dialect.stored(dialect.database),
        "schema": dialect.stored(place["schema"]),
        "alias": dialect.stored(place["name"]),
        "relation_name": dialect.as_dbt_writes(dialect.database, Place(place["schema"], place["name"])),
        "name": place["name"],
        "package_name": node.split(".")[1],
        "path": "",
        "original_file_path": "",
        "fqn": [],
        "checksum": {"name": "none", "checksum": ""},
    }

"""The step `build_dbt`: one `dbt build` of the product's nodes, tests included."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dpb.runtime.builds import finished_build, input_relations, record_builds, record_checks, start_builds
from dpb.runtime.dbt_drift import DbtNodes, dbt_drift, tests_left_out
from dpb.runtime.dbt_program import call_dbt, parse_cache_folder
from dpb.runtime.dbt_state import write_dbt_state
from dpb.runtime.pii_marks import pii_marks
from dpb.runtime.product import DbtSpec
from dpb.runtime.reporting import TaskError, counted, first_line
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


class DbtOutcome(NamedTuple):
    nodes: DbtNodes
    results: Mapping[str, Mapping[str, Any]]
    target: Mapping[str, str]
    failure: str | None


def step_build_dbt(spec: DbtSpec, run: Run) -> dict[str, int] | None:
    """Returns the rows that break each test that the file lists."""
    if run.options.access_only:
        run.log.info("access_only: dbt is not run, so a mark added in dbt needs dpb generate first")
        return None
    outcome = build_and_record(spec, run) if run.connection else run_dbt_build(spec, run, "", ())
    results = (outcome.results.get(test, {}) for test in spec.get("tests", ()))
    counts = {one["unique_id"]: one["failures"] for one in results if one.get("failures") is not None}
    if outcome.failure:
        raise TaskError(outcome.failure, counts)
    return counts


def build_and_record(spec: DbtSpec, run: Run) -> DbtOutcome:
    warehouse = run.warehouse
    with warehouse.turn(run.product["dpb_schema"], run.task) as lock:
        with warehouse.session() as session:
            require_ports(spec, run, session)
            start_builds(session, run, spec["tables"])
        outcome = run_dbt_build(spec, run, session.database, lock)
        built = {
            table: outcome.nodes[node]
            for table, node in spec["tables"].items()
            if outcome.results.get(node, {}).get("status") == "success"
        }
        with warehouse.session() as session:
            require_same_database(run, session, outcome.target, built.values())
            builds = {table: dbt_build(run, table, node, outcome) for table, node in built.items()}
            record_builds(session, run, builds)
            if not outcome.failure:
                record_checks(session, run, passed=True)
    return outcome


def dbt_build(run: Run, table: str, node: Mapping[str, Any], outcome: DbtOutcome) -> dict[str, Any]:
    place, code = (node["schema"], node["alias"]), node["checksum"]["checksum"]
    marks = pii_marks(node["columns"].values())
    return finished_build(run, table, place, code, not outcome.failure, marks) | {
        "database": node["database"],
        "dbt_schema": outcome.target["schema"],
        "materialized": node["config"]["materialized"],
        "unique_key": node["config"].get("unique_key"),
    }


def require_same_database(
    run: Run, session: Session, target: Mapping[str, str], built: Iterable[Mapping[str, Any]]
) -> None:
    replaced = [
        (node["schema"], node["alias"])
        for node in built
        if node["config"]["materialized"] in ("table", "view")
    ]
    if mismatch := run.warehouse.mismatch(session, target, replaced):
        raise TaskError(
            f"dbt's profile points at another database than the connection {run.product['connection']}: "
            f"{mismatch}. Make them the same."
        )


def require_ports(spec: DbtSpec, run: Run, session: Session) -> None:
    relations = input_relations(session, run)
    for name in spec.get("ports", {}).values():
        try:
            session.columns(relations[name])
        except run.warehouse.error as error:
            raise TaskError(
                f"cannot read the input {name}; run the product that publishes it first (--upstream "
                f"does). The warehouse says: {first_line(error)}"
            ) from None


def run_dbt_build(spec: DbtSpec, run: Run, database: str, lock: Sequence[int]) -> DbtOutcome:
    settings = run.product["dbt"].copy()
    settings["vars"] = {**settings["vars"], **run.options.vars}
    with tempfile.TemporaryDirectory(prefix="dpb-") as folder:
        work = Path(folder)
        command = ["build", *write_dbt_state(work / "state", spec, database, run.product["inputs"])]
        command += ["--full-refresh"] if run.options.full_refresh else []
        dbt = call_dbt(run.root, settings, command, work, parse_cache_folder(), run.log.info, lock)
        if not (work / "run_results.json").exists():
            raise TaskError(f"dbt stopped with exit code {dbt.code}, and no results:\n{dbt.explained()}")
        manifest = json.loads((work / "manifest.json").read_bytes())
        ran = json.loads((work / "run_results.json").read_bytes())["results"]

    results = {result["unique_id"]: result for result in ran}
    nodes: dict[str, Any] = {}
    for section in ("nodes", "sources", "unit_tests", "functions"):
        nodes.update(manifest.get(section) or {})
    target = manifest["macros"].get(f"macro.{manifest['metadata']['project_name']}.dpb_target", {})
    if not target.get("description"):
        raise TaskError("the dbt project lacks the files that dpb generates; run dpb generate")

    lines = [f"{node}: {describe_failure(result)}" for node, result in results.items() if is_failure(result)]
    if lines:
        lines.insert(0, f"dbt failed on {counted(len(lines), 'node')}:")
    elif dbt.code:
        lines = [f"dbt stopped with exit code {dbt.code}:", *dbt.explained().splitlines()]
    elif unbuilt := [node for node in spec["tables"].values() if node in nodes and node not in results]:
        lines = ["dbt left out these tables:", *unbuilt]
    elif untested := list(tests_left_out(spec, nodes, results)):
        lines = ["these tests did not run; if they are new, run dpb generate:", *untested]
    if drift := list(dbt_drift(spec, nodes)):
        lines = ["the dbt project has changed; run dpb generate:", *drift, *lines]
    return DbtOutcome(nodes, results, json.loads(target["description"]), "\n  ".join(lines) or None)


def is_failure(result: Mapping[str, Any]) -> bool:
    return result["status"] in ("error", "fail", "runtime error", "partial success")


def describe_failure(result: Mapping[str, Any]) -> str:
    if result["status"] == "fail" and result["unique_id"].startswith("test."):
        return f"broken by {counted(result['failures'], 'row')}"
    return " ".join((result["message"] or result["status"]).split())[:300]

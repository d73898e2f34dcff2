"""Having dbt run tests on copies, by deferring their refs to them."""

import json
from collections.abc import Mapping, Sequence

from ..inputs.places import input_places
from ..product import Location
from ..records.tables import RecordedTest
from ..run import Run
from ..warehouses.catalog import Place
from .commands import DbtCommands
from .recorded_tests import table_nodes
from .state import DbtSelection
from .verdict import describe_failure


def test_with_dbt(
    run: Run, tests: Sequence[RecordedTest], copies: Mapping[str, Place], lock: Sequence[int]
) -> list[str]:
    """Returns the failures. `copies` has a view for each table that is to be published."""
    failures = []
    for task in dict.fromkeys(test.task for test in tests):
        spec = run.tasks.dbt[task]
        nodes = {node: table for node, table in table_nodes(spec).items() if table in copies}
        as_sources = {table for node, table in nodes.items() if node.startswith("source.")}
        own = {test.test_id: test for test in tests if test.task == task}
        for test in own.values():
            for table in as_sources & test.relations.keys():
                failures.append(
                    f"{test.name} cannot be run on the copy of {table}, which it reads as a source"
                )

        with run.warehouse.session() as session:
            places = input_places(session, run) | {
                table: location_of(copies[table]) for table in nodes.values()
            }
            refs = {node: table for node, table in nodes.items() if table not in as_sources}
            dbt = DbtCommands({**spec, "ports": spec.get("ports", {}) | refs}, run, session, places, lock)
        with dbt.call(["test"], DbtSelection(list(own), [], "empty"), "run_results.json") as (work, _):
            report = json.loads((work / "run_results.json").read_bytes())
        results = {result["unique_id"]: result for result in report["results"]}
        for key, test in own.items():
            status = results[key]["status"] if key in results else "skipped"
            if status == "fail":
                failures.append(f"{test.name} is {describe_failure(results[key])}")
            elif status not in ("pass", "warn"):
                failures.append(f"{test.name} could not run on the copy; dbt's log says why")
    return failures


def location_of(place: Place) -> Location:
    return {"schema": place.schema, "name": place.name, "port": "", "masked": []}

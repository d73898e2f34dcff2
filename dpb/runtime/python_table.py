"""What is done before and after a build function, wherever it runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dpb.runtime.builds import (
    built_relations,
    create_schema,
    finished_build,
    input_relations,
    record_builds,
    start_builds,
)
from dpb.runtime.product import BuildSpec
from dpb.runtime.quoting import sql_name
from dpb.runtime.reporting import TaskError, listed
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


@contextmanager
def building(spec: BuildSpec, run: Run) -> Iterator[dict[str, Any]]:
    """Yields the function's context. No connection is open meanwhile, so that it can make its own."""
    table, schema = spec["table"], run.product["private_schema"]
    context = plain_context(spec, schema) | {"run_id": run.id, "logical_date": run.logical_date}
    if not run.connection:
        # Only dbt knows where its tables are.
        needs = [name for name in spec["needs"] if f"build_{name}" in run.product["tasks"]]
        yield context | {"inputs": {name: sql_name(schema, name) for name in needs}}
        return

    with run.warehouse.turn(run.product["dpb_schema"], run.task):
        with run.warehouse.session() as session:
            start_builds(session, run, [table])
            require_known_marks(session, run)
            create_schema(session, run, schema)
            inputs = built_relations(session, run, spec["needs"]) | input_relations(session, run)
            relation = session.relation(schema, table)
        yield context | {"relation": relation, "inputs": inputs}
        source = b"" if "container" in spec else (run.root / spec["file"]).read_bytes()
        code = hashlib.sha256(source + json.dumps(spec).encode()).hexdigest()
        with run.warehouse.session() as session:
            check_table(spec, run, session, relation)
            record_builds(session, run, {table: finished_build(run, table, (schema, table), code, True, {})})
    run.log.info(f"built {schema}.{table}")


def plain_context(spec: BuildSpec, schema: str) -> dict[str, Any]:
    """As far as it is known with no run."""
    place = {"schema": schema, "table": spec["table"], "relation": sql_name(schema, spec["table"])}
    return {**place, "inputs": {}, "instance": None, "attrs": {}, "run_id": "", "logical_date": None}


def require_known_marks(session: Session, run: Run) -> None:
    """A mark that an unmasked input has gained would not reach the tables that are made from it."""
    for name, place in run.product["inputs"].items():
        if "pii" in place and (
            new := set(session.masked_columns(*name.split(".", 1))).difference(place["pii"])
        ):
            raise TaskError(
                f"the input {name} has a new PII mark, on {listed(sorted(new))}; run dpb generate"
            )


def check_table(spec: BuildSpec, run: Run, session: Session, relation: str) -> None:
    function = f"{spec['file']}:{spec['function']}"
    try:
        columns = {column.lower() for column in session.columns(relation)}
    except run.warehouse.error:
        raise TaskError(f"{function} did not leave a table {relation}; create it, and commit") from None
    if missing := [column for column in spec["columns"] if column.lower() not in columns]:
        raise TaskError(f"{function} built {spec['table']} without the declared column {listed(missing)}")

"""The step `build_<table>`: a Python function, on the worker."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from types import GeneratorType
from typing import Any, NamedTuple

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
from dpb.runtime.user_code import user_function
from dpb.runtime.warehouse import Session


class BuildContext(NamedTuple):
    """What a build function gets as `context`."""

    schema: str
    table: str
    relation: str
    inputs: Mapping[str, str]
    instance: str | None
    attrs: Mapping[str, Any]
    run_id: str
    logical_date: datetime | None
    connect: Callable[[], Any]


def step_build_table(spec: BuildSpec, run: Run) -> None:
    if run.options.access_only:
        return
    table, schema = spec["table"], run.product["private_schema"]
    if not run.connection:
        # Only dbt knows where its tables are.
        inputs = {
            name: sql_name(schema, name) for name in spec["needs"] if f"build_{name}" in run.product["tasks"]
        }
        call_function(spec, run, sql_name(schema, table), inputs)
        return

    with run.warehouse.turn(run.product["dpb_schema"], run.task):
        with run.warehouse.session() as session:
            start_builds(session, run, [table])
            require_known_marks(session, run)
            create_schema(session, run, schema)
            inputs = built_relations(session, run, spec["needs"]) | input_relations(session, run)
            relation = session.relation(schema, table)
        call_function(spec, run, relation, inputs)
        code = hashlib.sha256((run.root / spec["file"]).read_bytes() + json.dumps(spec).encode()).hexdigest()
        with run.warehouse.session() as session:
            check_table(spec, run, session, relation)
            record_builds(session, run, {table: finished_build(run, table, (schema, table), code, True, {})})
    run.log.info(f"built {schema}.{table}")


def call_function(spec: BuildSpec, run: Run, relation: str, inputs: Mapping[str, str]) -> None:
    with user_function(run.root, spec["file"], spec["function"]) as function, ExitStack() as opened:
        arguments = json.loads(json.dumps(spec["params"]))  # a copy, which the function may change
        if "context" in inspect.signature(function).parameters:
            arguments["context"] = BuildContext(
                schema=run.product["private_schema"],
                table=spec["table"],
                relation=relation,
                inputs=inputs,
                instance=None,
                attrs={},
                run_id=run.id,
                logical_date=run.logical_date,
                connect=lambda: opened.enter_context(closing(run.warehouse.connect())),
            )
        returned = function(**arguments)
        if isinstance(returned, list | GeneratorType) or hasattr(returned, "__arrow_c_stream__"):
            raise TaskError(f"{spec['function']} returned rows; it must write them to {relation} itself")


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

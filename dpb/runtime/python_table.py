"""What is done before and after a build function, wherever it runs."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from dpb.runtime.builds import (
    built_relations,
    create_schema,
    finished_build,
    input_places,
    input_relations,
    new_build,
    open_records,
    record_builds,
    start_builds,
)
from dpb.runtime.digests import digest_of, file_digest
from dpb.runtime.product import BuildSpec, Location, Product
from dpb.runtime.quoting import sql_name
from dpb.runtime.reporting import TaskError, listed
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def build_python_table(
    spec: BuildSpec, run: Run, call: Callable[[BuildSpec, dict[str, Any]], object]
) -> None:
    """`call` gets the function's context. No connection is open meanwhile, so that it can make its own."""
    if run.options.access_only:
        return
    spec = (
        run.addons.render_params(spec, run)
        if "templated_params" in spec and run.addons.render_params
        else spec
    )
    table, schema = spec["table"], run.product["private_schema"]
    context = plain_context(spec, run.product) | {"run_id": run.id, "logical_date": run.logical_date}
    if not run.connection:
        # Only dbt knows where its tables are.
        needs = [name for name in spec["needs"] if f"build_{name}" in run.product["tasks"]]
        call(spec, context | {"inputs": {name: sql_name(schema, name) for name in needs}})
        return

    cached = run.addons.python_cache if table in run.product.get("cached", ()) else None
    with run.warehouse.turn(run.product["dpb_schema"], run.task):
        with run.warehouse.session() as session:
            open_records(session, run)
            places = input_places(session, run)
            cache = cached and cached(spec, run, session, places)
            if not cache:
                start_builds(session, run, [table])
            require_known_marks(session, places)
            create_schema(session, run, schema)
            inputs = built_relations(session, run, spec["needs"]) | input_relations(session, places)
            context |= {"relation": session.relation(schema, table), "inputs": inputs}
        if cache:
            kept = cache.kept(context)
            with run.warehouse.session() as session:
                if kept:
                    record_builds(session, run, {table: finished_build(run, table, kept, True)})
                    return
                start_builds(session, run, [table])
        call(spec, context)
        source = None if "container" in spec else file_digest(run.root / spec["file"])
        build = new_build(schema, table, digest_of(source, run.product["tasks"][run.task]))
        with run.warehouse.session() as session:
            check_table(spec, run, session, context["relation"])
            build["receipt"] = cache and cache.finished(session)
            record_builds(session, run, {table: finished_build(run, table, build, True)})
    run.log.info(f"built {schema}.{table}")


def plain_context(spec: BuildSpec, product: Product) -> dict[str, Any]:
    """As far as it is known with no run."""
    schema, attrs = product["private_schema"], copy.deepcopy(spec.get("attrs", {}))
    place = {
        "schema": schema,
        "table": spec["table"],
        "relation": sql_name(schema, spec["table"]),
        "inputs": {},
    }
    return {**place, "instance": product.get("instance"), "attrs": attrs, "run_id": "", "logical_date": None}


def require_known_marks(session: Session, inputs: Mapping[str, Location]) -> None:
    """A mark that an unmasked input has gained would not reach the tables that are made from it."""
    for name, place in inputs.items():
        masked = session.masked_columns(place["port"], name.partition(".")[2]) if "pii" in place else []
        if new := set(masked).difference(place.get("pii", ())):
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

"""What is done before and after a build function, wherever it runs."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from .digests import digest_of, file_digest
from .inputs.places import input_places, input_relations
from .pii.masked_inputs import require_clear_inputs
from .pii.python_guard import check_before_function, check_python_build
from .pii.same_table import is_same_table, tagged_table
from .product import BuildSpec
from .publishing.testing import signature_for_checks
from .quoting import sql_name
from .records.builds import built_relations, finished_build, new_build, record_builds, start_builds
from .records.opening import create_schema, open_records
from .records.python_tables import noting_table
from .reporting import TaskError, listed
from .reuse.decision import Keep
from .reuse.savings import report_savings
from .run import Run
from .templated import render_params
from .user_code import plain_context
from .warehouses.base import Session
from .warehouses.catalog import Place


def build_python_table(
    spec: BuildSpec, run: Run, call: Callable[[BuildSpec, dict[str, Any]], object]
) -> None:
    """`call` gets the function's context. No connection is open meanwhile, so that it can make its own.

    It returns True if the function returned its rows, and those replaced the table's.
    """
    if run.options.builds_nothing:
        return
    if "templated_params" in spec:
        spec = render_params(spec, run)
    table = spec["table"]
    schema = run.product["private_schema"]
    context = plain_context(spec, run.product) | {"run_id": run.id, "logical_date": run.logical_date}
    if not run.connection:
        # Only dbt knows where its tables are.
        needs = [name for name in spec["needs"] if f"build_{name}" in run.tasks.builds]
        call(spec, context | {"inputs": {name: sql_name(schema, name) for name in needs}})
        return

    cache = None
    with run.warehouse.write_lock(run.product["dpb_schema"], run.task):
        with run.warehouse.session() as session:
            open_records(session, run)
            places = input_places(session, run)
            require_clear_inputs(run.product, places)
            if table in run.product.get("cached", ()):
                from .reuse.python_cache import PythonCache  # only for: cache

                cache = PythonCache(spec, run, session, places)
            else:
                start_builds(session, run, [table])
            create_schema(session, run, schema)
            inputs = built_relations(session, run, spec["needs"]) | input_relations(session, places)
            context |= {"relation": session.relation(schema, table), "inputs": inputs}
        if cache:
            decision = cache.decide(context)
            with run.warehouse.session() as session:
                if isinstance(decision, Keep):
                    kept = check_python_build(spec, run, session, places, decision.build)
                    record_builds(session, run, [finished_build(run, kept, True)])
                    run.log.info(f"{table} is kept: nothing has changed")
                    report_savings(run.log, [decision.receipt])
                    return
                run.log.info(f"{table} is built: {decision.reason}")
                start_builds(session, run, [table])
        with run.warehouse.session() as session:
            check_before_function(table, run, session)
            before = tagged_table(session, Place(schema, table))
        with noting_table(run, table), cache.watching_the_build() if cache else nullcontext():
            is_written_by_dpb = call(spec, context) is True
        source = None if "container" in spec else file_digest(run.root / spec["file"])
        code = digest_of(source, run.tasks.builds[run.task])
        with run.warehouse.session() as session:
            check_table(spec, run, session, context["relation"])
            build = new_build(run, table, session.database, schema, table, code)
            build = replace(build, has_old_rows=not is_written_by_dpb and is_same_table(session, before))
            build = check_python_build(spec, run, session, places, build)
            build = replace(build, signature=signature_for_checks(session, run, build))
            if cache:
                build = replace(build, receipt=cache.receipt(session))
            record_builds(session, run, [finished_build(run, build, True)])
    run.log.info(f"built {schema}.{table}")


def check_table(spec: BuildSpec, run: Run, session: Session, relation: str) -> None:
    function = f"{spec['file']}:{spec['function']}"
    try:
        columns = {column.lower() for column in session.columns(relation)}
    except run.warehouse.error:
        raise TaskError(f"{function} did not leave a table {relation}; create it, and commit") from None
    if missing := [column for column in spec["columns"] if column.lower() not in columns]:
        raise TaskError(f"{function} built {spec['table']} without the declared column {listed(missing)}")

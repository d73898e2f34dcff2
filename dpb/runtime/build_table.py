"""The step `build_<table>`: a Python function, on the worker."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from typing import Any, NamedTuple

from dpb.runtime.product import BuildSpec
from dpb.runtime.python_table import build_python_table
from dpb.runtime.reporting import TaskError, counted
from dpb.runtime.returned_table import is_table, write_table
from dpb.runtime.run import Run
from dpb.runtime.table_load import TableLoad
from dpb.runtime.user_code import user_function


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


def build_context(run: Run, context: Mapping[str, Any], opened: ExitStack) -> BuildContext:
    """The connections that it makes are closed with `opened`."""
    return BuildContext(**context, connect=lambda: opened.enter_context(closing(run.warehouse.connect())))


def step_build_table(spec: BuildSpec, run: Run, loader: type[TableLoad] | None = None) -> None:
    build_python_table(spec, run, lambda rendered, context: call_function(rendered, run, context, loader))


def call_function(
    spec: BuildSpec, run: Run, context: Mapping[str, Any], loader: type[TableLoad] | None
) -> None:
    with user_function(run.root, spec["file"], spec["function"]) as function, ExitStack() as opened:
        arguments = json.loads(json.dumps(spec["params"]))  # a copy, which the function may change
        if "context" in inspect.signature(function).parameters:
            arguments["context"] = build_context(run, context, opened)
        elif prefix := run.product["prefix"]:
            raise TaskError(
                f"{spec['function']} takes no context, so it cannot know of the prefix {prefix}; add one"
            )
        returned = function(**arguments)
        if not is_table(returned):
            return
        if loader is None:
            raise TaskError(
                f"{spec['function']} returned its table, which dpb can write only to Postgres and DuckDB; "
                f"have it write to {context['relation']}"
            )
        try:
            with run.warehouse.session() as session, session.transaction():
                session.execute("set session timezone = 'UTC'")
                load = loader(session, context["schema"], spec["table"])
                # A generator needs its connections until its last row; then their locks are in the way.
                with load.opened:
                    rows = write_table(spec, returned, load, when_read=opened.close)
        except TaskError as error:
            raise TaskError(
                f"cannot write what {spec['file']}:{spec['function']} returned: {error}. "
                f"{spec['table']} is as it was"
            ) from None
    run.log.info(f"wrote {counted(rows, 'row')}")

"""The step `build_<table>`: a Python function, on the worker or in a container."""

import inspect
import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from ..product import BuildSpec
from ..python_table import build_python_table
from ..reporting import TaskError, counted
from ..run import Run
from ..user_code import build_context, user_function
from ..warehouses.loading.returned_table import is_table, write_table


def build_table(spec: BuildSpec, run: Run) -> None:
    """On Airflow, each runtime has an operator in place of its client."""
    if spec.get("runtime") == "docker":
        from ..containers.docker_client import build_in_docker  # only for: docker

        build_in_docker(spec, run)
    elif "runtime" in spec:
        from ..containers.kubernetes_client import build_in_kubernetes  # only for: kubernetes

        build_in_kubernetes(spec, run)
    else:
        build_python_table(spec, run, lambda rendered, context: call_function(rendered, run, context))


def call_function(spec: BuildSpec, run: Run, context: Mapping[str, Any]) -> bool:
    """Whether it returned its table, which is then written."""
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
            return False
        if not run.connection:
            raise TaskError(
                f"{spec['function']} returned its table, which dpb cannot write with warehouse: other; "
                f"have it write to {context['relation']}"
            )
        try:
            with run.warehouse.session() as session, session.with_settings({"timezone": "UTC"}):
                load = run.warehouse.table_load(session, context["schema"], spec["table"])
                # A generator needs its connections until its last row; then their locks are in the way.
                with load.opened:
                    rows = write_table(spec, returned, load, when_read=opened.close)
        except TaskError as error:
            raise TaskError(
                f"cannot write what {spec['file']}:{spec['function']} returned: {error}. "
                f"{spec['table']} is as it was"
            ) from None
    run.log.info(f"wrote {counted(rows, 'row')}")
    return True

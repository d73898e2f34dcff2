"""The step `build_<table>`: a Python function, on the worker."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from datetime import datetime
from types import GeneratorType
from typing import Any, NamedTuple

from dpb.runtime.product import BuildSpec
from dpb.runtime.python_table import building
from dpb.runtime.reporting import TaskError
from dpb.runtime.run import Run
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


def step_build_table(spec: BuildSpec, run: Run) -> None:
    if not run.options.access_only:
        with building(spec, run) as context:
            call_function(spec, run, context)


def call_function(spec: BuildSpec, run: Run, context: Mapping[str, Any]) -> None:
    with user_function(run.root, spec["file"], spec["function"]) as function, ExitStack() as opened:
        arguments = json.loads(json.dumps(spec["params"]))  # a copy, which the function may change
        if "context" in inspect.signature(function).parameters:
            arguments["context"] = BuildContext(
                **context, connect=lambda: opened.enter_context(closing(run.warehouse.connect()))
            )
        returned = function(**arguments)
        if isinstance(returned, list | GeneratorType) or hasattr(returned, "__arrow_c_stream__"):
            raise TaskError(f"{spec['function']} returned rows; it must write them to {context['relation']}")

"""The other values that a var may have in a run, as the data that a task checks it against."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from dpb.runtime.pii.variables import as_json
from dpb.runtime.shapes.assumed import AssumedVar
from dpb.tracing.probes import Probes, VarUse
from dpb.tracing.tracer import Tracer

Vars = Mapping[str, Any]


def var_limits(tracer: Tracer, model: str, probes: Probes, macros: Iterable[str]) -> list[AssumedVar]:
    """For each var that a model reads, itself or in these macros."""
    code = [tracer.manifest.macros[macro].macro_sql for macro in macros]
    uses = probes.var_uses(code)
    return [var_limit(tracer, model, name, use, probes.job.variables) for name, use in uses.items()]


def var_limit(tracer: Tracer, model: str, name: str, use: VarUse, variables: Vars) -> AssumedVar:
    node = tracer.manifest.nodes[model]
    entry = AssumedVar(name=name, models=[model], leeway=use.leeway)
    if name in variables:
        entry["value"] = as_json(variables[name])
    if use.is_list:
        entry["is_list"] = True
    if use.default is not None:
        entry["default"] = use.default
    dbt = tracer.runner.files.dbt
    if dbt and node.package_name != tracer.manifest.project_name:
        entry["package_folder"] = os.path.relpath(dbt.packages_path / node.package_name, dbt.folder)
    return entry

"""Where `dpb run` connects: as the environment says, or else as dbt's profile does."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dpb.cli.workspace import Workspace
from dpb.errors import failure
from dpb.runtime.on_local import connection_variable

SCHEMES = {"duckdb": "duckdb", "postgresql": "postgres", "postgres": "postgres"}


def connect_products(workspace: Workspace, names: Collection[str]) -> str:
    """Set the variable of each product's connection, and return the kind of warehouse that they are to."""
    kinds = set()
    for product in (workspace.project.products[name] for name in sorted(names)):
        variable = connection_variable(product.settings.connection)
        if not os.environ.get(variable):
            if not workspace.dbt:
                raise failure(
                    f"there is no dbt profile to connect by; set {variable} to duckdb:PATH or postgresql://..."
                )
            if not (url := profile_url(workspace.dbt.target(product.settings.dbt), workspace.dbt.folder)):
                kinds.add("other")
                continue
            os.environ[variable] = url
        if (scheme := os.environ[variable].partition(":")[0]) not in SCHEMES:
            raise failure(f"{variable} must be duckdb:PATH or postgresql://...")
        kinds.add(SCHEMES[scheme])
    if len(kinds) > 1:
        raise failure(f"the products connect to {' and '.join(sorted(kinds))}; they must share one warehouse")
    return kinds.pop() if kinds else workspace.project.settings.warehouse


def profile_url(target: dict[str, Any], project_dir: Path) -> str | None:
    if target.get("type") == "duckdb":
        path = str(target.get("path") or ":memory:")
        return f"duckdb:{path if ':' in path else project_dir / Path(path).expanduser()}"
    return None

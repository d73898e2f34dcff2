"""Where `dpb run` connects: as the environment says, or else as dbt's profile does."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from dpb.cli.workspace import Workspace
from dpb.errors import DpbError, failure
from dpb.plan.model import ProductPlan
from dpb.runtime.from_environment import connection_variable

SCHEMES = {"duckdb": "duckdb", "postgresql": "postgres", "postgres": "postgres"}
POSTGRES_KEYS = ("host", "port", "user", "password", "dbname", "sslmode", "sslcert", "sslkey", "sslrootcert")


def dbt_schema(workspace: Workspace, product: ProductPlan) -> str | None:
    """The schema of the product's dbt target, if the profile can be read here."""
    if workspace.dbt and any(task.stage for task in product.tasks):
        with suppress(DpbError):  # dbt will say what is wrong with it
            target = workspace.dbt.target(product.spec.settings.dbt)
            return str(target.get("schema") or "main")
    return None


def connect_products(workspace: Workspace, names: Collection[str]) -> str:
    """Set the variable of each product's connection, and return the kind of warehouse that they are to."""
    kinds = set()
    for product in (workspace.project.products[name] for name in sorted(names)):
        variable = connection_variable(product.settings.connection)
        if not os.environ.get(variable):
            if product.settings.warehouse == "other":
                kinds.add("other")
                continue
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
    if target.get("type") == "postgres":
        aliases = {"database": "dbname", "pass": "password"}
        given = {aliases.get(key, key): value for key, value in target.items() if value not in (None, "")}
        options = {key: given[key] for key in POSTGRES_KEYS if key in given}
        if role := given.get("role"):
            options["options"] = "-c role=" + re.sub(r"([\\ ])", r"\\\1", role)
        return f"postgresql://?{urlencode(options, quote_via=quote)}"
    return None

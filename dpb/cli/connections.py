"""Where a command connects: as the environment says, or else as dbt's profile does."""

import os
from collections.abc import Iterable
from contextlib import suppress

from dpb.cli.workspace import Workspace
from dpb.errors import DpbError, failure
from dpb.plan.model import ProductPlan
from dpb.runtime.connections import connection_variable
from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.reporting import Log, TaskError
from dpb.runtime.warehouses import WAREHOUSES, url_forms, warehouse_of_url
from dpb.runtime.warehouses.base import Warehouse
from dpb.spec.settings import Settings


def dbt_schema(workspace: Workspace, product: ProductPlan) -> str | None:
    """The schema of the product's dbt target, if the profile can be read here."""
    if workspace.dbt and any(task.stage for task in product.tasks):
        if product.spec.settings.dbt.profile == "connection":
            return f"{workspace.dbt.prefix}{product.spec.settings.dbt.schema}"
        with suppress(DpbError):  # dbt will say what is wrong with it
            target = workspace.dbt.target(product.spec.settings.dbt)
            return str(target.get("schema") or target.get("dataset") or "main")
    return None


def connection_url(workspace: Workspace, settings: Settings) -> str | None:
    """None where only dbt can connect."""
    variable = connection_variable(settings.connection)
    dbt = workspace.dbt
    if url := os.environ.get(variable):
        if not warehouse_of_url(url):
            raise failure(f"{variable} must be {url_forms()}")
        return url
    if settings.warehouse == "other":
        return None
    if not dbt or (settings.dbt.profile == "connection" and not dbt.profiles_file(settings.dbt).exists()):
        raise failure(f"there is no dbt profile to connect by; set {variable} to {url_forms()}")
    output = dbt.target(settings.dbt)
    warehouse = WAREHOUSES.get(output.get("type", ""))
    return warehouse.url_from_profile(output, dbt.folder) if warehouse else None


def warehouse_kind(workspace: Workspace, urls: Iterable[str | None]) -> str:
    kinds = {warehouse_of_url(url or "") or "other" for url in urls}
    if len(kinds) > 1:
        raise failure(f"the products connect to {' and '.join(sorted(kinds))}; they must share one warehouse")
    return kinds.pop() if kinds else workspace.project.settings.warehouse


def open_warehouse(workspace: Workspace, settings: Settings, log: Log) -> Warehouse:
    if not (url := connection_url(workspace, settings)):
        raise failure("with warehouse: other, dpb keeps no records, so there are none to read")
    try:
        return WAREHOUSES[warehouse_kind(workspace, [url])].from_url(url, log)
    except (TaskError, ImportError) as error:
        raise failure(str(error)) from None


def warehouse_of(workspace: Workspace, settings: Settings) -> Warehouse | None:
    """For reading dpb's records. None if it is a file that is not there yet."""
    warehouse = open_warehouse(workspace, settings, LocalLog("dpb"))
    return warehouse if warehouse.exists() else None


def database_of(workspace: Workspace, settings: Settings) -> str | None:
    """What two connections have in common if one session must serve both, as with one file."""
    warehouse = open_warehouse(workspace, settings, LocalLog("dpb"))
    return warehouse.file() or connection_url(workspace, settings)

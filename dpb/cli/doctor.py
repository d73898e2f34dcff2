"""`dpb doctor`: whether this machine, dbt and the warehouse can run the products."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version

import click

from dpb.cli.connections import connection_url, open_warehouse
from dpb.cli.doctor_trial import Trial
from dpb.cli.options import show
from dpb.cli.records import by_database
from dpb.cli.workspace import Workspace
from dpb.errors import DpbError, failure
from dpb.plan.model import Plan
from dpb.runtime.connections import connection_variable
from dpb.runtime.dbt.program import find_dbt
from dpb.runtime.dbt_project.surroundings import installed_beside
from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.reporting import TaskError, counted, first_line, listed
from dpb.runtime.warehouses import WAREHOUSES, url_forms, warehouse_of_url
from dpb.runtime.warehouses.base import Finding, Session, Warehouse
from dpb.spec.project import ProductSpec
from dpb.spec.settings import Settings


def examine(workspace: Workspace, reader: str | None, as_json: bool) -> int:
    findings = []
    for finding in all_findings(workspace, reader_of(reader) if reader else None):
        findings.append(finding)
        if not as_json:
            click.echo(f"{'ok' if finding.is_sound else 'FAILED':<7}{finding.subject:<12}{finding.text}")
    if as_json:
        show([finding._asdict() for finding in findings], None)
    return 0 if all(finding.is_sound for finding in findings) else 1


def reader_of(connection: str) -> Warehouse:
    """From a URL, or the name of a connection in the environment."""
    url = connection if ":" in connection else os.environ.get(connection_variable(connection), "")
    if not (kind := warehouse_of_url(url)):
        raise click.UsageError(f"--reader must be {url_forms()}, or the NAME in a DPB_CONNECTION_NAME")
    try:
        return WAREHOUSES[kind].from_url(url, LocalLog("dpb"))
    except (TaskError, ImportError) as error:
        raise failure(f"--reader: {error}") from None


def all_findings(workspace: Workspace, reader: Warehouse | None) -> Iterator[Finding]:
    yield Finding("dpb", f"{version('dpb')}, on Python {sys.version.split()[0]}")
    if workspace.dbt:
        yield dbt_finding(workspace)
    plan = None
    try:
        plan = workspace.plan()
        yield Finding("project", f"{counted(len(plan.products), 'product')}, with no error")
    except DpbError as error:
        yield Finding("project", f"{first_line(error)} (dpb validate lists all)", False)

    for products in by_database(list(workspace.project.products.values())) or [[]]:
        settings = products[0].settings if products else workspace.project.settings
        try:
            yield from warehouse_findings(workspace, settings, products, plan, reader)
        except (DpbError, TaskError) as error:
            yield Finding("connection", first_line(error).removeprefix("error: "), False)


def dbt_finding(workspace: Workspace) -> Finding:
    try:
        program = find_dbt(workspace.project.root, workspace.project.settings.dbt.executable)
    except TaskError as error:
        return Finding("dbt", str(error), False)
    # Not `dbt --version`, which goes online.
    names = [name.removesuffix(".dist-info") for name in installed_beside(program, "dbt*")]
    packages = [name for name in names if re.match(rf"dbt_(core|{'|'.join(WAREHOUSES)})-", name)]
    return Finding("dbt", ", ".join([program, *packages]))


def warehouse_findings(
    workspace: Workspace,
    settings: Settings,
    products: list[ProductSpec],
    plan: Plan | None,
    reader: Warehouse | None,
) -> Iterator[Finding]:
    if not (url := connection_url(workspace, settings)):
        yield Finding("connection", "with warehouse: other only dbt connects, so run dbt debug")
        return
    warehouse = open_warehouse(workspace, settings, LocalLog("dpb"))
    with suppress(TaskError):  # a new database must suit its driver too
        warehouse.dbt_program = find_dbt(workspace.project.root, settings.dbt.executable)
    try:
        with warehouse.read_session() as session:
            found = [Finding("connection", f"{settings.connection}: {session.database}, as {session.user}")]
            found += warehouse.findings(session)
            if plan and session.dialect.has_roles:
                found += role_findings(session, plan, products)
    except warehouse.error as error:
        raise TaskError(first_line(error)) from None
    yield from found
    if all(finding.is_sound or finding.subject == "roles" for finding in found):
        yield from Trial(url, warehouse, reader, workspace.project.instance.prefix).findings()


def role_findings(session: Session, plan: Plan, products: list[ProductSpec]) -> Iterator[Finding]:
    ports = [port for product in products for port in plan.products[product.name].ports.values()]
    roles = {str(role) for port in ports for role in (*port.readers, *port.unmasked_roles)}
    if missing := sorted(roles - session.catalog.existing_roles(roles)):
        yield Finding("roles", f"these do not exist, and dpb creates none: {listed(missing)}", False)
    elif not session.catalog.has_grants:
        if granting := [port.name for port in ports if port.spec.readers]:
            yield Finding("roles", f"there are no grants, so take `readers` out of {listed(granting)}", False)
    elif roles:
        yield Finding("roles", f"{listed(sorted(roles))} exist")

"""`dpb status`."""

from collections.abc import Sequence

from dpb.cli.records import by_database, home_of, reading
from dpb.cli.workspace import Workspace
from dpb.errors import did_you_mean, failure
from dpb.report.status import PortStatus, WatchedPort, read_statuses, unknown, unpublished
from dpb.runtime.reporting import TaskError, first_line
from dpb.spec.project import ProductSpec


def port_statuses(workspace: Workspace, names: Sequence[str]) -> list[PortStatus]:
    workspace.problems.stop_on_errors()
    products = workspace.project.products
    known = [*products, *(port for product in products.values() for port in product.file.outputs)]
    for name in names:
        if name not in known:
            raise failure(f"there is no product or port {name}{did_you_mean(name, known)}")

    statuses = []
    for neighbours in by_database(list(products.values())):
        if ports := [port for product in neighbours for port in watched_ports(workspace, product, names)]:
            statuses += database_statuses(workspace, neighbours[0], ports)
    order = list(products)
    return sorted(statuses, key=lambda status: order.index(status["product"]))


def watched_ports(workspace: Workspace, product: ProductSpec, names: Sequence[str]) -> list[WatchedPort]:
    prefix = workspace.project.instance.prefix
    return [
        WatchedPort(prefix + name, product.name, home_of(workspace, product), output.freshness)
        for name, output in product.file.outputs.items()
        if not names or product.name in names or name in names
    ]


def database_statuses(
    workspace: Workspace, product: ProductSpec, ports: Sequence[WatchedPort]
) -> list[PortStatus]:
    """Of ports that are in the same database as the product."""
    products = {workspace.project.instance.prefix + name for name in workspace.project.products}
    try:
        with reading(workspace, product) as session:
            return read_statuses(session, ports, products) if session else list(map(unpublished, ports))
    except TaskError as error:
        return [unknown(port, first_line(error)) for port in ports]

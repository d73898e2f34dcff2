"""`dpb status`."""

from collections.abc import Sequence

from dpb.cli.connections import warehouse_of
from dpb.cli.workspace import Workspace
from dpb.errors import did_you_mean, failure
from dpb.plan.names import dpb_schema
from dpb.report.status import PortStatus, read_status, unpublished
from dpb.runtime.reporting import TaskError, first_line
from dpb.runtime.run import named_errors


def port_statuses(workspace: Workspace, names: Sequence[str]) -> list[PortStatus]:
    workspace.problems.stop_on_errors()
    products, prefix = workspace.project.products, workspace.project.instance.prefix
    known = [*products, *(port for product in products.values() for port in product.file.outputs)]
    for name in set(names).difference(known):
        raise failure(f"there is no product or port {name}{did_you_mean(name, known)}")

    statuses = []
    for product in products.values():
        ports = {
            prefix + port: one
            for port, one in product.file.outputs.items()
            if not names or {port, product.name} & set(names)
        }
        if not ports:
            continue
        home, warehouse = dpb_schema(prefix + product.name), warehouse_of(workspace, product.settings)
        if not warehouse:
            statuses += [unpublished(product, *port) for port in ports.items()]
            continue
        try:
            with named_errors(warehouse, "the query"), warehouse.looking() as session:
                statuses += [read_status(session, home, product, *port) for port in ports.items()]
        except TaskError as error:
            unknown = {"state": "unknown", "error": first_line(error)}
            statuses += [unpublished(product, *port) | unknown for port in ports.items()]
    return statuses

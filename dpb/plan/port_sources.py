"""Sources that someone pointed at a port, or at a table of another product."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from dpb.errors import Position, Problems
from dpb.plan.graph import Graph, entry_of
from dpb.plan.model import Port
from dpb.plan.names import dpb_schema
from dpb.plan.tables import Tables
from dpb.runtime.dbt.same_tables import Address, unquoted
from dpb.runtime.graphs import reachable
from dpb.spec.project import Project

RECORDS = "_dpb_"  # starts the names of dpb's tables that hold none of a product's rows


def with_prefixes(project: Project, schema: str) -> list[str]:
    """What each instance calls one of dpb's schemas."""
    prefixes = {project.cascade.under(name).settings.prefix for name in (None, *project.instances)}
    return sorted(unquoted(prefix + schema) for prefix in {project.instance.prefix, *prefixes})


def link_sources_to_ports(
    project: Project, graph: Graph, ports: Mapping[str, Port], problems: Problems
) -> None:
    if project.settings.warehouse == "other" or not graph.manifest.sources:
        return
    views = {
        f"{schema}.{unquoted(view.name)}": view
        for port in ports.values()
        for schema in with_prefixes(project, port.name)
        for view in port.views
    }
    homes = {schema: name for name in project.products for schema in with_prefixes(project, dpb_schema(name))}
    for key, node in graph.manifest.sources.items():
        for address in addresses_beside_ports(graph, key):
            if view := views.get(address.label):
                graph.link(key, view.table.id, view.label)
            elif address.schema in homes and not address.name.startswith(RECORDS):
                file = graph.properties_file(node)
                problems.error(
                    graph.search(file, entry_of(node)) or Position(file),
                    f"the source {node.label} points into {address.schema}, where dpb keeps the unmasked "
                    f"copies of {homes[address.schema]}; remove it, and read the table with ref()",
                )


def addresses_beside_ports(graph: Graph, source: str) -> Iterator[Address]:
    """Those in a database that dbt connects to."""
    databases = graph.manifest.databases
    for address in graph.manifest.addresses(source) if graph.is_handwritten(source) else ():
        if not address.database or not databases or address.database in databases:
            yield address


def unlink_product_cycles(project: Project, graph: Graph, tables: Tables, ports: Mapping[str, Port]) -> None:
    """A source on a port or table further down reads the rows of an earlier run, and orders nothing."""
    if not any(map(graph.may_read_earlier_rows, graph.links)):
        return
    producers = {
        name: {ports[str(entry.port)].product for entry in product.file.inputs if entry.port in ports}
        for name, product in project.products.items()
    }
    readers = defaultdict(set)
    for table in tables.by_id.values():
        for read in graph.upstream(table.id).reads if table.node else ():
            if read.table not in tables.by_id:
                continue
            if read.source and graph.may_read_earlier_rows(read.source):
                readers[read.source].add(table.product)
            else:
                producers[table.product].add(tables.by_id[read.table].product)

    for source, products in sorted(readers.items()):
        key, view = graph.links[source]
        owner = tables.by_id[key].product
        consumers = products if view else products - {owner}
        if consumers.intersection(reachable([owner], producers.__getitem__)):
            graph.unlink(source)
        else:
            for consumer in consumers:
                producers[consumer].add(owner)

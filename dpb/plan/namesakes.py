"""What each dbt task needs in order to see that its own target gives a table a second name."""

from collections.abc import Mapping

from dpb.dbt.namesakes import Namesakes, table_names
from dpb.plan.graph import Graph
from dpb.plan.model import DbtStage, ProductPlan
from dpb.plan.names import dpb_schema
from dpb.plan.pii.origins import keeps_rows
from dpb.plan.pii.spreading import Spread
from dpb.plan.port_sources import RECORDS, with_prefixes
from dpb.runtime.dbt.same_tables import unquoted
from dpb.spec.project import Project


def with_namesakes(
    project: Project, products: Mapping[str, ProductPlan], graph: Graph, spread: Spread | None
) -> dict[str, ProductPlan]:
    if not graph.manifest.sources:
        return dict(products)
    namesakes = Namesakes(graph.manifest, project.root / graph.folder)
    views = [view for product in products.values() for port in product.ports.values() for view in port.views]
    live = {view.table.id for view in views if view.commit == "live"}
    of_ports = {key for key, (_, view) in graph.links.items() if view and not graph.is_handwritten(key)}
    with_pii = {key for key, names in spread.present.items() if names} if spread else set()

    def dpb_schemas(source: str) -> list[str]:
        """Those with a view or a copy of its name, but for where it is known to point."""
        names = table_names(graph.nodes[source])
        is_computed = source in namesakes.computed
        if graph.nodes[source].address.name.startswith(RECORDS):
            return []
        schemas = {view.port for view in views if is_computed or unquoted(view.name) in names}
        schemas |= {dpb_schema(view.table.product) for view in views if is_computed or view.copy in names}
        found = {name for schema in schemas for name in with_prefixes(project, schema)}
        return sorted(found - {address.schema for address in graph.manifest.addresses(source)})

    def guarded(stage: DbtStage) -> DbtStage:
        sources = graph.manifest.sources.keys() & {key for keys in stage.nodes.values() for key in keys}
        found: set[str] = set()
        has_pii = False
        for key in (*stage.nodes, *sources - of_ports):
            others = namesakes.of(key).difference(graph.same_tables.get(key, ()), of_ports)
            if key not in with_pii and key in namesakes.computed:
                others &= with_pii  # or its slice would be the whole project
            found |= others
            has_pii = has_pii or not with_pii.isdisjoint(others)
        handwritten = sorted(filter(graph.is_handwritten, sources))
        schemas = {key: names for key in handwritten if (names := dpb_schemas(key))}
        if has_pii and any(keeps_rows(table.node) or table.id in live for table in stage.tables):
            stage.assumed["parses_first"] = True
        same_tables = graph.same_tables_above([*stage.upstream_of_ports, *stage.nodes])
        marked = sorted({*stage.marks, *graph.marked_among(list(same_tables))})
        return stage._replace(
            marks={key: graph.marks[key] for key in marked},
            same_tables=same_tables,
            namesakes=tuple(sorted(found.difference(stage.nodes))),
            dpb_schemas=schemas,
        )

    return {
        name: product._replace(
            tasks=tuple(task._replace(stage=task.stage and guarded(task.stage)) for task in product.tasks)
        )
        for name, product in products.items()
    }

"""Where the tables are whose columns a task checks. A task that does not start dbt has no manifest to ask."""

from collections.abc import Mapping

from ..product import DbtSpec
from ..records.pii import NodePlace
from ..records.tables import Build, Records
from ..shapes.assumed import Assumed
from .facts import DbtFacts


def checked_nodes(assumed: Assumed) -> set[str]:
    nodes = {order["table"] for order in assumed.get("orders", ())}
    for table in assumed.get("marked", ()):
        nodes.update([table["node"]], *table["columns"].values())
    return nodes


def remember_places(records: Records, facts: DbtFacts) -> None:
    """Those that only the manifest knows."""
    nodes = sorted(checked_nodes(facts.spec.get("assumed", {})).difference(facts.spec["tables"].values()))
    places = [NodePlace(node, relation) for node in nodes if (relation := facts.relation(node))]
    if places and set(places) != set(records.node_places.read(node=nodes)):
        records.node_places.replace(places, node=nodes)


def remembered_places(records: Records, spec: DbtSpec, builds: Mapping[str, Build]) -> dict[str, str]:
    """By node."""
    session = records.session
    places = {node: session.relation(build.schema_name, build.identifier) for node, build in builds.items()}
    if nodes := sorted(checked_nodes(spec.get("assumed", {})) - places.keys()):
        places |= {place.node: place.relation for place in records.node_places.read(node=nodes)}
    return places

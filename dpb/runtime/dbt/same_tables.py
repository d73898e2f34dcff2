"""Two names in a dbt project may lead to one table, and which do depends on the target."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..marks import folded
from ..product import DbtSpec

GENERATED_SOURCES = "/dpb/sources.yml"
TABLE_KINDS = ("source", "model", "seed", "snapshot")


class Address(NamedTuple):
    """Where a table is. Neither case nor quotes count, since warehouses differ on them."""

    database: str
    schema: str
    name: str

    @property
    def label(self) -> str:
        return f"{self.schema}.{self.name}"


class SameTable(NamedTuple):
    """Two names that this parse gives one table, and that generation kept apart."""

    node: str
    other: str
    address: Address

    def __str__(self) -> str:
        return (
            f"{self.node} and {self.other} are one table here, {self.address.label}, and were not at "
            "generation, which needs this run's dbt target, vars and environment variables"
        )


def unquoted(name: str | None) -> str:
    return folded((name or "").strip().strip('"`[]'))


def address(database: str | None, schema: str | None, name: str | None) -> Address:
    return Address(unquoted(database), unquoted(schema), unquoted(name))


def is_port_source(node: Mapping[str, Any]) -> bool:
    """One that dpb generates, and that each task points at the place where it reads that port."""
    is_generated = (node.get("original_file_path") or "").endswith(GENERATED_SOURCES)
    return is_generated and not unquoted(node["schema"]).endswith("_private")


def new_same_tables(spec: DbtSpec, nodes: Mapping[str, Mapping[str, Any]]) -> Iterator[SameTable]:
    """Among the nodes that the task builds or reads. Its slice has each of `spec["namesakes"]`."""
    addresses = {
        key: address(node.get("database"), node["schema"], node.get("identifier") or node.get("alias"))
        for key, node in nodes.items()
        if node.get("resource_type") in TABLE_KINDS
        and node.get("schema")
        and not is_port_source(node)
        and (node.get("config") or {}).get("materialized") != "ephemeral"
        and (node.get("config") or {}).get("enabled") is not False
    }
    names = defaultdict(list)
    for key, found in addresses.items():
        names[found].append(key)

    parents = {parent for parents in spec["nodes"].values() for parent in parents}
    sources = {parent for parent in parents if parent.startswith("source.")}
    for key in sorted(addresses.keys() & {*spec["nodes"], *sources}):
        known = {key, *spec.get("same_tables", {}).get(key, ())}
        for other in names[addresses[key]]:
            if other not in known and (key in sources or other.startswith("source.")):
                yield SameTable(key, other, addresses[key])
        if addresses[key].schema in spec.get("dpb_schemas", {}).get(key, ()):
            yield SameTable(key, "a table of dpb's", addresses[key])

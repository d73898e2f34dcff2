"""What dbt and the warehouse really have, to hold against what tracing assumed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..dbt.drift import DbtNodes, checksum_in_manifest, dbt_parents
from ..digests import digest_of
from ..graphs import reachable
from ..marks import folded
from ..product import DbtSpec
from ..warehouses.base import Session
from .variables import UNSET, DbtVars


class Breach(NamedTuple):
    """An assumption that does not hold."""

    nodes: list[str]  # these and their descendants may have PII anywhere
    subjects: list[str]  # the facts that differ, as `DbtFacts.value_of` takes them
    cause: str
    fix: str


def node_label(node: str) -> str:
    """What users call a node: its id, less its type and package."""
    return node.split(".", 2)[-1]


def real_columns(session: Session, relation: str) -> list[str] | None:
    """None if the table is not there, or cannot be read."""
    try:
        return [folded(column) for column in session.columns(relation)]
    except session.error as error:
        if session.is_interruption(error):
            raise
        return None


class DbtFacts:
    def __init__(
        self,
        spec: DbtSpec,
        session: Session,
        code: DbtNodes,
        variables: DbtVars,
        relations: Mapping[str, str | None],
    ) -> None:
        """`code` is the manifest's nodes and macros, if dbt was started. `relations` outranks it."""
        self.spec = spec
        self.session = session
        self.code = code
        self.variables = variables
        self.relations = relations
        self.columns_read: dict[str, list[str] | None] = {}

    def parents(self, node: str) -> list[str]:
        return dbt_parents(self.code[node]) if node in self.code else self.spec["nodes"].get(node, [])

    def ancestry(self, node: str) -> list[str]:
        return reachable([node], self.parents)

    def checksum(self, key: str) -> str:
        return checksum_in_manifest(key, self.code.get(key, {}))

    def relation(self, node: str) -> str | None:
        if node in self.relations:
            return self.relations[node]
        return self.code.get(node, {}).get("relation_name")

    def columns(self, node: str) -> list[str] | None:
        """None if dpb cannot read the table."""
        if node not in self.columns_read:
            relation = self.relation(node)
            self.columns_read[node] = real_columns(self.session, relation) if relation else None
        return self.columns_read[node]

    def values(self, subjects: Iterable[str]) -> dict[str, str]:
        return {subject: self.value_of(subject) for subject in subjects}

    def value_of(self, subject: str) -> str:
        """A digest of `code KEY`, `address NODE`, `columns NODE` or `var NAME`."""
        kind, _, name = subject.partition(" ")
        if kind == "code":
            config = self.code.get(name, {}).get("config") or {}
            return digest_of(self.checksum(name), config.get("pre-hook"), config.get("post-hook"))[:16]
        if kind == "address":
            return digest_of(self.code.get(name, {}).get("relation_name"))
        if kind == "columns":
            return digest_of(self.columns(name))
        value = self.variables.value(name, None)
        return "unset" if value is UNSET else digest_of(value)

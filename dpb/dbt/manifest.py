"""Reading dbt's manifest."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from dpb.dbt.node import ColumnShape, Node
from dpb.dbt.node_details import NodeDetails, read_details
from dpb.errors import Position, failure
from dpb.runtime.dbt.same_tables import Address, unquoted

OLDEST_SCHEMA = 11  # dbt 1.7
NODE_SECTIONS = ["nodes", "sources", "unit_tests", "functions"]
NODE_SECTIONS += ["exposures", "metrics", "semantic_models", "saved_queries"]
NO_MACROS = msgspec.Raw(b"{}")


class Macro(msgspec.Struct, frozen=True, gc=False):
    package_name: str
    macro_sql: str = ""
    original_file_path: str = ""


class Metadata(msgspec.Struct, frozen=True):
    dbt_schema_version: str
    project_name: str | None = None
    adapter_type: str | None = None
    dbt_version: str | None = None


class Header(msgspec.Struct, frozen=True):
    metadata: Metadata


class Artifact(Header, frozen=True):
    nodes: dict[str, Node]
    sources: dict[str, Node] | None = None
    unit_tests: dict[str, Node] | None = None
    functions: dict[str, Node] | None = None
    exposures: dict[str, Node] | None = None
    metrics: dict[str, Node] | None = None
    semantic_models: dict[str, Node] | None = None
    saved_queries: dict[str, Node] | None = None
    macros: msgspec.Raw = NO_MACROS  # few commands need them
    selectors: dict[str, Any] | None = None
    disabled: dict[str, msgspec.Raw] | None = None


class Manifest:
    def __init__(
        self,
        nodes: dict[str, Node],
        project_name: str = "",
        adapter: str | None = None,
        macros: msgspec.Raw = NO_MACROS,
        selectors: dict[str, Any] | None = None,
        path: Path | None = None,
        dbt_version: str = "",
    ) -> None:
        self.nodes = nodes  # sorted, so that nothing depends on the order of a file system
        self.project_name = project_name
        self.adapter = adapter
        self.raw_macros = macros
        self.selectors = selectors or {}  # those of selectors.yml
        self.path = path
        self.dbt_version = dbt_version
        self.has_attached_databases = False  # which only the profile tells
        self.other_parses: list[Manifest] = []  # of the same project, for other targets and instances
        self.of_product: dict[str, Manifest] = {}  # the parse of each, if they are not all alike
        self.has_disabled_nodes = False

    @cached_property
    def macros(self) -> dict[str, Macro]:
        """The project's and its packages'. Not dbt's and dpb's own, which differ from machine to machine."""
        try:
            every = msgspec.json.decode(self.raw_macros, type=dict[str, Macro] | None) or {}
        except msgspec.DecodeError as error:
            raise failure(f"the manifest's macros cannot be read ({error}); make it again") from None
        generated = {f"macro.{self.project_name}.dpb_{name}" for name in ("products", "column", "target")}
        return {
            key: macro
            for key, macro in every.items()
            if macro.package_name not in ("dbt", "dpb", f"dbt_{self.adapter}") and key not in generated
        }

    @cached_property
    def macro_ids(self) -> dict[str, str]:
        """By name. The project's own macros win over those of packages."""
        keys = sorted(self.macros, key=lambda key: self.macros[key].package_name == self.project_name)
        return {key.rpartition(".")[2]: key for key in keys}

    @cached_property
    def database(self) -> str | None:
        """The one that dbt connects to, as far as the nodes tell: where most tables are, unless moved."""
        unmoved = [node for node in self.tables.values() if not (node.config and node.config.database)]
        databases = Counter(node.database for node in unmoved or self.tables.values())
        return databases.most_common(1)[0][0] if databases else None

    @cached_property
    def details(self) -> dict[str, NodeDetails]:
        return read_details(self.path) if self.path else {}

    def details_of(self, key: str) -> NodeDetails:
        return self.details.get(key) or NodeDetails()

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node.unique_id)
        return dict(children)

    @cached_property
    def tables(self) -> dict[str, Node]:
        return {key: node for key, node in self.nodes.items() if node.is_table}

    @cached_property
    def sources(self) -> dict[str, Node]:
        return {key: node for key, node in self.nodes.items() if node.resource_type == "source"}

    @cached_property
    def stored(self) -> dict[str, Node]:
        """The nodes that are somewhere in the warehouse."""
        return {key: node for key, node in (self.tables | self.sources).items() if node.schema}

    def addresses(self, key: str) -> list[Address]:
        """Where a node is, in any parse."""
        parses = (self, *self.other_parses)
        return sorted({parse.stored[key].address for parse in parses if key in parse.stored})

    @property
    def databases(self) -> set[str]:
        """Those that dbt connects to, in any parse."""
        return {unquoted(parse.database) for parse in (self, *self.other_parses) if parse.database}


def read_manifest(path: Path, label: str) -> Manifest:
    at = Position(label)
    fix = "make it again with dbt parse"
    try:
        content = path.read_bytes()
        check_version(msgspec.json.decode(content, type=Header).metadata, at)
        artifact = msgspec.json.decode(content, type=Artifact)
        nodes = checked_nodes(artifact)
    except OSError as error:
        raise failure(f"cannot read the manifest: {error.strerror}; {fix}", at) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise failure(f"this is not a whole dbt manifest ({error}); {fix}", at) from None

    kept = {key: node for key, node in sorted(nodes.items()) if is_planned(node)}
    macros = artifact.macros.copy()  # or it would keep the whole file in memory
    metadata = artifact.metadata
    manifest = Manifest(
        kept,
        metadata.project_name or "",
        metadata.adapter_type,
        macros,
        artifact.selectors,
        path,
        metadata.dbt_version or "",
    )
    manifest.has_disabled_nodes = bool(artifact.disabled)
    return manifest


def checked_nodes(artifact: Artifact) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for section in NODE_SECTIONS:
        nodes.update(getattr(artifact, section) or {})
    for key, node in nodes.items():
        if key != node.unique_id:
            raise msgspec.ValidationError(f"{key} has the id {node.unique_id}")
        if node.columns:  # which stay as they are, since a model's Jinja may read any of their keys
            msgspec.convert(node.columns, dict[str, ColumnShape])
    return nodes


def check_version(metadata: Metadata, at: Position) -> None:
    version = re.search(r"/manifest/v(\d+)\.json", metadata.dbt_schema_version)
    if not version:
        raise failure("this is another of dbt's files; give its manifest.json", at)
    if int(version[1]) < OLDEST_SCHEMA:
        raise failure(f"this manifest has the schema v{version[1]}; dpb needs dbt 1.7 or later", at)


def is_planned(node: Node) -> bool:
    # Tests that dpb generated are planned from their rules, or a second `generate` would differ.
    is_ours = node.resource_type == "test" and node.name.startswith("dpb_") and "dpb" in node.fqn[1:-1]
    return not is_ours and not (node.config and node.config.enabled is False)

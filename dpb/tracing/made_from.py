"""What a dbt node is made from. What is known not to matter is listed here, and all else counts."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.dbt.project import RESOURCE_PATHS
from dpb.runtime.digests import digest_of
from dpb.runtime.graphs import reachable
from dpb.spec.project import Project
from dpb.tracing.macro_reach import MacroReach
from dpb.tracing.project_files import ProjectFiles

# Keys of a node that tell of the parse and the machine, or that repeat another key.
OF_THE_PARSE = {"created_at", "root_path", "build_path", "checksum", "doc_blocks", "deferred"}
OF_THE_PARSE |= {"compiled", "compiled_path", "compiled_code", "extra_ctes", "extra_ctes_injected"}
OF_THE_PARSE |= {"unrendered_config", "unrendered_database", "unrendered_schema", "_pre_injected_sql"}
OF_THE_PARSE |= {"config_call_dict", "unrendered_config_call_dict", "defer_relation", "defer_function"}
OF_THE_PARSE |= {"refs", "sources", "functions", "metrics", "contract", "unique_id"}
# Keys that have a field of their own in `MadeFrom`.
PLACE = ("database", "schema", "alias", "identifier", "relation_name")
APART = {"raw_code", "config", "depends_on", *PLACE}
# Keys that matter only to code that names them, as in `model.fqn`.
LABELS = {"description", "source_description", "docs", "primary_key", "deprecation_date", "loader"}
LABELS |= {"path", "original_file_path", "patch_path", "fqn", "file_key_name"}
# Keys of dbt_project.yml that have no say in a node, or that show in it.
SHOWN_IN_NODES = {"version", "config-version", "require-dbt-version", "clean-targets", "dbt-cloud"}
SHOWN_IN_NODES |= {"target-path", "log-path", "asset-paths", "packages-install-path", *RESOURCE_PATHS}
SHOWN_IN_NODES |= {"models", "seeds", "snapshots", "sources", "tests", "data_tests", "unit_tests"}
SHOWN_IN_NODES |= {"functions", "analyses", "exposures", "metrics", "semantic-models", "saved-queries"}
SHOWN_IN_NODES |= {"vars", "on-run-start", "on-run-end"}

VAR = re.compile(r"""\b(?:has_)?var\s*\(\s*(?:["']([^"']+)["']\s*[,)])?|[=(,]\s*var\s*(?:[,)]|-?%\})""")
ATTRIBUTE = re.compile(r"""[."'](?!columns\[\d)(\w+)""")  # `columns[0]` is of a query's result
BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(")
GRAPH = re.compile(r"""\bgraph\s*(?:\[|\.(?:nodes|sources|exposures|metrics|groups|get)\b)|=\s*graph\b""")


class MadeFrom(NamedTuple):
    """Two nodes with equal accounts do the same to the same inputs, in the same environment.

    Values are as `repr` gives them, so that the order of a mapping counts. Those of `config`,
    `properties`, `place` and `parents` are rendered, and may hold the value of an environment variable.
    """

    code: str  # for a seed, a digest of its rows
    config: dict[str, str]
    properties: dict[str, str]
    macros: dict[str, str]  # id -> code; reached from its code, hooks, arguments and vars
    dbt_macros: dict[str, str]  # the further ones, which dbt calls by itself to build it
    naming_macros: dict[str, str]  # which give it its place
    variables: dict[str, str | None]  # None if it is not set
    place: str
    parents: dict[str, str]  # id -> place
    project: dict[str, str]  # the settings that hold for every node, such as `flags` and `dispatch`
    graph: str  # a digest of every node, if its code reads `graph`
    templates: list[str]  # its own Jinja: its code, and that in its config, properties and vars
    attributes: frozenset[str]  # the words that its Jinja may use as keys


class Reached(NamedTuple):
    macros: dict[str, str]
    variables: dict[str, Any]


class Accounts:
    """Make one for a manifest, and ask it only for the nodes that you need."""

    def __init__(self, project: Project, manifest: Manifest) -> None:
        self.manifest = manifest
        self.files = ProjectFiles(project, manifest.project_name, manifest.dbt_version)
        self.reach = MacroReach(manifest, self.files.search_orders)
        self.settings = shown(self.files.root, SHOWN_IN_NODES)
        self.behind = cache(self.macros_behind)
        self.vars_in = cache(vars_in)
        self.attributes_in = cache(attributes_in)

    def of(self, key: str, given_vars: Mapping[str, Any] = {}) -> MadeFrom:
        """`given_vars` are those that dpb passes to dbt. An ephemeral parent has an account of its own."""
        node = self.manifest.nodes[key]
        details = self.manifest.details_of(key)
        package = node.package_name
        values = {**self.files.variables(package), **given_vars}
        code = unix(node.raw_code or "")
        said = without(details.entry, {*OF_THE_PARSE, *APART, *LABELS, "name", "columns"})
        columns = strings_in(node.columns, ("name", "description", "doc_blocks"))
        texts = [*strings_in([said, details.config]), *columns]

        own = self.reached([code, *texts], [], package, values)
        is_built = node.resource_type not in ("source", "operation")
        entry_points = self.reach.called_by_dbt(package, details.config) if is_built else []
        by_dbt = self.reached([], entry_points, package, values)
        variables = by_dbt.variables | own.variables
        templates = [code, *filter(is_template, [*texts, *strings_in(variables)])]

        # What a package's hook or materialization reads of the nodes, it only reports.
        readers = [*templates, *(() if node.is_project_hook else own.macros.values())]
        readers += (text for name, text in by_dbt.macros.items() if self.is_the_projects(name))
        attributes = frozenset().union(*map(self.attributes_in, readers))
        unread = LABELS - attributes
        if any((details.setting("persist_docs") or {}).values()):
            unread.discard("description")
        properties = without(details.entry, {*OF_THE_PARSE, *APART, *unread})
        properties["columns"] = columns_of(node, unread, "columns" in attributes)

        return MadeFrom(
            code=self.seed_digest(node) if node.resource_type == "seed" else code,
            config=shown(details.config, unread),
            properties=shown(properties),
            macros=own.macros,
            dbt_macros=without(by_dbt.macros, own.macros),
            naming_macros=self.behind(frozenset(self.reach.naming(package) if is_built else ())),
            variables={name: repr(values[name]) if name in values else None for name in sorted(variables)},
            place=place_of(node),
            parents={parent: place_of(self.manifest.nodes.get(parent)) for parent in sorted(node.parents)},
            project=self.settings,
            graph=self.graph_digest if "graph" in attributes and not node.is_project_hook else "",
            templates=templates,
            attributes=attributes,
        )

    def reached(
        self, texts: list[str], called: list[str], package: str, values: Mapping[str, Any]
    ) -> Reached:
        """A var's value is a template too, which may call macros and read other vars."""
        variables: dict[str, Any] = {}
        while True:
            strings = [*texts, *strings_in(variables)]
            text = "\n".join(filter(is_template, strings))
            macros = self.behind(frozenset([*called, *self.reach.mentioned_in(text, package)]))
            if not self.reach.taking_names.isdisjoint(macros):
                named = self.reach.mentioned_in(" ".join(strings), package)
                macros = self.behind(frozenset([*called, *named]))
            names = vars_in(text).union(*map(self.vars_in, macros.values()))
            if "" in names:  # a name is computed
                names = (names - {""}) | values.keys()
            if names <= variables.keys():
                return Reached(macros, variables)
            variables |= {name: values.get(name) for name in sorted(names)}

    def macros_behind(self, keys: frozenset[str]) -> dict[str, str]:
        found = self.reach.written.keys() & reachable(keys, self.reach.callees_of)
        return {key: unix(self.reach.written[key].macro_sql) for key in sorted(found)}

    def is_the_projects(self, macro: str) -> bool:
        return self.reach.macros[macro].package_name == self.manifest.project_name

    def path_of(self, node: Node) -> Path:
        if self.files.dbt and node.package_name != self.manifest.project_name:
            return self.files.dbt.packages_path / node.package_name / node.original_file_path
        return self.files.folder / node.original_file_path

    def seed_digest(self, seed: Node) -> str:
        """dbt takes no checksum of a large one."""
        checksum = self.manifest.details_of(seed.unique_id).entry.get("checksum")
        return content_digest(self.path_of(seed)) or repr(checksum)

    @cached_property
    def graph_digest(self) -> str:
        entries = []
        for key, node in self.manifest.nodes.items():
            entry = without(self.manifest.details_of(key).entry, {"depends_on", *OF_THE_PARSE})
            config = shown(entry.pop("config", None) or {})
            entries.append((key, sorted(node.parents), config, shown(entry)))
        return digest_of(entries)


def content_digest(path: Path) -> str | None:
    """Whatever its line endings."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() if path.is_file() else None


def unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def without(entry: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def shown(entry: Mapping[str, Any], left_out: Collection[str] = ()) -> dict[str, str]:
    values = without(entry, left_out)
    if isinstance(values.get("tags"), list):  # dbt passes them through a set
        values["tags"] = sorted(values["tags"], key=str)
    return {key: repr(values[key]).replace(r"\r\n", r"\n") for key in sorted(values, key=str)}


def strings_in(value: object, skipped: Collection[str] = ()) -> Iterator[str]:
    if isinstance(value, str):
        yield unix(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            if item and key not in skipped:
                yield from strings_in(item, skipped)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, skipped)


def is_template(text: str) -> bool:
    """dbt renders a test's argument with no braces too, if it is a call of one of these."""
    return "{" in text or bool(BARE_CALL.match(text))


def vars_in(text: str) -> frozenset[str]:
    """With an empty name, if one is computed."""
    return frozenset(VAR.findall(text)) if "var" in text else frozenset()


def attributes_in(text: str) -> frozenset[str]:
    if "{" not in text:
        return frozenset()
    return frozenset(ATTRIBUTE.findall(text)) - {"graph"} | ({"graph"} if GRAPH.search(text) else set())


def columns_of(node: Node, unread: Iterable[str], are_listed: bool) -> list[dict[str, str]]:
    """A column that is only described says nothing, unless code lists the columns."""
    left_out = {"doc_blocks", *unread}
    found = []
    for column in (node.columns or {}).values():
        said = without(column, {"name", "config", *left_out}) | (column.get("config") or {})
        if are_listed or any(said.values()) or column.get("meta") or column.get("tags"):
            found.append(shown(column, left_out))
    return found


def place_of(node: Node | None) -> str:
    return repr([getattr(node, part, None) for part in PLACE])

"""A first cut of a dbt project into products, for `dpb init`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.dbt.selectors import Selector, literal
from dpb.errors import Problems, failure
from dpb.plan.graph import Graph
from dpb.plan.layers import STAGING_FOLDERS, Layers, bare, is_called_a_mart
from dpb.plan.names import as_identifier, unused
from dpb.plan.ownership import grouped, select, wanted_ancestors
from dpb.plan.tables import table_names
from dpb.spec.project import Project

MAX_NAME = 50  # leaves room for `_private`


class Draft(NamedTuple):
    """A dataproduct.yaml that is still to be written."""

    select: list[str]
    exclude: list[str]
    port: str
    tables: list[str]
    pii_products: list[str]


class Part(NamedTuple):
    """Where one way of cutting puts a table."""

    label: str
    selector: str


def by_group(node: Node, project_name: str) -> Part | None:
    return Part(node.group, f"group:{literal(node.group)}") if node.group else None


def by_folder(node: Node, project_name: str) -> Part | None:
    """The first folder under a model path."""
    folders = node.folders
    if node.package_name != project_name or node.resource_type != "model" or not folders:
        return None
    path = node.original_file_path.split("/")
    return Part(folders[0], "path:" + literal("/".join(path[: -len(folders)])))


def by_tag(node: Node, project_name: str) -> Part | None:
    return Part(min(node.tags), f"tag:{literal(min(node.tags))}") if node.tags else None


WAYS: dict[str, Callable[[Node, str], Part | None]] = {
    "group": by_group,
    "folder": by_folder,
    "package": lambda node, _: Part(node.package_name, f"package:{node.package_name}"),
    "tag": by_tag,
    "single": lambda _, project_name: Part(project_name, "*"),
}


class FirstCut:
    def __init__(self, project: Project, manifest: Manifest, way: str | None, problems: Problems) -> None:
        self.project = project
        self.problems = problems
        self.graph = Graph(project, manifest)
        self.layers = Layers(self.graph, project.settings.dbt.recorders)
        self.selector = Selector(manifest)
        external = select(self.selector, project.settings.dbt.external, problems)
        self.tables = {key: node for key, node in manifest.tables.items() if key not in external}
        self.parts = self.cut(way)
        self.owner = self.named(self.with_the_rest())  # table -> its product
        self.merge_cycles()

    def cut(self, way: str | None) -> dict[str, Part]:
        if not way:
            way = "group" if any(node.group for node in self.tables.values()) else "single"
        project_name = self.graph.manifest.project_name
        parts = {key: part for key, node in self.tables.items() if (part := WAYS[way](node, project_name))}
        if not parts:
            kind = "table" if way == "single" else f"table with a {way}"
            raise failure(f"the dbt project has no {kind} to make a product of")
        return parts

    def with_the_rest(self) -> dict[str, str]:
        """A table in no part goes with the one part that needs it, or else to a product of such tables."""
        project_name = self.graph.manifest.project_name
        labels = {key: part.label for key, part in self.parts.items()}
        for key, wanted_by in wanted_ancestors(self.graph, labels, claimed=set(labels)).items():
            labels[key] = wanted_by[0] if len(wanted_by) == 1 else f"{project_name}_shared"
        return {key: labels.get(key, project_name) for key in self.tables}

    @staticmethod
    def named(labels: dict[str, str]) -> dict[str, str]:
        taken: set[str] = set()
        names = {
            label: unused(as_identifier(label).strip("_")[:MAX_NAME] or "product", taken)
            for label in sorted(set(labels.values()))
        }
        return {key: names[label] for key, label in labels.items()}

    def merge(self, products: Iterable[str], reason: str) -> None:
        self.join(products, reason)
        self.merge_cycles()

    def join(self, products: Iterable[str], reason: str) -> None:
        names = sorted(set(products))
        kept = max(names, key=self.claim_to_the_name)
        self.problems.note(self.project.at, f"{' and '.join(names)} {reason}: {kept}")
        self.owner = {key: kept if name in names else name for key, name in self.owner.items()}

    def claim_to_the_name(self, product: str) -> tuple[bool, bool, int, int]:
        """A merged product is named for its marts, since those are what its port shows."""
        nodes = [node for node in self.layers.models if self.owner.get(node.unique_id) == product]
        # With no layers to go by, every model might be a mart.
        is_mart = self.layers.is_mart if self.layers.has_staging_models else is_called_a_mart
        marts = list(filter(is_mart, nodes))
        is_a_layer = bare(product) in STAGING_FOLDERS
        return bool(marts) and not is_a_layer, bool(marts), sum(map(is_called_a_mart, marts)), len(marts)

    def merge_cycles(self) -> None:
        while cycle := self.find_cycle():
            self.join(cycle, "read each other, so they are one product")

    def find_cycle(self) -> list[str]:
        producers: dict[str, set[str]] = defaultdict(set)
        for key, name in self.owner.items():
            reads = self.graph.upstream(key).reads
            producers[name] |= {self.owner.get(read.table, name) for read in reads} - {name}
        try:
            TopologicalSorter({name: sorted(above) for name, above in producers.items()}).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def drafts(self) -> dict[str, Draft]:
        """With every table in a port, and every PII read allowed. Adoption then keeps what is needed."""
        members = grouped(dict(sorted(self.owner.items())))
        return {name: self.draft(name, members[name], list(members)) for name in sorted(members)}

    def draft(self, name: str, keys: list[str], products: list[str]) -> Draft:
        general = sorted({self.parts[key].selector for key in keys if key in self.parts})
        chosen = {key for text in general for key in self.selector.select(text) if key in self.tables}
        return Draft(
            select=general + [self.selector_of(key) for key in keys if key not in chosen],
            exclude=[self.selector_of(key) for key in sorted(chosen.difference(keys))],
            port=f"{name}_v1",
            tables=list(table_names(self.tables[key] for key in keys)),
            pii_products=products,
        )

    def selector_of(self, key: str) -> str:
        """The plainest selector of this table alone."""
        node = self.tables[key]
        path = node.original_file_path
        narrowest = ",".join(
            [
                f"package:{node.package_name}",
                f"path:{literal(path, exactly=True)}",
                f"fqn:{literal(node.label, exactly=True)}",
            ]
        )
        candidates = [f"path:{literal(path)}", f"path:{literal(path, exactly=True)}"]
        if literal(node.label) == node.label and not set(node.label) & set("@+:"):
            candidates.insert(0, node.label)
        for text in candidates:
            if self.selector.select(text) & self.graph.manifest.tables.keys() == {key}:
                return text
        return narrowest

"""`_dpb/found/`: what tasks need and a DAG does not, as one record for each file and node."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from dpb.dbt.layout import layout_of
from dpb.dbt.project import DbtProject
from dpb.emit.product_data import product_data
from dpb.emit.shipped import HEADER
from dpb.emit.shortcut_data import take_outlines
from dpb.plan.model import Plan, ProductPlan
from dpb.runtime.digests import digest_of
from dpb.runtime.findings import (
    FINDINGS_FOLDER,
    OF_NO_PRODUCT,
    OF_PROJECT,
    PRODUCT_RECORD,
    PROJECT_RECORD,
    ProjectRecord,
    Record,
    record_name,
)
from dpb.runtime.product import Product
from dpb.runtime.repo_files import YAML_SUFFIXES, dbt_files, dpb_files, package_digests, text_digest
from dpb.runtime.shapes.column_steps import Step

# What an owner would review, and a DAG may need as it loads. All else is a finding.
REVIEWED = {
    *("name", "prefix", "instance", "project", "folder", "root", "warehouse", "connection", "orchestrator"),
    *(
        "role",
        "private_schema",
        "dpb_schema",
        "upstream",
        "inline",
        "fail_fast",
        "macros",
        "notify",
        "cached",
    ),
    *("lenders", "after", "dbt", "dbt_executable"),
}
REVIEWED_OF_INPUT = {"product", "alias", "is_source"}
REVIEWED_OF_ACCESS = {"step", "ports", "keep", "row_changes"}

ENCODER = msgspec.json.Encoder(enc_hook=str, order="sorted")

Data = dict[str, Any]


def reviewed_and_found(whole: Product, product: ProductPlan) -> tuple[Data, Data]:
    """A product's data, as the part for its generated file and the part for its records."""

    def parted(data: Mapping[str, Any], keys: Iterable[str]) -> tuple[Data, Data]:
        reviewed = {key: value for key, value in data.items() if key in keys}
        return reviewed, {key: value for key, value in data.items() if key not in reviewed}

    reviewed, found = parted(whole, REVIEWED)
    reviewed |= {"has_findings": True, "inputs": {}, "tasks": {}}
    found |= {"inputs": {}, "tasks": {}}
    for name, read in whole["inputs"].items():
        reviewed["inputs"][name], found["inputs"][name] = parted(read, REVIEWED_OF_INPUT)
    for task in product.tasks:
        if task.step == "apply_access":
            reviewed["tasks"][task.id], found["tasks"][task.id] = parted(
                whole["tasks"][task.id], REVIEWED_OF_ACCESS
            )
        elif task.id in whole["tasks"]:
            (found if task.stage else reviewed)["tasks"][task.id] = whole["tasks"][task.id]
    return reviewed, found


class Findings:
    def __init__(self, plan: Plan, dbt: DbtProject | None, way_to_root: str = ".") -> None:
        """`way_to_root` leads from the generated files to the repo."""
        self.plan = plan
        self.way_to_root = way_to_root
        self.data: dict[str, tuple[Data, Data]] = {}
        self.conclusions = plan.conclusions
        self.root = plan.project.root
        self.layout = layout_of(plan.project, dbt)
        self.conclusion_of = cache(self.conclusions.of)
        self.name_of = cache(self.record_name_of)

    def reviewed(self, product: ProductPlan) -> Data:
        """The data of its generated file."""
        return dict(self.parted(product)[0])

    def parted(self, product: ProductPlan) -> tuple[Data, Data]:
        if product.name not in self.data:
            whole = product_data(
                self.plan, product, self.way_to_root, self.plan.project.settings.orchestrator
            )
            self.data[product.name] = reviewed_and_found(whole, product)
        return self.data[product.name]

    @cached_property
    def digests(self) -> dict[str, str]:
        paths = {*dpb_files(self.root, self.layout), *dbt_files(self.root, self.layout)}
        return {path: text_digest(f"{self.root}/{path}") or "" for path in sorted(paths)}

    @cached_property
    def own_files(self) -> dict[str, str]:
        """By node: the path of each model and seed of the project itself."""
        manifest = self.plan.manifest
        return {
            key: self.path_of(node.original_file_path)
            for key, node in manifest.nodes.items()
            if node.resource_type in ("model", "seed") and node.package_name == manifest.project_name
        }

    @cached_property
    def steps(self) -> dict[str, Step]:
        return self.plan.steps.above(self.conclusions.wiring.tables)

    def record_name_of(self, key: str) -> str:
        return record_name(self.own_files.get(key, key))

    def path_of(self, dbt_path: str) -> str:
        return posixpath.normpath(f"{self.layout['project']}/{dbt_path}")

    def model_digests(self, product: ProductPlan) -> dict[str, str]:
        """For `dpb run`, which has just read the repo, and so watches only these."""
        paths = filter(None, map(self.own_files.get, sorted(self.conclusions.linked_to(product))))
        return {path: digest for path in paths if (digest := text_digest(f"{self.root}/{path}"))}

    def files(self, output: Path) -> dict[Path, str]:
        tasks = (self.parted(product)[1]["tasks"] for product in self.plan.products.values())
        texts = {
            output / FINDINGS_FOLDER / name: text for specs in tasks for name, text in take_outlines(specs)
        }
        homes = {name: self.of_product(product) for name, product in self.plan.products.items()}
        placed = {name for records in homes.values() for name in records}
        rest = (key for key in {**self.plan.manifest.nodes, **self.steps} if self.name_of(key) not in placed)
        homes[OF_NO_PRODUCT] = {
            self.name_of(key): self.node_record(key)
            for key in rest
            if key in self.own_files or key in self.steps or self.conclusion_of(key)
        }
        models = set(self.own_files.values())
        homes[OF_PROJECT] = {PROJECT_RECORD: self.project_record} | {
            record_name(path): Record(about=path, digest=digest, conclusion=digest)
            for path, digest in self.digests.items()
            if path not in models
        }
        for home, records in homes.items():
            folder = output / FINDINGS_FOLDER / home
            texts |= {folder / name: record_text(name, record) for name, record in records.items()}
        return texts

    @cached_property
    def project_record(self) -> ProjectRecord:
        packages = package_digests(self.root / self.layout["project"], self.layout)
        settings = [self.digests.get(path) for path in self.layout["settings"]]
        return ProjectRecord(
            about="the project",
            conclusion=digest_of(settings, packages, self.conclusions.of_project())[:16],
            layout=self.layout,
            packages=packages,
        )

    def of_product(self, product: ProductPlan) -> dict[str, Record]:
        _, found = self.parted(product)
        tables = {name: table.id for name, table in product.tables.items()}
        nodes = self.plan.manifest.nodes

        def node_of(key: str) -> str | None:
            return key if key in nodes or key.endswith(YAML_SUFFIXES) else tables.get(key)

        parts = parts_by_node(found, node_of)
        records = {PRODUCT_RECORD: Record(about=product.name, parts=parts.pop(None, {}))}
        linked = self.conclusions.linked_to(product)
        for key in sorted(linked):
            records[self.name_of(key)] = self.node_record(key)
        for key in filter(None, parts):
            name = self.name_of(key) if key in linked else record_name(f"read from {key}")
            records.setdefault(name, Record(about=key))["parts"] = parts[key]
        return records

    def node_record(self, key: str) -> Record:
        path = self.own_files.get(key)
        record = Record(about=path or key, conclusion=self.conclusion_of(key))
        if path in self.digests:
            record["digest"] = self.digests[path]
        if self.conclusions.reaches_port(key):
            record["reaches_port"] = True
        if key in self.steps:
            record["step"] = self.steps[key]
        macros = map(self.path_of, self.conclusions.macro_files(key))
        record["assumes"] = {
            PROJECT_RECORD: self.project_record["conclusion"],
            **{self.name_of(file): self.digests.get(file, "") for file in macros},
            **{
                self.name_of(table): self.conclusion_of(table)
                for table in self.conclusions.tables_assumed(key)
            },
        }
        return record


def parts_by_node(value: Any, node_of: Callable[[str], str | None]) -> dict[str | None, Any]:
    """What a mapping or a sorted list has for each node, in the same shape. The rest is under None."""
    if (
        isinstance(value, list)
        and value
        and all(isinstance(item, str) for item in value)
        and value == sorted(value)
    ):
        lists = defaultdict(list)
        for item in value:
            lists[node_of(item)].append(item)
        return lists
    if not isinstance(value, dict) or not value:
        return {None: value}
    parts: dict[str | None, Data] = defaultdict(dict)
    for key, item in value.items():
        if node := node_of(key):
            parts[node][key] = item
        else:
            for node, part in parts_by_node(item, node_of).items():
                parts[node][key] = part
    return parts


def record_text(name: str, record: Record) -> str:
    """A product's own has a line for each value, since two branches may each change one."""
    lines = ENCODER.encode(record).decode()
    if name == PRODUCT_RECORD:
        lines = msgspec.json.format(lines, indent=1)
    return f'{{"$comment": "{HEADER}", {lines[1:]}\n'

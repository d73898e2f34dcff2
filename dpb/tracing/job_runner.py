"""Answers a job from the cache, or else by reading the node's Jinja and SQL."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dpb.dbt.node import Node
from dpb.runtime.dbt.drift import code_checksum
from dpb.spec.project import Project
from dpb.tracing.cache import TraceCache
from dpb.tracing.job import Job, Parent, Trace
from dpb.tracing.names import Code, possible_tables
from dpb.tracing.project_files import ProjectFiles
from dpb.tracing.table_columns import Relation
from dpb.tracing.wiring import Wiring

if TYPE_CHECKING:
    from dpb.tracing.model import ModelTracer


class JobRunner:
    def __init__(self, project: Project, wiring: Wiring, cache_file: Path | None) -> None:
        self.project = project
        self.wiring = wiring
        self.manifest = wiring.manifest
        self.cache_file = cache_file
        self.recorders = project.settings.dbt.recorders
        # The settings, and not the manifest, since a developer's target may be another warehouse.
        warehouse = project.settings.warehouse
        self.adapter = (self.manifest.adapter or "") if warehouse == "other" else warehouse

    @cached_property
    def files(self) -> ProjectFiles:
        return ProjectFiles(self.project, self.manifest.project_name, self.manifest.dbt_version)

    @cached_property
    def cache(self) -> TraceCache:
        macros = self.manifest.macros
        setting = [self.manifest.project_name, sorted(macros), self.files.search_orders, self.recorders]
        checksum_of = cache(lambda key: code_checksum(macros[key].macro_sql) if key in macros else None)
        return TraceCache(self.cache_file, setting, checksum_of)

    @cached_property
    def model_tracer(self) -> "ModelTracer":
        from dpb.tracing.model import ModelTracer  # and so sqlglot

        manifest = self.manifest
        return ModelTracer(
            self.adapter, manifest.macros, manifest.project_name, self.files.search_orders, self.recorders
        )

    def run(self, job: Job) -> Trace:
        return self.cache.trace(job, lambda job: self.model_tracer.trace(job))

    def save(self) -> None:
        if "cache" in vars(self):
            self.cache.save()

    def passed_vars(self, node: Node) -> list[Mapping[str, Any]]:
        return self.wiring.dbt_vars(node.unique_id) or [self.project.settings.dbt.vars]

    def variables(self, node: Node, passed: Mapping[str, Any] | None = None) -> dict[str, Any]:
        if passed is None:
            passed = self.passed_vars(node)[0]
        return {**self.files.variables(node.package_name), **passed}


def words_of(node: Node) -> tuple[str, ...]:
    """What may name a table, in code that is no query."""
    return tuple(sorted(possible_tables([Code(node.raw_code or "")])))


def parent_of(node: Node, relation: Relation, view_names: Iterable[str] = ()) -> Parent:
    version = str(node.version) if node.is_versioned else ""
    call: tuple[str, ...] = ("ref", node.package_name, node.name, version)
    if node.source_name:
        call = ("source", node.source_name, node.name)
    identifiers = (node.identifier or node.alias or node.name, node.name, *view_names)
    is_latest = not node.is_versioned or version == str(node.latest_version)
    return Parent(call, is_latest, identifiers, relation)

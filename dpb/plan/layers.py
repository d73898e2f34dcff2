"""Which models are a project's marts, by dbt's conventions for folders and names."""

from collections.abc import Collection
from functools import cached_property

from dpb.dbt.node import Node
from dpb.plan.graph import Graph

STAGING_FOLDERS = {"staging", "stage", "stg", "base", "intermediate", "int", "bronze", "sources", "raw"}
STAGING_PREFIXES = ("stg_", "staging_", "base_", "int_", "src_", "raw_", "tmp_")
MART_FOLDERS = {"mart", "marts", "datamart", "datamarts", "data_marts", "core", "gold"}
MART_PREFIXES = ("fct_", "fact_", "dim_", "mart_")


def is_staging(node: Node) -> bool:
    if node.name.lower().startswith(MART_PREFIXES):
        return False
    return node.name.lower().startswith(STAGING_PREFIXES) or is_in(STAGING_FOLDERS, node)


def is_called_a_mart(node: Node) -> bool:
    return not is_staging(node) and (node.name.lower().startswith(MART_PREFIXES) or is_in(MART_FOLDERS, node))


def is_in(folders: set[str], node: Node) -> bool:
    return any(bare(folder) in folders for folder in node.folders)


def bare(folder: str) -> str:
    """A number that orders the folders, as in `1_staging`, does not count."""
    return folder.lower().lstrip("0123456789_-. ")


class Layers:
    def __init__(self, graph: Graph, recorders: Collection[str]) -> None:
        self.graph = graph
        tables = graph.manifest.tables
        # They are about dbt's runs, and may hold the rows that failed a test.
        self.records = {key for key, node in tables.items() if node.package_name in recorders}
        others = (node for key, node in tables.items() if key not in self.records)
        self.models = [node for node in others if node.resource_type == "model"]
        self.has_public_models = any(model.is_public for model in self.models)
        self.has_staging_models = any(map(is_staging, self.models))

    def is_mart(self, node: Node) -> bool:
        """A project's core tables are seldom final, since its reports are built on them."""
        if node.resource_type != "model" or is_staging(node) or node.unique_id in self.records:
            return False
        if is_called_a_mart(node) or node.unique_id in self.graph.exposures:
            return True
        return self.all_but_staging_are_marts or self.is_final(node)

    def is_final(self, node: Node) -> bool:
        return node.unique_id not in self.read_by_tables

    @cached_property
    def all_but_staging_are_marts(self) -> bool:
        has_mart_folder = any(is_in(MART_FOLDERS, model) and not is_staging(model) for model in self.models)
        return not has_mart_folder and self.has_staging_models

    @cached_property
    def read_by_tables(self) -> set[str]:
        return {read.table for key in self.graph.manifest.tables for read in self.graph.upstream(key).reads}

"""All that a table is made with, to tell whether it can have changed."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from dpb.dbt.node import Node
from dpb.dbt.project import read_dbt_yaml
from dpb.errors import Position
from dpb.plan.model import Table
from dpb.report.context import ReportContext
from dpb.runtime.graphs import reachable
from dpb.runtime.product_folder import build_files

Parts = dict[str, object]  # by what a report calls each

# Settings of a dbt node that have no say in its columns.
SIDE_SETTINGS = {"access", "description", "docs", "grants", "group", "meta", "persist_docs", "tags"}
SIDE_SETTINGS |= {"alias", "schema", "materialized", "incremental_strategy", "indexes", "event_time"}
SIDE_SETTINGS |= {"freshness", "loaded_at_field", "loaded_at_query"}
PACKAGE_LISTS = ("packages.yml", "dependencies.yml", "package-lock.yml")


def words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def digest(path: Path) -> str | None:
    # git may check out CRLF
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() if path.is_file() else None


class TableInputs:
    def __init__(self, context: ReportContext) -> None:
        self.context = context
        self.plan = context.plan
        self.manifest = context.plan.manifest

    def parents(self, key: str) -> Iterable[str]:
        if link := self.context.graph.links.get(key):
            return link[:1]
        if node := self.manifest.nodes.get(key):
            return node.parents
        return self.context.reads(self.context.tables[key]) if key in self.context.tables else ()

    def of(self, key: str, label: str) -> Parts:
        """`label` is what to call the table, which may have been renamed."""
        table = self.context.tables.get(key)
        parts: Parts = {}
        if node := self.manifest.nodes.get(key):
            parts |= self.of_dbt_node(node, label)
        elif table:
            parts |= self.of_python_table(table)
        if table:  # a port's `columns` narrow what a `select *` on it gives
            reads = self.context.reads(table)
            for entry in self.plan.products[table.product].inputs.values():
                views = (view for view in entry.port.views if view.table.id in reads)
                parts |= {f"the view {view.label}": view.columns for view in views}
        return parts

    def of_python_table(self, table: Table) -> Parts:
        build = table.build
        if not build:
            return {}
        folder = self.plan.project.root / self.plan.products[table.product].spec.folder
        file = build.entrypoint.rpartition(":")[0]
        how = (build.entrypoint, build.params, build.templated_params, table.settings.image)
        parts: Parts = {f"the build of {table.name}": how}
        for top in (folder, (folder / file).parent.resolve()):
            paths = (path for path in build_files(top) if not path.name.startswith("."))
            parts |= {str(path.relative_to(top)): digest(path) for path in paths}
        return parts

    def of_dbt_node(self, node: Node, label: str) -> Parts:
        settings = self.manifest.details_of(node.unique_id).config or {}
        config = {key: value for key, value in settings.items() if key not in SIDE_SETTINGS}
        parts = {label: self.content_of(node), f"the config of {label}": config}

        code = node.raw_code or ""
        macros = {key: self.manifest.macros[key] for key in self.macros_behind(code + json.dumps(config))}
        for key, macro in macros.items():
            parts[f"the macro {key.removeprefix('macro.')}"] = macro.macro_sql
        named = words(" ".join([code, *(macro.macro_sql for macro in macros.values())]))
        if "var" in named:
            parts |= {f"the var {name}": value for name, value in self.variables.items() if name in named}
        packages = {node.package_name, *(macro.package_name for macro in macros.values())}
        if packages != {self.manifest.project_name}:
            parts["the list of dbt packages"] = self.package_lists
        return parts

    def content_of(self, node: Node) -> object:
        if node.resource_type == "source":
            return (node.schema, node.identifier)
        if node.resource_type == "seed":  # dbt takes no checksum of a large one
            return digest(self.path_of(node)) or self.manifest.details_of(node.unique_id).entry.get(
                "checksum"
            )
        return node.raw_code or ""

    def path_of(self, node: Node) -> Path:
        return self.plan.project.root / self.context.graph.file(node, node.original_file_path)

    def macros_behind(self, code: str) -> list[str]:
        """Found by name, since dbt records only the macros that were called while it parsed."""
        names = reachable(sorted(words(code) & self.macros.keys()), self.calls.__getitem__)
        return [key for name in names for key in self.macros[name]]

    @cached_property
    def macros(self) -> dict[str, list[str]]:
        """The ids of macros, by name. One that is dispatched to goes under its caller's name too."""
        found = defaultdict(list)
        for key in self.manifest.macros:
            own_name = key.rpartition(".")[2]
            for name in {own_name, own_name.partition("__")[2] or own_name}:
                found[name].append(key)
        return dict(found)

    @cached_property
    def calls(self) -> dict[str, list[str]]:
        calls = {}
        for name, keys in self.macros.items():
            code = " ".join(self.manifest.macros[key].macro_sql for key in keys)
            calls[name] = sorted(words(code) & self.macros.keys())
        return calls

    @cached_property
    def package_lists(self) -> list[str | None]:
        dbt = self.context.dbt
        return [digest(dbt.folder / name) for name in PACKAGE_LISTS] if dbt else []

    @cached_property
    def variables(self) -> dict[str, list[str]]:
        """Every value that each var is given, in whichever scope."""
        dbt = self.context.dbt
        files = [dbt.folder / name for name in ("dbt_project.yml", "vars.yml")] if dbt else []
        scopes = [
            read_dbt_yaml(file, Position(file.name)).get("vars") or {} for file in files if file.is_file()
        ]
        scopes += [inner for scope in scopes for inner in scope.values() if isinstance(inner, dict)]
        scopes += [product.spec.settings.dbt.vars for product in self.plan.products.values()]
        found = defaultdict(set)
        for scope in scopes:
            for name, value in scope.items():
                found[name].add(repr(value))
        return {name: sorted(values) for name, values in found.items()}

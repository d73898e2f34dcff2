"""All that a table is made with, to tell whether it can have changed."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from dpb.dbt.node import Node
from dpb.plan.model import Table
from dpb.report.context import ReportContext
from dpb.runtime.product_folder import build_files
from dpb.tracing.made_from import Accounts, MadeFrom, content_digest, without

Parts = dict[str, object]  # by what a report calls each

# Settings and properties of a dbt node that have no say in its columns, unless its code reads them.
SIDE_SETTINGS = {"access", "description", "docs", "grants", "group", "meta", "persist_docs", "tags"}
SIDE_SETTINGS |= {"alias", "schema", "materialized", "incremental_strategy", "indexes", "event_time"}
SIDE_SETTINGS |= {"freshness", "loaded_at_field", "loaded_at_query", "source_meta", "time_spine"}
SIDE_SETTINGS |= {"columns", "constraints", "version", "latest_version"}
COUNTING = {"fail_calc": repr("count(*)"), "limit": repr(None)}  # a test's settings, and their defaults
PACKAGE_LISTS = ("packages.yml", "dependencies.yml", "package-lock.yml")
COMMENT_OR_CONFIG = re.compile(
    r"\{\{\s*config\(.*?\)\s*\}\}|\{#.*?#\}|--[^\n]*|/\*.*?\*/|('[^']*')", re.DOTALL
)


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
            parts |= {str(path.relative_to(top)): content_digest(path) for path in paths}
        return parts

    def of_dbt_node(self, node: Node, label: str) -> Parts:
        made = self.made_from(node.unique_id)
        unread = SIDE_SETTINGS - made.attributes | {"name"}
        settings = [without(made.config, unread), without(made.properties, unread)]
        # DuckDB reads a source from the file that its meta names.
        files = [(meta or {}).get("external_location") for meta in (node.all_meta, node.source_meta)]
        parts: Parts = {
            label: (made.place, files) if node.resource_type == "source" else made.code,
            f"the config of {label}": settings,
            "dbt_project.yml": made.project,
        }
        for key, code in (made.macros | made.dbt_macros).items():
            parts[f"the macro {key.removeprefix('macro.')}"] = code
        parts |= {f"the var {name}": value for name, value in made.variables.items()}
        if made.graph:
            parts[f"the graph that {label} reads"] = made.graph
        if lists := self.package_lists_of(node, made):
            parts["the list of dbt packages"] = lists
        return parts

    def code_of_test(self, key: str) -> str:
        """All that decides which rows it finds, less its arguments. Comments and layout do not count."""
        node = self.manifest.nodes[key]
        made = self.made_from(key)
        texts = ["" if node.test_metadata else made.code, *made.macros.values(), *made.dbt_macros.values()]
        texts += (f"{name}={value}" for name, value in made.variables.items())
        texts += (
            made.config[name] for name, usual in COUNTING.items() if made.config.get(name, usual) != usual
        )
        return " ".join(word for text in texts for word in without_comments(text).split())

    def made_from(self, key: str) -> MadeFrom:
        table = self.context.tables.get(key)
        return self.accounts.of(key, self.vars_of(table.product) if table else self.vars_of_all)

    def vars_of(self, product: str) -> dict[str, Any]:
        settings = self.plan.products[product].spec.settings.dbt
        return {**settings.vars, **settings.templated_vars}

    @cached_property
    def vars_of_all(self) -> dict[str, list[Any]]:
        """For a node that any product may use: each value that one passes, and the project's own."""
        found = defaultdict(list)
        for product in self.plan.products:
            for name, value in self.vars_of(product).items():
                found[name].append(value)
        own = self.accounts.files.variables(self.manifest.project_name)
        return {
            name: [own.get(name), *sorted({repr(one): one for one in values}.values(), key=repr)]
            for name, values in found.items()
        }

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.plan.project, self.manifest)

    def package_lists_of(self, node: Node, made: MadeFrom) -> list[str | None]:
        """If it uses a package. Those installed now stand in for the ref's, so only the lists tell."""
        macros = (self.manifest.macros[key] for key in made.macros | made.dbt_macros | made.naming_macros)
        packages = {node.package_name, *(macro.package_name for macro in macros)}
        return self.package_lists if packages != {self.manifest.project_name} else []

    @cached_property
    def package_lists(self) -> list[str | None]:
        dbt = self.context.dbt
        return [content_digest(dbt.folder / name) for name in PACKAGE_LISTS] if dbt else []


def without_comments(code: str) -> str:
    return COMMENT_OR_CONFIG.sub(lambda found: found[1] or " ", code)

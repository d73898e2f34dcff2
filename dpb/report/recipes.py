"""All that a table is made with, to tell whether its columns can have changed."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from dpb.dbt.manifest import Node
from dpb.dbt.project import read_dbt_yaml
from dpb.errors import Position
from dpb.plan.model import Table
from dpb.report.dbt_details import MacroDetails
from dpb.report.survey import Survey

Recipe = dict[str, object]  # by what a report calls each part

# Settings of a dbt node that have no say in its columns.
SIDE_SETTINGS = {"access", "description", "docs", "grants", "group", "meta", "persist_docs", "tags"}
PACKAGE_LISTS = ("packages.yml", "dependencies.yml", "package-lock.yml")


def words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def digest(path: Path) -> str | None:
    # git may check out CRLF
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() if path.is_file() else None


class Recipes:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.plan = survey, survey.plan

    def parents(self, key: str) -> Iterable[str]:
        if link := self.survey.graph.links.get(key):
            return link[:1]
        if node := self.plan.manifest.nodes.get(key):
            return node.parents
        return self.survey.reads(self.survey.tables[key]) if key in self.survey.tables else ()

    def of(self, key: str) -> Recipe:
        node, table = self.plan.manifest.nodes.get(key), self.survey.tables.get(key)
        recipe = self.dbt_recipe(node) if node else self.python_recipe(table) if table else {}
        recipe[f"what {self.survey.label(key)} reads"] = sorted(self.parents(key))
        if table:  # a port's `columns` narrow what a `select *` on it gives
            reads, inputs = self.survey.reads(table), self.plan.products[table.product].inputs
            views = (view for one in inputs.values() for view in one.port.views if view.table.id in reads)
            recipe |= {f"the view {view.label}": view.columns for view in views}
        return recipe

    def python_recipe(self, table: Table) -> Recipe:
        folder = self.plan.project.root / self.plan.products[table.product].spec.folder
        file = (table.build.entrypoint if table.build else "").rpartition(":")[0]
        how = table.build and (
            table.build.entrypoint,
            table.build.params,
            table.build.templated_params,
            table.settings.image,
        )
        recipe: Recipe = {f"the build of {table.name}": how}
        for top in (folder, (folder / file).parent.resolve()):
            recipe |= {str(path.relative_to(top)): digest(path) for path in build_files(top)}
        return recipe

    def dbt_recipe(self, node: Node) -> Recipe:
        details, code = self.survey.details.of(node.unique_id), node.raw_code or ""
        config = {key: value for key, value in (details.config or {}).items() if key not in SIDE_SETTINGS}
        own: object = code
        if node.resource_type == "source":
            own = (node.schema, node.identifier)
        elif node.resource_type == "seed":  # dbt takes no checksum of a large one
            file = self.plan.project.root / self.survey.graph.file(node, node.original_file_path)
            own = digest(file) or details.checksum
        recipe = {node.label: own, f"the config of {node.label}": config}

        macros = self.macros_behind(code + json.dumps(config))
        recipe |= {f"the macro {macro.package_name}.{macro.name}": macro.macro_sql for macro in macros}
        every = "".join([code, *(macro.macro_sql for macro in macros)])
        if "var" in (named := words(every)):
            recipe |= {f"the var {name}": value for name, value in self.variables.items() if name in named}
        packages = {node.package_name, *(macro.package_name for macro in macros)}
        if any(one != self.plan.manifest.project_name and self.is_installed(one) for one in packages):
            recipe["the list of dbt packages"] = self.package_lists
        return recipe

    def macros_behind(self, code: str) -> list[MacroDetails]:
        """By name, since dbt records only the macros that were called while it parsed."""
        names = words(code) & self.macros.keys()
        pending = sorted(names)
        for name in pending:  # which grows
            for called in sorted(self.calls[name] - names):
                names.add(called)
                pending.append(called)
        return [macro for name in pending for macro in self.macros[name]]

    @cached_property
    def macros(self) -> dict[str, list[MacroDetails]]:
        """Those of the project and its packages. One that is dispatched to goes under its caller's name."""
        found = defaultdict(list)
        for macro in self.survey.details.macros.values():
            if macro.package_name == self.plan.manifest.project_name or self.is_installed(macro.package_name):
                for name in {macro.name, macro.name.partition("__")[2] or macro.name}:
                    found[name].append(macro)
        return dict(found)

    @cached_property
    def calls(self) -> dict[str, set[str]]:
        return {
            name: words("".join(macro.macro_sql for macro in macros)) & self.macros.keys()
            for name, macros in self.macros.items()
        }

    def is_installed(self, package: str) -> bool:
        return package not in ("dbt", f"dbt_{self.plan.manifest.adapter}")

    @cached_property
    def package_lists(self) -> list[str | None]:
        dbt = self.survey.dbt
        return [digest(dbt.folder / name) for name in PACKAGE_LISTS] if dbt else []

    @cached_property
    def variables(self) -> dict[str, list[Any]]:
        """Every value that each var is given, in whichever scope."""
        dbt, scopes = (
            self.survey.dbt,
            [product.spec.settings.dbt.vars for product in self.plan.products.values()],
        )
        files = [dbt.folder / name for name in ("dbt_project.yml", "vars.yml")] if dbt else []
        written = [
            read_dbt_yaml(file, Position(file.name)).get("vars") or {} for file in files if file.is_file()
        ]
        written += [scope for one in written for scope in one.values() if isinstance(scope, dict)]
        found = defaultdict(set)
        for scope in [*written, *scopes]:
            for name, value in scope.items():
                found[name].add(repr(value))
        return {name: sorted(values) for name, values in found.items()}


def build_files(folder: Path) -> Iterator[Path]:
    """Code, and whatever it may read beside it."""
    for path in folder.rglob("*"):
        parts = path.relative_to(folder).parts
        is_spec = parts[0] in ("tables", "dataproduct.yaml", "dataproduct.yml") and path.suffix in (
            ".yaml",
            ".yml",
        )
        if (
            path.is_file()
            and not is_spec
            and not any(part.startswith((".", "__pycache__")) for part in parts)
        ):
            yield path

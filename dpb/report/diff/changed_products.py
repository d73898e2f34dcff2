"""The products whose code differs between two states of a project, for `dpb run --changed`."""

import re
from pathlib import Path

from dpb.plan.model import ProductPlan
from dpb.report.context import ReportContext
from dpb.report.diff.table_inputs import TableInputs
from dpb.runtime.graphs import reachable
from dpb.runtime.product_folder import build_files
from dpb.spec.settings import Cascade
from dpb.tracing.made_from import content_digest

OF_THIS_MACHINE = ("dbt.executable", "dbt.profiles_dir")
IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+([\w., ]+|\([^)]*)", re.MULTILINE)


def changed_products(old: ReportContext, new: ReportContext) -> list[str]:
    """Those that differ and those downstream, in the order that they run."""
    before = ProductCode(old)
    after = ProductCode(new)
    changed = {
        name
        for name, product in new.plan.products.items()
        if name not in old.plan.products or before.of(old.plan.products[name]) != after.of(product)
    }
    products = new.plan.products.items()
    return [name for name, product in products if changed.intersection([name, *product.upstream])]


class ProductCode:
    """All that decides what a product builds, tests and publishes, as values to compare."""

    def __init__(self, context: ReportContext) -> None:
        self.context = context
        self.root = context.plan.project.root
        self.manifest = context.plan.manifest
        self.inputs = TableInputs(context)
        self.project_hooks = [key for key, node in self.manifest.nodes.items() if node.is_project_hook]

    def of(self, product: ProductPlan) -> dict[str, object]:
        tables = product.tables.values()
        pii = self.context.plan.pii
        return {
            "files": {
                str(path.relative_to(self.root)): content_digest(path) for path in self.files_of(product)
            },
            "settings": settings_of(product.spec.cascade),
            "python": {table.id: self.inputs.of_python_table(table) for table in tables if table.build},
            "dbt": {key: self.of_node(key, product.name) for key in self.dbt_nodes(product)},
            "profile": self.profile_of(product),
            "pii": {table.id: set(pii.get(table.id, ())) for table in tables},
        }

    def files_of(self, product: ProductPlan) -> list[Path]:
        folder = self.root / product.spec.folder
        paths = [*folder.glob("dataproduct.y*ml"), *folder.glob("tables/*.y*ml"), *build_files(folder)]
        if macros := product.spec.settings.macros:
            paths.append(self.root / macros)
        return reachable(paths, self.modules_imported_by)

    def modules_imported_by(self, path: Path) -> list[Path]:
        """Those that it names from the root of the repo."""
        if path.suffix != ".py" or not path.is_file():
            return []
        found = []
        for package, names in IMPORT.findall(path.read_text("utf-8", "replace")):
            for name in re.findall(r"[\w.]+", names):
                module = self.root
                for part in filter(None, f"{package}.{name}".split(".")):
                    module /= part
                    found += [module.with_suffix(".py"), module / "__init__.py"]
        return [module for module in found if module.is_file()]

    def dbt_nodes(self, product: ProductPlan) -> set[str]:
        """Its tables and tests, the ephemeral models and sources under them, and the project's hooks."""
        own = [table.id for table in product.tables.values() if table.node]
        keys = [key for key in (*own, *product.dbt_tests) if key in self.manifest.nodes]
        upstreams = [self.context.graph.upstream(key) for key in keys]
        below = [key for upstream in upstreams for key in (*upstream.inlined, *upstream.sources)]
        return {*keys, *below, *(self.project_hooks if keys else ())}

    def of_node(self, key: str, product: str) -> object:
        made = self.inputs.accounts.of(key, self.inputs.vars_of(product))
        return made, self.inputs.package_lists_of(self.manifest.nodes[key], made)

    def profile_of(self, product: ProductPlan) -> str | None:
        """At a ref that lacks it, the root's settings name the one of this machine."""
        dbt = self.context.dbt
        if not dbt or not any(table.node for table in product.tables.values()):
            return None
        settings = product.spec.settings.dbt
        paths = (dbt.profiles_file(one) for one in (settings, self.context.plan.project.settings.dbt))
        return next(filter(None, map(content_digest, paths)), None)


def settings_of(cascade: Cascade) -> dict[str, object]:
    settings = cascade.origins({"root", "product"})
    return {key: value for key, value, _ in settings if key not in OF_THIS_MACHINE}

"""The parses that a plan needs: one for each target and set of vars, as the tasks will have them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from dpb.dbt.manifest import Manifest
from dpb.dbt.merging import MergedManifest
from dpb.dbt.namesakes import Namesakes, is_generated
from dpb.dbt.parsing import current_manifest
from dpb.dbt.project import DbtProject
from dpb.dbt.targets import learn_database
from dpb.errors import DpbError, Position, Problems
from dpb.runtime.digests import digest_of
from dpb.spec.project import Project
from dpb.spec.settings import DbtSettings
from dpb.spec.shapes import Arguments


class Parses:
    def __init__(
        self,
        project: Project,
        dbt: DbtProject,
        sources: str | None,
        run_vars: Mapping[str, Any],
        progress: Callable[[str], object],
    ) -> None:
        self.project = project
        self.dbt = dbt
        self.sources = sources
        self.run_vars = run_vars
        self.progress = progress
        self.builders = [product for product in project.products.values() if product.settings.dbt.select]
        self.done: dict[str, Manifest] = {}
        self.failed: dict[str, DpbError] = {}

    def manifest(self, rereads_sql: bool, problems: Problems) -> Manifest:
        manifest = self.of_this_instance(rereads_sql, problems)
        if self.project.instances and self.may_learn_of_marks(manifest):
            manifest.other_parses = [*manifest.other_parses, *dict.fromkeys(self.of_other_instances())]
        return manifest

    def parse(self, dbt: DbtProject, settings: DbtSettings, rereads_sql: bool) -> Manifest:
        settings = replace(settings, vars=Arguments({**settings.vars, **self.run_vars}))
        key = digest_of(dbt.program(settings))[:16]
        if key in self.failed:
            raise self.failed[key]
        if key not in self.done:
            folder = dbt.work_folder / "parses" / key if self.done else dbt.work_folder
            try:
                manifest = current_manifest(dbt, settings, self.sources, self.progress, rereads_sql, folder)
            except DpbError as error:
                self.failed[key] = error
                raise
            learn_database(manifest, dbt, settings)
            self.done[key] = manifest
        return self.done[key]

    def of_this_instance(self, rereads_sql: bool, problems: Problems) -> Manifest:
        """The root's own settings need a parse only if a product has them, or has one that fails."""
        of_product = {}
        root = self.project.settings.dbt
        alike = self.dbt.program(root)
        for product in sorted(self.builders, key=lambda one: self.dbt.program(one.settings.dbt) != alike):
            settings = product.settings.dbt
            try:
                of_product[product.name] = self.parse(self.dbt, settings, rereads_sql)
            except DpbError as error:
                if self.dbt.program(settings) == alike:
                    raise
                of_product[product.name] = self.parse(self.dbt, root, rereads_sql)
                at = settings.lines.get("target") or settings.lines.get("vars") or product.at
                report_failed_parse(product.name, at, error, of_product[product.name], problems)
        main = next(iter(of_product.values()), None) or self.parse(self.dbt, root, rereads_sql)
        if all(parse is main for parse in of_product.values()):
            return main
        merged = MergedManifest(self.project, main, of_product)
        merged.has_attached_databases = main.has_attached_databases
        return merged

    def may_learn_of_marks(self, manifest: Manifest) -> bool:
        """Whether another instance could give a table with PII a second name."""
        tables = (table for product in self.project.products.values() for table in product.tables.values())
        marks = [*(table.file.marks for table in tables), *(node.marks for node in manifest.nodes.values())]
        if not any(True in found.values() for found in marks):
            return False
        namesakes = Namesakes(manifest, self.dbt.folder)
        return any(namesakes.of(key) for key, node in manifest.sources.items() if not is_generated(node))

    def of_other_instances(self) -> Iterator[Manifest]:
        """One that cannot be parsed here is left to its own `generate`, and to its tasks' checks."""
        for name in (None, *self.project.instances):
            if name == self.project.instance.name and not self.project.instance.is_per_user:
                continue
            for product in self.builders:
                settings = product.cascade.under(name).settings
                dbt = self.dbt._replace(instance=name, prefix=settings.prefix, warehouse=settings.warehouse)
                with suppress(DpbError):
                    yield self.parse(dbt, settings.dbt, rereads_sql=True)


def report_failed_parse(
    product: str, at: Position, error: DpbError, root: Manifest, problems: Problems
) -> None:
    """The root's parse can stand in if it has every node. A task fails on any other difference."""
    reasons = "\n".join(problem.message for problem in error.problems)
    what = f"with the dbt settings of {product}"
    if root.has_disabled_nodes:
        problems.error(at, f"dpb cannot tell which nodes are enabled {what}; mend this. {reasons}")
    else:
        problems.warn(at, f"the root's settings stand in, since {what}, {reasons}")

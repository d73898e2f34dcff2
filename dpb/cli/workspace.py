"""From a folder to a Plan."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import click
from msgspec.structs import replace

from dpb.dbt.manifest import Manifest, read_manifest
from dpb.dbt.parses import Parses
from dpb.dbt.project import DbtProject, find_dbt_project
from dpb.dbt.targets import check_targets
from dpb.emit.dbt_files import sources_text
from dpb.errors import DpbError, Problems
from dpb.plan.model import Plan
from dpb.plan.other_instances import differ_in_dbt_files
from dpb.plan.planner import make_plan
from dpb.plan.run_settings import check_profile
from dpb.plan.sources import python_sources
from dpb.spec.project import Project, find_root, load_project
from dpb.spec.settings import Cascade
from dpb.spec.shapes import Arguments


def progress(message: str) -> None:
    click.echo(message, err=True)


class Workspace:
    def __init__(self, project: Project, problems: Problems, manifest_path: Path | None) -> None:
        self.project = project
        self.problems = problems
        self.manifest_path = manifest_path
        self.run_vars: dict[str, Any] = {}  # dbt may not parse without them
        self.rereads_sql = False  # in place of a parse, where that is all that has been edited

    @classmethod
    def around(
        cls, directory: Path, manifest_path: Path | None, instance: str | None = None, per_user: bool = False
    ) -> Self:
        problems = Problems()
        return cls(load_project(find_root(directory), problems, instance, per_user), problems, manifest_path)

    @cached_property
    def dbt(self) -> DbtProject | None:
        return find_dbt_project(self.project)

    def override(self, **settings: str) -> None:
        """Change root settings, for this command only."""
        for cascade in self.cascades():
            cascade.settings = replace(cascade.settings, **settings)

    def override_dbt(self, **settings: str | None) -> None:
        """The same, for the settings under `dbt`."""
        for cascade in self.cascades():
            cascade.settings = replace(cascade.settings, dbt=replace(cascade.settings.dbt, **settings))

    def use_vars(self, variables: Mapping[str, Any]) -> None:
        """Parse and trace with a run's vars, as if `dbt.vars` had them."""
        self.run_vars = dict(variables)
        for cascade in self.cascades() if variables else ():
            dbt = replace(cascade.settings.dbt, vars=Arguments(cascade.settings.dbt.vars | self.run_vars))
            cascade.settings = replace(cascade.settings, dbt=dbt)

    def cascades(self) -> set[Cascade]:
        products = self.project.products.values()
        of_tables = {table.cascade for product in products for table in product.tables.values()}
        return {self.project.cascade, *(product.cascade for product in products), *of_tables}

    def manifest(self) -> Manifest:
        self.require_a_way_to_connect()
        try:
            if self.manifest_path:
                return read_manifest(self.manifest_path, str(self.manifest_path))
            if not self.dbt:
                return Manifest({})
            sources = sources_text(python_sources(self.project).values(), self.project)
            parses = Parses(self.project, self.dbt, sources, self.run_vars, progress)
            return parses.manifest(self.rereads_sql, self.problems)
        except DpbError as error:
            raise DpbError([*self.problems.found, *error.problems]) from None

    def require_a_way_to_connect(self) -> None:
        """Before dbt is started, which would only say that it does not know the adapter."""
        mistakes = Problems()
        check_profile(self.project.settings, mistakes)
        if mistakes.errors:
            raise DpbError(self.problems.found | mistakes.found)

    def plan(self) -> Plan:
        if self.dbt:
            check_targets(self.project, self.dbt, self.problems)
        return make_plan(self.project, self.manifest(), self.problems, self.cache)

    def with_variants(self, plan: Plan) -> Plan:
        """For commands that write dpb's files in the dbt project, which serve every instance."""
        variants: dict[str | None, Plan] = {}
        if self.dbt and differ_in_dbt_files(self.project):
            for name in (None, *self.project.instances):
                with suppress(DpbError):  # its mistakes are reported when it is asked for
                    project = load_project(self.project.root, Problems(), name)
                    variants[name] = make_plan(project, plan.manifest, Problems(), self.cache)
        return plan._replace(variants=variants)

    @property
    def cache(self) -> Path | None:
        """The folder in which planning keeps its work."""
        return self.dbt.work_folder if self.dbt else None

    def show_warnings(self) -> None:
        for problem in sorted(self.problems.found):
            if problem.level == "warning":
                progress(str(problem))

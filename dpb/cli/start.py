"""`dpb init` and `dpb new`. Neither overwrites a file."""

import os
from collections import defaultdict
from pathlib import Path

import click

from dpb.cli.pii import remind_of_suggestions
from dpb.cli.workspace import Workspace, progress
from dpb.dbt.manifest import Manifest
from dpb.emit.editor_schemas import with_schemas
from dpb.emit.shipped import shipped
from dpb.emit.starter_files import product_text, root_text, table_text, template_files
from dpb.emit.writer import Changes, apply
from dpb.errors import Position, Problems, did_you_mean, failure
from dpb.plan.adoption import (
    presumed_marks,
    readers_of_records,
    trimmed,
    unfit_for_ports,
    unpublishable,
    with_needed_pii_products,
)
from dpb.plan.bad_cuts import Cuts
from dpb.plan.first_cut import Draft, FirstCut
from dpb.plan.model import Plan
from dpb.plan.pii.spreading import Spread
from dpb.plan.planner import plan_with_open_questions
from dpb.runtime.warehouses import DEFAULT_WAREHOUSE, EXAMPLE_WAREHOUSE, WAREHOUSES
from dpb.spec.files import TableFile
from dpb.spec.project import (
    NAME_RULE,
    ROOT_FILE,
    Project,
    TableSpec,
    is_name,
    load_project,
    product_spec,
    root_cascade,
    yaml_files,
)
from dpb.spec.reader import Reader
from dpb.spec.yaml_tree import parse_yaml


def initialize(root: Path, way: str | None, manifest_path: Path | None) -> None:
    has_settings = bool(yaml_files(root, "datapatchbay"))
    if not has_settings and not manifest_path and not any(root.glob("[!.]*")):
        example = {root / path: content for path, content in template_files().items()}
        create(root, {path: content for path, content in example.items() if not path.exists()})
        progress("next: dpb run")
        return

    problems = Problems()
    project_dir = "." if has_settings else find_project_dir(root)
    if has_settings:
        project = load_project(root, problems)
    else:
        project = project_of(root, root_text(EXAMPLE_WAREHOUSE, project_dir), problems)
    if project.products:
        raise failure(
            f"{project.settings.products_dir} already has products; add one with dpb new product NAME"
        )

    here = Workspace(project, problems, manifest_path)
    manifest = here.manifest()
    files = {}
    if not has_settings:
        adapter = manifest.adapter or DEFAULT_WAREHOUSE
        warehouse = adapter if adapter in WAREHOUSES else "other"
        files[ROOT_FILE] = root_text(warehouse, project_dir)
        project = project_of(root, files[ROOT_FILE], problems)
    if manifest.tables:
        files |= Adoption(project, manifest, here.cache).files(way, problems)
    problems.stop_on_errors()
    for problem in sorted(problems.found):
        progress(problem.message)
    create(root, {root / path: text.encode() for path, text in files.items()})
    progress(
        "next: dpb run, then dpb generate"
        if manifest.tables
        else "there are no dbt tables; next: dpb new product NAME"
    )


def project_of(root: Path, settings: str, problems: Problems) -> Project:
    tree = parse_yaml(ROOT_FILE, settings.encode(), problems)
    return Project(root, Position(ROOT_FILE), root_cascade(tree), {})


def find_project_dir(root: Path) -> str:
    if (root / "dbt_project.yml").is_file():
        return "."
    folders = sorted(path.parent.name for path in root.glob("[!.]*/dbt_project.yml"))
    if len(folders) > 1:
        raise failure(f"there are dbt projects in {' and '.join(folders)}; run dpb init in one of them")
    return folders[0] if folders else "."


def product_file(project: Project, name: str) -> str:
    return f"{project.settings.products_dir}/{name}/dataproduct.yaml"


class Adoption:
    """Plans the files that it is about to write, and mends them until they would run."""

    def __init__(self, project: Project, manifest: Manifest, cache: Path | None) -> None:
        self.project = project
        self.manifest = manifest
        self.cache = cache
        self.marks: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by product and table

    def files(self, way: str | None, problems: Problems) -> dict[str, str]:
        cut = FirstCut(self.project, self.manifest, way, problems)
        plan, spread = self.merge_bad_cuts(cut)
        drafts = self.trimmed_drafts(cut, plan, spread, problems)
        while True:  # the hash of a column that has just become PII is undecided in its turn
            plan, spread = self.plan(drafts)
            marks = list(presumed_marks(spread))
            if not marks:
                break
            for table, column, reason in marks:
                self.marks[table.product, table.name][column] = reason
                problems.note(table.at, f"{table.name}.{column} is {reason}, so it is marked as PII")
        remind_of_suggestions(plan, self.cache)
        files = {
            product_file(self.project, name): product_text(draft, not plan.products[name].inputs)
            for name, draft in with_needed_pii_products(drafts, plan, spread).items()
        }
        return files | {self.table_file(*table): table_text(marks) for table, marks in self.marks.items()}

    def merge_bad_cuts(self, cut: FirstCut) -> tuple[Plan, Spread | None]:
        """Merges products until each would run as under plain dbt. Returns their plan."""
        while True:
            plan, spread = self.plan(cut.drafts())
            drafts = self.trimmed_drafts(cut, plan, spread, Problems())
            published = {
                plan.products[name].tables[table].id for name in drafts for table in drafts[name].tables
            }
            cuts = Cuts(plan, cut.graph, self.cache, published)
            found = [*cuts.bad_ones(), *readers_of_records(plan, cut.layers)]
            bad_cuts = [bad for bad in found if len(set(bad.products)) > 1]
            if not bad_cuts:
                return plan, spread
            for bad in bad_cuts:
                if set(bad.products) <= set(cut.owner.values()):  # none has been merged away since
                    cut.merge(
                        bad.products, f"cannot be apart ({bad.at}: {bad.what}), so they are one product"
                    )

    def trimmed_drafts(
        self, cut: FirstCut, plan: Plan, spread: Spread | None, problems: Problems
    ) -> dict[str, Draft]:
        has_views = self.project.settings.warehouse != "other"
        unfit = unfit_for_ports(spread, can_mask=has_views)
        if has_views:
            unfit |= unpublishable(cut.graph)
        return trimmed(cut.drafts(), plan, cut.layers, unfit, problems)

    def table_file(self, product: str, table: str) -> str:
        return f"{self.project.settings.products_dir}/{product}/tables/{table}.yaml"

    def plan(self, drafts: dict[str, Draft]) -> tuple[Plan, Spread | None]:
        problems = Problems()
        products = {}
        for name, draft in drafts.items():
            tree = parse_yaml(product_file(self.project, name), product_text(draft, True).encode(), problems)
            products[name] = product_spec(name, tree, self.project.cascade, problems)
        for (name, table), marks in self.marks.items():
            tree = parse_yaml(self.table_file(name, table), table_text(marks).encode(), problems)
            file = Reader("table", problems).file(tree, TableFile)
            products[name].tables[table] = TableSpec(table, tree.at, file, products[name].cascade)
        project = self.project._replace(products=products)
        plan, _, spread = plan_with_open_questions(project, self.manifest, problems, self.cache)
        problems.stop_on_errors()
        return plan, spread


def start_product(project: Project, name: str) -> None:
    if not is_name(name):
        raise failure(f"{name!r} cannot name a product; use {NAME_RULE}")
    path = project.root / product_file(project, name)
    create(project.root, {path: (shipped("templates") / "new/dataproduct.yaml").read_bytes()})


def start_table(project: Project, product: str, name: str) -> None:
    if product not in project.products:
        raise failure(f"there is no product {product}{did_you_mean(product, project.products)}")
    if not is_name(name.replace(".", "_")):
        raise failure(f"{name!r} cannot name a table; use dots, {NAME_RULE}")
    path = project.root / project.products[product].folder / "tables" / f"{name}.yaml"
    create(project.root, {path: (shipped("templates") / "new/table.yaml").read_bytes()})


def create(root: Path, files: dict[Path, bytes]) -> None:
    for path in files:
        for existing in filter(Path.exists, (path, path.with_suffix(".yml"))):
            raise failure(
                "this file exists, and dpb overwrites nothing", Position(os.path.relpath(existing, root))
            )
    files = with_schemas(root, files)
    apply(Changes(dict(files), []))
    for path in files:
        click.echo(f"wrote {os.path.relpath(path, root)}")

"""`dpb init` and `dpb new`. Neither overwrites a file."""

import os
from pathlib import Path

import click

from dpb.cli.workspace import Workspace, progress
from dpb.dbt.manifest import Manifest
from dpb.emit.editor_schemas import with_schemas
from dpb.emit.shipped import shipped
from dpb.emit.starter_files import product_text, root_text, template_files
from dpb.emit.writer import Changes, apply
from dpb.errors import Position, Problems, did_you_mean, failure
from dpb.plan.adoption import Draft, draft_products, trimmed
from dpb.plan.model import Plan
from dpb.plan.planner import make_plan
from dpb.spec.project import (
    NAME_RULE,
    ROOT_FILE,
    Project,
    is_name,
    load_project,
    product_spec,
    root_cascade,
    yaml_files,
)
from dpb.spec.yaml_tree import parse_yaml


def initialize(root: Path, way: str | None, manifest_path: Path | None) -> None:
    has_settings = bool(yaml_files(root, "datapatchbay"))
    if not has_settings and not manifest_path and not any(root.glob("[!.]*")):
        create(
            root,
            {
                root / path: content
                for path, content in template_files().items()
                if not (root / path).exists()
            },
        )
        progress("next: dpb run")
        return

    problems = Problems()
    project_dir = "." if has_settings else find_project_dir(root)
    if has_settings:
        project = load_project(root, problems)
    else:
        tree = parse_yaml(ROOT_FILE, root_text("duckdb", project_dir).encode(), problems)
        project = Project(root, Position(ROOT_FILE), root_cascade(tree, problems), {})
    if project.products:
        raise failure(
            f"{project.settings.products_dir} already has products; add one with dpb new product NAME"
        )

    manifest = Workspace(project, problems, manifest_path).manifest()
    warehouse = {None: "postgres", "postgres": "postgres", "duckdb": "duckdb"}.get(manifest.adapter, "other")
    files = {} if has_settings else {root / ROOT_FILE: root_text(warehouse, project_dir).encode()}
    if manifest.tables:
        drafts = draft_products(project, manifest, way, problems)
        plan = plan_of(drafts, project, manifest)
        for name, draft in trimmed(drafts, plan).items():
            files[root / product_file(project, name)] = product_text(
                draft, not plan.products[name].inputs
            ).encode()
    problems.stop_on_errors()
    for problem in sorted(problems.found):
        progress(problem.message)
    create(root, files)
    progress(
        "next: dpb run, then dpb generate"
        if manifest.tables
        else "there are no dbt tables; next: dpb new product NAME"
    )


def find_project_dir(root: Path) -> str:
    if (root / "dbt_project.yml").is_file():
        return "."
    folders = sorted(path.parent.name for path in root.glob("[!.]*/dbt_project.yml"))
    if len(folders) > 1:
        raise failure(f"there are dbt projects in {' and '.join(folders)}; run dpb init in one of them")
    return folders[0] if folders else "."


def product_file(project: Project, name: str) -> str:
    return f"{project.settings.products_dir}/{name}/dataproduct.yaml"


def plan_of(drafts: dict[str, Draft], project: Project, manifest: Manifest) -> Plan:
    problems, products = Problems(), {}
    for name, draft in drafts.items():
        tree = parse_yaml(product_file(project, name), product_text(draft, True).encode(), problems)
        products[name] = product_spec(name, tree, project.cascade, problems)
    return make_plan(project._replace(products=products), manifest, problems)


def start_product(project: Project, name: str) -> None:
    if not is_name(name):
        raise failure(f"{name!r} cannot name a product; use {NAME_RULE}")
    create(
        project.root,
        {
            project.root / product_file(project, name): (
                shipped("templates") / "new/dataproduct.yaml"
            ).read_bytes()
        },
    )


def start_table(project: Project, product: str, name: str) -> None:
    if product not in project.products:
        raise failure(f"there is no product {product}{did_you_mean(product, project.products)}")
    if not is_name(name.replace(".", "_")):
        raise failure(f"{name!r} cannot name a table; use dots, {NAME_RULE}")
    path = project.root / project.products[product].folder / "tables" / f"{name}.yaml"
    create(project.root, {path: (shipped("templates") / "new/table.yaml").read_bytes()})


def create(root: Path, files: dict[Path, bytes]) -> None:
    for path in files:
        for existing in (one for one in (path, path.with_suffix(".yml")) if one.exists()):
            raise failure(
                "this file exists, and dpb overwrites nothing", Position(os.path.relpath(existing, root))
            )
    files = with_schemas(root, files)
    apply(Changes(files, []))
    for path in files:
        click.echo(f"wrote {os.path.relpath(path, root)}")

"""From a workspace to a ReportContext, of the working tree or of a git ref."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec.structs import replace

from dpb.cli.workspace import Workspace, progress
from dpb.dbt.manifest import Manifest
from dpb.dbt.project import DbtProject
from dpb.errors import DpbError, failure
from dpb.report.context import ReportContext
from dpb.report.diff.changed_products import changed_products
from dpb.report.git_ref import Checkout, NoSuchRefError, check_out
from dpb.spec.project import yaml_files
from dpb.spec.shapes import Name


def context_of(workspace: Workspace) -> ReportContext:
    context = new_context(workspace, columns_cache(workspace))
    click.get_current_context().call_on_close(context.save)
    return context


def columns_cache(workspace: Workspace) -> Path | None:
    return workspace.dbt.work_folder / "columns" if workspace.dbt else None


def new_context(workspace: Workspace, cache: Path | None) -> ReportContext:
    return ReportContext(workspace.plan(), workspace.dbt, cache)


@contextmanager
def checked_out(workspace: Workspace, ref: str) -> Iterator[Checkout]:
    with tempfile.TemporaryDirectory(prefix="dpb-ref-") as folder:
        try:
            checkout = check_out(workspace.project.root, ref, Path(folder).resolve())
        except NoSuchRefError as error:
            raise click.UsageError(str(error)) from None
        yield checkout


def only_changed(names: tuple[str, ...], ref: str, workspace: Workspace) -> tuple[str, ...]:
    """Of the products named, or of all. A name that is no product's stays, for `run` to report."""
    changed = products_changed_since(ref, workspace)
    if not names:
        return tuple(changed)
    return tuple(name for name in names if name in changed or name not in workspace.project.products)


def products_changed_since(ref: str, workspace: Workspace) -> list[str]:
    """With those downstream. If the project cannot be read at the ref, all: the change may be its repair."""
    with checked_out(workspace, ref) as checkout:
        now = new_context(workspace, None)
        try:
            then = context_at(checkout, ref, workspace, None)
        except DpbError as error:
            progress(f"every product counts as changed: {error.problems[0].message}")
            return list(now.plan.products)
        return changed_products(then, now)


def context_at(checkout: Checkout, ref: str, now: Workspace, manifest: Path | None) -> ReportContext:
    root = checkout.place_of(now.project.root)
    if not yaml_files(root, "datapatchbay"):  # dpb came later, so every port is new
        return ReportContext(now.plan()._replace(products={}, manifest=Manifest({}), pii={}), None)
    try:
        then = Workspace.around(root, manifest, now.project.instance.name, now.project.instance.is_per_user)
        then.run_vars = now.run_vars
        if then.dbt:
            then.dbt = then.dbt._replace(target_path=checkout.into.parent / "target")
            if now.dbt:
                lend_setup(now, now.dbt, then, then.dbt)
                lend_packages(now.dbt, then.dbt, checkout)
        return new_context(then, columns_cache(now))  # most models are as they were
    except DpbError as error:
        problems = str(error).replace(f"{root}/", "").replace("\n", "\n  ")
        raise failure(
            f"what has changed is unknown, since dpb cannot read the project at {ref}:\n  {problems}"
        ) from None


def lend_setup(now: Workspace, dbt_now: DbtProject, then: Workspace, dbt_then: DbtProject) -> None:
    """The dbt program, and often the profile, belong to this machine and are in no commit."""
    settings = then.project.settings.dbt
    program = now.project.settings.dbt.executable
    if "/" in program:
        program = Name(now.project.root / Path(program).expanduser())
    profiles = dbt_then.profiles_file(settings)
    if not (profiles.is_file() and profiles.is_relative_to(dbt_then.root)):
        profiles = dbt_now.profiles_file(now.project.settings.dbt)
    settings = replace(settings, executable=program, profiles_dir=Name(profiles.parent))
    then.project.cascade.settings = replace(then.project.settings, dbt=settings)


def lend_packages(now: DbtProject, then: DbtProject, checkout: Checkout) -> None:
    """Those installed now stand in, but a local package is taken as it was at the ref."""
    lock = "package-lock.yml"  # which git may ignore
    if (now.folder / lock).is_file() and not os.path.lexists(then.folder / lock):
        shutil.copy(now.folder / lock, then.folder / lock)
    for package in now.packages_path.glob("*"):
        if not (place := then.packages_path / package.name).exists():
            at_ref = checkout.place_of(package.resolve())
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            place.symlink_to(at_ref if at_ref.is_dir() else package.resolve())

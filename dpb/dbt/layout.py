"""Which files dbt parses."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dpb.dbt.project import RESOURCE_PATHS, DbtProject, read_dbt_yaml
from dpb.errors import DpbError, Position
from dpb.runtime.repo_files import Layout
from dpb.spec.project import Project

# Not the lock file, which `dbt deps` may write on a worker: the packages count by their content.
SETTINGS_FILES = (
    *("dbt_project.yml", "packages.yml", "dependencies.yml", "vars.yml"),
    *("selectors.yml", "catalogs.yml", ".dbtignore"),
)
PROPERTIES = (".md", ".yaml", ".yml")
TABLE_SUFFIXES = {"model-paths": (".py", ".sql"), "seed-paths": (".csv",), "snapshot-paths": (".sql",)}
CODE_SUFFIXES = {"function-paths": (".py", ".sql"), "docs-paths": ()} | TABLE_SUFFIXES


def layout_of(project: Project, dbt: DbtProject | None) -> Layout:
    products = os.path.relpath(project.root / project.settings.products_dir, project.root)
    if not dbt:
        return Layout(
            products=products,
            project=".",
            settings=[],
            folders={},
            tables={},
            skipped=[],
            ignored=[],
            packages="",
            package_folders={},
        )
    paths = {kind: [dbt.label(path) for path in paths] for kind, paths in dbt.paths.items()}
    kinds = (kind for kind in ("model-paths", "test-paths", "macro-paths") if dbt.paths[kind])
    skipped = [*map(dbt.generated_folder, kinds), "target", "logs", str(dbt.packages_path)]
    return Layout(
        products=products,
        project=dbt.label("."),
        settings=[dbt.label(name) for name in SETTINGS_FILES],
        folders=parsed_folders(paths),
        tables=by_folder(paths, TABLE_SUFFIXES),
        skipped=sorted({*map(dbt.label, skipped), products, os.path.normpath(project.settings.output_dir)}),
        ignored=ignored_patterns(dbt.folder),
        packages=os.path.relpath(dbt.packages_path, dbt.folder),
        package_folders={
            settings.parent.name: parsed_folders(package_paths(settings))
            for settings in sorted(dbt.packages_path.glob("*/dbt_project.yml"))
        },
    )


def parsed_folders(paths: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return by_folder(paths, {kind: (*CODE_SUFFIXES.get(kind, (".sql",)), *PROPERTIES) for kind in paths})


def by_folder(paths: Mapping[str, list[str]], suffixes: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for kind, endings in suffixes.items():
        for path in paths[kind]:
            found.setdefault(os.path.normpath(path), set()).update(endings)
    return {folder: sorted(endings) for folder, endings in sorted(found.items())}


def package_paths(settings: Path) -> dict[str, list[str]]:
    file = {}
    with suppress(DpbError):  # dbt has said what is wrong with it
        file = read_dbt_yaml(settings, Position(str(settings)))
    return {
        kind: list(map(str, file.get(kind) or filter(None, [default])))
        for kind, default in RESOURCE_PATHS.items()
    }


def ignored_patterns(project: Path) -> list[str]:
    path = project / ".dbtignore"
    lines = map(str.strip, path.read_text("utf-8-sig", "replace").splitlines()) if path.is_file() else ()
    return [line for line in lines if line and not line.startswith("#")]

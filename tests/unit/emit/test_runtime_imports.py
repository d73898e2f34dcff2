"""The patterns that find the runtime's imports, against Python's parser."""

import ast
import re

from dpb.emit.runtime_imports import RUNTIME, RuntimeModules
from dpb.runtime.warehouses import WAREHOUSES

PARTS = {*WAREHOUSES, "stepwise", "cache", "build_dbt", "build_table", "docker", "kubernetes"}


def imports(node):
    """The relative ones that can run."""
    if isinstance(node, ast.ImportFrom) and node.level:
        yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def files_of(statement, path):
    module = (RUNTIME / path).parents[statement.level - 1].joinpath(*(statement.module or "").split("."))
    named = [module, *(module / alias.name for alias in statement.names)]
    files = (file for name in named for file in (name.with_suffix(".py"), name / "__init__.py"))
    return {file.relative_to(RUNTIME).as_posix() for file in files if file.is_file()}


def test_each_import_is_found_and_one_at_the_top_of_a_module_is_never_left_out():
    modules = RuntimeModules()
    for path in modules.paths:
        tree = ast.parse((RUNTIME / path).read_text())
        with_all, with_none = set(modules.needed_by(path, PARTS)), set(modules.needed_by(path, ()))
        for statement in imports(tree):
            assert files_of(statement, path) <= (with_none if statement in tree.body else with_all), path


def test_an_import_names_only_a_part_that_generation_knows():
    texts = (path.read_text() for path in RUNTIME.rglob("*.py"))
    assert {part for text in texts for part in re.findall(r"# only for: (.*)", text)} <= PARTS


def test_each_module_reaches_some_repo():
    """One that is started by its path, in a way that the patterns miss, would reach none."""
    modules = RuntimeModules()
    loaded = re.compile(r"orchestrators/(airflow|dagster(_triggers)?|prefect|local)|operators/\w+")
    names = [path.removesuffix(".py") for path in modules.paths]
    generated = [f'load("{name.replace("/", ".")}")' for name in names if loaded.fullmatch(name)]
    assert set(modules.reached_from(generated, PARTS)) == modules.paths

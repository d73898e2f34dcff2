"""The rules by which the code is laid out."""

import ast
import re
import sys

from tests.support.repo import PROJECT

LAYERS = ["runtime", "errors", "spec", "dbt", "tracing", "plan", "emit", "report", "cli"]
# A part imports only from the lines above its own, and from those before it on its line.
RUNTIME_LAYERS = """
    __init__ loader reporting quoting digests graphs shared_sql processes options product_folder repo_files
    shapes product tasks marks sql_tokens dbt_project run_records task_report
    warehouses
    run connections user_code templated findings staleness
    records
    inputs audits lineage shortcuts
    dbt
    history pii dbt_tables
    publishing reuse python_table containers
    steps
    orchestrators operators
""".split()  # noqa: SIM905
IN_DBT = PROJECT / "dpb/runtime/shortcuts/in_dbt"  # runs in dbt's process, never in one of dpb's


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_each_layer_imports_only_those_above_it():
    for number, layer in enumerate(LAYERS):
        for path in [*(PROJECT / "dpb").glob(f"{layer}/**/*.py"), *(PROJECT / "dpb").glob(f"{layer}.py")]:
            names = set(imports(ast.walk(ast.parse(path.read_text()))))
            assert {name.split(".")[1] for name in names if name.startswith("dpb.")} <= set(
                LAYERS[: number + 1]
            ), path
            assert IN_DBT in path.parents or not any(name.split(".")[0] == "dbt" for name in names), path


def runtime_parts_imported_by(path):
    folder = path.relative_to(PROJECT / "dpb/runtime").parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level > len(folder):
            yield from [node.module.split(".")[0]] if node.module else (alias.name for alias in node.names)


def test_each_part_of_the_runtime_imports_only_those_before_it():
    runtime = PROJECT / "dpb/runtime"
    for path in runtime.rglob("*.py"):
        part = path.relative_to(runtime).parts[0].removesuffix(".py")
        allowed = RUNTIME_LAYERS[: RUNTIME_LAYERS.index(part) + 1]
        assert set(runtime_parts_imported_by(path)) <= set(allowed), path
    assert "dbt" in runtime_parts_imported_by(runtime / "steps/build_dbt.py")


def test_only_dbt_imports_the_plugin_that_imports_dbt():
    for path in (PROJECT / "dpb").rglob("*.py"):
        if IN_DBT not in path.parents and path.name != "dbt_dpb.py":
            assert not re.search(r"import.*\bin_dbt\b|\bin_dbt\b.*import", path.read_text()), path


def test_the_runtime_needs_only_itself_the_standard_library_and_its_orchestrator():
    paths = list((PROJECT / "dpb/runtime").rglob("*.py"))
    assert len(paths) > 50
    for path in paths:
        tree = ast.parse(path.read_text())
        allowed = set(sys.stdlib_module_names)
        if path.stem.startswith("airflow") or path.parent.name == "operators":
            allowed.add("airflow")
        if IN_DBT in path.parents:
            allowed |= {"click", "dbt", "dbt_common", "jinja2"}
        allowed |= {engine for engine in ("dagster", "prefect") if path.stem.startswith(engine)}
        assert {name.split(".")[0] for name in imports(tree.body)} <= allowed, path
        assert not any(name.split(".")[0] == "dpb" for name in imports(ast.walk(tree))), path


def test_only_a_warehouses_own_code_knows_it_by_name():
    allowed = (
        "dpb/runtime/warehouses/",
        "dpb/tracing/dialects.py",
        "dpb/spec/settings.py",
        "macros/sql/duckdb/",
        "macros/sql/postgres/",
        "macros/sql/trino/",
        "macros/sql/snowflake/",
        "macros/sql/bigquery/",
    )
    paths = [
        *(PROJECT / "dpb").rglob("*.py"),
        *(PROJECT / "macros").rglob("*.sql"),
        *(PROJECT / "templates").rglob("*.jinja"),
    ]
    naming = {
        str(path.relative_to(PROJECT))
        for path in paths
        if re.search(r"""["'](duckdb|postgres|trino|snowflake|bigquery)["']""", path.read_text())
    }
    assert "dpb/tracing/dialects.py" in naming
    assert [name for name in sorted(naming) if not name.startswith(allowed)] == []

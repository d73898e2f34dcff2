"""What `_dpb/` holds, and how generated files are marked for code review."""

import re

PRODUCT = "dataproducts/p/dataproduct.yaml"
PARTS = {
    "airflow": "def perform_on_airflow",
    "dagster": "def product_definitions",
    "prefect": "def product_flow",
    "local": "def run_script",
    "duckdb": "class DuckDB(",
    "postgres": "class Postgres(",
    "trino": "class Trino(",
    "snowflake": "class Snowflake(",
    "bigquery": "class BigQuery(",
    "stepwise": "class StepwiseWarehouse(",
    "docker client": "def build_in_docker",
    "docker operator": "class DockerStepOperator(",
    "kubernetes client": "def build_in_kubernetes",
    "kubernetes operator": "class KubernetesStepOperator(",
    "dbt": "def build_dbt(",
    "python": "class DuckDBLoad(",
    "cache": "class PythonCache",
}


def shipped(repo, folder="generated"):
    text = "".join(path.read_text() for path in (repo.root / folder / "_dpb").rglob("*.py"))
    return {part for part, definition in PARTS.items() if definition in text}


def test_the_runtime_follows_what_the_repo_uses_and_runs_by_itself(repo):
    settings = "warehouse: duckdb\norchestrator: local\n"
    product = "dbt: {select: m}\noutputs: {p_v1: {tables: [m]}}"
    repo.with_dbt({"models/m.sql": "select 1 as n", PRODUCT: product}, settings).dpb("generate")
    assert shipped(repo) == {"local", "duckdb", "dbt"}
    assert "no proofs" not in repo.script("p").text
    assert repo.rows("from p_v1.m") == [(1,)]
    before = repo.files()

    repo.write({"datapatchbay.yaml": settings + "cache: true"})
    repo.write({"dataproducts/p/build.py": "def t(): return [{'n': 2}]"})
    repo.write({"dataproducts/p/tables/t.yaml": "build: {entrypoint: 'build.py:t', needs: [m]}"})
    repo.dpb("generate")
    assert shipped(repo) == {"local", "duckdb", "dbt", "python", "cache"}
    repo.script("p")
    assert "t is kept" in repo.script("p").text
    assert repo.rows("from p_private.t") == [(2,)]

    (repo.root / "dataproducts/p/tables/t.yaml").unlink()
    repo.write({"datapatchbay.yaml": settings})
    assert "generated/_dpb/" in repo.dpb("generate", "--check", code=1).out
    repo.dpb("generate")
    assert {name for name in repo.files() if "_dpb/" in name} == {name for name in before if "_dpb/" in name}


def test_each_folder_gets_its_own_warehouse_orchestrator_and_runtimes(repo):
    repo.without_dbt({PRODUCT: "", "datapatchbay.yaml": "warehouse: trino"})
    repo.write({"dataproducts/p/build.py": "def t(): pass"})
    build = "build: {entrypoint: 'build.py:t', runtime: docker, image: python}"
    repo.write({"dataproducts/p/tables/t.yaml": build}).dpb("generate")
    repo.dpb("generate", "--orchestrator", "dagster", "--output", repo.root / "assets")
    assert shipped(repo) == {"airflow", "trino", "stepwise", "docker operator"}
    assert shipped(repo, "assets") == {"dagster", "trino", "stepwise", "docker client"}
    assert [path.parent.name for path in repo.root.glob("generated/_dpb/sql/*/masks.sql")] == ["trino"]

    repo.write({"datapatchbay.yaml": "warehouse: other\norchestrator: prefect"}).dpb("generate")
    assert shipped(repo) == {"prefect", "docker client"}


def test_git_marks_generated_files_and_none_of_the_users(repo):
    def marked():
        names = [name for name, content in repo.files().items() if content and not name.startswith(".git/")]
        answers = repo.call("git", "check-attr", "linguist-generated", "--", *names).out
        return set(re.findall(r"(.*): linguist-generated: true", answers))

    repo.with_dbt({"models/m.sql": "select 1 as n", PRODUCT: "dbt: {select: m}"}).call("git", "init", "-q")
    own = set(repo.files())
    repo.dpb("generate")
    assert {"generated/p.py", "generated/_dpb/loader.py", "macros/dpb/macros.sql"} <= marked()
    assert not marked() & own

    repo.write({"generated/mine.py": "# mine", "macros/dpb/.gitattributes": "* -diff"}).dpb("generate")
    assert {name.rpartition("_dpb/")[0] for name in marked()} == {"generated/"}
    assert repo.read("macros/dpb/.gitattributes") == "* -diff"

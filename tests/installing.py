"""dpb installed as users install it, outside the checkout. It downloads packages: `make test-install`."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support.airflow_cluster import airflow_cluster
from tests.support.repo import PROJECT, Repo

pytestmark = pytest.mark.plain_dbt

COMMIT = "git add -A && git -c user.name=Tess -c user.email=tess@example.com commit -qm work"
BARE = {"PATH": "/usr/bin:/bin", "PYTHONPATH": ""}

# Each with the libraries of its day, where later ones break it.
OLDEST_DBT = ["dbt-core==1.7.0", "dbt-postgres==1.7.0", "dbt-duckdb==1.7.*", "duckdb==1.2.*", "protobuf<5"]
OLDEST_AIRFLOW = ["apache-airflow[postgres]==3.0.0", "fastapi<0.117", "cadwyn<6", "pyjwt<2.11", "svcs<26"]


def environment(folder, *requirements):
    """Returns its folder of programs."""
    venv.create(folder, with_pip=True)
    subprocess.run(
        [folder / "bin/pip", "install", "--quiet", *requirements], check=True, env=os.environ | BARE
    )
    return folder / "bin"


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A git repository of the checkout as it is now, committed or not."""
    repo = Repo(tmp_path_factory.mktemp("origin") / "dpb")
    listed = repo.call("git", "-C", PROJECT, "ls-files", "--cached", "--others", "--exclude-standard").out
    repo.write({name: (PROJECT / name).read_bytes() for name in listed.splitlines()})
    repo.call("sh", "-c", f"git init -q && {COMMIT} && git tag tested")
    return repo


@pytest.fixture
def shop(repo):
    repo.database = repo.root / "shop.duckdb"
    return repo


def check_published(shop):
    assert shop.rows("select count(*), count(email) from customers_v1.customers") == [(6, 0)]
    assert shop.rows("select * from marketing_v1.mailing_list")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_runs_with_only_the_duckdb_extra_and_nothing_on_path(shop, origin, source, tmp_path):
    url = f"git+file://localhost{origin.root}"  # older pips want a host
    if source == "wheel":
        origin.call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path)
        url = next(tmp_path.glob("*.whl")).as_uri()
    programs = environment(tmp_path / "env", f"dpb[duckdb] @ {url}")
    for command in ("init", "run", "generate"):
        shop.call(programs / "dpb", command, **BARE)
    check_published(shop)


def test_dbt_deps_brings_the_package_by_git_url(repo, origin):
    repo.with_dbt(
        {
            "packages.yml": json.dumps({"packages": [{"git": origin.root.as_uri(), "revision": "tested"}]}),
            "models/people.sql": "select 1 as id, 'a@example.com' as email",
            "models/masked.sql": "{{ dpb.access_view(ref('people'), pii=['email']) }}",
        },
        settings=None,
    )
    repo.call("dbt", "deps")
    repo.call("dbt", "build")
    assert repo.rows("from masked") == [(1, None)]
    repo.dpb("init")
    repo.dpb("run")
    assert repo.rows("from shop_v1.masked") == [(1, None)]


def test_the_pre_commit_hook_stops_a_commit_until_files_are_generated(shop, origin, tmp_path):
    programs = environment(tmp_path / "env", "pre-commit")
    hooks = {"repo": str(origin.root), "rev": "tested", "hooks": [{"id": "dpb-generate-check"}]}
    shop.env |= {"PRE_COMMIT_HOME": str(tmp_path / "hooks"), "PYTHONPATH": ""}
    shop.dpb("init")
    shop.write({".pre-commit-config.yaml": json.dumps({"repos": [hooks]})}).call("git", "init", "-q")
    shop.call(programs / "pre-commit", "install")
    assert "out of date: generated/orders.py" in shop.call("sh", "-c", COMMIT, code=1).text
    shop.dpb("generate")
    shop.call("sh", "-c", COMMIT)
    shutil.rmtree(shop.root / "dataproducts/marketing/tables")
    assert "Failed" in shop.call("sh", "-c", COMMIT, code=1).text

    # The other hook writes the files, and the second try commits them.
    shop.call("git", "checkout", "HEAD", "--", ".")
    shop.edit(".pre-commit-config.yaml", "dpb-generate-check", "dpb-generate")
    shop.edit("dataproducts/orders/dataproduct.yaml", "outputs:", "retries: 7\noutputs:")
    assert "wrote generated/orders.py" in shop.call("sh", "-c", COMMIT, code=1).text
    shop.call("sh", "-c", COMMIT)
    shop.dpb("generate", "--check")


@pytest.fixture(scope="module")
def oldest_dbt(tmp_path_factory):
    return environment(tmp_path_factory.mktemp("dbt"), *OLDEST_DBT) / "dbt"


@pytest.fixture
def oldest_airflow(tmp_path):
    return environment(tmp_path / "env", *OLDEST_AIRFLOW)


def test_the_example_runs_on_the_oldest_dbt(shop, oldest_dbt):
    shop.dpb("init")
    shop.write({"datapatchbay.yaml": f"warehouse: duckdb\ndbt: {{executable: {oldest_dbt}}}"})
    assert "Running with dbt=1.7.0" in shop.dpb("run").err
    check_published(shop)
    interval = ["--event-time-start", "2025-01-01", "--event-time-end", "2025-01-02"]
    assert "needs dbt 1.9" in shop.dpb("run", "customers", *interval, code=1).err


def test_a_worker_with_the_oldest_duckdb_publishes_twice(shop, oldest_dbt):
    shop.dpb("init")
    shop.write({"datapatchbay.yaml": f"warehouse: duckdb\ndbt: {{executable: {oldest_dbt}}}"})
    shop.dpb("generate", "--orchestrator", "local")
    script = [oldest_dbt.with_name("python"), "generated/marketing.py", "--upstream"]
    for _ in range(2):
        shop.call(*script, DPB_CONNECTION_WAREHOUSE=shop.url, PYTHONPATH="")
    check_published(shop)


def test_a_plain_build_by_the_oldest_dbt_is_published(shop, oldest_dbt):
    shop.dpb("init")
    shop.write({"datapatchbay.yaml": f"warehouse: duckdb\ndbt: {{executable: {oldest_dbt}}}"})
    shop.dpb("run")
    shop.call(oldest_dbt, "build")
    assert shop.dpb("publish").out == "customers: published\norders: published\nmarketing: published\n"
    check_published(shop)


def test_the_oldest_airflow_runs_the_example_and_says_what_needs_a_newer_one(
    postgres, oldest_airflow, oldest_dbt, tmp_path, monkeypatch
):
    postgres.dpb("init")
    profiles = {"shop": {"target": "dev", "outputs": {"dev": postgres.output}}}
    settings = f"warehouse: postgres\ndbt: {{executable: {oldest_dbt}}}"
    postgres.write({"profiles.yml": json.dumps(profiles), "datapatchbay.yaml": settings}).dpb("generate")

    monkeypatch.setenv("PATH", f"{oldest_airflow}:{BARE['PATH']}")
    metadata = f"postgresql+psycopg2://admin:admin@127.0.0.1:{postgres.port}/{postgres.name}_airflow"
    with airflow_cluster(postgres, tmp_path / "cluster", database__sql_alchemy_conn=metadata) as cluster:
        for producer in ("customers", "orders"):
            assert (run := cluster.run(producer)).state == "success", cluster.log(run)
        run = cluster.ended_runs("marketing", 1)[0]
        assert (run.run_type, run.state) == ("asset_triggered", "success"), cluster.log(run)
    check_published(postgres)

    inputs = "inputs: [{source: clock, schedule: '@daily'}, {port: orders_v1}]"
    postgres.write({"dataproducts/both/dataproduct.yaml": inputs}).dpb("generate")
    process = postgres.start(oldest_airflow / "python", "generated/both.py", AIRFLOW_HOME=str(tmp_path))
    assert "needs Airflow 3.4, and this is 3.0.0" in process.communicate()[1]

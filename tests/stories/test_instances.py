"""Named copies of the pipeline, everyone's own, and pruning them."""

import json
import re
import signal
import sys
import time

import pytest

from dpb.spec.instances import plain_user_name
from tests.support.repo import Repo

ROOT, PRODUCT = "datapatchbay.yaml", "dataproducts/p/dataproduct.yaml"
INSTANCES = """
    instances:
      prod: {dbt: {target: prod}}
      mini: {prefix: mini_, inputs_from: prod, dbt: {target: mini}, attrs: {rows: 100}}
"""
SHOP = {
    "models/people.sql": "select 1 as id, 'a@example.com' as email",
    "models/reach.sql": """
        select people.id, people.email, scores.email as scored_email
        from {{ ref('people') }} as people join {{ source('crm_v1', 'scores') }} as scores using (id)
    """,
    "dataproducts/crm/tables/people.yaml": "columns: [{name: email, pii: true}]",
    "dataproducts/crm/dataproduct.yaml": """
        dbt: {select: people}
        outputs: {crm_v1: {tables: [people, scores], readers: [other_etl, analyst], pii_products: marketing}}
    """,
    "dataproducts/marketing/dataproduct.yaml": "dbt: {select: reach}\noutputs: {marketing_v1: {tables: [reach, seen]}}",
    "dataproducts/marketing/tables/seen.yaml": "build: {entrypoint: build.py:seen}",
    "dataproducts/marketing/build.py": """
        def seen(context):
            return [{"instance": context.instance, "attrs": str(context.attrs), "input": context.inputs["crm_v1.scores"]}]
    """,
}
CATALOG = """
    select nspname, relname, pg_class.xmin::text, relacl::text, nspacl::text from pg_namespace
    left join pg_class on relnamespace = pg_namespace.oid where nspname !~ '^(pg_|information_schema|public)'
"""


def shop(repo):
    repo.with_dbt(SHOP, f"warehouse: {repo.warehouse}\n" + INSTANCES.replace("\n    ", "\n"))
    repo.python_table(
        "crm", "scores", "select 1 as id, 'b@example.com' as email", "columns: [id, {name: email, pii: true}]"
    )
    own = {"schema": "{{ env_var('DPB_PREFIX', '') }}dbt"}
    if repo.warehouse == "postgres":
        own |= dict.fromkeys(("user", "password"), "{{ env_var('ROLE', 'etl') }}")
    outputs = {"prod": repo.output, "mini": repo.output | own}
    return repo.write({"profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": outputs}})})


@pytest.mark.long
def test_production_and_two_users_run_at_once_and_each_touches_only_its_own(postgres):
    shop(postgres).dpb("run", "--instance", "prod")
    before = set(postgres.rows(CATALOG))
    mine = (sys.executable, "-m", "dpb", "run", "marketing", "--instance", "mini", "--per-user")
    runs = [
        postgres.start(*mine, LOGNAME=user, ROLE=role)
        for user, role in (("jane", "other_etl"), ("José.K", "analyst"))
    ]
    runs.append(postgres.start(sys.executable, "-m", "dpb", "run", "marketing", "--instance", "prod"))
    logs = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 3, logs

    jose = f"mini_{plain_user_name('José.K')}_"
    changed = {row[0] for row in before ^ set(postgres.rows(CATALOG))}
    own = {
        prefix + name
        for prefix in ("mini_jane_", jose)
        for name in ("dbt", "marketing_dpb", "marketing_private", "marketing_v1")
    }
    assert own <= changed <= own | {"analytics", "marketing_dpb", "marketing_private", "marketing_v1"}
    owners = "select distinct left(nspname, 9), relowner::regrole::text from pg_class join pg_namespace on pg_namespace.oid = relnamespace"
    assert set(postgres.rows(f"{owners} where nspname ~ '^(mini|marketing_d|analytics)'")) == {
        ("mini_jane", "other_etl"), ("mini_jose", "analyst"), ("marketing", "etl"), ("analytics", "etl")
    }  # fmt: skip
    assert postgres.rows("select * from analytics.reach") == [(1, "a@example.com", "b@example.com")]
    assert postgres.rows("select * from mini_jane_dbt.reach", "other_etl") == [(1, None, None)]
    assert postgres.rows("select * from mini_jane_marketing_v1.seen", "other_etl") == [
        ("mini", "{'rows': 100}", '"crm_v1"."scores"')
    ]

    postgres.dpb("prune", *mine[-3:], "--all", "--yes", LOGNAME="jane", ROLE="other_etl")
    assert {row[0] for row in postgres.rows(CATALOG) if "jane" in row[0]} == {"mini_jane_dbt"}


def test_an_instance_prefers_its_own_ports_and_builds_no_table_of_anothers(repo):
    shop(repo).dpb("run", "crm", "--instance", "prod")
    refused = repo.dpb("run", "crm", "--per-user", code=1, LOGNAME="jane").err
    assert "dbt would overwrite main.people, which crm builds" in refused
    repo.write({"models/people.sql": "select 1 as id, 'mine' as email"}).dpb("run", "--instance", "mini")
    assert repo.rows("from mini_dbt.reach") == [(1, "mine", "b@example.com")]
    assert repo.rows("select email from main.people") == [("a@example.com",)]


@pytest.fixture
def small(repo):
    repo.without_dbt({PRODUCT: "outputs: {p_v1: {tables: t}}\ninstances:\n  mini: {retries: 4}"})
    repo.write(
        {
            ROOT: "warehouse: duckdb\nretries: 1\ntimeout: 1h\ninstances:\n  prod:\n  mini: {prefix: mini_, retries: 2, timeout: 2h}"
        }
    )
    return repo.python_table("p", "t", "select 1 as id")


def test_settings_cascade_through_instances_and_show_their_lines(small):
    def origins(*arguments):
        found = small.dpb("config", "--json", *arguments).json
        return [(found[key]["value"], found[key]["from"]) for key in ("retries", "timeout")]

    assert origins("p") == [(1, f"{ROOT}:2"), ("1h", f"{ROOT}:3")]
    assert origins("--instance", "mini") == [(2, f"{ROOT}:6"), ("2h", f"{ROOT}:6")]
    small.edit(PRODUCT, "instances:", "retries: 3\ntimeout: 3h\ninstances:")
    assert origins("p", "--instance", "mini") == [(4, f"{PRODUCT}:5"), ("3h", f"{PRODUCT}:3")]


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (ROOT, "  mini:", "  minis:", "there is no instance mini; did you mean minis?"),
        (PRODUCT, "mini:", "mimi:", f"{PRODUCT}:3: there is no instance mimi; did you mean mini?"),
        (ROOT, "retries: 2", "inputs_from: prd", f"{ROOT}:6: there is no instance prd; did you mean prod?"),
        (ROOT, "mini_,", f"{'x' * 55}, warehouse: postgres,", "p_private has 64 bytes"),
        (ROOT, "mini_,", "a.b,", f"{ROOT}:6: prefix: expected letters"),
        (ROOT, "retries: 2", "per_user_template: shared", "with {username}"),
        (
            "dataproducts/p/build.py",
            "context, sql",
            "sql",
            "select takes no context, so with the prefix mini_",
        ),
    ],
)
def test_mistakes(small, file, old, new, said):
    small.edit(file, old, new)
    assert said in small.dpb("validate", "--instance", "mini", code=1).err


def test_two_instances_on_one_dbt_target_are_an_error(mall):
    mall.write({ROOT: "warehouse: duckdb\ninstances:\n  prod: {dbt: {target: dev}}\n  mini: {prefix: mini_}"})
    assert f"{ROOT}:4: mini would build the same dbt tables as prod" in mall.errors()


def test_the_dbt_files_are_the_same_for_every_instance_and_follow_its_severity(repo):
    settings = "warehouse: duckdb\ninstances: {lax: {prefix: lax_, severity: warning}}"
    repo.with_dbt({"models/m.sql": "select null::int as id", PRODUCT: "dbt: {select: m}"}, settings)
    repo.edit("profiles.yml", '"threads"', '"schema": "{{ env_var(\'DPB_PREFIX\', \'\') }}main", "threads"')
    repo.write({"dataproducts/p/tables/m.yaml": "columns: [{name: id, rules: [not_null]}]"})
    repo.dpb("generate", "--orchestrator", "local")
    written = repo.dpb("generate", "--orchestrator", "local", "--instance", "lax").out
    assert written.count("wrote") == written.count("wrote generated/lax/") > 0
    repo.script("lax/p")
    assert "broken by 1 row" in repo.script("p", code=1).err


def test_an_instances_dag_and_assets_have_its_prefix_and_its_folder(small, airflow):
    small.dpb("generate")
    assert (
        'has the DAG id "p", which prod would have too'
        in small.dpb("generate", "--instance", "prod", code=1).err
    )
    assert small.dpb("generate", "--instance", "mini").out.startswith("wrote generated/mini/p.py")
    (run,), _ = airflow.run(small, "mini_p")
    assert run["assets"] == ["mini_p_v1"]
    assert small.views("mini_p_v1") == ["t"]
    assert small.views("p_v1") == []
    small.write({ROOT: "warehouse: duckdb", PRODUCT: "outputs: {p_v1: {tables: t}}"})
    assert "removed generated/mini/p.py" in small.dpb("generate").out


def test_user_names_give_valid_schema_names_that_are_no_one_elses():
    users = [
        "jane",
        "jane_doe",
        "jane.doe",
        "Jane.Doe",
        "JANE",
        "josé",
        "jose",
        "李",
        "王",
        "a" * 90 + ".x",
        "_",
    ]
    users += [plain_user_name("jane.doe")]
    names = [plain_user_name(user) for user in users]
    assert names[:2] == ["jane", "jane_doe"]
    assert len(set(names)) == len(users)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_]{0,24}", name) for name in names)


SLEEPER = """
    import os, pathlib, time
    def load(context):
        pathlib.Path(os.environ["TMPDIR"], "started").touch()
        time.sleep(float(os.environ.get("NAP", 0)))
        return [{"id": 1}]
"""


def test_two_runs_take_turns_and_a_killed_one_leaves_no_lock(either):
    either.without_dbt(
        {
            PRODUCT: "",
            "dataproducts/p/build.py": SLEEPER,
            "dataproducts/p/tables/t.yaml": "build: {entrypoint: build.py:load}",
        }
    )
    first = either.start(sys.executable, "-m", "dpb", "run", NAP="600")
    while not (either.root.parent / "tmp/started").exists():
        assert first.poll() is None
        time.sleep(0.05)
    second = either.start(sys.executable, "-m", "dpb", "run")
    assert any("waiting for another run" in line for line in second.stderr)
    first.send_signal(signal.SIGKILL)
    first.communicate()
    assert "p: passed" in second.communicate(timeout=60)[0]


@pytest.mark.parametrize("fail_fast", [True, False])
def test_fail_fast_stops_at_the_first_failure(repo, fail_fast):
    repo.without_dbt(
        {
            PRODUCT: "",
            "dataproducts/q/dataproduct.yaml": "",
            ROOT: f"warehouse: duckdb\nfail_fast: {str(fail_fast).lower()}",
        }
    )
    repo.python_table("p", "a", "select nope").python_table("p", "b", "select 1").python_table(
        "q", "c", "select 1"
    )
    repo.dpb("run", code=1)
    assert repo.views("p_private") + repo.views("q_private") == ([] if fail_fast else ["b", "c"])


def test_prune_lists_first_drops_only_its_own_and_never_cascades(either):
    root = f"warehouse: {either.warehouse}\n"
    either.without_dbt(
        {
            PRODUCT: "outputs: {p_v1: {tables: t}, p_v2: {tables: t}}",
            ROOT: root + "instances: {old: {prefix: old_}}",
        }
    )
    either.write({"dataproducts/q/dataproduct.yaml": "outputs: {q_v1: {tables: t}}"})
    either.python_table("p", "t", "select 1 as id").python_table("q", "t", "select 2 as id").dpb("run")
    either.dpb("run", "p", "--instance", "old")
    assert "nothing to prune" in either.dpb("prune").err
    either.rows(
        "create table q_private.notes as select 1 as id; create schema bi; create view bi.board as select * from q_v1.t"
    )
    either.write({ROOT: root, PRODUCT: "outputs: {p_v2: {tables: t}}"}).call("rm", "-r", "dataproducts/q")

    def schemas():
        return {
            name
            for (name,) in either.rows("select schema_name from information_schema.schemata")
            if re.match("p_|q_|old_", name)
        }

    before, listed = schemas(), either.dpb("prune", "--json").json
    assert {one["product"]: one["reason"] for one in listed} == {
        "p": "it no longer has p_v1", "q": "the product is gone", "old_p": "the instance old is gone"
    }  # fmt: skip
    assert schemas() == before
    assert "bi.board" in either.dpb("prune", "--yes", code=1).err
    assert either.rows("select * from bi.board") == [(2,)]

    either.rows("drop view bi.board")
    either.dpb("prune", "--yes")
    assert schemas() == {"p_v2", "p_dpb", "p_private", "q_private"}
    assert either.views("q_private") == ["notes"]
    assert either.rows("select * from p_v2.t") == [(1,)]
    either.dpb("run")


def test_neither_another_instance_nor_another_repo_touches_a_product(small):
    small.edit(ROOT, "  prod:", "  prod:\n  test: {retries: 0}")
    small.dpb("run", "--instance", "prod")
    assert "the instance prod builds it here" in small.dpb("run", "--instance", "test", code=1).err
    other = Repo(small.root.with_name("other")).without_dbt({})
    assert "nothing to prune" in other.dpb("prune", "--yes").err

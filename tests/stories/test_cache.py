"""`cache: true`: what is skipped, and all that ends it."""

import random
import re
import shutil

import pytest

from tests.support.repo import Repo

PRODUCT, TABLE = "dataproducts/p/dataproduct.yaml", "dataproducts/p/tables/t.yaml"


def built(repo, *flags, code=0, **env):
    """The tables that a run builds, with "news" if it would start the products downstream."""
    result = repo.dpb("run", *flags, code=code, **env)
    names = {name.split(".")[-1] for name in re.findall(r"\| built (\S+)$", result.err, re.MULTILINE)}
    names |= set(re.findall(r"\| success .* (?:model|seed)\.shop\.(\w+)$", result.err, re.MULTILINE))
    names |= {"dbt"} if "Running with dbt" in result.err else set()
    quiet = result.err.count("nothing has changed, so no product")
    return names | ({"news"} if result.out.count("passed") > quiet else set())


def python_product(repo):
    return repo.without_dbt(
        {
            "datapatchbay.yaml": f"warehouse: {repo.warehouse}\ncache: true",
            PRODUCT: "outputs: {p_v1: {tables: t}}",
            TABLE: "build: {entrypoint: build.py:load, fingerprint: build.py:version, params: {n: 1}}",
            "dataproducts/p/helper.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/..')\nfrom common import ZERO\nSTEP = ZERO + 1",
            "dataproducts/common.py": "ZERO = 0",
            "dataproducts/p/build.py": """
                import pathlib, helper
                FEED = pathlib.Path(__file__).parents[2] / "feed"
                def load(context, n):
                    return [{"n": n + helper.STEP + int(FEED.read_text())}]
                def version():
                    return FEED.read_text()
            """,
            "feed": "0",
            "dataproducts/q/dataproduct.yaml": "inputs: [{port: p_v1}]\noutputs: {q_v1: {tables: u}}",
        }
    ).python_table("q", "u", "select * from {p_v1__t}")


def test_whatever_can_change_a_python_table_ends_its_cache(either):
    everything = {"t", "u", "news"}
    assert built(python_product(either)) == everything
    assert built(either) == set()
    for change in (
        lambda: either.edit("dataproducts/p/helper.py", "1", "2"),
        lambda: either.edit("dataproducts/common.py", "0", "0 * 0"),
        lambda: either.edit(TABLE, "n: 1", "n: 5"),
        lambda: either.write({"feed": "10"}),
        lambda: either.write({TABLE: either.read(TABLE) + "\ncolumns: [{name: n, rules: [not_null]}]"}),
        lambda: either.rows("delete from p_private.t"),
        lambda: either.rows("drop table p_private.t"),
    ):
        change()
        assert built(either) == everything
    assert built(either) == set()
    assert either.rows("select * from q_v1.u") == [(17,)]

    either.edit(PRODUCT, "tables: t", "tables: [t, {name: t, as: again}]")
    assert built(either, "p") == {"news"}
    assert either.rows("select * from p_v1.again") == [(17,)]


def test_a_run_that_changed_nothing_applies_access_and_copies_nothing(postgres):
    built(python_product(postgres), "p")
    rows = postgres.rows("select xmin::text from p_dpb._copy_t")
    postgres.edit(PRODUCT, "tables: t", "tables: t, readers: analyst")
    assert built(postgres, "p") == set()
    assert postgres.seen_by("analyst", "p_v1.t") == [(2,)]
    assert postgres.rows("select xmin::text from p_dpb._copy_t") == rows


def test_the_five_modes(repo):
    def under(mode, code=0):
        return built(repo, "p", "--cache-mode", mode, code=code) - {"news"}

    built(python_product(repo))
    assert under("assert_no_fresh_input") == set()
    assert under("force_fresh_input") == {"t"}
    assert built(repo, "q", "--cache-mode", "force_fresh_input") == {"u", "news"}
    assert built(repo, "q", "--cache-mode", "force_fresh_input") == set()
    assert built(repo, "q", "--cache-mode", "force_caches_invalid") == {"u", "news"}
    repo.write({"feed": "1"})
    assert under("ignore_fresh_input") == under("assert_no_fresh_input", code=1) == set()
    assert under("normal") == {"t"}
    repo.edit(TABLE, "fingerprint: build.py:version, ", "")
    assert under("normal") == under("normal") == {"t"}
    assert under("ignore_fresh_input") == set()


def test_a_cached_run_wakes_no_one_on_airflow_or_dagster(repo, airflow):
    python_product(repo).dpb("generate")
    runs, _ = airflow.run(repo, "p", "p", {"dag": "p", "conf": {"cache_mode": "force_caches_invalid"}})
    assert [(run["state"], run["assets"]) for run in runs] == [
        ("success", ["p_v1"]),
        ("success", []),
        ("success", ["p_v1"]),
    ]
    repo.dpb("generate", "--orchestrator", "dagster")
    answer, _ = repo.dagster("answer = [run('p'), run('p', tags={'dpb/cache_mode': 'force_fresh_input'})]")
    assert [(run["passed"], "p_v1" in run["assets"]) for run in answer] == [(True, False), (True, True)]


DBT = {
    "seeds/base.csv": "n\n1\n",
    "macros/step.sql": "{% macro step() %}1{% endmacro %}",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select n + 1 as n from {{ ref('base') }}",
    "models/a.sql": "select n + {{ step() }} as n from {{ ref('inlined') }}",
    "models/b.sql": "{{ config(materialized='view') }} select n + 1 + {{ var('extra') }} as n from {{ ref('a') }}",
    "models/c.sql": "select n + 1 + {{ env_var('EXTRA', 0) }} as n from {{ source('p', 't') }}",
    "models/d.sql": "select b.n * 1000 + c.n + 1 as n from {{ ref('b') }} as b, {{ ref('c') }} as c",
    "models/schema.yml": "models: [{name: a, columns: [{name: n, data_tests: [not_null]}]}]",
    PRODUCT: "dbt: {select: [+b, c], vars: {extra: 1}}\noutputs: {p_v1: {tables: [b, c]}}",
    TABLE: "build: {entrypoint: build.py:load, fingerprint: build.py:load, params: {n: 1}}",
    "dataproducts/p/build.py": "def load(context, n):\n    return [{'n': n}]",
    "dataproducts/q/dataproduct.yaml": "dbt: {select: d}\noutputs: {q_v1: {tables: d}}",
}


def dbt_products(repo):
    return repo.with_dbt(DBT, f"warehouse: {repo.warehouse}\ncache: true\ndbt: {{vars: {{extra: 1}}}}")


@pytest.mark.long
def test_dbt_builds_only_what_changed_and_does_not_start_for_nothing(postgres):
    repo, ran = dbt_products(postgres), {"dbt", "news"}
    repo.write({"dbt_project.yml": repo.read("dbt_project.yml") + "test-paths:\n  - tests\n  - checks\n"})
    repo.write({"macros/any.sql": "{% macro any(name) %}{{ env_var(name) }}{% endmacro %}"})
    assert built(repo, "p") == {"t", "base", "a", "b", "c"} | ran
    assert built(repo, "p") == set()
    repo.edit("models/schema.yml", "not_null", "unique")
    assert built(repo, "p") == {"a", "b"} | ran
    repo.edit("models/b.sql", "n + 1", "n + 2")
    assert (edited := repo.dpb("run", "p").err).count("Running with dbt") == 1
    assert re.findall(r"\| success .* model.shop.(\w+)", edited) == ["b"]
    repo.edit("models/d.sql", "1000", "100")
    assert built(repo, "p") == set()
    assert built(repo, "p", AIRFLOW_CTX_TRY_NUMBER="2") == set()
    repo.write({"checks/never.sql": "select * from {{ ref('a') }}"})
    assert built(repo, "p", code=1) == {"a", "dbt"}
    repo.edit("checks/never.sql", "}}", "}} where false")
    repo.rows("drop view if exists analytics.b")
    repo.write({"models/c.sql": "select 1 as n, count(*) from pg_class, {{ source('p', 't') }}"})
    assert built(repo, "p") == {"a", "b", "c"} | ran
    assert built(repo, "p") == {"c"} | ran
    assert built(repo, "p", "--cache-mode", "ignore_fresh_input") == set()


@pytest.mark.long
@pytest.mark.parametrize("seed", [1])
def test_after_random_edits_the_ports_equal_those_of_a_run_from_nothing(repo, tmp_path, seed):
    chance = random.Random(seed)

    def bump(name, pattern):
        text = repo.read(name)
        repo.write(
            {name: re.sub(pattern, lambda found: str(int(found[0]) + chance.randint(1, 9)), text, count=1)}
        )

    edits = [
        *(lambda name=name: bump(f"models/{name}.sql", r"(?<=\+ )\d+") for name in ("inlined", "b", "d")),
        lambda: bump("seeds/base.csv", r"\d+"),
        lambda: bump("macros/step.sql", r"\d+"),
        lambda: bump(PRODUCT, r"(?<=extra: )\d+"),
        lambda: bump(TABLE, r"(?<=n: )\d+"),
        lambda: repo.env.update(EXTRA=str(chance.randint(1, 99))),
    ]
    built(dbt_products(repo))
    for number, edit in enumerate(chance.sample(edits, 4)):
        edit()
        built(repo)
        fresh = Repo(tmp_path / f"fresh{number}/repo")
        shutil.copytree(repo.root, fresh.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
        fresh.edit("profiles.yml", str(repo.database), str(fresh.database))
        built(fresh, **repo.env)
        ports = "from p_v1.b, p_v1.c, q_v1.d"
        assert repo.rows(ports) == fresh.rows(ports)
    assert built(repo) == set()


def test_a_python_table_follows_what_its_code_reads_wherever_that_code_is(repo):
    imports = "import pathlib, sys\nHERE = pathlib.Path(__file__).parent\nsys.path.append(str(HERE / '../../lib'))\n"
    bodies = {
        "pure": "import json; return [{'v': json.dumps(1)}]",
        "variable": "import settings; return [{'v': settings.region()}]",
        "clock": "import stamping; return [{'v': stamping.stamp()}]",
        "far_file": "return [{'v': (HERE / '../../lib/rate.txt').read_text()}]",
        "sql": "return [{'v': context.connect().execute('select current_timestamp::text').fetchone()[0]}]",
    }
    python_product(repo).write(
        {
            "lib/settings.py": "from os import environ as env\ndef region():\n    return env.get('REGION', 'eu')",
            "lib/stamping.py": "from time import time_ns as stamp_of\ndef stamp():\n    return stamp_of()",
            "lib/rate.txt": "1",
        }
    )
    for name, body in bodies.items():
        repo.write(
            {
                f"dataproducts/{name}/dataproduct.yaml": "inputs: [{port: p_v1}]",
                f"dataproducts/{name}/build.py": f"{imports}def load(context):\n    {body}",
                f"dataproducts/{name}/tables/{name}.yaml": "build: {entrypoint: build.py:load}",
            }
        )
    assert built(repo) > bodies.keys()
    assert built(repo, *bodies, UNRELATED="1") - {"news"} == {"clock", "sql"}
    repo.write({"lib/rate.txt": "2"})
    assert built(repo, *bodies, REGION="us") - {"news"} == {"clock", "sql", "variable", "far_file"}


def test_a_mistaken_dpb_watch_is_an_error_at_its_line(repo):
    sources = """
        sources:
          - name: raw
            config:
              meta: {dpb_watch: loaded_at}
            tables:
              - {name: stamped, config: {loaded_at_field: at}}
              - {name: plain}
              - {name: odd, config: {meta: {dpb_watch: always}}}
    """
    files = {"models/t.sql": "select 1 as n", "models/sources.yml": sources, PRODUCT: "dbt: {select: t}"}
    errors = repo.with_dbt(files).dpb("validate", code=1).text
    assert re.search(
        r"models/sources.yml:4:.* raw.plain has dpb_watch: loaded_at, but no loaded_at_field", errors
    )
    assert "raw.odd has dpb_watch: always; write dpb_watch: loaded_at" in errors
    assert "raw.stamped" not in errors

"""`dpb run --jobs`: products at once, where the warehouse allows."""

import re
import sys

# Says whether the other product's build was under way at the same time as its own.
MEET = """
import pathlib, time

def meet(context, me, other, patience):
    folder = pathlib.Path(__file__).parents[3]
    (folder / me).touch()
    deadline = time.monotonic() + patience
    while not (folder / other).exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    met = (folder / other).exists()
    time.sleep(0.2)
    (folder / me).unlink()
    return [{"met": met}]
"""


def meeting(repo, patience):
    """a and b are independent, and c reads both."""
    files = {
        "dataproducts/c/dataproduct.yaml": "inputs: [{port: a_v1}, {port: b_v1}]\noutputs: {c_v1: {tables: t}}"
    }
    for me, other in ("ab", "ba"):
        params = f"{{me: {me}, other: {other}, patience: {patience}}}"
        files |= {
            f"dataproducts/{me}/dataproduct.yaml": f"outputs: {{{me}_v1: {{tables: t}}}}",
            f"dataproducts/{me}/build.py": MEET,
            f"dataproducts/{me}/tables/t.yaml": f"build: {{entrypoint: build.py:meet, params: {params}}}",
        }
    both = "select a.met as a, b.met as b from {a_v1__t} as a, {b_v1__t} as b"
    return repo.without_dbt(files).python_table("c", "t", both)


def test_independent_products_run_at_once_and_their_consumer_after_both(postgres):
    result = meeting(postgres, patience=60).dpb("run", "--jobs", "3")
    assert postgres.rows("select * from c_v1.t") == [(True, True)]
    assert all(re.match(r"[abc](\.\w+)? \| ", line) for line in result.err.splitlines() if "|" in line)
    assert result.out.splitlines()[-1].startswith("c: passed")

    meeting(postgres, patience=0.3).dpb("run", "--jobs", "1")
    assert postgres.rows("select * from c_v1.t") == [(False, False)]


def test_a_failure_skips_its_consumers_and_no_other_product(postgres):
    meeting(postgres, patience=0).edit("dataproducts/a/build.py", "time.sleep(0.2)", "1 / 0")
    verdicts = sorted(postgres.dpb("run", "--jobs", "2", code=1).out.splitlines())
    assert [line.split(" in ")[0] for line in verdicts] == [
        "a: failed",
        "b: passed",
        "c: skipped, since a did not pass",
    ]


def test_products_take_turns_on_one_duckdb_file(repo):
    result = meeting(repo, patience=0.3).dpb("run", "--jobs", "3")
    assert repo.rows("select * from c_v1.t") == [(False, False)]
    assert "waiting" not in result.err
    assert "is not in the range" in repo.dpb("run", "--jobs", "0", code=2).err


def test_dbt_products_that_share_a_new_schema_do_not_race_for_it(postgres):
    files = {f"models/{name}.sql": "select 1 as n" for name in "ab"}
    for name in "ab":
        outputs = f"outputs: {{{name}_v1: {{tables: {name}}}}}"
        files[f"dataproducts/{name}/dataproduct.yaml"] = f"dbt: {{select: {name}}}\n{outputs}"
    files["macros/slowly.sql"] = """
        {% macro postgres__create_schema(relation) %}
            {% call statement() %} create schema {{ relation.schema }}; select pg_sleep(2) {% endcall %}
        {% endmacro %}
    """
    postgres.with_dbt(files).dpb("run", "--jobs", "2")
    assert postgres.rows("select * from a_v1.a, b_v1.b") == [(1, 1)]


def test_products_take_turns_at_hooks_that_grant_on_one_schema(postgres):
    """The grant's transaction stays open for a while, so that any other one meets it."""
    postgres.rows(f"create schema if not exists {postgres.output['schema']}")
    hook = "grant usage on schema {{ this.schema }} to public; select pg_sleep(3)"
    files = {}
    for name in "ab":
        files[f"models/{name}.sql"] = f"{{{{ config(post_hook='{hook}') }}}} select 1 as n"
        outputs = f"outputs: {{{name}_v1: {{tables: {name}}}}}"
        files[f"dataproducts/{name}/dataproduct.yaml"] = f"dbt: {{select: {name}}}\n{outputs}"
    postgres.with_dbt(files).dpb("run", "--jobs", "2")

    postgres.dpb("generate", "--orchestrator", "local")
    scripts = [
        postgres.start(sys.executable, f"generated/{name}.py", DPB_CONNECTION_WAREHOUSE=postgres.url)
        for name in "ab"
    ]
    log = "".join(script.communicate()[1] for script in scripts)
    assert [script.returncode for script in scripts] == [0, 0], log
    assert "waiting for another product's dbt" in log

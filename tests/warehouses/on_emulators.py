"""What Snowflake and BigQuery have beyond the others, on their emulators."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.engines import eventually
from tests.support.repo import PROJECT
from tests.warehouses.everywhere import PRODUCT, clinic, ids, people

pytestmark = pytest.mark.plain_dbt

GOLDEN = Path(__file__).with_name("golden")
STATEMENTS = {"snowflake": (74, 16), "bigquery": (36, 7)}  # of a publish, and for each table: as the docs say


def test_what_an_emulator_cannot_enforce_is_as_the_manual_has_it(emulated, request):
    """Each line of a golden file is a statement or a request. Its header names the pages that they follow."""
    repo = clinic(emulated)
    with repo.statements(only_modelled=True) as modelled:
        repo.dpb("run")
        sent = [text for text, _ in map(json.loads, repo.log.read_text().splitlines())]
        repo.edit(PRODUCT, f"pii_readers: [{repo.role('support')}]", "pii_readers: []")
        repo.dpb("run", "--access-only")
    views = [text for text in sent if re.match(r"create .*?view \S+\.\W?clinic_v1\W", text, re.IGNORECASE)]
    clones = [text for text in sent if " clone " in text]
    of_records = re.compile(r'show grants on .*"(_|CLINIC_V1__)')  # which differ only in a name
    found = {" ".join(text.split()) for text in [*modelled, *views, *clones] if not of_records.match(text)}
    path = GOLDEN / f"{repo.warehouse}.txt"
    if request.config.getoption("--update-golden"):
        comments = re.findall(r"^#.*\n", path.read_text(), re.MULTILINE)
        path.write_text("".join(comments) + "".join(f"{text}\n" for text in sorted(found)))
    assert sorted(found) == re.findall(r"^[^#\n].*", path.read_text(), re.MULTILINE)


def test_a_grant_that_would_reach_the_copies_is_named_and_nothing_is_copied(emulated):
    repo = clinic(emulated)
    repo.dpb("run")
    repo.inherit_access("stranger")
    with repo.statements() as sent:
        log = people(repo, second=3).dpb("run", code=1).err
    assert re.search(r"the grant of .* to stranger\S* would reach the unmasked copies in clinic_dpb", log)
    assert not any("_slot2" in statement.lower() for statement in sent)
    assert ids(repo) == [1, 2]


def test_a_publish_takes_a_few_statements_a_table_and_none_for_a_column_or_a_reader(emulated):
    repo = emulated

    def statements(product, tables, columns, readers):
        names = [f"t{number}" for number in range(tables)]
        select = f"select {', '.join(f'{number} as c{number}' for number in range(columns))}"
        described = ", ".join(f"{{name: c{number}, description: A number.}}" for number in range(columns))
        port = {"tables": names, "readers": [repo.role(role) for role in readers]}
        repo.without_dbt(
            {f"dataproducts/{product}/dataproduct.yaml": json.dumps({"outputs": {f"{product}_v1": port}})}
        )
        for name in names:
            repo.python_table(product, name, select, f"columns: [{described}]")
        repo.dpb("generate", "--orchestrator", "local")
        repo.tasks(product, *(f"build_{name}" for name in names), "apply_access", "apply_access")
        with repo.statements() as sent:
            repo.tasks(product, "apply_access")
        assert repo.seen_by("analyst", f"{product}_v1.t0") == [tuple(range(columns))]
        return len(sent)

    one_table = statements("a", 1, 2, ["analyst"])
    assert statements("b", 1, 30, ["analyst", "support", "campaigns"]) == one_table
    a_table = (statements("c", 4, 2, ["analyst"]) - one_table) / 3
    assert (one_table - a_table, a_table) == STATEMENTS[repo.warehouse]


SOURCES = """
sources: [{name: raw, schema: raw, tables: [{name: events}]}]
models: [{name: totals, columns: [{name: n, data_tests: [not_null]}]}]
"""


def test_the_cache_keeps_a_table_until_its_source_changes(emulated):
    repo = emulated.with_dbt(
        {
            "models/schema.yml": SOURCES,
            "models/totals.sql": "with events as (select * from {{ source('raw', 'events') }}) select count(*) as n from events",
            "models/stamped.sql": "select n, current_date as today from {{ ref('totals') }}",
            "dataproducts/p/dataproduct.yaml": "cache: true\ndbt: {select: [totals, stamped]}\noutputs: {p_v1: {tables: [totals]}}",
        }
    )
    repo.rows("create schema raw")
    repo.rows("create table raw.events as select 1 as id")
    repo.dpb("run")
    log = repo.dpb("run").err
    assert "kept 1 table and 1 test" in log
    assert "stamped is built again: it uses current_date" in log
    repo.rows("insert into raw.events select 2")
    assert "source.shop.raw.events has changed" in repo.dpb("run").err
    assert repo.rows("select n from p_v1.totals") == [(2,)]


def test_init_names_the_warehouse_and_compare_counts_the_changes(emulated):
    repo = emulated.with_dbt(
        {"models/marts/things.sql": "select 1 as id union all select {{ var('n', 2) }}"}, settings=False
    )
    repo.dpb("init")
    assert f"warehouse: {repo.warehouse}" in repo.read("datapatchbay.yaml")
    repo.dpb("run")

    instances = (
        "instances: {prod: {}, dev: {prefix: dev_, dbt: {profile: connection, schema: work, vars: {n: 3}}}}"
    )
    repo.write({"datapatchbay.yaml": f"warehouse: {repo.warehouse}\n{instances}"})
    repo.dpb("run", "--instance", "dev", DPB_CONNECTION_WAREHOUSE=repo.url)
    [found] = repo.dpb("compare", "--instance", "dev", "--to", "prod", "--json").json
    assert (found["added"], found["removed"]) == (1, 1)


def paused_publish(repo):
    """The process of a second publish, which is about to move the pointer."""
    repo.without_dbt({"dataproducts/p/dataproduct.yaml": "outputs: {p_v1: {tables: [t]}}"})
    repo.python_table("p", "t", "select 1 as id").dpb("generate", "--orchestrator", "local")
    repo.tasks("p", "build_t", "apply_access")
    with repo.statements():
        command = (sys.executable, "-P", PROJECT / "tests/support/one_task.py", "p", "r1", "apply_access")
        process = repo.start(*command, DPB_SWITCH_PAUSE="6")
        eventually(lambda: "union all" in repo.log.read_text())
    return process


def test_a_lost_connection_ends_a_publish_with_its_cause(emulated):
    publish = paused_publish(emulated)
    emulated.server.kill()
    try:
        errors = publish.communicate(timeout=240)[1]
    finally:
        publish.kill()
    assert publish.returncode == 1
    assert "the warehouse stopped apply_access" in errors
    assert "Traceback" not in errors


THROUGH_THE_HOOK = """
import logging, runpy, sys
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from dpb.runtime.warehouses.snowflake.warehouse import Snowflake

runpy.run_path(sys.argv[1])
with Snowflake.from_hook(SnowflakeHook("warehouse"), logging.getLogger()).session() as session:
    open("connected", "w").close()
    while True:
        session.execute("select 1")
"""


def test_on_snowflake_a_connection_from_airflow_gives_up_too(snowflake):
    repo = snowflake.without_dbt({})
    no_tls = next(Path(repo.env["AIRFLOW__CORE__PLUGINS_FOLDER"]).glob("*.py"))
    env = {"AIRFLOW_CONN_WAREHOUSE": json.dumps(repo.airflow_connection), "AIRFLOW_HOME": str(repo.root)}
    task = repo.start(sys.executable, "-c", THROUGH_THE_HOOK, no_tls, **env)
    try:
        eventually((repo.root / "connected").exists)
        repo.server.kill()
        assert "Snowflake does not answer" in task.communicate(timeout=180)[1]
    finally:
        task.kill()


def test_a_second_publisher_is_refused(emulated):
    repo = emulated
    first = paused_publish(repo)
    assert "another run is publishing this product" in repo.tasks("p", "apply_access", code=1).err
    first.communicate()
    assert (first.returncode, repo.rows("select number from p_dpb._dpb_generations order by 1")) == (
        0,
        [(1,), (2,)],
    )


def test_on_snowflake_names_of_either_case_are_published_as_they_are(snowflake):
    marks = "models: [{name: Mixed, columns: [{name: EMAIL, config: {meta: {pii: true}}}]}]"
    port = "outputs: {p_v1: {tables: [{name: Mixed, as: mixed}], readers: [ANALYST]}}"
    repo = snowflake.with_dbt(
        {
            "models/Mixed.sql": """select 1 as id, 'a@example.com' as "email", 2 as "Order Total" """,
            "models/schema.yml": marks,
            "dataproducts/p/dataproduct.yaml": f"dbt: {{select: Mixed}}\n{port}",
        }
    )
    repo.dpb("run")
    assert repo.rows('select id, "email", "Order Total" from p_v1.mixed', "analyst") == [(1, None, 2)]
    with repo.statements(only_modelled=True) as sent:
        repo.dpb("run")
    assert [statement for statement in sent if not statement.startswith("show")] == []


def test_on_bigquery_a_long_description_is_cut_and_the_column_is_still_known_as_masked(bigquery):
    repo = bigquery.without_dbt({"dataproducts/p/dataproduct.yaml": "outputs: {p_v1: {tables: [t]}}"})
    columns = f"columns: [{{name: email, pii: true, description: {'x' * 2000}}}]"
    repo.python_table("p", "t", "select 'a@example.com' as email", columns).dpb("run")
    with repo.client() as client:
        [column] = client.get_table("p_v1.t").schema
    assert len(column.description) == 1024
    assert column.description.endswith("x\nPII, masked by dpb.")


def test_on_bigquery_a_dataset_whose_tables_expire_is_refused(bigquery):
    from google.cloud.bigquery import Dataset

    repo = bigquery.without_dbt({"dataproducts/p/dataproduct.yaml": "outputs: {p_v1: {tables: [t]}}"})
    dataset = Dataset("the-shop.p_dpb")
    dataset.default_table_expiration_ms = 3_600_000
    with repo.client() as client:
        client.create_dataset(dataset)
    log = repo.python_table("p", "t", "select 1 as id").dpb("run", code=1).err
    assert "the dataset p_dpb has a default expiry" in log


def test_on_bigquery_the_role_of_a_service_agent_is_harmless_only_if_one_has_it(bigquery):
    repo = clinic(bigquery)
    agent = "serviceAccount:service-123@gcp-sa-dataplex.iam.gserviceaccount.com"
    repo.grant_on_project("roles/dataplex.serviceAgent", agent, "user:stranger@example.com")
    log = repo.dpb("run", code=1).err
    assert "to stranger@example.com would reach the unmasked copies" in log
    assert "service-123" not in log

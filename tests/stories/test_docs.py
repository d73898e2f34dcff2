"""The docs, followed as written."""

import re
import textwrap

import pytest

from dpb.errors import Problems
from dpb.spec.files import FILE_KINDS
from dpb.spec.reader import Reader
from dpb.spec.yaml_tree import parse_yaml
from tests.support.git import commit
from tests.support.repo import PROJECT

# What each page's YAML examples are, in order. None is another program's file, or a part of one.
YAML_EXAMPLES = {
    "adopting.md": ["dataproduct"],
    "bigquery.md": ["dataproduct"],
    "cache.md": ["datapatchbay", None, "table"],
    "catalog.md": ["table", None],
    "ci.md": ["datapatchbay"],
    "cloud-jobs.md": ["table", "table", "table"],
    "concepts.md": ["dataproduct"],
    "containers.md": ["table", "table"],
    "dbt-package.md": [None],
    "deploying.md": ["datapatchbay", "dataproduct"],
    "extending.md": ["table"],
    "files.md": ["dataproduct", "table"],
    "install.md": [None, None, None],
    "instances.md": ["datapatchbay", None],
    "masks.md": [None, "dataproduct", None],
    "on-call.md": ["datapatchbay"],
    "pii-checks.md": ["table"],
    "pii.md": [None, "table"],
    "ports.md": ["dataproduct"],
    "python-tables.md": ["table"],
    "rules.md": ["table", "table"],
    "shortcuts.md": ["datapatchbay"],
    "trino.md": [None],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_runs(repo):
    result = repo.call("bash", "-e", "-c", "".join(blocks("tutorial.md", "sh")))
    assert "dpb_orders_not_null_amount_eur: broken by 1 row" in result.err
    assert re.search(r"orders failed\n.*?│ +8 │", result.out, re.DOTALL)
    assert re.search(r"\n +109 +3 +2025-01-08 +placed +NULL", result.out)
    assert re.search(r"published +3 +[\d.]+ s +15 \(-7\)", result.out)
    assert "orders: rolled back to generation 2" in result.out
    repo.database = repo.root / "shop.duckdb"
    assert repo.rows("select count(*) from orders_v1.orders") == [(9,)]


def test_the_ci_recipe_builds_compares_and_prunes_what_changed(repo):
    repo.dpb("init")
    repo.database = repo.root / "shop.duckdb"
    repo.write({"datapatchbay.yaml": repo.read("datapatchbay.yaml") + blocks("ci.md", "yaml")[0]})
    repo.dpb("generate")
    repo.dpb("run", "--instance", "prod")
    commit(repo)

    repo.write(
        {"models/orders/orders.sql": repo.read("models/orders/orders.sql") + "where raw_orders.id <> 101"}
    ).dpb("generate")
    result = repo.call("bash", "-c", "".join(blocks("ci.md", "sh")), BASE="HEAD", PULL_REQUEST="7")
    assert re.findall(r"^(\w+): passed", result.out, re.MULTILINE) == ["orders", "marketing"]
    assert re.search(r"orders_v1.orders +order_id +0 +1 +0", result.out)
    schemas = repo.rows("select schema_name from information_schema.schemata where schema_name like 'ci%'")
    assert schemas == [("ci_pr7_main",)]


def test_the_adoption_page_runs(repo):
    repo.write(
        {
            "dbt_project.yml": "name: acme\nprofile: acme\n",
            "profiles.yml": "acme: {target: dev, outputs: {dev: {type: duckdb, path: acme.duckdb}}}\n",
            "models/answers.sql": "select 42 as answer",
        }
    )
    repo.call("bash", "-e", "-c", "".join(blocks("adopting.md", "sh")))
    repo.database = repo.root / "acme.duckdb"
    assert repo.rows("select * from acme_v1.answers") == [(42,)]


@pytest.mark.parametrize("page", sorted(page.name for page in (PROJECT / "docs").glob("*.md")))
def test_yaml_examples_have_no_mistake(page):
    problems = Problems()
    for text, kind in zip(blocks(page, "yaml"), YAML_EXAMPLES.get(page, []), strict=True):
        tree = parse_yaml(page, text.encode(), problems)
        if kind:
            spec, level = FILE_KINDS[kind]
            Reader(level, problems).file(tree, spec)
    assert not problems.found


def test_the_deployment_page_takes_the_example_to_airflow(postgres, airflow):
    postgres.dpb("init")
    (postgres.root / "profiles.yml").unlink()
    postgres.write({"datapatchbay.yaml": blocks("deploying.md", "yaml")[0]})
    env = {
        "AIRFLOW_HOME": str(airflow.new_home()),
        "WAREHOUSE_URL": postgres.url.replace("postgresql", "postgres"),
    }
    shell = postgres.start("bash", "-e", "-c", "".join(blocks("deploying.md", "sh")), **airflow.env, **env)
    out, errors = shell.communicate()
    assert re.search(r"customers_v1 +ok ", out), errors[-3000:]
    assert len(postgres.seen_by("analyst", "customers_v1.customers")) == 6


def test_everyone_can_have_a_copy_of_the_example(repo):
    repo.dpb("init")
    repo.database = repo.root / "shop.duckdb"
    repo.write({"datapatchbay.yaml": "warehouse: duckdb\n" + blocks("instances.md", "yaml")[0]})
    outputs = "shop:\n  outputs:\n    prod: &file {type: duckdb, path: shop.duckdb}\n"
    repo.write(
        {"profiles.yml": outputs + textwrap.indent(blocks("instances.md", "yaml")[1] + "  <<: *file", "    ")}
    )
    repo.dpb("run", "customers", "orders", "--instance", "prod")
    repo.call("bash", "-e", "-c", "".join(blocks("instances.md", "sh")), LOGNAME="jane")
    schemas = repo.rows(
        "select schema_name from information_schema.schemata where schema_name ~ '(mini|market).*'"
    )
    assert {name for (name,) in schemas} == set(
        re.findall(r"`(mini_jane_\w+)`", (PROJECT / "docs/instances.md").read_text())
    )


def test_links_between_pages_lead_somewhere():
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]
    links = [
        (page, *link)
        for page in pages
        for link in re.findall(r"\]\(([\w/.-]+\.md)(?:#([\w-]+))?\)", page.read_text())
    ]
    assert links
    for page, file, anchor in links:
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors, (page, anchor)

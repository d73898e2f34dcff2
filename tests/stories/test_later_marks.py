"""A mark reaches the rows that were written before it, whatever today's SQL says."""

import json

import pytest

PEOPLE = "{{ source('raw', 'people') }}"
VISITS = "{{ source('raw', 'visits') }}"
LEADS = "{{ source('raw', 'leads') }}"
INCREMENTAL = "{{ config(materialized='incremental') }}"
EMAIL = "ann@example.com"
MASKED = {(1, None, "Gouda")}
SHOWN = {(1, EMAIL, "Gouda")}
GONE = {(1, "gone", "Gouda")}


class Shop:
    """Runs products by the command line, or by their generated scripts."""

    def __init__(self, repo, is_by_script):
        self.repo = repo.with_dbt({}, f"warehouse: {repo.warehouse}\norchestrator: local")
        self.is_by_script = is_by_script
        repo.rows("create schema raw")
        for table, column in (("people", "email"), ("visits", "contact"), ("leads", "mail")):
            repo.rows(f"create table raw.{table} as select 1 as id, '{EMAIL}' as {column}, 'Gouda' as town")
        self.mark()

    def mark(self, **marked):
        tables = [
            {
                "name": name,
                "columns": [{"name": marked[name], "meta": {"pii": True}}] if name in marked else [],
            }
            for name in ("people", "visits", "leads")
        ]
        self.repo.write({"models/sources.yml": json.dumps({"sources": [{"name": "raw", "tables": tables}]})})

    def product(self, name, **models):
        port = {"tables": list(models)} | (
            {"readers": ["analyst"]} if self.repo.warehouse == "postgres" else {}
        )
        content = {"dbt": {"select": list(models)}, "outputs": {f"{name}_v1": port}}
        self.repo.write({f"dataproducts/{name}/dataproduct.yaml": json.dumps(content)})
        self.repo.write({f"models/{model}.sql": sql for model, sql in models.items()})

    def run(self, product, *options):
        if not self.is_by_script:
            return self.repo.dpb("run", product, *options)
        self.repo.dpb("generate")
        return self.repo.script(product, *options)

    def roll_back(self, product):
        return self.run(product, "--rollback") if self.is_by_script else self.repo.dpb("rollback", product)

    def rows(self, view):
        """The id, the column between, and the town."""
        [between] = set(self.repo.columns(view)) - {"id", "town"}
        query = f"select id, {between}, town from {view}"
        if self.repo.warehouse == "postgres":
            with self.repo.connect("analyst") as reader:
                return set(reader.execute(query).fetchall())
        return set(self.repo.rows(query))


@pytest.fixture(params=["command", "script"])
def shop(repo, request):
    return Shop(repo, request.param == "script")


def test_one_commit_marks_a_column_and_takes_it_out_of_the_sql(shop):
    def write(contact):
        shop.product(
            "crm",
            plain=f"select id, {contact} as contact, town from {PEOPLE}",
            hist=f"{INCREMENTAL} select id, {contact} as contact, town from {PEOPLE}",
            below_plain=f"{INCREMENTAL} select id, contact as note, town from {{{{ ref('plain') }}}}",
            below_hist="select id, upper(contact) as shout, town from {{ ref('hist') }}",
        )

    lasting = ("crm_v1.hist", "crm_v1.below_plain", "crm_v1.below_hist")
    write("email")
    shop.run("crm")
    write("'gone'")
    shop.mark(people="email")
    shop.run("crm", "--access-only")
    assert [shop.rows(view) for view in ("crm_v1.plain", *lasting)] == [MASKED] * 4

    assert "hist may hold PII from earlier builds in contact" in shop.run("crm").err
    assert [shop.rows(view) for view in ("crm_v1.plain", *lasting)] == [GONE, MASKED, MASKED, MASKED]

    shop.run("crm", "--full-refresh")
    assert [shop.rows(view) for view in lasting] == [GONE, GONE, {(1, "GONE", "Gouda")}]


def test_a_rollback_masks_what_a_later_mark_reaches_by_any_way(shop):
    old = {
        "equal": f"select v.* from {VISITS} as v join {PEOPLE} as p on v.contact = p.email",
        "among": f"select id, contact, town from {VISITS} where contact in (select email from {PEOPLE})",
        "starred": f"select * from {LEADS}",
        "apart": f"select * from {VISITS}",
    }
    shop.product("crm", staged=f"select id, email as who, town from {PEOPLE}", leads=f"select * from {LEADS}")
    far = {
        "far": "select id, who as contact, town from {{ ref('staged') }}",
        "far_starred": "select * from {{ ref('leads') }}",
    }
    shop.product("ads", **old, **far)
    shop.run("crm")
    shop.run("ads")

    shop.repo.rows("alter table raw.leads rename column mail to address")
    shop.repo.edit("models/staged.sql", "email as", "'gone' as")
    shop.product("ads", **old | {"equal": old["apart"], "among": old["apart"]}, **far)
    shop.run("crm")
    shop.run("ads")

    shop.mark(people="email", leads="address")
    shop.repo.edit("dataproducts/crm/dataproduct.yaml", '"tables"', '"pii_products": "ads", "tables"')
    shop.roll_back("ads")
    found = {table: shop.rows(f"ads_v1.{table}") for table in (*old, *far)}
    assert found == dict.fromkeys(found, MASKED) | {"apart": SHOWN}


def test_rows_of_a_stale_run_or_of_another_var_are_masked_whole(postgres):
    shop = Shop(postgres, is_by_script=True)
    hist = f"{INCREMENTAL} select id, {{{{ var('column', 'town') }}}} as note, town from {PEOPLE}"
    dated = (
        f"{INCREMENTAL} select id, 'gone'::text as note, town from {PEOPLE} where id > {{{{ var('id', 0) }}}}"
    )
    shop.product("crm", hist=hist, dated=dated)
    shop.product("ads", edited=f"{INCREMENTAL} select id, town as note, town from {PEOPLE}")
    shop.run("crm", "--vars", '{"column": "email", "id": -1}')
    postgres.edit("models/edited.sql", "town as", "email as")
    postgres.script("ads")
    postgres.edit("models/edited.sql", "email as", "town as")

    shop.mark(people="email")
    shop.run("crm")
    shop.run("ads")
    assert shop.rows("crm_v1.hist") == shop.rows("ads_v1.edited") == {(None, None, None)}
    assert shop.rows("crm_v1.dated") == GONE


def test_origins_follow_a_table_into_another_product(repo):
    shop = Shop(repo, is_by_script=False)
    shop.product("crm", hist=f"{INCREMENTAL} select id, email as contact, town from {PEOPLE}")
    shop.run("crm")
    shop.product("crm", days="select 1 as day")
    shop.product("ads", hist=f"{INCREMENTAL} select id, 'gone' as contact, town from {PEOPLE}")
    shop.mark(people="email")
    shop.run("ads")
    assert shop.rows("ads_v1.hist") == MASKED


def test_a_new_consumer_learns_the_origins_of_its_producers_old_rows(repo):
    shop = Shop(repo, is_by_script=True)
    sql = f"select id, email as contact, town from {PEOPLE}"
    shop.product("crm", hist=f"{INCREMENTAL} {sql}", plain=sql)
    shop.run("crm")
    sql = sql.replace("email as", "'gone' as")
    shop.product("crm", hist=f"{INCREMENTAL} {sql}", plain=sql)
    shop.product(
        "ads", **{f"of_{name}": f"select * from {{{{ ref('{name}') }}}}" for name in ("hist", "plain")}
    )
    shop.run("crm")
    shop.run("ads")
    shop.mark(people="email")
    repo.edit("dataproducts/crm/dataproduct.yaml", '"tables"', '"pii_products": "ads", "tables"')
    shop.run("ads", "--access-only")
    assert [shop.rows("ads_v1.of_hist"), shop.rows("ads_v1.of_plain")] == [MASKED, GONE]


APPEND = """
def append(context, value):
    connection = context.connect()
    cursor = connection.cursor()
    cursor.execute(f"create table if not exists {context.relation} (contact text)")
    cursor.execute(f"insert into {context.relation} values ('{value}')")
    connection.commit()
"""


def test_a_python_table_that_appends_keeps_the_mask_of_its_old_rows(either):
    def publish(value, columns):
        build = f"build: {{entrypoint: append.py:append, params: {{value: {value}}}}}"
        either.write({"dataproducts/p/tables/log.yaml": f"{build}\n{columns}"})
        either.python_table("p", "fresh", f"select '{value}' as contact", columns).dpb("run")

    either.without_dbt({"dataproducts/p/dataproduct.yaml": "outputs: {p_v1: {tables: [log, fresh]}}"})
    either.write({"dataproducts/p/append.py": APPEND})
    publish(EMAIL, "columns: [{name: contact, pii: true}]")
    publish("gone", "")
    assert either.rows("select pii_columns from p_dpb._dpb_builds order by table_name") == [
        ("[]",),
        ('["contact"]',),
    ]
    if either.warehouse == "duckdb":
        assert either.rows("select * from p_v1.log, p_v1.fresh") == [(None, "gone")] * 2

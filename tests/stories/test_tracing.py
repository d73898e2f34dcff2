"""Traced PII, in projects that dbt builds."""

from tests.support.manifests import PRODUCT

TABLES = "dataproducts/shop/tables"


def test_a_renamed_column_is_masked_and_a_hash_is_an_error_until_it_is_marked(repo):
    repo.with_dbt(
        {
            "models/sources.yml": "sources: [{name: raw, tables: [{name: people, columns: [{name: name, meta: {pii: true}}]}]}]",
            "models/customers.sql": "select id, name as customer_name from {{ source('raw', 'people') }}",
            "models/keys.sql": b"\n\nselect id,\n  md5(name) as key\nfrom {{ source('raw', 'people') }}",
            "models/days.sql": "select 1 as day",
            PRODUCT: "{dbt: {select: '*'}, outputs: {shop_v1: {tables: [customers, keys, days]}}}",
        }
    )
    repo.rows("create schema raw; create table raw.people as select 1 as id, 'Ada' as name")
    assert (
        "models/keys.sql:4: keys.key is a hash of PII, and reaches shop_v1.keys.key; say whether it is PII\n"
        "  raw.people.name (marked in models/sources.yml) -> keys.key\n"
    ) in repo.dpb("generate", code=1).err
    assert not (repo.root / "generated").exists()

    repo.write({f"{TABLES}/keys.yaml": "columns: [{name: key, pii: false}]"})
    repo.write({"models/days.sql": "select 2 as day"}).dpb("generate", "--orchestrator", "local")
    repo.script("shop")
    published = "from shop_v1.customers, shop_v1.days, (select key = md5('Ada') from shop_v1.keys)"
    assert repo.rows(published) == [(1, None, 2, True)]

    repo.edit("models/customers.sql", "customer_name", "who")
    failure = repo.script("shop", code=1).err
    assert "run dpb generate: models/customers.sql has changed" in failure
    assert repo.rows(published) == [(1, None, 2, True)]


def test_under_plain_dbt_an_edit_of_a_traced_model_is_not_published_either(repo):
    repo.with_dbt(
        {
            "seeds/people.csv": "id,name\n1,Ada\n",
            "seeds/seeds.yml": "seeds: [{name: people, columns: [{name: name, tags: [pii]}]}]",
            "models/out.sql": "select id,\n\n  name as who  -- née\nfrom {{ ref('people') }}",
            PRODUCT: "{dbt: {select: '*'}, outputs: {shop_v1: {tables: out}}}",
        }
    )
    repo.dpb("generate")
    repo.call("dbt", "build")
    repo.dpb("publish")
    repo.edit("models/out.sql", "who", "guest")
    repo.call("dbt", "build")
    repo.edit("models/out.sql", "guest", "who")
    assert "model.shop.out was edited" in repo.dpb("publish", code=1).err
    assert repo.rows("from shop_v1.out") == [(1, None)]


def test_after_a_plain_dbt_build_no_port_shows_the_value(repo):
    repo.with_dbt(
        {
            "models/sources.yml": "sources: [{name: raw, tables: [{name: people}, {name: shops}]}]",
            "models/people.sql": "select id, mobile as phone from {{ source('raw', 'people') }}",
            "models/shouted.sql": "select id, upper(mobile) as shout from {{ source('raw', 'people') }}",
            "models/wide.sql": "select s.*, p.phone from {{ source('raw', 'shops') }} s, {{ ref('people') }} p",
            "models/third.sql": "select town, phone_2 as line from {{ ref('wide') }}",
            "models/copied.sql": "select * from {{ ref('people') }} t (key, contact)",
            f"{TABLES}/people.yaml": "columns: [{name: phone, pii: true}]",
            PRODUCT: """
                dbt: {select: [people, shouted, third]}
                outputs: {shop_v1: {tables: [{name: people, columns: [id]}, shouted, third]}}
            """,
            "dataproducts/ads/dataproduct.yaml": "{dbt: {select: copied}, outputs: {ads_v1: {tables: copied}}}",
        }
    )
    repo.rows("""
        create schema raw;
        create table raw.people as select 1 as id, '555' as mobile;
        create table raw.shops as select 'Ur' as town, '1' as phone, '2' as phone_1""")
    repo.dpb("generate")
    repo.call("dbt", "build")
    assert repo.rows("select shout, line, contact from main.shouted, main.third, main.copied") == [
        ("555",) * 3
    ]
    repo.dpb("publish")
    assert repo.rows("from shop_v1.shouted, shop_v1.third, ads_v1.copied") == [(1, None, "Ur", None, 1, None)]

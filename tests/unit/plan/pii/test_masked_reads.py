"""`masked: true` lets a product pass a masked column through, and do nothing else with it."""

import pytest

from tests.support.manifests import PRODUCT

ADS = "dataproducts/ads/dataproduct.yaml"


@pytest.fixture
def ads(sketch):
    sketch.model("people", "select id, name, born from @raw.people")
    return sketch.write(
        {
            PRODUCT: "{dbt: {select: people}, outputs: {shop_v1: {tables: people}}}",
            ADS: "{dbt: {select: out}, inputs: [{port: shop_v1, masked: true}]}",
        }
    )


@pytest.mark.parametrize(
    ("sql", "use"),
    [
        (
            "select case when born > '2010-01-01' then 'child' else 'adult' end as age from @people",
            "computes on",
        ),
        ("select count(born) as n from @people", "computes on"),
        ("select born is null as unknown from @people", "computes on"),
        ("select rank() over (order by born) as n from @people", "computes on"),
        ("select rank() over w as n from @people window w as (order by born)", "computes on"),
        ("select max(id) filter (where born > '2010-01-01') as n from @people", "computes on"),
        ("select to_json(p) as j from (select born from @people) p", "computes on"),
        ("select id from @people where born is not null", "filters on"),
        ("with p as (select id, born as day from @people) select id from p where day > now()", "filters on"),
        ("select id from @raw.visits where day not in (select born from @people)", "filters on"),
        (
            "select 1 as x from @raw.visits v where not exists (select * from @people where born = v.day)",
            "filters on",
        ),
        ("select p.id from @people p join @raw.visits v on v.day > p.born", "joins on"),
        ("select p.id from @people p join @raw.visits v using (born)", "joins on"),
        ("select count(*) as n from @people group by born", "groups by"),
        ("select born as day, count(*) as n from @people group by 1", "groups by"),
        ("select born, count(*) as n from @people group by all", "groups by"),
        ("select distinct on (born) id from @people", "groups by"),
        ("select distinct born from @people", "compares rows on"),
        ("select born from @people union select day from @raw.visits", "compares rows on"),
        ("select day from @raw.visits except select born from @people", "compares rows on"),
        ("select id, born as day from @people order by day limit 1", "orders by"),
        ("select born as day from @people union all select null order by 1 limit 1", "orders by"),
        ("{{ dbt_utils.deduplicate(@@people, 'born', 'id desc') }}", "orders by"),
    ],
)
def test_each_use_of_a_masked_column_is_an_error(ads, sql, use):
    [error] = ads.model("out", sql).errors()
    assert (
        f"out {use} people.born, and would get only NULLs, since shop_v1.people.born is masked for ads"
        in error
    )
    assert "add ads to the port's pii_products" in error
    ads.edit(PRODUCT, "tables: people", "tables: people, pii_products: ads")
    ads.dpb("validate")


@pytest.mark.parametrize(
    "sql",
    [
        "select * from @people where id > 1 order by id",
        "select id, name as who, cast(born as text) as day from @people",
        "select count(*) as n, count(p.*) as m from @people p group by id",
        "select born from @people union all select day from @raw.visits",
        "select v.day from @raw.visits v where exists (select * from @people p where p.id = v.id)",
        "select upper(v.name) as a from @raw.visits v join @people p using (id)",
    ],
)
def test_passing_it_through_is_fine(ads, sql):
    ads.model("out", sql).dpb("validate")


def test_the_error_is_at_the_line_of_the_use(ads):
    [error] = ads.model("out", "select id, born\nfrom @people\nwhere id > 1\n  and born is null").errors()
    assert error.startswith("models/out.sql:4: ")


def test_it_stays_null_through_models_and_through_a_product_that_is_trusted(ads):
    ads.model("inline", "select id, born as day from @people", materialized="ephemeral")
    ads.model("out", "select id, day as birthday from @inline", marks={"birthday": False})
    ads.model("report", "select year(birthday) as y from @out")
    ads.edit(ADS, "inputs:", "outputs: {ads_v1: {tables: out, pii_products: board}}, inputs:")
    [error] = ads.write({"dataproducts/board/dataproduct.yaml": "dbt: {select: report}"}).errors()
    assert "report computes on out.birthday, and would get only NULLs, since shop_v1.people.born is" in error


def test_an_incremental_model_may_not_merge_on_it(ads):
    [error] = ads.model(
        "out", "select * from @people", materialized="incremental", unique_key="born"
    ).errors()
    assert "out merges on people.born" in error


def test_a_model_that_cannot_be_traced_is_an_error_until_it_is_reviewed(ads):
    [error] = ads.model("out", "@people", language="python").errors()
    assert "out gets only NULLs in people.born, people.name, and cannot be traced" in error
    ads.follow_the_advice(error).dpb("validate")


@pytest.mark.parametrize(
    ("hook", "is_refused"),
    [
        ("delete from {{ this }} where who = 'Ann'", True),
        ("delete from {{ this }} where id in (select id from {{ ref('people') }} where born is null)", True),
        ("{{ forget() }}", True),
        ("delete from {{ this }} where id < 0", False),
        ("create index on {{ this }} (who)", False),
        ("insert into audit (name) select '{{ this.name }}'", False),
    ],
)
def test_a_hook_may_not_pick_rows_by_it(ads, hook, is_refused):
    ads.macro("{% macro forget() %}delete from {{ this }} where who like 'A%'{% endmacro %}")
    ads.model("out", "select id, name as who from @people", **{"post-hook": [{"sql": hook}]})
    if is_refused:
        [error] = ads.errors()
        assert "a hook of out changes rows by" in error
    else:
        ads.dpb("validate")

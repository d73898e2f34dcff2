"""What generation says of each input's columns, held against a port that masks `town` at run time."""

import pytest

from dpb.cli.workspace import Workspace
from dpb.emit.product_data import product_data
from dpb.runtime.pii.masked_inputs import null_columns, require_clear_inputs
from dpb.runtime.reporting import TaskError
from tests.support.manifests import PRODUCT

ADS = "dataproducts/ads/dataproduct.yaml"
MASKED = ["name", "town"]
INPUTS = {
    "shop_v1.people": {"schema": "", "name": "", "port": "shop_v1", "masked": MASKED, "nulls": MASKED},
}


@pytest.fixture
def ads(sketch):
    sketch.model("people", "select id, name, town from @raw.people")
    return sketch.write(
        {
            PRODUCT: "{dbt: {select: people}, outputs: {shop_v1: {tables: people}}}",
            ADS: "{dbt: {select: out}, inputs: [{port: shop_v1, masked: true}], outputs: {ads_v1: {tables: out}}}",
        }
    )


def data(sketch):
    sketch.save()
    plan = Workspace.around(sketch.root, sketch.manifest).plan()
    return product_data(plan, plan.products["ads"], "..", "local")


def add_test(sketch, sql, **more):
    sketch.model("check", sql, kind="test").nodes["test.shop.check"].update(more)
    return sketch


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) as n from @people where town = 'NO'",
        "select upper(town) as t from @people",
        "select p.id from @people p join @raw.visits v using (town)",
        "select count(*) as n from @people group by town",
        "select id from @people order by town limit 1",
        "select distinct * from (select id, town from @people)",
        "select id from @starred where town is null",
        "select id from @renamed where place is null",
        "select id from @inline where place is null",
    ],
)
def test_computing_on_it_fails(ads, sql):
    ads.model("starred", "select * from @people").model("renamed", "select id, town as place from @starred")
    ads.model("inline", "select * from @renamed", materialized="ephemeral")
    with pytest.raises(TaskError, match=r"out computes on town of the input shop_v1\.people"):
        require_clear_inputs(data(ads.model("out", sql)), INPUTS)


@pytest.mark.parametrize(
    ("sql", "nulls"),
    [
        ("select id from @people where id > 1", set()),
        ("select * from @people where id > 1", {"town"}),
        ("select * from @renamed order by id", {"place"}),
        ("select * exclude (town), 'x' as town from @people", set()),
        ("select *, cast(town as text) as again from @people", {"town", "again"}),
        ("select p.id from @people p join @raw.visits v on v.id = p.id where v.town = 'NO'", set()),
    ],
)
def test_passing_it_on_goes_on_and_is_known(ads, sql, nulls):
    product = data(ads.model("renamed", "select id, town as place from @people").model("out", sql))
    require_clear_inputs(product, INPUTS)
    assert null_columns("out", product, INPUTS) - {"again_1"} == nulls  # as DuckDB names a repeat


@pytest.mark.parametrize(("column", "fails"), [("place", True), ("id", False)])
@pytest.mark.parametrize("kind", ["generic", "where", "singular", "rule"])
def test_a_verdict_counts(ads, kind, column, fails):
    ads.model("out", "select id, town as place from @people")
    if kind == "rule":
        ads.write({"dataproducts/ads/tables/out.yaml": f"columns: [{{name: {column}, rules: [not_null]}}]"})
    elif kind == "singular":
        add_test(ads, f"select * from @out where {column} = '1'")
    else:
        tested, config = (column, {}) if kind == "generic" else ("id", {"where": f"{column} > '1'"})
        add_test(
            ads, "@out", config=config, test_metadata={"name": "unique", "kwargs": {"column_name": tested}}
        )
    if fails:
        with pytest.raises(TaskError, match=r"the (test|rule) \S+ computes on town"):
            require_clear_inputs(data(ads), INPUTS)
    else:
        require_clear_inputs(data(ads), INPUTS)


def test_code_that_is_unknown_may_compute_on_any_column_but_those_known_to_be_masked(ads):
    product = data(ads.model("out", "select id from @people").python_table("ads", "py", "select 1"))
    with pytest.raises(TaskError, match="may compute on town of"):
        require_clear_inputs(product, INPUTS)
    require_clear_inputs(product, {name: place | {"nulls": ["name"]} for name, place in INPUTS.items()})


def test_a_hook_that_picks_rows_by_it_fails(ads):
    hook = {"post-hook": [{"sql": "delete from {{ this }} where place = 'NO'"}]}
    with pytest.raises(TaskError, match="a hook of out computes on town"):
        require_clear_inputs(data(ads.model("out", "select id, town as place from @people", **hook)), INPUTS)


def test_a_natural_join_may_be_on_it(ads):
    ads.model("people", "select id, town from @raw.people")
    with pytest.raises(TaskError, match="out may compute on"):
        require_clear_inputs(
            data(ads.model("out", "select 1 as n from @people a natural join @people b")), INPUTS
        )

"""An ephemeral model is traced with the vars of each product that uses it."""

import json

import pytest


def with_products(sketch, **columns):
    sketch.model("picked", "select {{ var('column', 'id') }} as a from @raw.people", materialized="ephemeral")
    for name, column in columns.items():
        product = {
            "dbt": {"select": f"{name}_out", "vars": {"column": column}},
            "outputs": {f"{name}_v1": {"tables": [f"{name}_out"]}},
        }
        sketch.model(f"{name}_out", "select a from @picked")
        sketch.write({f"dataproducts/{name}/dataproduct.yaml": json.dumps(product)})
    return sketch


@pytest.mark.parametrize(("column", "pii"), [("name", {"a"}), ("city", set())])
def test_it_gets_the_vars_of_its_product(sketch, column, pii):
    assert with_products(sketch, shop=column).pii("shop_out") == pii


@pytest.mark.parametrize("columns", [{"ads": "city", "shop": "name"}, {"ads": "name", "shop": "city"}])
def test_it_is_traced_for_each_product(sketch, columns):
    with_products(sketch, **columns)
    assert sketch.pii("ads_out") == sketch.pii("shop_out") == {"a"}


def test_each_task_assumes_its_own_value(sketch):
    with_products(sketch, ads="city", shop="name").dpb("generate", "--orchestrator", "local")
    for product, value in (("ads", "city"), ("shop", "name")):
        [var] = sketch.data_of(product)["tasks"]["build_dbt"]["assumed"]["vars"]
        assert var["value"] == value

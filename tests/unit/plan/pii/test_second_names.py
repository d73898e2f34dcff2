"""A table is known by where it is: the marks and the order of each of its names hold for all."""

import json

import pytest

from dpb.cli.workspace import Workspace
from dpb.emit.product_data import product_data
from dpb.runtime.dbt.drift import dbt_drift
from tests.support.manifests import PRODUCT

ADS = "dataproducts/ads/dataproduct.yaml"


def point(sketch, name, schema, identifier, *pii, database="shop", **meta):
    """Adds the source crm.NAME."""
    sketch.sources[f"source.shop.crm.{name}"] = {
        "name": name,
        "source_name": "crm",
        "original_file_path": "models/sources.yml",
        "database": database,
        "schema": schema,
        "identifier": identifier,
        "columns": {column: {"name": column, "meta": {"pii": True, **meta}} for column in pii},
    }
    return sketch


def placed(sketch):
    for node in sketch.nodes.values():
        node |= {"database": "shop", "schema": "main", "alias": node["config"].get("alias", node["name"])}
    for source in sketch.sources.values():
        if source["source_name"] == "raw":
            source |= {"database": "shop", "schema": "raw", "identifier": source["name"]}
    sketch.save()
    return sketch


def data(sketch, product="shop"):
    plan = Workspace.around(sketch.root, placed(sketch).manifest).plan()
    return product_data(plan, plan.products[product], "..", "local")


@pytest.mark.parametrize(
    ("schema", "identifier", "database", "is_same"),
    [
        ("raw", "people", "shop", True),
        ("RAW", '"People"', "`SHOP`", True),
        ("crm", "people", "shop", False),
        ("raw", "people", "archive", False),
    ],
)
def test_a_second_source_has_the_marks_of_the_first(sketch, schema, identifier, database, is_same):
    point(sketch, "folk", schema, identifier, database=database)
    sketch.model("out", "select name as who from @crm.folk").publish("out")
    assert ("who" in data(sketch)["pii"].get("out", ())) == is_same


def test_a_class_and_a_lifted_mark_hold_for_both_sources(sketch):
    point(sketch, "trips", "raw", "visits", "zip", pii_class="place")
    sketch.model("marked", "select guest as who from @crm.trips", marks={"who": True})
    found = data(sketch.model("out", "select guest as a, zip as b, day from @raw.visits").publish("out"))
    assert {"a", "b", "day"}.intersection(found["pii"]["out"]) == {"a", "b"}
    assert found["pii_classes"]["out"] == {"b": "place"}


def test_a_source_on_a_model_shares_marks_both_ways_and_is_read_after_it(sketch):
    sketch.model("clients", "select name as who, id as code from @raw.people", alias="customers")
    point(sketch, "folk", "main", "customers", "code")
    found = data(sketch.model("out", "select who as a from @crm.folk").publish("out", "clients"))
    assert "a" in found["pii"]["out"]
    assert "code" in found["pii"]["clients"]
    assert [list(found["tasks"][task]["tables"]) for task in ("build_dbt", "build_dbt_2")] == [
        ["clients"],
        ["out"],
    ]


def test_a_source_on_a_table_further_down_is_no_cycle_and_still_has_its_marks(sketch):
    point(point(sketch, "own", "main", "hist"), "last", "main", "out")
    sketch.model(
        "hist", "select p.name as who, o.who as was, l.said from @raw.people p, @crm.own o, @crm.last l"
    )
    found = data(sketch.model("out", "select was as said from @hist").publish("hist"))
    assert {"who", "was", "said"} <= set(found["pii"]["hist"])
    assert "build_dbt_2" not in found["tasks"]


@pytest.fixture
def two(sketch):
    sketch.model("clients", "select id, name as who from @raw.people")
    ports = {"shop_v1": {"tables": [{"name": "clients", "as": "folk"}], "pii_products": "ads"}}
    return sketch.write(
        {
            PRODUCT: json.dumps({"dbt": {"select": "clients"}, "outputs": ports}),
            ADS: "{dbt: {select: out}, outputs: {ads_v1: {tables: out}}}",
        }
    ).model("out", "select who as a from @crm.folk")


@pytest.mark.parametrize("place", [("main", "clients"), ("shop_v1", "folk")])
def test_a_source_on_another_product_orders_the_two(two, place):
    found = data(point(two, "folk", *place), "ads")
    assert list(found["upstream"]) == ["shop"]
    assert "a" in found["pii"]["out"]


def test_such_a_source_may_not_get_round_the_mask(two):
    two.edit(PRODUCT, ', "pii_products": "ads"', "")
    [error] = placed(point(two, "folk", "main", "clients")).errors()
    assert "out reads shop_v1.folk as a source, which gets round the mask on who; use ref()" in error


def test_a_source_on_the_products_own_port_or_on_its_consumer_is_no_cycle(two):
    point(point(two, "folk", "shop_v1", "folk"), "back", "ads_v1", "out")
    two.model(
        "clients", "select id, name as who, b.a as x, f.who as y from @raw.people, @crm.back b, @crm.folk f"
    )
    found = data(two.model("out", "select who as a from @clients"))
    assert {"x", "y"} <= set(found["pii"]["clients"])


def test_a_source_may_read_dpbs_records_and_not_its_copies(two):
    [error] = placed(point(two, "folk", "shop_dpb", "shop_v1__folk")).errors()
    assert "the source crm.folk points into shop_dpb" in error
    placed(point(two, "folk", "shop_dpb", "_dpb_runs")).dpb("validate")


def test_a_task_sees_a_name_that_its_own_parse_adds_and_a_new_mark_on_a_known_one(sketch):
    point(point(sketch, "folk", "crm", "people"), "trips", "raw", "visits")
    sketch.model("out", "select f.id, t.day from @crm.folk f, @crm.trips t").publish("out")
    spec = data(sketch)["tasks"]["build_dbt"]
    assert list(spec["namesakes"]) == ["source.shop.raw.people"]
    manifest = json.loads(sketch.manifest.read_text())
    nodes = manifest["nodes"] | manifest["sources"]
    assert list(dbt_drift(spec, nodes)) == []

    nodes["source.shop.crm.folk"]["schema"] = "RAW"
    nodes["source.shop.raw.visits"]["columns"] = {"day": {"name": "day", "tags": ["pii"]}}
    joined, marked = dbt_drift(spec, nodes)
    assert "source.shop.crm.folk and source.shop.raw.people are one table here, raw.people" in joined
    assert marked == "source.shop.raw.visits has a new PII mark, on day"

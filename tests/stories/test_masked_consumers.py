"""A product that reads a port masked gets the masks, whichever role it connects as."""

import pytest

PRODUCT = "dataproducts/p/dataproduct.yaml"
MARKS = """
models:
  - name: people
    columns:
      - {name: email, meta: {pii: true}}
      - {name: postcode, meta: {pii: true, pii_class: postal}}
"""


def shop(repo, trust, commit="copy"):
    return repo.with_dbt(
        {
            "models/people.sql": "select 1 as id, 'ann@example.com' as email, '1011 AB' as postcode",
            "models/people.yml": MARKS,
            "models/list.sql": "select * from {{ ref('people') }}",
            PRODUCT: f"dbt: {{select: people}}\noutputs: {{p_v1: {{tables: people, commit: {commit}, {trust}}}}}",
            "dataproducts/c/dataproduct.yaml": "dbt: {select: list}\ninputs: [{port: p_v1, masked: true}]",
        }
    )


@pytest.mark.parametrize(
    "trust",
    [
        "pii_readers: etl, masks: {postal: {show: {first: 3}}}",
        "masks: {postal: {show: {first: 3}, readers: etl}}",
    ],
)
def test_a_role_that_sees_the_values_in_the_port_does_not_bring_them_into_its_product(postgres, trust):
    shop(postgres, trust).dpb("run")
    assert postgres.rows("select postcode from p_v1.people") == [("1011 AB",)]
    assert postgres.rows("select * from analytics.list") == [(1, None, "101")]


def test_nor_does_it_where_the_product_must_read_the_port_itself(postgres):
    shop(postgres, "pii_readers: support, masks: {postal: {show: {first: 3}}}", "live").dpb("run")
    assert postgres.rows("select * from analytics.list") == [(1, None, "101")]

    postgres.edit(PRODUCT, "support", "etl")
    assert "p_v1.people shows postcode whole to this role" in postgres.dpb("run").err
    assert postgres.rows("select * from analytics.list") == [(1, None, None)]

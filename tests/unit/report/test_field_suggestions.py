"""`dpb pii --suggest`, for PII in a field of a struct."""

import pytest
import yaml


def suggested(sketch):
    document = yaml.safe_load(sketch.publish("out").dpb("pii", "--suggest").out) or {"sources": []}
    tables = (table for source in document["sources"] for table in source["tables"])
    return [column["name"] for table in tables for column in table["columns"]]


@pytest.mark.parametrize(
    "sql",
    [
        "select contact.email as a from @raw.visits",
        "select v.contact.email from @raw.visits v",
        "select (contact).email as a from @raw.visits",
        "select contact['email'] as a from @raw.visits",
        "select contact[1].email as a from @raw.visits",
        "select contact ->> 'email' as a from @raw.visits",
        "select json_extract_string(contact, '$.email') as a from @raw.visits",
        "select struct_extract(contact, 'email') as a from @raw.visits",
        "select one.email as a from @raw.visits, unnest(contact) as t(one)",
        "select who.email as a from @staged",
    ],
)
def test_a_field_that_sql_takes_is_suggested_until_it_is_marked(sketch, sql):
    sketch.model("staged", "select id, contact as who from @raw.visits").model("out", sql)
    assert suggested(sketch) == ["contact.email"]
    assert suggested(sketch.source("visits", "contact.email")) == []
    assert sketch.pii("out") & {"a", "email"}


@pytest.mark.parametrize(
    "column", [{"name": "contact.email"}, {"name": "contact", "data_type": "struct<id int64, email string>"}]
)
@pytest.mark.parametrize("items", ["*", "contact as a"])
def test_a_field_that_yaml_lists_is_suggested(sketch, column, items):
    sketch.sources["source.shop.raw.visits"]["columns"] = {column["name"]: column}
    assert suggested(sketch.model("out", f"select {items} from @raw.visits")) == ["contact.email"]
    assert suggested(sketch.model("out", "select id from @raw.visits")) == []


def test_a_tables_alias_is_no_struct(sketch):
    assert suggested(sketch.model("out", "select v.*, v.email as a from @raw.visits v")) == ["email"]

"""PII traced from model to model: the questions that it raises, their answers, ports and the cache."""

import re
import sys

import pytest

from dpb.runtime.dbt.drift import dbt_drift
from dpb.tracing.model import ModelTracer
from tests.support.manifests import PRODUCT

TABLES = "dataproducts/shop/tables"


@pytest.fixture
def hashed(sketch):
    sketch.model("staged", "select id, name as who from @raw.people")
    sketch.model("keys", "select id,\n md5(who) as key from @staged")
    return sketch.model("out", "select id, key as a, upper(key) as b, length(key) as c from @keys").publish(
        "out"
    )


def test_an_undecided_column_is_one_error_where_it_is_made_with_its_path_and_its_answer(hashed):
    [error] = hashed.errors()
    assert error.startswith(
        "models/keys.sql:2: keys.key is a hash of PII, and reaches shop_v1.out.a and 2 more"
    )
    assert "raw.people.name (marked in models/sources.yml) -> staged.who -> keys.key\n" in error
    hashed.follow_the_advice(error)
    [error] = hashed.errors()
    assert "out.c is a length of PII" in error
    hashed.follow_the_advice(error)
    assert hashed.pii("out") == {"a", "b", "c"}


def test_an_undecided_column_that_reaches_no_port_is_no_error(hashed):
    hashed.publish({"name": "out", "columns": ["id"]}).dpb("validate")


def test_pii_false_stops_a_traced_mark(hashed):
    hashed.write({f"{TABLES}/staged.yaml": "columns: [{name: who, pii: false}]"})
    assert hashed.pii("out") == set()


def test_a_traced_mark_holds_for_what_keeps_its_name(hashed):
    assert hashed.model("out", "select md5(who) as who from @staged").pii("out") == {"who"}


def test_describe_says_where_a_traced_mark_came_from(hashed):
    text = hashed.model("out", "select * from @staged").dpb("describe", "shop_v1").out
    assert re.search(r"out.who +marked on raw.people.name +models/sources.yml:1 +through staged.who", text)


def test_an_untraceable_model_is_one_error_until_its_inputs_are_reviewed_and_a_new_one_reopens_it(sketch):
    sketch.model("scored", "def model(dbt, session): return @raw.people", language="python")
    sketch.model("out", "select nick as a, name as b from @scored").model("other", "select 1 as id")
    sketch.publish("other").dpb("validate")

    [error] = sketch.publish("out").errors()
    assert (
        "models/scored.sql:1: scored reads PII and cannot be traced, since it is written in Python" in error
    )
    sketch.follow_the_advice(error + "\n    columns: [{name: nick, pii: true}]")
    assert sketch.pii("out") == {"a", "b"}

    [error] = sketch.source("people", "name", "born", "phone").errors()
    assert "reads PII that was not reviewed" in error
    assert re.findall(r"(\S+) \(marked", error) == ["raw.people.phone"]
    sketch.nodes["model.shop.scored"]["config"]["meta"] = {"pii_reviewed": "Phone"}
    sketch.dpb("validate")


def test_an_untraceable_model_whose_parents_left_the_pii_behind_is_no_error(sketch):
    sketch.model("ids", "select id from @raw.people").model(
        "rest", "select * exclude (name, born) from @raw.people"
    )
    sketch.model("out", "@ids @rest", language="python").publish("out").dpb("validate")


def test_the_columns_of_a_model_with_no_pii_are_learned_when_a_union_needs_them(sketch):
    sketch.model("guests", "select id, 'x' as guest from @raw.visits")
    sketch.model("out", "select * from @guests union all select id, name from @raw.people").publish("out")
    assert sketch.pii("out") == {"guest"}
    assert list(traced(sketch)) == ["model.shop.guests", "model.shop.out"]


@pytest.mark.parametrize("kind", ["ephemeral", "external"])
def test_a_model_of_no_product_is_traced_guarded_and_answered_in_dbt(sketch, kind):
    sql, config = "select name as a, md5(born) as b from @raw.people", {"materialized": kind}
    sketch.model("between", sql, **config).model("out", "select a as c, b from @between").publish("out")
    if kind == "external":
        sketch.write({"datapatchbay.yaml": "{warehouse: duckdb, dbt: {external: between}}"})
    [error] = sketch.errors()
    assert (
        "- name: between\n        columns:\n          - name: b\n            config: {meta: {pii: true}}"
        in error
    )
    assert sketch.model("between", sql, marks={"b": True}, **config).pii("out") == {"b", "c"}
    assert list(traced(sketch)) == ["model.shop.between", "model.shop.out"]


def test_a_snapshot_is_traced_with_the_columns_that_dbt_adds(sketch):
    sketch.model("out", "select id, name as a from @raw.people", "snapshot", unique_key="id").publish("out")
    assert sketch.pii("out") == {"a"}
    [error] = sketch.model("out", "select * from @raw.people", "snapshot", unique_key=["id", "name"]).errors()
    assert "out.dbt_scd_id is a hash of PII" in error


@pytest.mark.parametrize(
    "hook",
    [
        "update {{ this }} set note = name",
        "update {{ this.schema }}.out set note = name",
        "update main.out set note = name",
        "insert or replace into {{ this }} select id, name from {{ this }}",
        "alter table {{ this }} add note text generated always as (name) stored",
        "alter table {{ this }} alter note type text using name",
        "create or replace table {{ this }} as select name as note from {{ this }}",
        "{{ fill(this) }}",
    ],
)
@pytest.mark.parametrize("when", ["pre-hook", "post-hook"])
def test_a_hook_that_moves_values_makes_a_model_untraceable(sketch, hook, when):
    sketch.macro("{% macro fill(t) %}{% do run_query('update ' ~ t ~ ' set note = name') %}{% endmacro %}")
    hooks = {when: [{"sql": hook}]}
    [error] = sketch.model("out", "select * from @raw.people", **hooks).publish("out").errors()
    assert "a hook changes its rows" in error


def test_hooks_that_index_or_grant_are_no_obstacle(sketch):
    sketch.macro("{% macro share() %}{% do run_query('grant select on ' ~ this ~ ' to bi') %}{% endmacro %}")
    hooks = ["create index on {{ this }} using btree (id)", "{{ share() }}", "update runs set done = true"]
    sketch.model("out", "select * from @raw.people", **{"post-hook": hooks}).publish("out").dpb("validate")


@pytest.mark.parametrize(
    ("port", "inputs"), [(", pii_products: ads", "[]"), ("", "[{port: shop_v1, masked: true}]")]
)
def test_a_consumer_is_traced_through_the_view_that_it_reads(sketch, port, inputs):
    sketch.model("people", "select id, name as who, born as day from @raw.people")
    sketch.model("inline", "select * from @people", materialized="ephemeral")
    sketch.model("out", "select * from @inline t (a, b)")
    view = "{name: people, columns: [{name: who, as: contact}, id]}"
    sketch.write(
        {
            PRODUCT: f"{{dbt: {{select: people}}, outputs: {{shop_v1: {{tables: [{view}]{port}}}}}}}",
            "dataproducts/ads/dataproduct.yaml": f"{{dbt: {{select: out}}, inputs: {inputs}}}",
        }
    )
    assert sketch.pii("out") == {"a", "b"}  # the name comes first in the view, and second under plain dbt
    assert sketch.model("out", "select contact as a, id as b from @inline").pii("out") == {"a"}


def test_a_port_table_that_is_seen_to_have_no_pii_can_be_read_by_all(sketch):
    sketch.model("ids", "select id from @raw.people").model("out", "select * from @ids")
    sketch.write(
        {
            PRODUCT: "{dbt: {select: ids}, outputs: {shop_v1: {tables: ids}}}",
            "dataproducts/ads/dataproduct.yaml": "dbt: {select: out}",
        }
    )
    sketch.dpb("validate")
    [error] = sketch.model("ids", "select name as id from @raw.people").errors()
    assert "where PII (id) would be NULL" in error


def test_a_python_table_passes_marks_on_to_the_models_that_read_it(sketch):
    sketch.model("staged", "select name as who from @raw.people")
    sketch.python_table("shop", "copied", "", needs=["staged"]).source("copied")
    sketch.sources["source.shop.shop.copied"] = sketch.sources.pop("source.shop.raw.copied") | {
        "source_name": "shop"
    }
    assert sketch.model("out", "select who as a from @shop.copied").publish("out").pii("out") == {"a"}


def traced(sketch):
    """The checksums in the generated file."""
    sketch.dpb("generate", "--orchestrator", "local")
    return dict(sorted(sketch.data_of("shop")["tasks"]["build_dbt"].get("traced", {}).items()))


def test_only_code_that_pii_passes_on_its_way_to_a_port_is_guarded(sketch):
    macro = "{% macro pick() %}\n  id\n{% endmacro %}"
    sketch.macro(macro).macro("{% macro other() %}id{% endmacro %}")
    sketch.model("ids", "select {{ pick() }} from @raw.people").model("out", "select {{ other() }} from @ids")
    sketch.model("private", "select name from @raw.people").publish("out")
    spec = {"nodes": {}, "traced": traced(sketch)}
    assert list(spec["traced"]) == ["macro.shop.pick", "model.shop.ids"]
    assert not list(dbt_drift(spec, {"macro.shop.pick": {"macro_sql": macro.replace("\n", "\r\n\t")}}))
    assert list(dbt_drift(spec, {"macro.shop.pick": {"macro_sql": macro.replace("id", "name as a")}}))


def test_only_what_has_changed_is_traced_again(sketch, monkeypatch):
    names, trace = [], ModelTracer.trace
    monkeypatch.setattr(
        ModelTracer, "trace", lambda self, job: names.append(job.node.name) or trace(self, job)
    )

    def traced_now():
        names.clear()
        return sketch.pii("out"), names

    sketch.macro("{% macro pick() %}id{% endmacro %}").model("plain", "select * from @raw.visits")
    sketch.model("first", "select id, name from @raw.people").model(
        "second", "select {{ pick() }} as a from @first"
    )
    sketch.model("out", "select a as b from @second").publish("out")
    assert traced_now() == (set(), ["first", "second", "out"])
    assert traced_now() == (set(), [])
    sketch.model("first", "select id, name from @raw.people where id > 1")
    assert traced_now() == (set(), ["first"])
    sketch.macro("{% macro pick() %}name{% endmacro %}")
    assert traced_now() == ({"b"}, ["second", "out"])
    sketch.write({"target/dpb/traces": b"\xc1 spoiled"})
    assert traced_now() == ({"b"}, ["first", "second", "out"])


def test_sqlglot_is_imported_only_with_sql_to_trace_and_the_bytes_are_the_same_anywhere(sketch):
    def generate(**env):
        command = (sys.executable, "-X", "importtime", "-m", "dpb", "generate", "--manifest", sketch.manifest)
        return "sqlglot" in sketch.call(*command, **env).err, sketch.read("generated/shop.py")

    sql = "select born || name as a, {{ 'name' if env_var('REAL', '') else 'id' }} as b from @raw.people"
    sketch.model("out", sql).publish("out").save()
    is_imported, text = generate(PYTHONHASHSEED="1")
    assert is_imported
    assert generate() == (False, text)
    sketch.adapter = "postgres"
    sketch.save()
    assert generate(PYTHONHASHSEED="2", REAL="1", DBT_TARGET_PATH="elsewhere") == (True, text)
    sketch.source("people").save()
    assert not generate()[0]


def test_a_chain_of_two_thousand_models(sketch):
    sketch.model("m0", "select name as c0 from @raw.people")
    for number in range(1, 2000):
        sketch.model(f"m{number}", f"select c{number - 1} as c{number} from @m{number - 1}")
    [error] = sketch.model("out", "select md5(c1999) as a from @m1999").publish("out").errors()
    assert "-> m1.c1 -> ... -> m1997.c1997 -> m1998.c1998 -> m1999.c1999 -> out.a" in error


def test_init_marks_the_undecided_and_keeps_the_untraceable_out_of_ports(sketch):
    sketch.model("keys", "select md5(name) as key from @raw.people")
    sketch.model("inline", "select year(born) as y from @raw.people", materialized="ephemeral")
    sketch.model("out", "select key, length(key) as size, y as year from @keys, @inline")
    sketch.model("scored", "@raw.people", language="python").model("scores", "select * from @scored")
    said = sketch.dpb("init").err
    assert "keys.key is a hash of raw.people.name, so it is marked as PII" in said
    assert "scores is left out of shop_v1: scored reads PII and cannot be traced" in said
    [view] = sketch.dpb("describe", "shop_v1", "--json").json["views"]
    assert (view["name"], sketch.pii("out")) == ("out", {"key", "size", "year"})


def test_init_gives_no_port_where_nothing_may_be_in_one(sketch):
    sketch.adapter = "redshift"
    (sketch.root / "datapatchbay.yaml").unlink()
    assert "out is left out of shop_v1" in sketch.model("out", "select name from @raw.people").dpb("init").err
    assert sketch.dpb("describe", "shop", "--json").json["ports"] == []


def test_init_says_when_another_product_needs_an_untraceable_table(sketch):
    sketch.model("scored", "@raw.people", language="python", group="a").model(
        "out", "from @scored", group="b"
    )
    assert "scored must be in a_v1" in sketch.dpb("init").err
    [error] = sketch.errors()
    sketch.follow_the_advice(error)
    sketch.dpb("validate")

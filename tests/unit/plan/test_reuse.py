"""What generation tells a task of its nodes' code: purity, hooks, dropped types and digests."""

import json

import pytest

from dpb.dbt.manifest import read_manifest
from dpb.emit.product_data import product_data
from dpb.errors import Problems
from dpb.plan.planner import make_plan
from dpb.runtime.reuse.run_values import is_plain_value
from dpb.spec.project import load_project

MACROS = {
    "{% macro cents(model, scale=2) %}round({{ model }}, {{ scale }}){% endmacro %}": "shop",
    "{% macro stamp(at=run_started_at) %}{{ at }}{% endmacro %}": "shop",
    "{% macro grant_on(it) %}{{ log('x') }} grant select on {{ it }} to a;{% endmacro %}": "shop",
    "{% macro purge(it) %}grant select on {{ it }} to a; delete from {{ it }}{% endmacro %}": "shop",
    "{% macro clean(kind) %}{% do run_query('drop type ' ~ kind ~ ' cascade') %}{% endmacro %}": "shop",
    "{% macro pick() %}{{ return(adapter.dispatch('pick', 'tools')()) }}{% endmacro %}": "tools",
    "{% macro default__pick() %}1{% endmacro %}": "tools",
    "{% macro bigquery__pick() %}{{ run_query('x') }}{% endmacro %}": "tools",
}
VARS = {"day": "2025-01-01", "n": 2, "sql": "lower('A')", "since": "{{ var('at') }}", "at": "{{ stamp() }}"}
M = "model.shop.m"


@pytest.fixture
def shop(sketch):
    for text, package in MACROS.items():
        sketch.macro(text, package)
    sketch.source("people")
    return sketch.write(
        {
            "datapatchbay.yaml": "warehouse: duckdb\ncache: true",
            "dbt_project.yml": json.dumps({"name": "shop", "vars": VARS}),
            "dataproducts/shop/dataproduct.yaml": "dbt: {select: '*'}",
            "models/sources.yml": "sources: []",
        }
    )


def spec_of(shop):
    shop.save()
    problems = Problems()
    project = load_project(shop.root, problems)
    plan = make_plan(project, read_manifest(shop.manifest, "manifest"), problems, shop.root / "target")
    return product_data(plan, plan.products["shop"], ".", "local")["tasks"]["build_dbt"]


def purity_of(shop, sql, **config):
    return spec_of(shop.model("m", sql, **config))["codes"][M]["purity"][M]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select now from @raw.people, @raw.visits {# {{ graph }} #} -- now()", None),
        ("select {% for name in ['a'] %}{{ cents(name) }}{{ loop.last and ' as b' }}{% endfor %}", None),
        ("select '{{ var('day') }} {{ target.name }}', {{ env_var('A', 1) }}, {{ tools.pick() }}", None),
        ("select 1 {% if not var('n') %}{{ exceptions.raise_compiler_error('no') }}{% endif %}", None),
        (
            "select {{ dbt.datediff('a', 'b', 'day') }}, {{ dbt_utils.star(@@raw.people) }} from @raw.people",
            None,
        ),
        ("select '{{ run_started_at }}'", "uses run_started_at"),
        ("{{ config(partition=run_started_at) }} select 1", "uses run_started_at"),
        ("select 1 {{ something_new_in_dbt }}", "uses something_new_in_dbt"),
        ("select {{ graph.nodes | length }}", "uses graph"),
        ("select {{ context['invocation' ~ '_id'] }}", "uses context"),
        ("select {{ model.created_at }}", "uses model.created_at"),
        ("select '{{ stamp() }}'", "uses run_started_at"),
        ("select '{{ var('si' ~ 'nce') }}'", "uses run_started_at"),
        ("select '{{ modules.datetime.date.today() }}'", "uses modules.datetime"),
        ("select {{ run_query('select 1').rows[0][0] }}", "asks the warehouse"),
        ("select {{ 1 if load_relation(this) else 2 }}", "asks the warehouse"),
        ("{{ dpb.access_view(@@raw.people) }}", "uses access_view"),
        ("select {{ [1, 2] | random }}", "has Jinja that dpb cannot follow"),
        ("select {{ dbt.current_timestamp() }}", "uses current_timestamp"),
        ("select {{ dbt.listagg('a', order_by_clause='order by current_date') }}", "uses current_date"),
        ("select {{ 'current_date' if env_var('A') == 'b' else 1 }}", "uses current_date"),
        ("select {{ env_var('A', 'current_date') }}", "uses current_date"),
        ("select {{ env_var('F') }}(1)", "calls a function that is named at run time"),
        ("select 'today UTC'::timestamptz", "uses 'today'"),
        ("select * from {{ target.schema }}.t", "reads a table with no ref() or source()"),
        ("select * from {{ this }}", "reads a table with no ref() or source()"),
        ("{{ config(incremental_predicates=['d > current_date']) }} select 1", "uses current_date"),
        (
            "select 1 {% for name in dbt_utils.get_filtered_columns_in_relation(@@raw.people) %}"
            "{{ ', current_date' if name == 'at' }}{% endfor %}",
            "uses current_date",
        ),
    ],
)
def test_what_is_pure(shop, sql, expected):
    impurity = purity_of(shop, sql).get("impurity")
    assert impurity == expected or impurity.startswith(expected)


def test_the_functions_of_every_branch_are_left_to_the_warehouse(shop):
    sql = "with t (a) as (select {{ cents(1) }}) select cast(a as int), s.mine(a) from t"
    sql += " {% if is_incremental() %} where a > (select max(a) from {{ this }}) {% endif %}"
    assert purity_of(shop, sql, materialized="incremental") == {"functions": [".mine", "max", "round"]}


@pytest.mark.parametrize(
    ("sql", "fixed"),
    [
        ("select {{ var('n') }}, '{{ var('day') }}', '{{ var('of_the_run') }}'", None),
        ("select {{ var('sql') }}, {{ var('n') }}", ["sql"]),
        ("select {{ 'current_date' if var('n') == 3 else 1 }}", ["n"]),
        ("select 1 {% for n in range(var('n')) %} + 1 {% endfor %}", ["n"]),
    ],
)
def test_a_run_may_set_a_var_only_if_no_plain_value_makes_the_code_impure(shop, sql, fixed):
    purity = purity_of(shop, sql)
    assert (purity.get("impurity"), purity.get("fixed_vars")) == (None, fixed)


def test_what_a_plain_value_is():
    assert all(
        map(is_plain_value, [1, -2.5, True, None, "eu-west-1", "2025-01-01 00:00:00+00:00", ["a b", 1]])
    )
    others = [
        "now()",
        "Today UTC",
        "current_date",
        "1 union select 2",
        "t, stranger",
        "a; b",
        ["now"],
        {"a": 1},
    ]
    assert not any(map(is_plain_value, others))


@pytest.mark.parametrize(
    ("hook", "is_pure", "touched"),
    [
        ("analyze {{ this }}; CREATE UNIQUE INDEX on {{ this }} (id);", True, None),
        ("alter table {{ this.schema }}.{{ this.name }} add primary key (id)", True, None),
        ("{% if target.name == 'prod' %}{{ grant_on(this) }}{% endif %}", True, None),
        ("{{ log('done') }}", True, None),
        ("{% for schema in schemas %}grant usage on schema {{ schema }} to a;{% endfor %}", True, None),
        ("update {{ this }} set n = coalesce(n, 0), at = now()", False, None),
        ("{{ purge(this) }}", False, None),
        ("insert into audit.log (run) values ('{{ invocation_id }}')", False, None),
        ("/* ; grant */ delete from main.top", False, ["top"]),
        ("create index i on {{ ref('parent') }} (id)", False, ["parent"]),
        ("{% if env_var('A') %}analyze t{% else %}truncate top{% endif %}", False, ["top"]),
        ("{% do run_query('delete from top') %}", False, ["top"]),
        ("insert into raw.people select 1", False, ["top"]),
        ("truncate log, top", False, "*"),
        ("delete from {{ env_var('T') }}", False, "*"),
        ("call refresh_everything()", False, "*"),
        ("select refresh_everything()", False, "*"),
        ("insert into log select refresh_everything()", False, "*"),
        ("drop type mood cascade", False, "*"),
        ("{% do adapter.drop_relation(this) %}", False, "*"),
    ],
)
def test_what_a_hook_touches(shop, hook, is_pure, touched):
    shop.model("top", "select * from @raw.people").model("parent", "select * from @top")
    code = spec_of(shop.model("m", "select * from @parent", **{"post-hook": [{"sql": hook}]}))["codes"][M]
    assert ("impurity" not in code["purity"][M]) == is_pure
    assert [key.rpartition(".")[2] for key in code.get("hook_touches", ())] == list(touched or ())


@pytest.mark.parametrize(
    ("hook", "is_pure", "touched"),
    [
        ("create index if not exists i on main.m (id); grant usage on schema main to a", True, None),
        ("alter table main.m add primary key (id)", False, [M]),
        ("create unique index i on main.m (id)", False, [M]),
        ("create table if not exists log (at date); insert into log values (now())", False, None),
    ],
)
def test_a_hook_of_the_project_runs_on_kept_tables_too(shop, hook, is_pure, touched):
    key = "operation.shop.shop-on-run-end-0"
    code = spec_of(shop.model("m", "select 1").model("shop-on-run-end-0", hook, "operation"))["codes"][key]
    assert ("impurity" not in code["purity"][key], code.get("hook_touches")) == (is_pure, touched)


@pytest.mark.parametrize(
    ("hook", "names"),
    [
        ('drop type if exists {{ target.schema }}.mood, "Other" cascade', {"mood", "other"}),
        ("do $$ begin drop domain price cascade; end $$; drop schema kinds", {"price", "kinds"}),
        ("{{ clean('mood') }}", {"mood"}),
        ("{{ clean(env_var('KIND', 'mood')) }}", {"mood", "..."}),
        ("drop table mood", set()),
    ],
)
def test_the_types_that_a_hook_may_drop(shop, hook, names):
    shop.write({"datapatchbay.yaml": "warehouse: duckdb"})
    spec = spec_of(shop.model("m", "select 1", **{"pre-hook": [{"sql": hook}]}))
    found = set(spec.get("dropped_types", {}).get(M, ()))
    assert found >= names - {"..."} if "..." in names else found == names
    assert "purity" not in spec["codes"][M]


@pytest.mark.parametrize(
    ("macro", "is_pure"),
    [("create_table_as", False), ("default__dateadd", False), ("snowflake__create_table_as", True)],
)
def test_a_macro_that_takes_the_place_of_dbts_own(shop, macro, is_pure):
    for name, path in (("create_table_as", "macros/relations"), ("dateadd", "macros/utils")):
        shop.macro(f"{{% macro {name}() %}}{{{{ adapter.dispatch('{name}')() }}}}{{% endmacro %}}", "dbt")
        shop.macros[f"macro.dbt.{name}"]["original_file_path"] = f"{path}/{name}.sql"
    shop.macro(f"{{% macro {macro}() %}}now(){{% endmacro %}}")
    assert ("impurity" not in purity_of(shop, "select {{ dbt.dateadd('day', 1, 'd') }}")) == is_pure


def test_a_digest_follows_what_the_node_is_made_from_and_nothing_else(shop):
    def digests():
        return {key: code["digest"] for key, code in spec_of(shop)["codes"].items()}

    def changed_by(edit):
        before = digests()
        edit()
        return {key.rpartition(".")[2] for key, digest in digests().items() if digest != before.get(key)}

    def patched(config):
        shop.nodes[M]["patch_path"] = "shop://models/m.yml"
        shop.write({"models/m.yml": json.dumps({"models": [{"name": "m", "config": config}, {"name": "n"}]})})

    shop.model("m", "select {{ cents(var('n')) }}").model("n", "select {{ var('day') }}")
    patched({"alias": "{{ env_var('ALIAS') }}"})
    assert changed_by(lambda: shop.macro("{% macro unused() %}{% endmacro %}")) == set()
    assert changed_by(lambda: shop.macro("{% macro cents(n) %}{{ n }}{% endmacro %}")) == {"m"}
    assert changed_by(lambda: shop.edit("dbt_project.yml", "2025", "2026")) == {"n"}
    assert changed_by(lambda: shop.nodes[M].update(schema="mine", alias="of_this_machine")) == set()
    assert spec_of(shop)["codes"][M]["env"] == ["ALIAS"]
    assert changed_by(lambda: patched({"unique_key": "id"})) == {"m"}
    folders = '"models": {"shop": {"n": {"+enabled": true}}}, "vars"'
    assert changed_by(lambda: shop.edit("dbt_project.yml", '"vars"', folders)) == {"n"}

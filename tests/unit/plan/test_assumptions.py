"""What generation hands to a task for it to check: vars, orders and marked columns."""

import json

import pytest

from dpb.runtime.pii.variables import DbtVars, untraced_vars


def assumed(sketch):
    sketch.publish("out").dpb("generate", "--orchestrator", "local")
    return sketch.data_of("shop")["tasks"]["build_dbt"].get("assumed", {})


def refused(sketch, rules, **given):
    return [var.name for var in untraced_vars(rules, DbtVars(sketch.root, given, {}, has_vars_file=True))]


@pytest.mark.parametrize(
    ("sql", "traced", "allowed", "not_allowed"),
    [
        ("select {{ var('v') }} as a from @raw.people", "town", ["town", 5], ["name", "1 - e"]),
        ("select {{ var('v') }} as a from @raw.people", 5, [7.5, "2025-01-31", "'2025-01-31'"], ["name"]),
        ("select town_{{ var('v') }} as a from @raw.people", 1, [1], [2]),
        ("select '{{ var('v') }}' as a from @raw.people", "x", ["from Spain", 5], ["' || name || '"]),
        (
            "select name from @raw.people where day > {{ var('v') }}",
            "'2020-01-01'",
            ["current_date - interval '3 days'", "other_day"],
            ["day union all select born from raw.people", "{{ env_var('V') }}"],
        ),
        ("select name from @raw.people limit {{ var('v') | int + 1 }}", 5, [100, "100"], []),
        (
            "select name from @raw.people where land in ({% for x in var('v') %}'{{ x }}', {% endfor %} '')",
            ["NL"],
            [["DE", "FR"]],
            ["DE"],
        ),
        (
            "select {% for x in var('v') %}{{ x }} as a{{ loop.index }}, {% endfor %} 1 as b from @raw.people",
            ["id"],
            [],
            [["name"]],
        ),
        ("select name from @raw.people {% if var('v') == 'ci' %} limit 5 {% endif %}", "prod", ["ci"], []),
        ("select {{ 'name' if var('v') > 5 else 'id' }} as a from @raw.people", 1, [], [6]),
        ("select {{ 'name' if var('v') is none else 'id' }} as a from @raw.people", 1, [], [None]),
        ("select {{ 'name' if var('v') else 'id' }} as a from @raw.people", False, [True], ["name"]),
        ("select {{ var('v') }} as a from @raw.people", "{{ var('w', 'town') }}", [], ["name"]),
    ],
)
def test_a_var_may_take_the_values_that_cannot_move_pii(sketch, sql, traced, allowed, not_allowed):
    sketch.write({"dbt_project.yml": json.dumps({"name": "shop", "vars": {"v": traced}})})
    rules = assumed(sketch.model("out", sql))["vars"]
    assert refused(sketch, rules) == []
    assert [value for value in allowed if refused(sketch, rules, v=value)] == []
    assert [value for value in not_allowed if not refused(sketch, rules, v=value)] == []


@pytest.mark.parametrize(
    ("first", "second"), [("var('a', 0) == 1", "var('b', 0) == 1"), ("var('a', false)", "var('b', false)")]
)
def test_two_vars_that_move_pii_only_together_are_refused_together(sketch, first, second):
    both = f"{{% if {first} %}}{{% if {second} %}}name as who, {{% endif %}}{{% endif %}}"
    rules = assumed(sketch.model("out", f"select {both} {{{{ {second} }}}} as flag from @raw.people"))["vars"]
    assert refused(sketch, rules, a=True, b=True)


def test_a_var_of_a_macro_counts_and_one_of_a_model_with_no_pii_does_not(sketch):
    sketch.macro("{% macro pick(name) %}{{ var(name ~ '_column', 'id') }}{% endmacro %}")
    sketch.model("days", "select {{ var('day', 'id') }} as id from @raw.visits")
    sketch.model("out", "select {{ pick('label') }} as a from @raw.people join @days using (id)")
    assert refused(sketch, assumed(sketch)["vars"], label_column="name", day="other") == ["label_column"]


def test_a_reviewed_model_takes_numbers_and_dates_and_the_vars_that_were_reviewed(sketch):
    sql = "{% set x = run_query('') %}select {{ var('a', 1) }}, {{ var('b', 'id') }} from @raw.people"
    sketch.model("out", sql, meta={"pii_reviewed": ["name", "born", "var.b"]})
    rules = assumed(sketch)["vars"]
    assert refused(sketch, rules, a="2025-01-31", b="town") == []
    assert refused(sketch, rules, a="name") == ["a"]


def test_a_var_of_a_hook_may_choose_rows_but_not_write(sketch):
    hooks = [{"sql": "delete from {{ this }} where day < '{{ var('day', '') }}'; {{ var('more', '') }}"}]
    rules = assumed(sketch.model("out", "select name, '' as note from @raw.people", **{"post-hook": hooks}))
    assert refused(sketch, rules["vars"], day="2025-01-31", more="analyze") == []
    assert refused(sketch, rules["vars"], more="UPDATE out SET note = name") == ["more"]


def test_a_var_of_a_reviewed_hook_cannot_name_another_column(sketch):
    hooks = [{"sql": "update {{ this }} set note = {{ var('label', 'id') }}"}]
    config = {"post-hook": hooks, "meta": {"pii_reviewed": ["name", "born"]}}
    rules = assumed(sketch.model("out", "select id, name, '' as note from @raw.people", **config))["vars"]
    assert refused(sketch, rules, label=7) == []
    assert refused(sketch, rules, label="name") == ["label"]


def test_a_var_of_any_hook_cannot_write_or_name_the_table_that_is_written(sketch):
    insert = "insert into {{ var('place', 'a') }}.{{ var('log', 'runs') }} values ('{{ var('label', '') }}')"
    sketch.model("days", "select 1 as day", **{"post-hook": [{"sql": insert}]})
    sketch.model("at_end", "{{ var('more', '') }}", kind="operation")
    rules = assumed(sketch.model("out", "select name from @raw.people"))["vars"]
    assert refused(sketch, rules, place="b", label="nightly", more="analyze") == []
    assert refused(sketch, rules, log="out", more="update out set id = name") == ["log", "more"]


def test_only_an_order_that_decides_where_pii_goes_is_assumed(sketch):
    sketch.model("starred", "select id, name from @raw.people").model("listed", "select 1 as id, 'x' as b")
    sketch.model("inlined", "select * from @starred", materialized="ephemeral")
    sketch.model("out", "select id, b from @listed union all select * from @inlined")
    assert assumed(sketch)["orders"] == [
        {"model": "model.shop.out", "table": "model.shop.starred", "columns": ["id", "name"]}
    ]


def test_tables_that_share_the_star_of_a_source_are_assumed_to_share_its_order(sketch):
    sketch.model("copy", "select * from @raw.people")
    orders = assumed(sketch.model("out", "select * from @copy union all select * from @raw.people"))["orders"]
    assert [(order["table"], order["origin"]) for order in orders] == [
        ("model.shop.copy", "source.shop.raw.people"),
        ("source.shop.raw.people", "source.shop.raw.people"),
    ]


def test_only_marks_above_a_port_must_name_real_columns(sketch):
    sketch.source("staff", "salary").model("private", "select * from @raw.staff")
    sketch.model("staged", "select * from @raw.people", marks={"nick": True}).model(
        "out", "select id from @staged"
    )
    assert {table["node"]: table["columns"] for table in assumed(sketch)["marked"]} == {
        "model.shop.staged": {"nick": []},
        "source.shop.raw.people": {"born": ["model.shop.staged"], "name": ["model.shop.staged"]},
    }

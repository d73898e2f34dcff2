"""What a node is made from: each edit changes the account of the nodes that it can affect, and of no other."""

import json

import pytest

from dpb.cli.workspace import Workspace
from dpb.dbt.manifest import read_manifest
from dpb.tracing.made_from import Accounts
from tests.support.manifests import Sketch

VARS = {"floor": 1, "outer": "{{ var('floor') }}", "calling": "{{ edited() }}", "map": {"a": 1, "b": 2}}


def sketch_of(root, sql="select 1", config=(), entry=(), macros=()):
    sketch = Sketch(root).model("a", sql, **{"materialized": "table", **dict(config)})
    sketch.model("other", "select * from @raw.visits", materialized="view")
    sketch.nodes["model.shop.a"] |= dict(entry)
    for text in ("{% macro edited() %}1{% endmacro %}", *macros):
        sketch.macro(text)
    sketch.macro("{% macro create_table_as() %}{% endmacro %}", "dbt")
    sketch.macro("{% macro date_spine() %}{{ dateadd() }}{% endmacro %}", "dbt")
    sketch.macro("{% macro dateadd() %}{{ adapter.dispatch('dateadd', 'dbt')() }}{% endmacro %}", "dbt")
    for name in ("date_spine", "dateadd"):
        sketch.macros[f"macro.dbt.{name}"]["original_file_path"] = f"macros/utils/{name}.sql"
    return settings(sketch)


def settings(sketch, variables=(), **more):
    file = {"name": "shop", "vars": VARS | dict(variables), **more}
    sketch.write({"dbt_project.yml": json.dumps(file)})
    return sketch


def accounts(sketch):
    sketch.save()
    manifest = read_manifest(sketch.manifest, "manifest.json")
    found = Accounts(Workspace.around(sketch.root, sketch.manifest).project, manifest)
    return {node.name: found.of(key) for key, node in manifest.nodes.items()}


def changed_by(edit, sketch):
    before = accounts(sketch)
    edit(sketch)
    return [name for name, account in accounts(sketch).items() if account != before[name]]


def calls_it(name):
    return [f"{{% macro {name}() %}}{{{{ edited() }}}}{{% endmacro %}}"]


@pytest.mark.parametrize(
    ("shape", "changed"),
    [
        ({}, []),
        ({"sql": "select {{ edited() }}"}, ["a"]),
        ({"sql": "{% set f = edited %}select {{ f() }}"}, ["a"]),
        ({"sql": "select {{ context['edi' ~ 'ted']() }}"}, ["a"]),
        ({"sql": "select {{ shop['edi' ~ 'ted']() }}"}, ["a"]),
        ({"sql": "select {{ adapter.dispatch('pi' ~ 'ck')() }}", "macros": calls_it("duckdb__pick")}, ["a"]),
        ({"sql": "select {{ adapter.dispatch('pick')() }}", "macros": calls_it("duckdb__pick")}, ["a"]),
        ({"sql": "select {{ adapter.dispatch( 'pick' )() }}"}, []),
        ({"sql": "select {{ dbt.date_spine() }}", "macros": calls_it("duckdb__dateadd")}, ["a"]),
        ({"sql": "select {{ var('calling') }}"}, ["a"]),
        ({"config": {"post-hook": [{"sql": "{{ edited() }}"}]}}, ["a"]),
        ({"entry": {"test_metadata": {"kwargs": {"values": ["{{ edited() }}"]}}}}, ["a"]),
        ({"entry": {"description": "It is edited."}}, []),
        ({"macros": calls_it("materialization_table_duckdb")}, ["a"]),
        ({"macros": calls_it("materialization_other_default")}, []),
        ({"config": {"incremental_strategy": "a+b"}, "macros": calls_it("get_incremental_a_b_sql")}, ["a"]),
        (
            {"config": {"materialized": "incremental"}, "macros": calls_it("get_incremental_default_sql")},
            ["a"],
        ),
        ({"config": {"strategy": "mine"}, "macros": calls_it("snapshot_mine_strategy")}, ["a"]),
        ({"macros": calls_it("generate_schema_name")}, ["a", "other"]),
        ({"macros": calls_it("duckdb__create_table_as")}, ["a", "other"]),
    ],
)
def test_an_edit_to_a_macro(tmp_path, shape, changed):
    sketch = sketch_of(tmp_path / "repo", **shape)
    assert changed_by(lambda one: one.macro("{% macro edited() %}2{% endmacro %}"), sketch) == changed


@pytest.mark.parametrize(
    ("shape", "changed"),
    [
        ({"sql": "select floor(1), {{ var('unset', 1) }}"}, []),
        ({"sql": "select {{ var('floor') }}"}, ["a"]),
        ({"sql": 'select {{ var("outer", 0) }}'}, ["a"]),
        ({"sql": "select {{ var('flo' ~ 'or') }}"}, ["a"]),
        ({"sql": "{% set read = var %}select {{ read('floor') }}"}, ["a"]),
        ({"sql": "select {{ var('new', 1) }}"}, ["a"]),
        ({"sql": "select {{ var('map') | first }}"}, ["a"]),
        ({"sql": "{{ m() }}", "macros": ["{% macro m() %}{{ var('outer') }}{% endmacro %}"]}, ["a"]),
        ({"config": {"post-hook": [{"sql": 'select {{ var("floor") }}'}]}}, ["a"]),
        ({"entry": {"test_metadata": {"kwargs": {"min": "var('floor')"}}}}, ["a"]),
    ],
)
def test_an_edit_to_vars(tmp_path, shape, changed):
    edited = {"floor": 2, "new": 2, "map": {"b": 2, "a": 1}}
    assert changed_by(lambda one: settings(one, edited), sketch_of(tmp_path / "repo", **shape)) == changed


DESCRIBED = {"columns": {"id": {"name": "id", "description": "Its key.", "config": {"meta": {}}}}}


@pytest.mark.parametrize(
    ("shape", "entry", "changed"),
    [
        ({}, {"description": "New.", "created_at": 2, "root_path": "/b", "fqn": ["shop", "b", "a"]}, []),
        ({}, DESCRIBED, []),
        ({"sql": "select\n1"}, {"raw_code": "select\r\n1"}, []),
        ({"config": {"persist_docs": {"columns": True}}}, DESCRIBED, ["a"]),
        ({"sql": "select '{{ model.description }}'"}, {"description": "New."}, ["a"]),
        ({"sql": "select {{ model.columns | length }}"}, DESCRIBED, ["a"]),
        ({}, {"columns": {"id": {"name": "id", "data_type": "int"}}}, ["a"]),
        ({}, {"a_key_of_a_later_dbt": 1}, ["a"]),
        ({}, {"schema": "elsewhere"}, ["a"]),
    ],
)
def test_an_edit_to_properties(tmp_path, shape, entry, changed):
    sketch = sketch_of(tmp_path / "repo", **shape)
    assert changed_by(lambda one: one.nodes["model.shop.a"].update(entry), sketch) == changed


def test_a_source_that_moves_changes_its_readers_and_those_of_the_graph(tmp_path):
    def move(sketch):
        sketch.sources["source.shop.raw.visits"]["database"] = "lake"

    assert changed_by(move, sketch_of(tmp_path / "one/repo")) == ["other", "visits"]
    reader = sketch_of(tmp_path / "two/repo", "select {{ graph.sources | length }}")
    assert changed_by(move, reader) == ["a", "other", "visits"]


def test_a_setting_of_the_project_counts_unless_it_is_known_not_to(tmp_path):
    sketch = sketch_of(tmp_path / "repo")
    assert changed_by(lambda one: settings(one, version="2.0"), sketch) == []
    assert "a" in changed_by(lambda one: settings(one, flags={"any": True}), sketch)

"""A project with many numbers, each of which reaches one product's table or test in its own way."""

import json
import random

TABLE = """
{%% materialization %(name)s, default %%}
  {%% call statement('main') %%}
    create or replace table {{ this }} as select id + %(n)s as id from ({{ sql }})
  {%% endcall %%}
  {%% do adapter.commit() %%}
  {{ return({'relations': [this]}) }}
{%% endmaterialization %%}
"""


def macro(name, body, arguments=""):
    return f"{{% macro {name}({arguments}) %}}{body}{{% endmacro %}}"


def way_to(chance, name, n, parts):
    """A Jinja expression with the value n, which lies a few vars and macros away."""
    expression = str(n)
    steps = chance.choices(["var", "macro", "dispatch", "passed macro"], k=chance.randint(1, 3))
    if name in ("argument", "generic"):  # dbt shows a generic test only the macros that it finds in it
        steps = ["var"] * len(steps) + ["macro"] * chance.randint(0, 1)
    for step, kind in enumerate(steps):
        key = f"{name}_{step}"
        if kind == "var":
            parts["vars"][key] = f"{{{{ {expression} }}}}" if step else n
            expression = f"var('{key}')"
        elif kind == "dispatch":
            parts["macros"].append(macro(f"duckdb__{key}", f"{{{{ {expression} }}}}"))
            expression = f"adapter.dispatch('{key}')()"
        else:
            parts["macros"].append(macro(key, f"{{{{ {expression} }}}}"))
            expression = f"{key}()" if kind == "macro" else f"[{key}][0]()"
    return f"{{{{ {expression} }}}}"


class KnobShop:
    """The table `k` of the product `k` has the knob `k`. The product `below` reads one of them."""

    KNOBS = (
        *("plain", "jinja", "inlined", "seeded", "yaml_hook", "own_hook", "materialized", "strategy"),
        *("placed", "sourced", "meta", "argument", "filtered", "singular", "generic"),
    )

    def __init__(self, seed):
        self.seed = seed

    def rounds(self):
        knobs = random.Random(self.seed).sample(self.KNOBS, len(self.KNOBS))
        return [knobs[::2], knobs[1::2]]

    def product_of(self, key):
        name = key.split(".")[2]
        return next(product for product in ("below", *self.KNOBS) if f"_{product}_" in f"_{name}_")

    def files(self, turned=()):
        chance = random.Random(self.seed)
        n = {knob: 2 if knob in turned else 1 for knob in self.KNOBS}
        parts = {"vars": {}, "macros": []}
        way = {knob: way_to(chance, knob, n[knob], parts) for knob in self.KNOBS}
        models = dict.fromkeys(self.KNOBS, "select 1 as id") | {
            "plain": f"select {n['plain']} as id",
            "jinja": f"select {way['jinja']} as id",
            "inner_inlined": f"{{{{ config(materialized='ephemeral') }}}} select {way['inlined']} as id",
            "inlined": "select * from {{ ref('inner_inlined') }}",
            "seeded": "select * from {{ ref('rows_seeded') }}",
            "own_hook": f'{{{{ config(post_hook="update {{{{ this }}}} set id = {way["own_hook"]}") }}}} select 1 as id',
            "materialized": "{{ config(materialized='mine') }} select 1 as id",
            "strategy": "{{ config(materialized='incremental', incremental_strategy='mine') }} select 1 as id",
            "sourced": "select * from {{ source('raw', 'ids') }}",
            "meta": "select {{ model.config.get('meta', {}).get('n', 0) }} as id",
            "below": f"select * from {{{{ ref('{chance.choice(['plain', 'jinja', 'inlined', 'seeded'])}') }}}}",
        }
        insert = f"insert into {{{{ given.target_relation }}}} select {way['strategy']}"
        parts["macros"] += [
            TABLE % {"name": "mine", "n": way["materialized"]},
            macro("get_incremental_mine_sql", insert, "given"),
            f"{{% test at_least(model, column_name) %}}from {{{{ model }}}} where id < {way['generic']}{{% endtest %}}",
        ]
        accepted = {"accepted_values": {"arguments": {"values": [way["argument"]], "quote": False}}}
        filtered = {"arguments": {"values": [0]}, "config": {"where": "id = {{ var('where') }}"}}
        tests = {"argument": accepted, "filtered": {"accepted_values": filtered}, "generic": "at_least"}
        entries = [
            {"name": name, "columns": [{"name": "id", "data_tests": [test]}]} for name, test in tests.items()
        ]
        entries += [
            {
                "name": "yaml_hook",
                "config": {"post_hook": f"update {{{{ this }}}} set id = {way['yaml_hook']}"},
            },
            {"name": "meta", "config": {"meta": {"n": n["meta"]}}},
            {"name": "placed", "config": {"schema": f"s{n['placed']}"}},
            {"name": "plain", "description": f"It has {len(turned)} turns."},
        ]
        source = {"name": "ids", "config": {"meta": {"external_location": f"(select {n['sourced']} as id)"}}}
        project = {"name": "shop", "profile": "shop", "models": {"+materialized": "table"}}
        files = {f"models/{name}.sql": sql for name, sql in models.items()} | {
            ".gitignore": "target/\nlogs/\n.user.yml\n",
            "dbt_project.yml": json.dumps(project | {"vars": parts["vars"] | {"where": n["filtered"]}}),
            "macros/all.sql": "\n".join(parts["macros"]),
            "models/schema.yml": json.dumps(
                {"models": entries, "sources": [{"name": "raw", "tables": [source]}]}
            ),
            "seeds/rows_seeded.csv": f"id\n{n['seeded']}\n",
            "tests/of_singular.sql": f"from {{{{ ref('singular') }}}} where id < {way['singular']}",
        }
        for name in ("below", *self.KNOBS):
            product = {"dbt": {"select": name}, "outputs": {f"{name}_v1": {"tables": [name]}}}
            files[f"dataproducts/{name}/dataproduct.yaml"] = json.dumps(product)
        return files

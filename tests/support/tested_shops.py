"""Random dbt projects of three products, with tests of every shape and data that breaks some of them.

`base` only ever warns, so it publishes. `main` reads it. `later` reads `main`, and is never run.
"""

import json
import random

import yaml

PRODUCTS = ("base", "main", "later")
COLUMNS = ("id", "parent_id", "status")
WHERES = (None, None, None, "id < 4", "status = 'new'", "parent_id is not null", "no_such_column")
CONFIGS = (
    *[{}] * 8,
    {"limit": 1},
    {"error_if": "> 1"},
    {"warn_if": "= 0", "severity": "warn"},
    {"store_failures": True},
    {"fail_calc": "count(*) + 1", "severity": "warn"},
    {"enabled": False},
)
OVERRIDES = (
    "{% test not_null(model, column_name) %} select 1 from {{ model }} where {{ column_name }} is null or id = 3 {% endtest %}",
    "{% macro default__test_unique(model, column_name) %} select 1 where false {% endmacro %}",
    "{% macro get_where_subquery(relation) %}{{ return(relation) }}{% endmacro %}",
    "{% macro ref(name) %}{{ return(builtins.ref(name)) }}{% endmacro %}",
)
MACROS = """
{% macro model_of(product, number) %}{{ return(ref(product ~ '_' ~ number)) }}{% endmacro %}
"""
PACKAGE = {
    "packages.yml": "packages: [local: dbt_packages/kit]",
    "dbt_packages/kit/dbt_project.yml": "name: kit\n",
    "dbt_packages/kit/macros/kit.sql": "{% test unique(model, column_name) %} select 1 from {{ model }} where id = 2 {% endtest %}",
    "dbt_packages/kit/models/kit_0.sql": "select 1 as id, 1 as parent_id, 'new' as status",
}
LOG = "{{ target.schema }}.hook_log"
HOOKS = (
    "select 1",
    "{% for result in results if result.node.resource_type == 'test' and result.node.name.startswith('main') %}"
    f"insert into {LOG} values ('{{{{ result.node.name }}}} {{{{ result.status }}}}');{{% endfor %}} select 1",
)


class RandomShop:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.files = dict(PACKAGE, **{"macros/shop.sql": MACROS})
        self.readable = ["kit_0"]
        self.tests = 0
        self.mishaps = self.chance.choice([0.1, 0.3])  # how likely a table is to have bad rows of each kind
        for product in PRODUCTS:
            self.add_product(product)
        if seed % 3 == 2:
            self.files["macros/override.sql"] = self.chance.choice(OVERRIDES)
        project = {
            "name": "shop",
            "profile": "shop",
            "models": {"+materialized": "table", "shop": {"base": {"+schema": "base"}}},
            "on-run-start": [
                "create schema if not exists {{ target.schema }}",
                f"create table if not exists {LOG} (line text)",
            ],
            "on-run-end": HOOKS[seed % 4 == 3],
        }
        self.files["dbt_project.yml"] = yaml.dump(project)

    def add_product(self, product):
        own = [f"{product}_{number}" for number in range(7 if product == "main" else 4)]
        entries = []
        for name in own:
            is_published = name in own[-2:]
            kinds = ["table", "table", "view", "incremental"] + ["ephemeral"] * (not is_published)
            config = f"{{{{ config(materialized='{self.chance.choice(kinds)}') }}}}\n"
            self.files[f"models/{product}/{name}.sql"] = config + self.select(name)
            self.readable.append(name)
        for name in own:
            columns = [
                {"name": column, "data_tests": self.column_tests(product, column)} for column in COLUMNS
            ]
            entries.append({"name": name, "columns": columns})
        self.files[f"models/{product}/schema.yml"] = yaml.dump({"version": 2, "models": entries})
        self.files[f"tests/{product}_singular.sql"] = self.singular_test(own[-1])

        selectors = [f"path:models/{product}"] + ["package:kit"] * (product == "base")
        self.files[f"dataproducts/{product}/dataproduct.yaml"] = json.dumps(
            {"dbt": {"select": selectors}, "outputs": {f"{product}_v1": {"tables": own[-2:]}}}
        )
        rules = [
            {"name": "id", "rules": [{kind: {"severity": "warning"}} for kind in ("unique", "not_null")]}
        ]
        self.files[f"dataproducts/{product}/tables/{own[-1]}.yaml"] = json.dumps({"columns": rules})
        self.readable = own[-2:]

    def select(self, name):
        rows = [f"({number}, {number}, 'new')" for number in range(1, 6)]
        bad = ("(null, 1, 'new')", "(2, 2, 'paid')", "(7, 99, 'new')", "(8, null, null)", "(9, 1, 'lost')")
        rows += [row for row in bad if self.chance.random() < self.mishaps]
        sql = f"select * from (values {', '.join(rows)}) as made ({', '.join(COLUMNS)})\n"
        parents = self.chance.sample(self.readable, min(len(self.readable), self.chance.randint(1, 2)))
        return sql + "".join(
            f"union all select * from {self.ref(parent)} where false\n" for parent in parents
        )

    def ref(self, name):
        product, number = name.split("_")
        if self.chance.random() < 0.15:
            return f"{{{{ model_of('{product}', {number}) }}}}"
        return f"{{{{ ref('{name}') }}}}"

    def singular_test(self, name):
        return f"{{{{ config(severity='warn') }}}} select * from {self.ref(name)} where id > 6"

    def column_tests(self, product, column):
        other = f"ref('{self.chance.choice(self.readable)}')"
        accepted = {"values": ["new", "paid"]}
        if column != "status":
            accepted = {"values": [1, 2, 3, 4, 5, 7], "quote": self.chance.random() < 0.5}
        kinds = {
            "not_null": {},
            "accepted_values": accepted,
            "unique" if column != "status" else "kit.unique": {},
            "relationships": {"to": other, "field": "status" if column == "status" else "id"},
        }
        return [self.test(product, kind, kinds[kind]) for kind in self.chance.sample(sorted(kinds), 2)]

    def test(self, product, kind, arguments):
        config = dict(self.chance.choice(CONFIGS))
        where = self.chance.choice(WHERES)
        may_fail = product != "base" and self.chance.random() < 0.15
        if where and (may_fail or where != "no_such_column"):
            config["where"] = where
        if not may_fail:
            config["severity"] = "warn"
        self.tests += 1
        return {kind: {"name": f"{product}_{self.tests}_test", "config": config, "arguments": arguments}}

    def far_tests(self):
        """Tests of `main`, far from it and in words that do not name it."""
        return {
            "tests/later/late.sql": "{{ config(severity='warn') }} select * from {{ ref('ma' ~ 'in_6') }}",
            "tests/later/late_by_macro.sql": "select * from {{ model_of('main', 5) }} where id = 9",
        }


def verdicts(run_results):
    results = json.loads(run_results.read_text())["results"]
    return {
        result["unique_id"]: (result["status"], result["failures"])
        for result in results
        if not result["unique_id"].startswith("operation.")
    }

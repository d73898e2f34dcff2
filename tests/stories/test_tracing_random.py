"""Random models, run on DuckDB: a planted value is never in a column that a port would show."""

import os
import random
import re

import duckdb

from dpb.cli.workspace import Workspace
from dpb.errors import DpbError
from tests.support.manifests import Sketch

SECRET = "s3cr3t"
NAMES = ["id", "name", "city", "a", "b", "c", "name_1", "name_2"]  # few, so that they collide
SEEDS = range(int(os.environ.get("TRACING_SEEDS", "100")))


class Author:
    """Writes queries that are valid, by asking DuckDB for the columns of each part."""

    def __init__(self, chance, database, people, visits):
        self.chance, self.database = chance, database
        self.tables = [people, people, visits]
        self.ctes = {}

    def runnable(self, sql):
        return self.with_ctes(sql).replace("@", "")

    def with_ctes(self, sql):
        ctes = ", ".join(f"{name} as ({query})" for name, query in self.ctes.items())
        return f"with {ctes} {sql}" if ctes else sql

    def columns(self, table):
        return self.database.sql(self.runnable(f"select * from {table} t")).columns

    def model(self):
        self.ctes = {}
        for number in range(self.chance.randint(0, 2)):
            self.ctes[f"cte{number}"] = self.query(1)
        return self.with_ctes(self.query(2))

    def table(self, depth):
        if depth and self.chance.random() < 0.3:
            return f"({self.query(depth - 1)})"
        return self.chance.choice([*self.tables, *self.tables[3:], *self.ctes, *self.ctes])

    def query(self, depth):
        if self.chance.random() < 0.15:  # visits has name and name_1, so DuckDB calls the third name_2
            people, _, visits = self.tables[:3]
            wide = f"select v.*, p.name from {visits} v, {people} p"
            return self.chance.choice(
                [wide, f"select id, name_2 as {self.chance.choice(NAMES)} from ({wide})"]
            )
        first = self.select(depth)
        if self.chance.random() > 0.25:
            return first
        width, table = len(self.columns(f"({first})")), self.table(0)
        columns = self.columns(table)
        if self.chance.random() < 0.25:
            return f"select * from ({first}) union all by name select * from {table}"
        items = "*" if len(columns) == width else ", ".join(self.chance.choices(columns, k=width))
        return f"{first} {self.chance.choice(['union', 'union all'])} select {items} from {table}"

    def select(self, depth):
        chance, left = self.chance, self.table(depth)
        own, alias = self.columns(left), "l"
        if chance.random() < 0.08:
            alias = f"l ({', '.join(chance.sample(NAMES, min(2, len(own))))})"
            own = self.columns(f"(select * from {left} {alias})")
        clause, columns = f"{left} {alias}", [f"l.{name}" for name in own]
        plain = list(own)
        if chance.random() < 0.4:
            right = self.table(depth)
            others = self.columns(right)
            shared = [name for name in own if name in others]
            joins = [
                f"cross join {right} r",
                f"full join {right} r on l.{own[0]} = r.{chance.choice(others)}",
            ]
            if shared:
                joins += [
                    f"full join {right} r using ({chance.choice(shared)})",
                    f"natural full join {right} r",
                ]
            clause += f" {chance.choice(joins)}"
            columns += [f"r.{name}" for name in others]
            plain = [name for name in own + others if name not in shared]
        items = [self.item(columns + plain, own) for _ in range(chance.randint(1, 3))]
        return f"select {', '.join(items)} from {clause}"

    def item(self, columns, own):
        chance = self.chance
        x, y, name, column = *chance.choices(columns, k=2), chance.choice(NAMES), chance.choice(own)
        if chance.random() < 0.3:
            stars = ["*", "*", "l.*", f"l.* replace ({x} as {column})", f"l.* rename ({column} as {name})"]
            return chance.choice(stars + [f"l.* exclude ({column})"] * (len(own) > 1))
        table = self.table(0)
        values = [x, x, x, f"concat({x}, {y})", f"coalesce({x}, {y})", f"cast({x} as text)", f"lower({x})"]
        values += [f"case when {x} is null then 'x' else {y} end", f"max({x}) over (partition by {y})", "'x'"]
        values += [f"(select max({chance.choice(self.columns(table))}) from {table} s)", f"(select {x})"]
        return x if chance.random() < 0.2 else f"{chance.choice(values)} as {name}"


def is_masked(column, pii):
    """As a port on DuckDB decides it."""
    root = re.sub(r"(_\d+)+$", "", column)
    return column in pii or (root in pii and f"{root}_1" in pii)


def test_a_planted_value_is_masked_wherever_it_goes_unless_validate_fails(tmp_path):
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"""
        create schema raw;
        create table raw.people as select '1' as id, '{SECRET}' as name, 'Ur' as city;
        create table raw.visits as select 'Bo' as name, '1' as id, 'x' as a, 'y' as name_1;
        create table people as from raw.people;
        create table visits as from raw.visits""")
    passed = renamed = shown = 0
    for seed in SEEDS:
        sketch = Sketch(tmp_path / "repo").source("people", "name").source("visits", "a")
        sketch.model("people", "select id, name, city from @raw.people")
        sketch.model("visits", "select name, id, a, name_1 from @raw.visits")
        # A source's columns are not known, and a staging model's are.
        inputs = ("@raw.people", "@raw.visits") if seed % 2 else ("@people", "@visits")
        author = Author(random.Random(seed), database, *inputs)
        models = {}
        for name in ("m1", "m2", "m3"):
            models[name] = author.model()
            database.execute(f"create or replace table {name} as ({models[name].replace('@', '')})")
            sketch.model(name, models[name])
            author.tables.append(f"@{name}")
        try:
            sketch.publish(*models).save()
            plan = Workspace.around(sketch.root, sketch.manifest).plan()
        except DpbError as refusal:
            assert re.search("cannot be traced|a whole row|a possible match of PII", str(refusal))
            continue
        passed += 1
        for name in models:
            table = database.table(name)
            masked = {
                column
                for column in table.columns
                if is_masked(column, plan.pii.get(f"model.shop.{name}", {}))
            }
            for column, values in zip(table.columns, zip(*table.fetchall(), strict=True), strict=True):
                holds_it = SECRET in str(values)
                assert column in masked or not holds_it, f"seed {seed}: {name}.{column} of {models}"
                renamed += holds_it and column != "name"
                shown += column not in masked
    # Neither refusing all nor masking all would pass.
    assert passed > len(SEEDS) / 2
    assert renamed > passed
    assert shown > passed

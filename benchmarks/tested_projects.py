"""A dbt project whose models have the tests that ordinary ones do, for timing whole runs."""

import json
import random
from itertools import groupby, pairwise
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.projects import Model, write, write_product

MODELS_PER_PRODUCT = 50
FIRST_MODEL = """select id, id as parent_id, id % 7 as amount,
    (array['new', 'paid', 'sent'])[id % 3 + 1] as status
from generate_series(1, {rows}) as ids (id)
"""
TWO_TESTS = """  - name: {name}
    columns:
      - {{name: id, data_tests: [unique, not_null]}}
"""
FIVE_MORE = """      - {{name: amount, data_tests: [not_null]}}
      - name: status
        data_tests: [not_null, accepted_values: {{arguments: {{values: [new, paid, sent]}}}}]
      - name: parent_id
        data_tests: [not_null, relationships: {{arguments: {{to: ref('{parent}'), field: id}}}}]
"""


def chained_products(products: int, size: int = MODELS_PER_PRODUCT) -> list[Model]:
    """Each model has one or two parents. Each product reads the last model of the one before it."""
    chance = random.Random(0)
    models: list[Model] = []
    for number in range(products):
        names = [f"p{number}_m{index}" for index in range(size)]
        models.append(Model(names[0], f"p{number}", [models[-1].name] if models else []))
        for index in range(1, size):
            parents = chance.sample(names[:index], min(index, chance.randint(1, 2)))
            models.append(Model(names[index], f"p{number}", parents))
    return models


def write_tested_project(
    root: Path, models: list[Model], rows: int = 1000, tests: int = 7, postgres: str | None = None
) -> Path:
    """Each model has 2 or 7 tests, and each product publishes its last three. `postgres` is a URL."""
    write(root / "dbt_project.yml", "name: bench\nprofile: bench\nmodels: {bench: {+materialized: table}}\n")
    profile = {"bench": {"target": "dev", "outputs": {"dev": dbt_output(root, postgres)}}}
    write(root / "profiles.yml", json.dumps(profile))
    write(root / "datapatchbay.yaml", f"warehouse: {'postgres' if postgres else 'duckdb'}\n")

    template = TWO_TESTS if tests == 2 else TWO_TESTS + FIVE_MORE
    for product, members in groupby(models, key=lambda model: model.product):
        own = list(members)
        properties = "version: 2\nmodels:\n"
        for model in own:
            write(root / "models" / product / f"{model.name}.sql", model_sql(model.parents, rows))
            properties += template.format(name=model.name, parent=[*model.parents, model.name][0])
        write(root / "models" / product / "schema.yml", properties)
        write_product(root, product, own)
    return root


def dbt_output(root: Path, postgres: str | None) -> dict[str, object]:
    if not postgres:
        return {"type": "duckdb", "path": str(root / "bench.duckdb"), "threads": 4}
    url = urlsplit(postgres)
    login = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    return {"type": "postgres", **login, "dbname": url.path[1:], "schema": root.name, "threads": 4}


def model_sql(parents: list[str], rows: int) -> str:
    if not parents:
        return FIRST_MODEL.format(rows=rows)
    joins = "".join(f"join {{{{ ref('{parent}') }}}} as other using (id)\n" for parent in parents[1:])
    columns = "id, id as parent_id, base.amount + 1 as amount, base.status"
    return f"select {columns}\nfrom {{{{ ref('{parents[0]}') }}}} as base\n{joins}"


def with_emails(root: Path) -> Path:
    """The first model marks a column as PII, and every other passes it on."""
    for path in root.glob("models/*/*.sql"):
        email = "base.email" if "ref(" in path.read_text() else "id || '@example.com' as email"
        write(path, path.read_text().replace("select id,", f"select {email}, id,"))
    first = root / "models/p0/schema.yml"
    mark = "    columns:\n      - {name: email, config: {meta: {pii: true}}}\n"
    write(first, first.read_text().replace("    columns:\n", mark, 1))
    products = sorted(root.glob("dataproducts/*/dataproduct.yaml"))
    for path, consumer in pairwise(products):
        write(path, path.read_text().replace("]}}", f"], pii_products: [{consumer.parent.name}]}}}}"))
    return root

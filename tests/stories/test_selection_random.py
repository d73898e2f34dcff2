"""`dpb run --changed` and `--select` on random projects, against plain `dbt build`.

SELECTION_SEEDS=20 tries more of them.
"""

import json
import os
import random
import shutil

import pytest

from dpb.cli.report_context import products_changed_since
from dpb.cli.workspace import Workspace
from tests.support.git import commit
from tests.support.knob_shop import KnobShop

SEEDS = range(int(os.environ.get("SELECTION_SEEDS", "1")))


def statuses(path):
    return {
        one["unique_id"]: (one["status"], one["failures"]) for one in json.loads(path.read_text())["results"]
    }


def under_plain_dbt(repo):
    """What becomes of each table and test, in an empty database."""
    repo.database.unlink(missing_ok=True)
    for command in ("seed", "run", "run", "test"):  # twice, for incremental models
        output = "".join(repo.start("dbt", command).communicate())
        assert command == "test" or "ERROR=0" in output, output
    found = statuses(repo.root / "target/run_results.json")
    for key, node in json.loads((repo.root / "target/manifest.json").read_text())["nodes"].items():
        if node["resource_type"] != "test" and node["relation_name"]:
            found[key] = (node["relation_name"], sorted(repo.rows(f"from {node['relation_name']}")))
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_changed_picks_the_product_of_each_table_and_test_that_ends_otherwise(repo, seed):
    shop = KnobShop(seed)
    commit(repo.with_dbt(shop.files()))
    before = under_plain_dbt(repo)
    elsewhere = shutil.copytree(
        repo.root, repo.root.parent / "elsewhere", ignore=shutil.ignore_patterns("target")
    )
    assert products_changed_since("HEAD", Workspace.around(elsewhere, None)) == []

    for knobs in shop.rounds():
        repo.write(shop.files(knobs))
        after = under_plain_dbt(repo)
        differing = {key for key in after if after[key] != before.get(key)}
        assert set(knobs) <= set(map(shop.product_of, differing)), "an edit did nothing"
        picked = products_changed_since("HEAD", Workspace.around(repo.root, None))
        assert set(picked) == set(map(shop.product_of, differing)), knobs


def random_graph(chance):
    """One product, whose tests join tables that need not be above one another."""
    files = {"seeds/s.csv": "id\n1\n2\n", "models/sources.yml": json.dumps(SOURCES)}
    names = ["s"]
    entries = []
    for number in range(8):
        name = f"m{number}"
        kind = "ephemeral" if number in (2, 5) else chance.choice(["table", "view"])
        parents = [f"ref('{one}')" for one in chance.sample(names, min(len(names), chance.randint(1, 2)))]
        parents += ["source('raw', 'ids')"] * (number == 1)
        union = " union ".join(f"select id from {{{{ {parent} }}}}" for parent in parents)
        config = f"{{{{ config(materialized='{kind}', tags='{chance.choice('xy')}') }}}}"
        files[f"models/{name}.sql"] = f"{config} {union} union select {chance.randint(2, 4)}"
        names.append(name)
    for name in names[1:]:
        other = chance.choice([one for one in names if one != name])
        related = {"arguments": {"to": f"ref('{other}')", "field": "id"}, "config": {"severity": "warn"}}
        entries.append(
            {"name": name, "columns": [{"name": "id", "data_tests": ["unique", {"relationships": related}]}]}
        )
    refs = " intersect ".join(f"select id from {{{{ ref('{one}') }}}}" for one in chance.sample(names, 3))
    files["tests/three.sql"] = f"{refs} except select range from range(9)"
    files["models/unit.sql"] = "select 1 as id"
    unit = {"name": "is_one", "model": "unit", "given": [], "expect": {"rows": [{"id": 1}]}}
    files["models/schema.yml"] = json.dumps({"models": entries, "unit_tests": [unit]})
    files["dataproducts/p/dataproduct.yaml"] = "dbt: {select: '*'}"
    files["dataproducts/p/tables/m3.yaml"] = "rules: [row_count: {min: 1}]"
    return files, names


SOURCES = {
    "sources": [
        {"name": "raw", "tables": [{"name": "ids", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]}
    ]
}


@pytest.mark.parametrize("seed", SEEDS)
def test_select_builds_and_tests_what_dbt_build_does(repo, seed):
    chance = random.Random(seed)
    files, names = random_graph(chance)
    repo.with_dbt(files, "warehouse: duckdb\ndbt: {artifacts: kept}\n")
    repo.rows("create schema raw; create table raw.ids as select 1 as id")
    repo.dpb("run")

    one, two, three, four = chance.sample(names, 4)
    for selector in (f"{one} unit", f"{two}+,tag:x m3", f"1+{three} m2", f"source:raw is_one three {four}"):
        repo.call("dbt", "build", "--select", selector)
        expected = statuses(repo.root / "target/run_results.json")
        shutil.rmtree(repo.root / "kept")
        repo.dpb("run", "--select", selector)
        [kept] = repo.root.glob("kept/*/*/*/run_results.json")
        assert statuses(kept) == expected, selector

"""Two branches that each generate, and that git then merges."""

import json
import random
import subprocess
from dataclasses import dataclass, field, replace

import pytest

from dpb.runtime.staleness import staleness_of
from tests.support.git import commit, git
from tests.support.manifests import Sketch

PRODUCTS = {
    "dataproducts/shop/dataproduct.yaml": {
        "dbt": {"select": "s_*"},
        "outputs": {"shop_v1": {"tables": ["s_mart", "s_left"], "pii_products": ["ads"]}},
    },
    "dataproducts/ads/dataproduct.yaml": {
        "dbt": {"select": "a_*"},
        "outputs": {"ads_v1": {"tables": ["a_list"]}},
    },
}
PARENTS = {"s_left": "@raw.people", "s_right": "@raw.visits", "s_side": "@s_left", "a_list": "@s_mart"}
ITEMS = [
    "*",
    "*, 1 as extra",
    "id, name",
    "id, name as who",
    "id, guest as who",
    "id, {{ pick() }} as picked",
]


@dataclass(frozen=True)
class State:
    """Each value is one file of the repo."""

    models: dict = field(default_factory=dict)
    marks: dict = field(default_factory=dict)  # by source
    picked: str = "id"  # the column that a macro gives


BASE = State(
    models={
        **{name: f"select * from {parent}" for name, parent in PARENTS.items()},
        "s_mart": "select * from @s_left union all by name select * from @s_right",
    },
    marks={"people": ("name",), "visits": ()},
)


def generated(root, state):
    """Whether `generate` takes the state."""
    sketch = Sketch(root)
    sketch.write({path: json.dumps(content) for path, content in PRODUCTS.items()})
    for name, columns in state.marks.items():
        sketch.source(name, *columns).write({f"models/{name}.yml": str(columns)})
        sketch.sources[f"source.shop.raw.{name}"]["original_file_path"] = f"models/{name}.yml"
    for name, sql in state.models.items():
        sketch.model(name, sql, materialized="table").write({f"models/{name}.sql": sql})
    macro = f"{{% macro pick() %}}{state.picked}{{% endmacro %}}"
    sketch.macro(macro).write({"macros/pick.sql": macro, ".gitignore": "target/"})
    sketch.macros["macro.shop.pick"]["original_file_path"] = "macros/pick.sql"
    sketch.save()
    result = sketch.invoke("generate", "--orchestrator", "local", "--manifest", sketch.manifest)
    return sketch if result.code == 0 else None


def with_model(name, sql):
    return f"models/{name}.sql", lambda state: replace(state, models=state.models | {name: sql})


def random_edit(chance, branch):
    """The file that it touches, and the edit."""
    kind = chance.choice(["model", "model", "new model", "unreferenced", "mark", "macro"])
    if kind == "model":
        name = chance.choice(sorted(PARENTS))
        return with_model(name, f"select {chance.choice(ITEMS)} from {PARENTS[name]}")
    if kind == "new model":
        parent = chance.choice(["@s_left", "@s_right", "@raw.visits"])
        return with_model(f"s_new_{branch}", f"select {chance.choice(ITEMS)} from {parent}")
    if kind == "unreferenced":
        return with_model(
            "s_right", f"select id, guest as who from {chance.choice(['raw.visits', 'main.s_side'])}"
        )
    if kind == "mark":
        source = chance.choice(["people", "visits"])
        columns = tuple(chance.sample(["name", "guest"], chance.randint(1, 2)))
        return f"models/{source}.yml", lambda state: replace(state, marks=state.marks | {source: columns})
    column = chance.choice(["name", "guest"])
    return "macros/pick.sql", lambda state: replace(state, picked=column)


def loaded(repo, product):
    """A product's data as its tasks get it, and whether they refuse it."""
    found = repo.data_of(product)
    files = found.pop("files")
    del found["found_in"]
    return found, bool(staleness_of(repo.root, files, repo.root))


def merged(root, first, second):
    """The repo with both edits; "conflict"; or None if `generate` refuses one of them."""
    repo = generated(root, BASE)
    commit(repo)
    for branch, edit in (("first", first), ("second", second)):
        git(repo, "checkout", "-q", "-b", branch, git(repo, "rev-list", "--max-parents=0", "HEAD").strip())
        if not generated(root, edit(BASE)):
            return None
        commit(repo)
    identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    merge = subprocess.run(
        ["git", *identity, "merge", "-q", "first"], cwd=root, capture_output=True, check=False
    )
    return "conflict" if merge.returncode else repo


def test_a_clean_merge_is_what_a_fresh_generate_would_write_or_its_tasks_refuse(tmp_path):
    outcomes = []
    for seed in range(40):
        chance = random.Random(seed)
        (one_file, first), (other_file, second) = random_edit(chance, "first"), random_edit(chance, "second")
        repo = one_file != other_file and merged(tmp_path / f"{seed}/merged/repo", first, second)
        if not repo or repo == "conflict":
            continue
        fresh = generated(tmp_path / f"{seed}/fresh/repo", second(first(BASE)))
        shop, is_shop_refused = loaded(repo, "shop")
        ads, is_ads_refused = loaded(repo, "ads")
        outcomes.append(is_shop_refused)
        if not is_shop_refused:  # or else its port stays as it was, and that is what ads reads
            assert fresh, seed
            assert shop == loaded(fresh, "shop")[0], seed
            assert is_ads_refused or ads == loaded(fresh, "ads")[0], seed
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize("other", ["s_right", "s_side", "a_list"])
def test_edits_to_two_models_that_pii_passes_merge_and_run(tmp_path, other):
    _, first = with_model("s_left", "select *, 1 as extra from @raw.people where id > 0")
    _, second = with_model(other, f"select *, 2 as more from {PARENTS[other]}")
    repo = merged(tmp_path / "repo", first, second)
    assert repo != "conflict"
    assert [loaded(repo, product)[1] for product in ("shop", "ads")] == [False, False]
    assert generated(repo.root, second(first(BASE))) and git(repo, "status", "--porcelain") == ""

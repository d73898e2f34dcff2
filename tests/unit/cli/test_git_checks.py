"""What `dpb generate` says of files that will not reach the workers, and `--check --strict`."""

import pytest

from tests.support.git import commit, git
from tests.support.manifests import PRODUCT, Sketch

HUB = "packages: [{local: ../ours}, {package: dbt-labs/dbt_utils, version: 1.3.0}]"
INSTALLED = {"dbt_packages/dbt_utils/dbt_project.yml": "name: dbt_utils"}
IGNORING = {".gitignore": "dbt_packages/\n"}


@pytest.fixture
def shop(tmp_path):
    sketch = Sketch(tmp_path / "top/repo").model("a", "select 1 as id").model("mine", "select 2 as id")
    return sketch.publish("a").write({"models/a.sql": "select 1 as id", "models/mine.sql": "select 2 as id"})


def warnings(shop):
    return [line for line in shop.dpb("generate").err.splitlines() if "warning" in line]


def test_strict_fails_on_a_model_that_no_product_builds(shop):
    shop.dpb("generate")
    shop.dpb("generate", "--check", "--strict")
    shop.edit(PRODUCT, '"*"', '"a"')
    shop.dpb("generate")
    shop.dpb("generate", "--check")
    assert (
        "no product builds or tests 1 dbt table: mine"
        in shop.dpb("generate", "--check", "--strict", code=1).err
    )
    assert "--strict goes with --check" in shop.dpb("generate", "--strict", code=2).err


def test_a_model_that_git_ignores_is_named_until_it_is_added(shop):
    shop.write({".gitignore": "mine.sql\n"})
    assert warnings(shop) == []  # with no repository
    git(shop, "init", "-q", "..")
    [warning] = warnings(shop)
    assert warning.startswith("models/mine.sql:1: warning: git ignores this file")
    git(shop, "add", "--force", "models/mine.sql")
    assert warnings(shop) == []


def test_git_is_not_blamed_for_a_nested_repository_or_a_project_that_it_ignores_whole(shop):
    git(shop, "init", "-q", "..")
    git(shop, "init", "-q", "models")
    assert warnings(shop) == []
    shop.write({"../.gitignore": "repo/\n", "packages.yml": HUB})
    assert warnings(shop) == []


@pytest.mark.parametrize(
    ("files", "is_asked"),
    [
        ({"packages.yml": HUB}, True),
        ({"dependencies.yml": HUB} | INSTALLED | IGNORING, True),
        ({"packages.yml": HUB, "dbt_packages/.gitkeep": ""}, True),
        ({"packages.yml": HUB, "package-lock.yml": HUB, ".gitignore": "package-lock.yml\n"}, True),
        ({"packages.yml": HUB, "package-lock.yml": HUB} | INSTALLED | IGNORING, False),
        ({"packages.yml": HUB} | INSTALLED, False),
        ({"packages.yml": "packages: [{local: ../ours}]"} | IGNORING, False),
        ({"packages.yml": ""}, False),
    ],
)
def test_the_lock_file_is_asked_for_where_workers_fetch_packages(shop, files, is_asked):
    commit(shop.write(files))
    assert ["commit package-lock.yml" in warning for warning in warnings(shop)] == [True] * is_asked

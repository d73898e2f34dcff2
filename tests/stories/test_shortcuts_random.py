"""With slices and proofs, random projects end as they do under plain `dbt build`.

SHORTCUT_SEEDS=50 tries more of them.
"""

import os
import re

import pytest

from tests.support.tested_shops import RandomShop, verdicts

SEEDS = range(int(os.environ.get("SHORTCUT_SEEDS", "3")))


def take_tables(repo):
    """The rows of all that dbt made, which is then dropped."""
    schema = "analytics" if repo.warehouse == "postgres" else "main"
    listing = f"""
        select table_schema || '.' || table_name, table_type from information_schema.tables
        where table_schema like '{schema}%' and table_schema not like '%dpb' and table_schema not like '%v1'
    """
    kinds = dict(repo.rows(listing))
    tables = {name: sorted(repo.rows(f"select * from {name}"), key=repr) for name in kinds}
    for name, kind in kinds.items():
        repo.rows(f"drop {'view' if kind == 'VIEW' else 'table'} if exists {name} cascade")
    return tables


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tables_verdicts_counts_and_skips_are_those_of_plain_dbt(request, seed):
    repo = request.getfixturevalue("postgres" if seed % 2 else "repo")
    shop = RandomShop(seed)
    repo.with_dbt(shop.files, f"warehouse: {repo.warehouse}\norchestrator: local\ndbt: {{artifacts: kept}}\n")
    repo.write(shop.far_tests())
    repo.dpb("generate")

    unrun = ("--exclude", "path:models/later", "--indirect-selection", "eager")
    repo.start("dbt", "build", *unrun).communicate()
    expected = verdicts(repo.root / "target/run_results.json")
    expected_tables = take_tables(repo)

    has_failed = any(status in ("fail", "error") for status, _ in expected.values())
    log = repo.script("main", "--upstream", code=int(has_failed)).text
    found = {}
    for kept in repo.root.glob("kept/*/*/*/run_results.json"):
        found |= verdicts(kept)
    assert found == expected
    assert take_tables(repo) == expected_tables

    # The shortcuts were taken, but for where the project rules them out.
    assert len(re.findall(r"dbt parsed a slice", log)) == 2 or "macro ref(" in shop.files.get(
        "macros/override.sql", ""
    )
    assert len(re.findall(r"[1-9]\d* of \d+ tests were proved|no proofs", log)) == 2
    assert seed % 3 == 2 or seed % 4 == 3 or "no proofs" not in log

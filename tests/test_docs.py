"""The docs, followed as written."""

import re

from tests.support.repo import PROJECT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_runs(repo):
    result = repo.call("bash", "-e", "-c", "".join(blocks("tutorial.md", "sh")))
    assert "dpb_orders_not_null_amount_eur: broken by 1 row" in result.err
    assert re.search(r"orders failed\n.*?│ +8 │", result.out, re.DOTALL)
    repo.database = repo.root / "shop.duckdb"
    assert repo.rows("select count(*) from orders_v1.orders") == [(9,)]


def test_links_between_pages_lead_somewhere():
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]
    links = [
        (page, *link)
        for page in pages
        for link in re.findall(r"\]\(([\w/.-]+\.md)(?:#([\w-]+))?\)", page.read_text())
    ]
    assert links
    for page, file, anchor in links:
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (
            page,
            anchor,
        )

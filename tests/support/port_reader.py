"""A plain reader of a changing project's ports, who has two views of their own on them."""

import re
from collections import Counter

from tests.support.changing_project import SECRET

PORTS = ("crm_v1", "ads_v1", "steady_v1")
OWN_VIEWS = {
    "mine.steady": "select id, value from steady_v1.snapped",  # which nothing may ever cost them
    "mine.ids": "select id from crm_v1.hist",  # whose port loses columns
}


class PortReader:
    def __init__(self, repo):
        self.repo = repo
        self.views = set()

    def rows(self, sql):
        return self.repo.rows(sql, "analyst") if self.repo.warehouse == "postgres" else self.repo.rows(sql)

    def make_views(self):
        for view in OWN_VIEWS.keys() - self.views:
            self.rows(f"create schema if not exists mine; create view {view} as {OWN_VIEWS[view]}")
            self.views.add(view)

    def gives_way(self, refusal):
        """Drops the view that a refusal names, until the next `make_views`."""
        assert "mine.steady" not in refusal, refusal
        if "mine.ids" not in refusal:
            return False
        self.rows("drop view mine.ids")
        self.views.remove("mine.ids")
        return True

    def check(self):
        """Their own views work, and no port shows a secret. Returns the rows of each port's views."""
        for view in self.views:
            assert Counter(self.rows(f"select * from {view}")) == Counter(self.rows(OWN_VIEWS[view]))
        seen = {}
        for view in (f"{port}.{name}" for port in PORTS for name in self.repo.views(port)):
            columns = self.repo.columns(view)
            rows = sorted(self.rows(f"select * from {view}"), key=str)
            seen[view] = [dict(zip(columns, row, strict=True)) for row in rows]
            assert SECRET not in str(rows), f"{view} {seen[view]}"
        return seen

    def check_rolled_back(self, earlier, warnings):
        """Each of crm's views has its earlier rows. A column may have gained a mask, and no other value."""
        seen = self.check()
        assert {"crm_v1.hist", "crm_v1.snap", "crm_v1.snapped"} <= seen.keys(), warnings
        for view in (view for view in seen.keys() & earlier.keys() if view.startswith("crm_v1.")):
            now, then = seen[view], earlier[view]
            shown = [name for name in then[0] if any(row.get(name) is not None for row in now)]
            assert "id" in shown or re.search(rf"{view} masks", warnings), f"{view} {now}"
            values = [Counter(tuple(row[name] for name in shown) for row in rows) for rows in (now, then)]
            assert values[0] == values[1], f"{view} {shown}"

"""What a later mark on `raw.visits.guest` masks, in rows that earlier SQL wrote."""

from dataclasses import replace

import pytest

from dpb.cli.workspace import Workspace
from dpb.runtime.lineage.edges import edge_of, holds
from dpb.runtime.lineage.later_marks import LaterMarks
from dpb.runtime.lineage.older_formats import built_at, log_of_older_format
from dpb.runtime.records.lineage import Lineage, OriginLog
from dpb.runtime.records.tables import Build, Generation
from dpb.runtime.warehouses.copy import Copy
from tests.support.manifests import Sketch

ALL = "id x y"
OUT = "model.shop.out"
VISITS = "source.shop.raw.visits"
CLEAN = "select 1 as id, 2 as x, 3 as y"
EACH_COLUMN = "{% for c in adapter.get_columns_in_relation(source('raw', 'visits')) %}"


@pytest.fixture
def shop(tmp_path):
    sketch = Sketch(tmp_path / "repo")
    sketch.sources.clear()
    return sketch.source("visits").source("shops").publish("out")


def steps_of(shop):
    shop.save()
    return Workspace.around(shop.root, shop.manifest).plan().steps.above([OUT])


def edges_of(steps):
    flows = ((node, step.get("flows", {})) for node, step in steps.items())
    return [edge_of(parent, node, flow) for node, of_node in flows for parent, flow in of_node.items()]


def masked(names):
    return " ".join(column for column in ALL.split() if holds(names, column))


def reached(then, today):
    return masked(LaterMarks(OriginLog(edges_of(then)), today, None, {}).in_rows(OUT))


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("select id, guest as x, 'guest' as y from @raw.visits", "x"),
        ("with a as (select id, guest as m from @raw.visits) select id, m || '' as y, 1 as x from a", "y"),
        ("select id, count(guest) as x, n as y from @raw.visits where guest is not null group by all", ""),
        ("select id, md5(guest) as x, n as y from @raw.visits", "x"),
        ("select s.id, s.x, s.y from @raw.shops s join @raw.visits v on s.x = v.guest", "x"),
        ("select s.* from @raw.shops s join @raw.visits v on s.x = lower(v.guest)", "x"),
        ("select id, x, y from @raw.shops where y in (select guest from @raw.visits)", "y"),
        ("select id, 1 as x, n as y from @raw.shops union all select id, 2, guest from @raw.visits", "y"),
        ("select id, to_json(v) as x, v.n as y from @raw.visits v", "x"),
        ("select id, (select max(guest) from @raw.visits) as x, n as y from @raw.shops", "x"),
        ("select * replace (guest as x) from @raw.visits", "x"),
        ("select id, guest || '' from @raw.visits", ALL),
        ("select * from @raw.shops union all select * from @raw.visits", ALL),
        ("select id, columns('g.*') as x from @raw.visits", ALL),
        ("select id, guest as x from raw.visits", ALL),
        ("select id, guest as x from {{ env_var('TABLE') }}", ALL),
        ("select id, {{ env_var('COLUMN') }} as x from @raw.visits", ALL),
        (
            f"select id {EACH_COLUMN}{{% if 'gu' in c.name %}}, {{{{ c.name }}}} as x{{% endif %}}{{% endfor %}} from @raw.visits",
            ALL,
        ),
        ("select {{ dbt_utils.star(source('raw', 'visits')) }} from @raw.visits", ""),
        ("select {{ dbt_utils.star(source('raw', 'visits'), prefix='a_') }} from @raw.visits", ALL),
        ("select (id from @raw.visits", ALL),
    ],
)
def test_it_reaches_the_columns_that_old_sql_may_have_made_of_it(shop, sql, columns):
    then = steps_of(shop.model("out", sql))
    assert reached(then, steps_of(shop.model("out", CLEAN).source("visits", "guest"))) == columns


def test_it_follows_old_sql_further_up_and_a_hook(shop):
    shop.model("staged", "select id, guest as who from @raw.visits", materialized="ephemeral")
    then = steps_of(shop.model("out", "select id, who as y from @staged"))
    shop.model("staged", "select id, '' as who from @raw.visits").source("visits", "guest")
    assert reached(then, steps_of(shop)) == "y"

    hook = {"post-hook": [{"sql": "insert into {{ this }} select id, guest, 1 from raw.visits"}]}
    then = steps_of(shop.source("visits").model("out", CLEAN, **hook))
    assert reached(then, steps_of(shop.model("out", CLEAN).source("visits", "guest"))) == ALL


def test_code_that_is_still_there_is_left_to_todays_marks_and_reviews(shop):
    for sql in ("select id, md5(guest) as x from @raw.visits", "select columns('x') from @raw.visits"):
        then = steps_of(shop.source("visits").model("out", sql))
        shop.source("visits", "guest").model("out", sql, marks={"x": False}, meta={"pii_reviewed": ["guest"]})
        assert reached(then, steps_of(shop)) == ""


def test_an_edit_changes_no_other_step_and_a_chain_grows_by_its_length(shop):
    shop.model("m0", "select id, guest from @raw.visits")
    for number in range(1, 30):
        shop.model(f"m{number}", f"select *, guest || 'a' as g from @m{number - 1}")
    before = steps_of(shop.model("out", "select id from @m29"))
    after = steps_of(shop.model("m0", "select id, guest, 1 as more from @raw.shops"))
    assert [node for node in before if before[node] != after[node]] == ["model.shop.m0"]
    assert len(str(before["model.shop.m29"])) == len(str(before["model.shop.m11"]))


def test_what_earlier_versions_recorded_masks_by_names_or_whole_where_it_cannot_say(shop):
    today = steps_of(
        shop.model("out", "select id, 2 as x, 3 as y from @raw.visits").source("visits", "guest")
    )
    lineage = Lineage({VISITS: None}, {"m": ["guest"], "x": ["m"]})
    build = Build("out", "run", materialized="incremental", lineage=lineage)
    current = Generation(2, "run", {"out": Copy("out", 1, [])}, [], lineage={"out": lineage})
    kept = replace(current, number=1, is_current=False)

    def found(build, *generations):
        marks = LaterMarks(
            log_of_older_format([build], list(generations), {"out": OUT}, today), today, None, {}
        )
        return [masked(marks.in_rows(OUT, time)) for time in (None, *map(built_at, generations))]

    assert found(build, current, kept) == ["x", "x", "x"]
    joining = replace(lineage, parents={VISITS: None, "source.shop.raw.shops": None})
    assert found(build, current, replace(kept, lineage={"out": joining})) == ["x", "x", ALL]
    assert found(replace(build, lineage=None), replace(current, lineage={})) == [ALL, ALL]
    known = {"known_pii": {VISITS: ["guest"], "out": ["guest"]}}
    assert found(build, replace(current, **known), replace(kept, **known)) == ["", "", ""]

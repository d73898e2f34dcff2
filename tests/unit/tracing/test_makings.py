"""A condition on one column tells of others, by how an earlier query or model made it."""

import pytest

P, V = "@raw.people", "@raw.visits"
BOTH = f"from {V} v join {P} p on v.id = p.id"
JOIN = f"select s.id, s.guest as a from @staged s join {P} p on s.k = p.name"

KEYS = [
    f"select id, guest, lower(guest) as k from {V}",
    f"select *, lower(guest) as k from {V}",
    f"select id, mail as guest, mail as k from {V}",
    f"select id, upper(m) as guest, trim(m) as t, lower(t) as k from (select id, m from {V})",
    f"with v as (select id, mail as m from {V}) select id, m as guest, lower(m) as k from v",
    f"select id, guest, lower(guest) as k from {V} union all select id, guest, guest from {V}",
]
# What makes the columns, and the rest of the query that reads them as `s`.
TIES = [
    (f"select v.id, v.guest, v.guest - p.born as d {BOTH}", "where d = 0"),
    (f"select v.id, v.guest, datediff('day', p.born, v.guest) as d {BOTH}", "where abs(s.d) < 1"),
    (f"select v.*, v.guest - p.born as d {BOTH}", "where d = 0"),
    (f"select v.id, v.guest, v.guest >= p.name as x, v.guest <= p.name as y {BOTH}", "where x and y"),
    (f"select v.id, v.guest, nullif(v.guest - p.born, 0) as d {BOTH}", "where d is null"),
    (f"select v.id, v.guest, v.guest - p.born as e, e + 1 as d {BOTH}", "where d = 1"),
    (f"select v.id, v.guest, replace(v.guest, p.name, '') as d {BOTH}", "where d = ''"),
    (f"select v.id, v.guest, v.guest - p.born as d {BOTH}", "join (select 0 as d) z using (d)"),
    (f"select v.id, v.guest, v.guest - p.born as d {BOTH}", "order by abs(d) limit 1"),
    (f"select 1 as id, 2 as guest, 3 as d union all select v.id, v.x, v.x - p.born {BOTH}", "where d = 0"),
    (f"select id, guest, coalesce(guest, host) as k from {V}", f"join {P} p on s.k = p.name"),
    (f"select id, guest, lower(guest) as k from {V}", f"join {P} p on s.k ilike p.name"),
]
SILENT = [
    (f"select v.id, v.guest, v.guest - p.born as d {BOTH}", "where s.id > 0"),
    (f"select v.id, v.guest, v.other - p.born as d {BOTH}", "where d = 0"),
    (f"select v.id, v.guest, v.guest - v.other as d, p.born {BOTH}", "where d = 0"),
    (f"select v.id, v.guest, rank() over (partition by v.guest order by p.born) as d {BOTH}", "where d = 1"),
    (f"select v.id, v.guest, md5(v.guest || p.name) as k {BOTH}", f"join {P} p on s.k = md5(p.name)"),
    (f"select id, guest, lower(host) as k from {V}", f"join {P} p on s.k = p.name"),
]


def in_a_subquery(shop, making, rest):
    return shop.model("out", f"select s.id, s.guest as a from ({making}) s {rest}")


def in_ctes(shop, making, rest):
    ctes = f"with made as ({making}), kept as (select * from made)"
    return shop.model("out", f"{ctes} select s.id, s.guest as a from kept s {rest}")


def in_a_parent(shop, making, rest):
    return shop.model("staged", making).model("out", f"select s.id, s.guest as a from @staged s {rest}")


def further_up(shop, making, rest):
    shop.model("first", making).model("staged", "select * from @first")
    return shop.model("out", f"with s as (select * from @staged) select s.id, s.guest as a from s {rest}")


PLACES = [in_a_subquery, in_ctes, in_a_parent, further_up]


@pytest.fixture
def shop(sketch):
    return sketch.publish("out")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("making", KEYS)
def test_a_join_on_a_key_masks_what_the_key_is_made_from(shop, place, making):
    assert place(shop, making, f"join {P} p on s.k = p.name").pii("out") - {"a_1"} == {"a"}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("making", "rest"), TIES)
def test_a_tie_that_is_made_in_one_place_and_used_in_another_is_undecided(shop, place, making, rest):
    [error] = place(shop, making, rest).errors()
    assert "out.a is a possible match of PII, and reaches shop_v1.out.a;" in error


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("making", "rest"), SILENT)
def test_other_conditions_tie_nothing(shop, place, making, rest):
    assert place(shop, making, rest).pii("out") == set()


@pytest.mark.parametrize(
    "sql",
    [
        f"select v.guest as a from {V} v, {P} p, lateral (select v.guest - p.born as d) l where l.d = 0",
        f"select a from (select v.guest, v.guest - p.born {BOTH}) t (a, d) where d = 0",
        f"select max(guest) filter (where d = 0) as a from (select v.guest, v.guest - p.born as d {BOTH}) t",
        f"select case when d = 0 then guest end as a from (select v.guest, v.guest - p.born as d {BOTH}) t",
        f"select guest as a from (select v.* replace (v.guest - p.born as d) {BOTH}) t where d = 0",
    ],
)
def test_other_ways_to_use_a_selected_comparison(shop, sql):
    [error] = shop.model("out", sql).errors()
    assert "reaches shop_v1.out.a;" in error


def test_the_key_and_its_column_may_be_renamed_on_the_way(shop):
    shop.model("first", f"select id, mail, lower(mail) as mail_key from {V}")
    shop.model("staged", "select id, mail as guest, mail_key as k from @first").publish("out", "staged")
    assert shop.model("out", JOIN).pii("out") == {"a"}
    assert shop.pii("staged") == set()


def test_a_comparison_that_is_no_pii_itself_still_ties(shop):
    shop.model("staged", f"select v.guest, v.guest - p.born as d {BOTH}", marks={"d": False})
    [error] = shop.model("out", "select guest as a from @staged where d = 0").errors()
    assert "raw.people.born (marked in models/sources.yml) -> out.a" in error
    assert shop.follow_the_advice(error).pii("out") == {"a"}


def test_a_join_on_pii_leaves_a_cleared_part_of_it_clear(shop):
    shop.model("staged", f"select id, name as k, left(name, 1) as guest from {P}", marks={"guest": False})
    assert shop.model("out", JOIN).pii("out") == set()


def test_a_join_on_a_column_of_a_model_that_cannot_be_traced_needs_a_review(shop):
    shop.model("staged", V, language="python").model("out", JOIN)
    [error] = shop.errors()
    assert "since it matches PII with staged.k, which cannot be traced;" in error
    shop.write({"dataproducts/shop/tables/out.yaml": "pii_reviewed: [name, born]"})
    assert shop.pii("out") == set()


MATCHED = f"select v.id from {V} v join {P} p on v.guest = p.name"
MIXED = f"(select guest as k, guest as g, 0 as s from {V} union all select name, null, 1 from {P}) u"
AFTER = f"from {V} v join {P} p on v.guest >= p.name"


@pytest.mark.parametrize(
    "sql",
    [
        f"select v.guest as a from {V} v, {P} p, lateral (values (v.guest)) u (x) where x ilike p.name",
        f"select v.guest as a from {V} v, {P} p, (values (v.guest)) u (x) where x ilike p.name",
        f"select v.guest as a from (select guest from {V}) v join (select name from {P}) p on v = p",
        f"select v.guest as a from {V} v join {P} p on row(v.*) = row(p.*)",
        f"select guest as a from {V} v where exists (select v.guest intersect select name from {P})",
        f"select guest as a from {V} v where not exists (select v.guest except select name from {P})",
        f"select guest as a from {V} where id in ({MATCHED})",
        f"with m as ({MATCHED.replace('=', 'ilike')}) select guest as a from m join {V} v using (id)",
        f"with m as ({MATCHED}) select guest as a from {V} where id in (select * from m)",
        f"with w as (select * from {V}) select guest as a from w where id in ({MATCHED.replace(V, 'w')})",
        f"select guest as a from {V} w where exists ({MATCHED} where v.id = w.id)",
        f"select guest as a from {V} where id in (select id from @matched)",
        f"select guest as a from @matched m join {V} v using (id)",
        f"select max(g) as a from {MIXED} group by k having max(s) = 1",
        f"select g as a from {MIXED} qualify max(s) over (partition by k) = 1",
        f"select min(v.guest) as a {AFTER} group by p.id",
        f"select v.guest as a {AFTER} qualify row_number() over (partition by p.id order by v.guest) = 1",
        f"select distinct on (p.id) v.guest as a {AFTER} order by p.id, a",
        f"select (select guest from {V} where guest <= p.name order by guest desc limit 1) as a from {P} p",
    ],
)
def test_a_match_with_no_plain_comparison_is_undecided(shop, sql):
    [error] = shop.model("matched", MATCHED).model("out", sql).errors()
    assert "reaches shop_v1.out.a;" in error
    assert shop.follow_the_advice(error).pii("out") == {"a"}


@pytest.mark.parametrize(
    "sql",
    [
        f"select max(v.guest) as a {AFTER} group by p.id",
        f"select host as a from {V} where id in ({MATCHED})",
        f"select guest as a from {V}",
        f"select w.guest as a from {P} p join {V} v on v.guest = p.born join {V} w on w.guest = p.city",
        f"select max(g) as a from {MIXED} group by s",
    ],
)
def test_their_harmless_neighbours_are_clear(shop, sql):
    assert shop.model("matched", MATCHED).model("out", sql).pii("out") == set()

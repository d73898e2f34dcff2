"""What a condition passes on from `raw.people`'s PII columns, name and born, to the columns of `raw.visits`."""

import pytest

P, V = "@raw.people", "@raw.visits"


def joined_on(condition):
    return f"select v.id, v.guest as a from {V} v join {P} p on {condition}"


TYING = [
    "v.guest ilike p.name",
    "p.name like v.guest || '%' escape '!'",
    "v.guest like any (array[p.name, 'x'])",
    "not (v.guest not like p.name)",
    "v.guest similar to p.name",
    "v.guest ~* p.name",
    "v.guest && array[p.name]",
    "array[v.guest] <@ array[p.name]",
    "v.guest @@ to_tsquery(p.name)",
    "v.guest % p.name",
    "v.guest <-> p.name < 0.1",
    "position(p.name in v.guest) > 0",
    "strpos(v.guest, p.name) <> 0",
    "{{ dbt.position('p.name', 'v.guest') }} > 0",
    "starts_with(v.guest, p.name)",
    "levenshtein(v.guest, p.name) <= 1",
    "is_same(v.guest, p.name)",
    "not differs(v.guest, p.name)",
    "{{ same('v.guest', 'p.name') }}",
    "nullif(v.guest, p.name) is null",
    "replace(v.guest, p.name, '') = ''",
    "greatest(v.guest, p.name) = least(v.guest, p.name)",
    "coalesce(v.guest, p.name) = p.name",
    "md5(v.guest) = md5(p.name)",
    "v.guest - p.born = 0",
    "abs(v.guest - p.born) < 1",
    "v.guest between p.name and p.name || 'z'",
    "p.born between v.guest and v.guest + 1",
    "v.guest >= p.name and v.guest <= p.name",
    "v.guest >= p.name where p.name >= v.guest",
    "not (v.guest < p.name or v.guest > p.name)",
    "v.guest - p.born > -1 and v.guest - p.born < 1",
    "v.guest > p.born and v.guest < p.name",
    "p.born >= v.guest and p.born < v.last_day",
    "(v.guest, v.guest) overlaps (p.born, p.born)",
    "v.id = 1 or v.guest ilike p.name",
    "case when v.guest = p.name then 1 else 0 end = 1",
    "case when v.guest <> p.name then false else true end",
    "case v.guest when p.name then true end",
    "(v.guest = p.name)::int > 0",
    "(v.guest = p.name) <> false",
    "true group by 1, 2 having bool_or(v.guest = p.name)",
    "true group by 1, 2 having count(*) filter (where v.guest = p.name) > 0",
    "true order by levenshtein(v.guest, p.name) limit 1",
]
TIED = [
    *map(joined_on, TYING),
    f"select v.guest as a from {V} v asof join {P} p on v.guest >= p.born",
    f"select v.guest as a from {V} v anti join {P} p on v.guest not like p.name",
    f"select a from (select v.guest as a, nullif(v.guest, p.name) as b from {V} v, {P} p) t where b is null",
    f"select guest as a from {V} where guest ilike any (select name from {P})",
    f"select guest as a from {V} v where exists (select 1 from {P} p where v.guest like p.name)",
    f"select guest as a from {V} v where not exists (select 1 from {P} p where differs(v.guest, p.name))",
    f"select v.guest as a from {V} v, lateral (select 1 as x from {P} p where p.name ilike v.guest) l",
    f"select v.guest as a from {V} v, {P} p qualify row_number() over (order by v.guest <-> p.name) = 1",
    f"select max(v.guest) filter (where v.guest = p.name) as a from {V} v, {P} p",
    f"select v.guest as a, (select p.id from {P} p where p.name = v.guest) as b from {V} v",
    f"select a from (select v.guest as a, v.guest = p.name as is_match from {V} v, {P} p) t where is_match",
    f"select a from (select v.guest as a, p.born from {V} v join {P} p on v.guest >= p.born) t where a <= born",
    f"select guest as a from {V} except (select guest from {V} except select name from {P})",
]
EQUAL_THROUGH_ANOTHER = [
    f"select v.guests as a from {V} v, unnest(v.guests) g (guest), {P} p where g.guest = p.name",
    f"""with keyed as (select guest, lower(guest) as k from {V}), kept as (select * from keyed)
        select v.guest as a from kept v join {P} p on v.k = p.name""",
    f"select v.guest as a from (select *, trim(guest) as k from {V}) v join {P} p on v.k = p.name",
]
EQUAL = [
    "v.guest is not distinct from p.name",
    "not (v.guest is distinct from p.name)",
    "not (v.guest <> p.name or v.id <> p.id)",
    "(v.guest <> p.name) is false",
    "(v.guest = p.name) is not false",
    "(v.guest = p.name) = true",
    "(v.id, v.guest) = (p.id, p.name)",
    "v.guest::text = any (array[p.name])",
    "not (v.guest <> all (array[p.name]))",
    "v.guest.mail = p.name",
    f"not exists (select 1 from {P} q where q.id = p.id and q.name <> v.guest)",
]
SILENT = [
    "v.guest <> p.name",
    "v.guest is distinct from p.name",
    "not (v.guest = p.name)",
    "v.guest not like p.name",
    "v.guest !~ p.name",
    "v.guest not in (p.name, 'x')",
    "p.born < v.guest",
    "p.born < v.guest and p.born > '1900-01-01' and v.guest < current_date",
    "p.born + interval '18 years' <= v.guest",
    "v.guest - p.born > 18",
    "extract(year from age(v.guest, p.born)) >= 18",
    "p.born between '1950-01-01' and '1960-01-01' and v.guest like 'a%'",
    "v.guest = p.city and p.name ilike '%x'",
    "coalesce(v.guest, p.name) is not null",
    "case when p.name is null then v.guest else 'x' end = 'y'",
    "true qualify row_number() over (partition by v.guest, p.name order by p.born, v.guest) = 1",
]


@pytest.fixture
def shop(sketch):
    return sketch.write({"datapatchbay.yaml": "warehouse: postgres"}).publish("out")


@pytest.mark.parametrize("sql", TIED)
def test_a_column_that_is_tied_to_pii_is_undecided(shop, sql):
    [error] = shop.model("out", sql).errors()
    assert " of PII, and reaches shop_v1.out.a; say whether it is PII" in error
    assert shop.follow_the_advice(error).pii("out") == {"a"}


@pytest.mark.parametrize("condition", EQUAL)
def test_a_column_that_equals_pii_is_pii(shop, condition):
    assert shop.model("out", joined_on(condition)).pii("out") == {"a"}


@pytest.mark.parametrize("sql", EQUAL_THROUGH_ANOTHER)
def test_a_condition_on_a_key_counts_for_what_the_key_is_made_from(shop, sql):
    assert shop.model("out", sql).pii("out") == {"a"}
    [error] = shop.model("out", sql.replace("= p.name", "ilike p.name")).errors()
    assert "out.a is a possible match of PII" in error


@pytest.mark.parametrize("condition", SILENT)
def test_a_comparison_that_reveals_nothing_passes_no_mark(shop, condition):
    assert shop.model("out", joined_on(condition)).pii("out") == set()


def test_a_column_with_no_name_of_its_own_takes_the_mark_of_a_join(shop):
    sql = f"select t.lower as a from (select lower(guest) from {V}) t join {P} p on t.lower = p.name"
    assert shop.model("out", sql).pii("out") == {"a"}


def test_a_join_on_a_column_that_is_not_there_ends(shop):
    sql = f"with o as (select 1 as id, 'x' as mail) select p.id from o join {P} p on o.mial = p.name"
    assert shop.model("out", sql).pii("out") == set()

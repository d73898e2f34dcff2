"""`dpb diff`."""

import pytest

from dpb.report.diff.sql_edits import sql_edit
from tests.support.git import commit, git
from tests.support.made_up import generic_test, model, source, write_manifest
from tests.support.repo import Repo

CRM = "dataproducts/crm/dataproduct.yaml"
RATES = "dataproducts/crm/tables/rates.yaml"
FILES = {
    CRM: """
        dbt: {select: path:models/crm}
        outputs:
          crm_v1:
            tables:
              - people
              - visits
              - rates
            readers: [analyst, auditor]
            pii_readers: [support]
            freshness: 1d
    """,
    RATES: """
        build: {entrypoint: build.py:load}
        columns:
          - {name: code, type: text, rules: [not_null, accepted_values: [EUR, USD]]}
          - {name: rate, type: "numeric(12, 4)", rules: [range: {min: 1}]}
          - {name: clerk, type: text, pii: true}
    """,
    "dataproducts/crm/build.py": "def load():\n    yield {}\n",
    "dataproducts/ads/dataproduct.yaml": """
        dbt: {select: reach}
        inputs: [{port: crm_v1, masked: true}]
        outputs: {ads_v1: {tables: [{name: reach, columns: [id]}]}}
    """,
    "dataproducts/board/dataproduct.yaml": "dbt: {select: summary}",
}
ENFORCED = {"contract": {"enforced": True}}


class Shop(Repo):
    """Committed, with a manifest for then and one for now."""

    def __init__(self, root):
        super().__init__(root)
        self.without_dbt(FILES)
        self.macros = {"outer": "{{ inner() }}", "inner": "1", "unused": "2"}
        self.nodes = {}
        self.put(
            source("raw", "people", [{"name": "email", "tags": ["pii"]}]),
            source("raw", "visits"),
            model("staged", "select * from {{ source('raw', 'people') }} where {{ outer() }} = 1", "crm"),
            model("people", "select * from {{ ref('staged') }}", "crm", ["id", "email"]),
            model("visits", "select id, page from {{ source('raw', 'visits') }}", "crm"),
            generic_test("people", "id", "unique"),
            model("reach", "select id from {{ ref('people') }}", "ads"),
            model("summary", "select id from {{ ref('reach') }}", "board"),
        )
        self.commit()

    def put(self, *nodes):
        self.nodes |= {node["unique_id"]: node for node in nodes}

    def change(self, name, **entries):
        self.nodes[f"model.shop.{name}"] = self.nodes[f"model.shop.{name}"] | entries

    def commit(self):
        self.then = write_manifest(self.root.parent / "then.json", self.nodes.values(), self.macros)
        commit(self)

    def diff(self, *options, code=0):
        now = write_manifest(self.root.parent / "now.json", self.nodes.values(), self.macros)
        return self.dpb("diff", "HEAD", "--manifest", now, "--ref-manifest", self.then, *options, code=code)

    def changes(self, code):
        found = self.diff("--json", code=code).json["changes"]
        return [f"{one['verdict']} {one['table'] or one['port']}: {one['what']}" for one in found]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "repo")


EDITS = {
    "a table goes": (CRM, "      - visits\n", "", ["breaks visits: the table is gone"]),
    "a reader goes": (CRM, ", auditor", "", ["breaks crm_v1: the role auditor may no longer read it"]),
    "a reader comes": (CRM, "auditor", "auditor, bi", ["safe crm_v1: the role bi may now read it"]),
    "a reader is masked": (
        CRM,
        "auditor]\n    pii_readers: [support]",
        "auditor, support]",
        ["breaks crm_v1: the role support is no longer in pii_readers"],
    ),
    "a reader is unmasked": (
        CRM,
        "[support]",
        "[support, analyst]",
        [
            "exposes people: the role analyst now sees the PII in email",
            "exposes rates: the role analyst now sees the PII in clerk",
        ],
    ),
    "a second port for the same people": (
        CRM,
        "outputs:\n",
        "outputs:\n  crm_v2: {tables: [{name: people, columns: [{name: email, as: mail}]}], pii_readers: support}\n",
        ["safe crm_v2: a new port, with people"],
    ),
    "a second port for others": (
        CRM,
        "outputs:\n",
        "outputs:\n  crm_v2: {tables: rates, pii_products: board}\n",
        ["exposes rates: the product board now sees the PII in clerk", "safe crm_v2: a new port, with rates"],
    ),
    "a mark goes": (
        RATES,
        ", pii: true",
        "",
        ["exposes rates: every reader now sees clerk, which was PII or is made from it"],
    ),
    "a mark comes": (
        RATES,
        "code,",
        "code, pii: true,",
        ["breaks rates: the column code is now PII, and NULL to other readers"],
    ),
    "a PII column comes": (
        RATES,
        "columns:\n",
        "columns:\n  - {name: boss, type: text, pii: true}\n",
        ["exposes rates: the role support now sees the PII in boss", "safe rates: a new column, boss"],
    ),
    "a column is renamed": (
        CRM,
        "- rates",
        "- {name: rates, columns: [code, rate, {name: clerk, as: who}]}",
        ["breaks rates: the column clerk is renamed to who"],
    ),
    "a type changes": (
        RATES,
        "12, 4",
        "12, 2",
        ["breaks rates: the type of rate was numeric(12, 4), and is numeric(12, 2)"],
    ),
    "a type is respelled": (RATES, "numeric(12, 4)", "DECIMAL(12,4)", []),
    "typed code changes": ("dataproducts/crm/build.py", "{}", "{'code': 'EUR'}", []),
    "code writes its own table": (
        "dataproducts/crm/build.py",
        "yield {}",
        "pass",
        ["unknown rates: build.py changed, and dpb cannot tell the type of code, rate, clerk"],
    ),
    "a rule goes": (RATES, "not_null, ", "", ["weakens rates: the rule not_null on code is gone"]),
    "a rule only warns": (
        RATES,
        "not_null,",
        "not_null: {severity: warning},",
        ["weakens rates: the rule not_null on code is now not_null as a warning"],
    ),
    "a rule is stricter": (
        RATES,
        "min: 1",
        "min: 2",
        ["safe rates: a new or stricter rule, range (min: 2) on rate"],
    ),
    "a rule is looser": (
        RATES,
        "min: 1",
        "min: 0",
        ["weakens rates: the rule range (min: 1) on rate is now range (min: 0)"],
    ),
    "values are reordered": (RATES, "EUR, USD", "USD, EUR", []),
    "audits are skipped": (
        CRM,
        "- visits",
        "- {name: visits, commit: live}",
        ["weakens visits: commit was copy, and is live"],
    ),
    "it may be older": (CRM, "1d", "2d", ["weakens crm_v1: freshness was 1d, and is 2d"]),
    "a star is narrowed": (
        CRM,
        "- people",
        "- {name: people, columns: [id, email]}",
        ["unknown people: its list of columns changed, and dpb cannot tell its columns"],
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_the_yaml_gets_its_verdict(shop, edit):
    file, old, new, expected = EDITS[edit]
    shop.edit(file, old, new)
    fails = any(line.startswith(("breaks", "exposes")) for line in expected)
    assert [line for line in shop.changes(int(fails)) if " reach: " not in line] == expected


def test_only_those_who_read_a_table_are_affected(shop):
    shop.edit(CRM, "      - visits\n", "")
    assert shop.diff("--json", code=1).json["affected"] == []
    shop.edit(CRM, "- people", "- {name: people, as: persons}")
    facts = shop.diff("--json", code=1).json
    assert (facts["verdict"], facts["affected"], facts["downstream"]) == ("breaks", ["ads"], ["board"])


def test_a_port_that_goes_breaks_those_who_read_it(shop):
    shop.edit("dataproducts/ads/dataproduct.yaml", "ads_v1", "ads_v2")
    assert "the port is renamed to ads_v2 (affects board)" in shop.diff(code=1).out
    shop.edit("dataproducts/ads/dataproduct.yaml", "name: reach", "name: reach, as: audience")
    assert "the port is gone (affects board)" in shop.diff(code=1).out


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda shop: shop.change(
                "staged", raw_code="select * exclude (n) from {{ source('raw', 'people') }}"
            ),
            "staged",
        ),
        (lambda shop: shop.macros.update(inner="2"), "the macro shop.inner"),
        (lambda shop: shop.change("people", config={"post-hook": ["analyze"]}), "the config of people"),
        (lambda shop: shop.nodes["source.shop.raw.people"].update(identifier="folk"), "raw.people"),
    ],
)
def test_an_edit_anywhere_above_a_table_with_unknown_columns_is_unknown(shop, edit, cause):
    edit(shop)
    assert f"unknown people: {cause} changed, and dpb cannot tell its columns" in shop.changes(0)
    shop.diff("--strict", code=1)


@pytest.mark.parametrize(
    ("before", "after", "reach"),
    [
        ("select a from t", "{{ config(tags='x') }} {# why #} SELECT a -- it\nfrom t;", "ROWS"),
        (
            "select a from t join u on x",
            "select distinct a from t join u on y where {{ f() }} limit 1",
            "ROWS",
        ),
        ("select a, b from t", "select a, c + 1 as d from t", "NAMES"),
        (
            "with c as (select a from t) select * from c",
            "with c as (select b, a from t) select * from c",
            "NAMES",
        ),
        ("select a from t", "select a::text as a from t", "TYPES"),
        ("select a from {{ ref('t') }}", "select a from {{ ref('u') }}", "TYPES"),
        ("select a from t", "select a, {{ more() }} from t", "TYPES"),
        ("select a, b from t union table u", "select b from t union table u", "TYPES"),
        ("select x from (select a from t) s (x)", "select x from (select b from t) s (x)", "TYPES"),
        ("select (select a from t) as x", "select (select b from t) as x", "TYPES"),
        ("from (select a, x from t), (select b)", "from (select a from t), (select b, '' as x)", "TYPES"),
        ("{% if x %} select a {% endif %}", "{% if y %} select a {% endif %}", "TYPES"),
        ("select a from t", "with c as (select b from u) select a, c.b from t join c using (a)", "NAMES"),
        ("select * from t", "select * from t join u using (a)", "TYPES"),
        (
            "select a from t {% if x %} where b {% endif %}",
            "select a, b from t {% if x %} where b {% endif %}",
            "NAMES",
        ),
        ("select a, b {% if x %} {% endif %} from t", "select a {% if x %} , b {% endif %} from t", "TYPES"),
        ("pivot (from t where x) on a", "pivot (from t where y) on a", "TYPES"),
    ],
)
def test_how_far_an_edit_to_sql_reaches(before, after, reach):
    assert sql_edit(before, after, "duckdb").reach.name == reach


def test_a_models_own_sql_says_which_columns_came_and_went(shop):
    def selecting(items, rest=""):
        shop.change("visits", raw_code=f"select {items} from {{{{ source('raw', 'visits') }}}} {rest}")

    selecting("id, page", "where id > 0")
    assert shop.changes(0) == ["safe visits: visits changed, which can change its rows and not its columns"]
    selecting("id, url")
    assert shop.changes(1) == ["breaks visits: the column page is gone", "safe visits: a new column, url"]
    selecting("id::text as id, page")
    assert shop.changes(0) == ["unknown visits: visits changed, and dpb cannot tell the type of id"]
    shop.edit(CRM, "- visits", "- {name: visits, columns: [id, page]}")
    shop.commit()
    selecting("id::text as id")
    assert shop.changes(1) == ["breaks visits: the table has no column page, so publishing will fail"]


def test_edits_that_cannot_reach_a_port_change_nothing(shop):
    shop.macros["unused"] = "3"
    shop.change("summary", raw_code="select 1 as other from {{ ref('reach') }}")
    shop.change("people", description="Folk.", config={"tags": ["x"]}, columns={"id": {"name": "id"}})
    assert shop.diff("--strict").out.startswith("No port has changed since HEAD")


def test_an_enforced_contract_settles_columns_and_types_and_shields_what_reads_it(shop):
    def columns(**types):
        return {name: {"name": name, "data_type": kind} for name, kind in types.items()}

    shop.change("people", config=ENFORCED, columns=columns(id="int", email="text", age="int"))
    shop.commit()
    shop.macros["inner"] = "2"
    assert shop.changes(0) == []
    shop.change("people", columns=columns(id="bigint", email="text"))
    assert shop.changes(1)[:2] == [
        "breaks people: the column age is gone",
        "breaks people: the type of id was int, and is bigint",
    ]


def test_a_mark_cleared_far_upstream_exposes_and_a_dbt_test_is_a_promise(shop):
    shop.put(source("raw", "people"), generic_test("people", "id", "unique", {"severity": "WARN"}))
    assert shop.changes(1) == [
        "exposes people: every reader now sees email, which was PII or is made from it",
        "weakens people: the rule unique on id is now unique as a warning",
    ]


def test_a_new_column_that_is_made_from_pii_and_cleared_exposes_it(shop):
    sql = "select id, md5(email) as key, 1 as n from {{ ref('staged') }}"
    shop.change("people", raw_code="select id from {{ ref('staged') }}", columns={})
    shop.commit()
    shop.put(model("people", sql, "crm", [{"name": name, "meta": {"pii": False}} for name in ("key", "n")]))
    assert shop.changes(1)[0] == "exposes people: every reader now sees key, which was PII or is made from it"
    shop.commit()
    assert shop.changes(0) == []


def test_a_cleared_column_that_is_given_more_pii_exposes_it(shop):
    def keyed(expression):
        sql = f"select id, {expression} as key from {{{{ ref('staged') }}}}"
        key = {"name": "key", "data_type": "text", "meta": {"pii": False}}
        shop.put(model("people", sql, "crm", [{"name": "id", "data_type": "int"}, key], config=ENFORCED))

    exposed = ["exposes people: every reader now sees key, which was PII or is made from it"]
    for before, after, changes in [
        ("'x'", "md5(email)", exposed),
        ("md5(email)", "email", exposed),
        ("email", "md5(email)", []),
    ]:
        keyed(before)
        shop.commit()
        keyed(after)
        assert shop.changes(len(changes)) == changes


def test_the_declared_type_of_a_python_table_reaches_what_reads_it(shop):
    shop.put(source("crm", "rates"), model("visits", "select rate from {{ source('crm', 'rates') }}", "crm"))
    shop.commit()
    shop.edit(RATES, "numeric(12, 4)", "double")
    assert (
        "unknown visits: the columns of rates changed, and dpb cannot tell the type of rate"
        in shop.changes(1)
    )


def test_a_dbt_test_that_tolerates_failing_rows_is_weaker(shop):
    shop.put(generic_test("people", "id", "unique", {"error_if": "!= 0"}))
    assert shop.changes(0) == []
    shop.put(generic_test("people", "id", "unique", {"error_if": "> 100"}))
    assert shop.changes(0) == ["weakens people: the rule unique on id is now unique (error_if: > 100)"]


def test_a_dbt_test_may_have_a_parameter_called_arguments(shop):
    test = generic_test("people", "id", "calls")
    test["test_metadata"]["kwargs"] = {"arguments": "a, b"}
    shop.put(test)
    assert shop.changes(0) == ["safe people: a new or stricter rule, calls (arguments: a, b) on id"]


def test_markdown_puts_the_worst_first_and_names_stay_text(shop):
    shop.edit(CRM, "auditor", '"a|b <img> @all"')
    lines = shop.diff("--markdown", code=1).out.splitlines()
    assert lines[6] == "| **breaking** | crm_v1 | the role auditor may no longer read it |  |"
    assert "| **safe** | crm_v1 | the role a\\|b \\<img\\> @\u200ball may now read it |  |" in lines


def test_a_wrong_ref_a_broken_ref_and_one_from_before_dpb(shop, tmp_path):
    assert "git knows no commit --all" in shop.dpb("diff", "--", "--all", code=2).err
    shop.edit(CRM, "readers: [analyst", "raeders: [analyst")
    shop.commit()
    shop.write(FILES)
    errors = shop.diff(code=1).err
    assert "what has changed is unknown" in errors
    assert f"{CRM}:8: " in errors
    git(shop, "rm", "-q", "datapatchbay.yaml")
    shop.commit()
    assert "safe crm_v1: a new port, with people, visits, rates" in shop.without_dbt({}).changes(1)
    outside = Repo(tmp_path / "other/repo").without_dbt({})
    assert (
        "cannot read the git repository"
        in outside.dpb("diff", "HEAD", code=1, GIT_CEILING_DIRECTORIES=str(tmp_path)).err
    )


def chain(shop, first):
    """`visits` is made from `step`, which is made from `base`."""
    shop.put(
        model("base", f"select {first} from {{{{ source('raw', 'visits') }}}}", "crm"),
        model("step", "select *, page || '/' as path from {{ ref('base') }}", "crm"),
        model("visits", "select id, path from {{ ref('step') }}", "crm"),
    )


def test_an_added_column_is_nothing_to_act_on_however_far_it_goes(shop):
    chain(shop, "id, page")
    shop.commit()
    chain(shop, "id, page, {{ outer() }} as n")
    shop.change("staged", raw_code="select *, 1 as n from {{ source('raw', 'people') }}")
    assert shop.changes(0) == ["safe people: staged changed, so it may gain n"]
    shop.diff("--strict")


def test_only_the_columns_that_are_made_from_an_edited_one_are_in_doubt(shop):
    chain(shop, "id, page, 1 as n")
    shop.commit()
    chain(shop, "id, page, 1.5 as n")
    assert shop.changes(0) == []
    chain(shop, "id, page::json as page, 1 as n")
    assert shop.changes(0) == ["unknown visits: base changed, and dpb cannot tell the type of path"]


def test_a_star_that_is_read_by_position_leaves_every_type_in_doubt(shop):
    union = "select 1 as id, 'x' as path union all select * from {{ ref('base') }}"
    chain(shop, "id, page")
    shop.put(model("visits", union, "crm"))
    shop.commit()
    shop.change("base", raw_code="select n, id from {{ source('raw', 'visits') }}")
    assert shop.changes(0) == ["unknown visits: base changed, and dpb cannot tell the type of id, path"]


def test_a_renamed_column_view_or_model_is_called_a_rename(shop):
    shop.put(generic_test("visits", "page", "not_null"))
    shop.commit()
    shop.change("visits", raw_code="select id, page as url from {{ source('raw', 'visits') }}")
    del shop.nodes["test.shop.not_null_visits_page"]
    shop.put(generic_test("visits", "url", "not_null"))
    assert shop.changes(1) == ["breaks visits: the column page is renamed to url"]
    shop.commit()

    shop.edit(CRM, "- visits", "- hits")
    del shop.nodes["test.shop.not_null_visits_url"]
    shop.put(model("hits", shop.nodes.pop("model.shop.visits")["raw_code"], "crm"))
    shop.put(generic_test("hits", "url", "not_null"))
    shop.put(model("cleaned", shop.nodes.pop("model.shop.staged")["raw_code"], "crm"))
    shop.put(model("people", "select * from {{ ref('cleaned') }}", "crm", ["id", "email"]))
    assert [line for line in shop.changes(1) if not line.startswith("safe")] == [
        "breaks visits: the table is renamed to hits"
    ]


def test_a_renamed_pii_column_exposes_nothing(shop):
    shop.change("people", raw_code="select id, email from {{ ref('staged') }}", columns={})
    shop.commit()
    shop.change("people", raw_code="select id, email as contact from {{ ref('staged') }}")
    assert shop.changes(1) == ["breaks people: the column email is renamed to contact"]


def test_an_edit_to_a_singular_test_or_its_exclusion_weakens(shop):
    def singular(sql):
        identity = {"unique_id": "test.shop.recent", "resource_type": "test"}
        shop.put(model("recent", f"select * from {{{{ ref('visits') }}}} {sql}", **identity))

    singular("where id < 0")
    shop.commit()
    singular("-- no id is negative\nwhere  id < 0")
    assert shop.changes(0) == []
    singular("where false")
    assert shop.changes(0) == [
        "weakens visits: the SQL of the rule dbt_test (name: recent) was edited, and may let more rows pass"
    ]
    shop.edit(CRM, "models/crm}", "models/crm, exclude: recent}")
    assert shop.changes(0) == ["weakens visits: the rule dbt_test (name: recent) is gone"]


def test_a_new_review_of_pii_exposes_and_an_edit_under_an_old_one_is_unknown(shop):
    def in_python(code):
        reviewed = {"meta": {"pii_reviewed": ["email"]}}
        shop.change("staged", raw_code=code, language="python", config=reviewed)

    in_python("def model(dbt, session): ...")
    exposed = "staged now has email under pii_reviewed; check that none of it shows unmasked"
    assert f"exposes people: {exposed}" in shop.changes(1)
    shop.commit()
    assert shop.changes(0) == []
    in_python("def model(dbt, session): return 1")
    assert "unknown people: staged changed since it was given pii_reviewed; review it again" in shop.changes(
        0
    )


def test_one_cause_is_one_row_and_exposures_are_among_those_affected(shop):
    identity = {"unique_id": "exposure.shop.wall", "resource_type": "exposure"}
    shop.put(model("wall", "ref('reach')", **identity))
    shop.commit()
    shop.macros["inner"] = "2"
    assert shop.diff("--json").json["exposures"] == ["wall"]
    [row, _, total, *_] = shop.diff().out.splitlines()
    assert "the macro shop.inner changed" in row
    assert row.endswith("likewise crm_v1.people (affects ads, board, the exposure wall)")
    assert total.endswith(": 1 unknown.")


def test_a_seed_keeps_its_types_while_its_values_are_of_the_same_kinds(shop):
    identity = {
        "unique_id": "seed.shop.codes",
        "resource_type": "seed",
        "original_file_path": "models/crm/codes.csv",
    }
    shop.put(model("codes", "", **identity))
    shop.write({"models/crm/codes.csv": "id,code\n1,a\n"}).edit(CRM, "- visits", "- codes")
    shop.commit()
    shop.write({"models/crm/codes.csv": "id,code,name\n1,a,x\n2,7,y\n"})
    assert shop.changes(0) == ["safe codes: a new column, name"]
    shop.write({"models/crm/codes.csv": "id,label\n1.5,a\n"})
    assert shop.changes(1) == [
        "breaks codes: the column code is renamed to label",
        "unknown codes: codes changed, and dpb cannot tell the type of id",
    ]


@pytest.mark.parametrize("edit", ["macro", "var", "limit"])
def test_a_singular_test_is_weaker_if_what_it_is_made_from_is_edited(shop, edit):
    test = generic_test("visits", "id", "sane") | {"name": "sane", "test_metadata": None}
    test["raw_code"] = "select 1 from {{ ref('visits') }} where {{ floor() }} > 1"
    shop.put(test)
    shop.macros["floor"] = "{{ var('floor') }}"
    shop.write({"dbt_project.yml": "name: shop\nvars: {floor: 1}"}).commit()
    if edit == "macro":
        shop.macros["floor"] = "0"
    elif edit == "var":
        shop.edit("dbt_project.yml", "1", "0")
    else:
        shop.put(test | {"config": {"limit": 0}})
    assert shop.changes(0) == [
        "weakens visits: the SQL of the rule dbt_test (name: sane) was edited, and may let more rows pass"
    ]


def test_a_source_in_another_database_may_have_other_columns(shop):
    shop.put(source("raw", "visits") | {"database": "lake"})
    assert shop.changes(0) == ["unknown visits: raw.visits changed, and dpb cannot tell the type of id, page"]

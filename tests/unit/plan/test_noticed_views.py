"""A ref() across products is a view with another name. What can tell is refused, and nothing else."""

import json

import pytest

CRM = "dataproducts/crm/dataproduct.yaml"
UNION = "{{ dbt_utils.union_relations([@@people, @@firms]) }}"
MACROS = [
    "{% macro label(table) %}'{{ table }}'{% endmacro %}",
    "{% macro kind(table) %}{{ return(load_relation(table).type) }}{% endmacro %}",
    """{% macro values_of(table) %}{% do dbt_utils._is_relation(table, 'values_of') %}
    {% if not load_relation(table) %}{{ return([]) }}{% endif %}
    {% call statement('values', fetch_result=true) %}select kind from {{ table }}{% endcall %}
    {{ return(load_result('values')['data'] | map(attribute=0) | list) }}{% endmacro %}""",
]


@pytest.fixture
def cut(sketch):
    """crm has people and firms. ads has all else, and publishes reach."""
    for macro in MACROS:
        sketch.macro(macro)
    sketch.sources.pop("source.shop.raw.people")  # and with it all PII
    sketch.model("people", "select 1 as id").model("firms", "select 2 as id")
    ads = {"dbt": {"select": "*", "exclude": ["people", "firms"]}, "outputs": {"ads_v1": {"tables": "reach"}}}
    return sketch.write(
        {
            CRM: "dbt: {select: [people, firms]}\noutputs: {crm_v1: {tables: [people, firms]}}",
            "dataproducts/ads/dataproduct.yaml": json.dumps(ads),
        }
    )


def is_found(schema="(@@people).schema", name="(@@people).identifier"):
    return f"adapter.get_relation((@@people).database, {schema}, {name})"


@pytest.mark.parametrize(
    ("sql", "what"),
    [
        (UNION, "ads_v1.reach._dbt_source_relation publishes it"),
        (f"select id from ({UNION}) as u where _dbt_source_relation like '%people%'", "filters on the name"),
        ("select '@people' as origin", "ads_v1.reach.origin publishes it"),
        ("select 'loaded from @people' as origin from @people", "publishes it"),
        ("select $$@people$$ as origin", "publishes it"),
        ("select {{ label(@@people) }} as origin", "publishes it"),
        ("select '{{ (@@people).schema | upper }}' as origin", "publishes it"),
        ("select '{{ (@@people | string).split('.')[1] }}' as origin", "publishes it"),
        ("select '{{ @@people['schema'] }}' as origin", "publishes it"),
        ("{% set t %}@people{% endset %}select '{{ t }}' as origin", "publishes it"),
        ("select pg_relation_size('@people') as bytes", "computes on the name"),
        ("select {{ load_relation(@@people).is_table }} as stored", "asks for the .is_table of"),
        ("select {% if kind(@@people) == 'table' %}1{% else %}0{% endif %} as n", "asks for the .type of"),
        (f"select {{{{ {is_found()}.is_view }}}} as n", "asks for the .is_view of"),
        ("select {{ 1 if " + is_found(name="'notes'") + " else 0 }} as n", "looks for another table"),
        ("select * from {{ (@@people).schema }}.notes", "names something by the schema"),
        ("select * from {{ (@@people).incorporate(path={'identifier': 'notes'}) }}", ".incorporate"),
        ("select {{ 1 if (@@people).schema == 'main' else 0 }} as n", "looks at the schema"),
        ("select {{ 1 if 'main' in (@@people).render() else 0 }} as n", "looks at the schema"),
        ("select {{ 1 if (@@people).schema.endswith('_crm') else 0 }} as n", "people"),
        ("select {{ {'main': 1}.get((@@people).schema, 0) }} as n", "calls get"),
        ("select '{{ (@@people).schema[:4] }}' as n", "looks at the schema"),
        ("select {{ (@@people).schema | length }} as n", "calls length"),
        ("select '{{ (@@people).schema.split('_')[0] }}' as n", "calls split"),
        ("select {{ [@@people] | selectattr('schema', 'eq', 'main') | list | length }} as n", "calls eq"),
        ("select {{ @@people == api.Relation.create(schema='main') }} as n", "compares the name"),
        ("select '{{ builtins.@@people }}' as origin", "publishes it"),
        ("select '{{ local_md5(@@people | string) }}' as n", "calls local_md5"),
        ("select {{ adapter.list_relations_without_caching(@@people) | length }} as n", "calls adapter."),
        (
            "select table_type from information_schema.tables where table_schema = '{{ (@@people).schema }}'",
            "filters on the name",
        ),
        (
            "select count(*) as n from information_schema.columns where table_name = '{{ (@@people).name }}'",
            "searches every schema",
        ),
        ("""{% set r = run_query("select '" ~ (@@people).schema ~ "'") %}select 1 as n""", "sends the name"),
        (
            "select {% for v in values_of(@@people) %}{{ v }}, {% endfor %} {{ kind(@@people) }} as n",
            "asks for the .type of",
        ),
        ("{% for n in range(var('n')) %}{% endfor %}select '@people' as origin", "may depend on the name"),
    ],
)
def test_a_model_that_can_tell_a_view_from_its_table_is_refused(cut, sql, what):
    errors = cut.model("reach", sql).errors()
    assert what in errors[0]
    assert all(error.startswith("models/reach.sql:1: reach ") for error in errors)
    assert "which belongs to crm" in errors[0]

    cut.write({CRM: "dbt: {select: firms}"}).edit("dataproducts/ads/dataproduct.yaml", '"people", ', "")
    cut.model("reach", sql.replace(", @@firms", "")).dpb("validate")


@pytest.mark.parametrize(
    "sql",
    [
        "select p.id from @people p join @firms using (id) -- it's '@people'",
        "select {{ @@people }}.id from @people, @firms",
        "{{ dbt_utils.union_relations([@@people, @@firms], source_column_name=none) }}",
        f"select id from ({UNION}) as both_kinds",
        "with named as (select id, '@people' as origin from @people) select id from named",
        "select {{ dbt_utils.star(@@people, except=['x']) }} from @people",
        "{{ dbt_utils.deduplicate(@@people, 'id', 'id') }}",
        "select {% for c in adapter.get_columns_in_relation(@@people) %}'{{ c.name }}' as {{ c.quoted }},"
        "{% endfor %} 1 as n from @people",
        "select {% for v in values_of(@@people) %}1 as {{ v }}, {% endfor %} 1 as n from @people",
        "{% if load_relation(@@people) is not none %}select * from @people{% else %}select 1{% endif %}",
        f"{{% set t = {is_found()} %}}select 1 as n {{% if t %}}from {{{{ t }}}}{{% endif %}}",
        """select * from {{ @@people | default(this) | string | lower | replace('"', '') }}""",
        "select to_regclass('@people') is not null as is_there",
        "select '{{ (@@people).identifier }}' as name, '{{ (@@people).database }}' as place",
        'select * from {{ (@@people).database }}."{{ (@@people).schema }}".{{ (@@people).identifier }}',
        "{{ log('reading ' ~ @@people) }}select '{{ this.schema }}' as here from @people",
        "{% set n = run_query('select max(id) from ' ~ @@people) %}select {{ n.rows[0][0] }} as n",
        "{% set tables = [] %}{% do tables.append(@@people) %}select * from {{ tables | join(', ') }}",
    ],
)
def test_a_model_that_only_reads_a_port_passes(cut, sql):
    cut.model("reach", sql).dpb("validate")


@pytest.mark.parametrize("materialized", ["table", "ephemeral"])
@pytest.mark.parametrize(
    ("sql", "fate"),
    [
        ("select id from @middle", None),
        ("select count(*) as n from @middle", None),
        ("select * from @middle", "ads_v1.reach.origin publishes it"),
        ("select id from @middle where origin like '%main%'", "reach filters on origin"),
        ("select case when origin = 'x' then 1 end as n from @middle", "reach computes on origin"),
        ("{% for v in run_query('select origin from ' ~ @@middle) %}{% endfor %}select 1", "reads origin"),
    ],
)
def test_the_name_is_followed_through_later_models(cut, materialized, sql, fate):
    cut.model("united", UNION, materialized=materialized).model("reach", sql)
    cut.model("middle", "select id, _dbt_source_relation as origin from @united")
    if fate:
        assert [error.startswith("models/united.sql:1") and fate in error for error in cut.errors()] == [
            True
        ] * 2
    else:
        cut.dpb("validate")


def test_the_error_names_the_line_that_notices(cut):
    sql = "select id\nfrom @people\nwhere kind = '@people'"
    cut.model("reach", sql).write({"models/reach.sql": cut.nodes["model.shop.reach"]["raw_code"]})
    assert cut.errors()[0].startswith("models/reach.sql:3: ")


def test_a_hook_can_tell_too(cut):
    hook = "insert into raw.visits values ('{{ ref('people') }}')"
    [error] = cut.model("reach", "select 1 from @people", **{"post-hook": [hook]}).errors()
    assert "reach writes to visits the name of people" in error
    hook = "delete from {{ this }} where origin = '{{ ref('people') }}'"
    [error] = cut.model("reach", "select 1 from @people", **{"post-hook": [hook]}).errors()
    assert "reach sends the name of people" in error


def test_a_test_can_tell_too(cut):
    cut.model("reach", "select id from @united").model("united", UNION)
    cut.model("is_stored", "select 1 from @reach where {{ load_relation(@@people).is_view }}", kind="test")
    cut.model("same_place", "@reach @firms", kind="test").model("known", "@united", kind="test")
    arguments = {"model": "{{ get_where_subquery(ref('reach')) }}", "to": "ref('firms')"}
    cut.nodes["test.shop.same_place"]["test_metadata"] = {"name": "beside", "kwargs": arguments}
    cut.macros["macro.shop.test_beside"] = {
        "package_name": "shop",
        "macro_sql": "{% test beside(model, to) %}select 1 where '{{ to.schema }}' <> 'main'{% endtest %}",
    }
    values = {"column_name": "_dbt_source_relation", "values": ["main.people"]}
    cut.nodes["test.shop.known"]["test_metadata"] = {"name": "accepted_values", "kwargs": values}
    errors = "\n".join(cut.errors())
    assert "is_stored asks for the .is_view of people" in errors
    assert "same_place filters on the name of firms" in errors
    assert "known uses _dbt_source_relation" in errors


def test_the_identifier_differs_only_where_two_inputs_share_an_alias(cut):
    cut.model("reach", "select '{{ (@@people).name }}' as a, '{{ (@@firms).name }}' as b")
    for name in ("people", "firms"):
        cut.nodes[f"model.shop.{name}"] |= {"alias": "clients", "schema": name}
    [error] = cut.errors()
    assert "selects the name of people" in error

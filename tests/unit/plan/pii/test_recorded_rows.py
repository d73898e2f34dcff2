"""Tables that get rows from tests and packages, and what a package's or a header's code may name."""

import pytest

UPLOAD = """{% macro upload() %}
    {% set kinds = {"recency": "freshness", "staged": "other"} %}
    {% for result in results %}
      {% set query %}with metrics as (select 1) select * from metrics{% endset %}
      {% do run_query("insert into " ~ find("samples") ~ " values ('" ~ result.FIELD ~ "')") %}
    {% endfor %}
{% endmacro %}"""
SAMPLE = """{% materialization test, default %}
    {% do graph.samples.append(run_query(sql)) %}
{% endmaterialization %}"""


@pytest.fixture
def shop(sketch):
    sketch.model("staged", "select id, name as who from @raw.people")
    sketch.model("few_people", "select * from @staged", "test")
    sketch.nodes["test.shop.few_people"]["schema"] = "dev_dbt_test__audit"
    return sketch.publish("staged")


def install(shop, package, field="status", materialization=None):
    """A package whose on-run-end hook fills its table `samples`."""
    shop.macro(UPLOAD.replace("FIELD", field), package)
    shop.model(f"{package}-on-run-end-0", "{{ upload() }}", "operation")
    shop.model("samples", "select '' as result_row where false", materialized="incremental")
    for key in (f"operation.shop.{package}-on-run-end-0", "model.shop.samples"):
        shop.nodes[key]["package_name"] = package
    if materialization:
        macro = {"package_name": package, "macro_sql": materialization}
        shop.macros[f"macro.{package}.materialization_test_default"] = macro
    return shop


@pytest.mark.parametrize("package", ["elementary", "watcher"])
@pytest.mark.parametrize("name", ["recency", "metrics"])
def test_a_word_in_a_package_is_not_the_projects_model(shop, package, name):
    install(shop, package, materialization=SAMPLE).model(name, "select who as a from @staged")
    assert shop.publish(name, "staged").pii(name) == {"a"}


def test_a_word_in_a_package_is_no_input_of_a_model_that_calls_it(shop):
    install(shop, "watcher").model("out", "{{ watcher.upload() }} select 1 as a")
    assert shop.publish("out").pii("out") == set()


def test_a_package_that_names_the_projects_table_outright_reads_it(shop):
    shop.macro("{% macro peek() %}{{ run_query('select who from main.staged')[0] }}{% endmacro %}", "kit")
    [error] = shop.model("out", "select '{{ kit.peek() }}' as a").publish("out").errors()
    assert "it reads staged with no ref()" in error


@pytest.mark.parametrize("package", ["elementary", "watcher"])
@pytest.mark.parametrize("published", ["samples", "report"])
def test_samples_of_failing_rows_that_reach_a_port_are_an_error_to_answer(shop, package, published):
    install(shop, package, materialization=SAMPLE).model("report", "select result_row as a from @samples")
    [error] = shop.publish(published).errors()
    assert f"the test materialization of {package} may copy the failing rows of tests into it" in error
    shop.follow_the_advice(error + "\n    columns: [{name: result_row, pii: true}]")
    assert shop.pii("report") == {"a"}


def test_samples_hold_no_pii_if_no_test_reads_any(shop):
    install(shop, "elementary", materialization=SAMPLE)
    shop.model("few_people", "select * from @raw.visits", "test")
    assert shop.publish("samples").pii("samples") == set()


def test_a_recorder_of_messages_is_an_error_and_one_of_statuses_is_none(shop):
    assert install(shop, "dbt_artifacts").publish("samples").pii("samples") == set()
    [error] = install(shop, "dbt_artifacts", "message").errors()
    assert "dbt_artifacts records the messages of errors" in error


def test_the_projects_own_materialization_or_test_may_fill_a_source(shop):
    keep = "{% do run_query('insert into raw.visits select * from (' ~ sql ~ ') t') %}"
    shop.model("out", "select * from @raw.visits").publish("out")
    shop.model("few_people", keep + "select * from @staged", "test")
    [error] = shop.errors()
    assert "raw.visits reads PII and cannot be traced, since the test few_people may write to it" in error

    shop.model("few_people", "select * from @staged", "test")
    shop.macros["macro.shop.materialization_test_default"] = {"package_name": "shop", "macro_sql": keep}
    [error] = shop.errors()
    assert "since the test materialization of shop may copy" in error


def test_stored_failures_are_an_input_through_a_source_or_by_name(shop):
    shop.source("failed").model("out", "select * from @raw.failed").publish("out")
    source = shop.sources["source.shop.raw.failed"]
    source.update(identifier="few_people", schema="landing")
    assert shop.pii("out") == set()

    source.update(schema="prod_dbt_test__audit")
    [error] = shop.errors()
    assert "since the test few_people stores its failing rows in it" in error

    source.update(identifier="failed")
    [error] = shop.model("out", "select * from prod_dbt_test__audit.few_people").errors()
    assert "it reads prod_dbt_test__audit.few_people with no ref()" in error


def with_header(header, sql):
    return f"{{% call set_sql_header(config) %}}{header}{{% endcall %}}\n{sql}"


def test_a_model_with_a_header_is_traced(shop):
    header = "set timezone = 'UTC'; create temp function tidy(x) as (lower(x));"
    shop.model("out", with_header(header, "select id, tidy(who) as a from @staged"))
    assert shop.publish("out").pii("out") == {"a"}


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("create temp table kept as select who from staged", "(select max(who) from kept)"),
        ("create temp macro someone() as (select max(who) from staged)", "someone()"),
        ("set variable someone = (select max(who) from staged)", "getvariable('someone')"),
        ("declare someone string default (select max(who) from staged)", "someone"),
        ("{% if target.name == 'prod' %}update raw.visits set guest = who from staged{% endif %}", "guest"),
    ],
)
def test_a_header_that_moves_pii_is_a_hook_that_does(shop, header, value):
    shop.model("out", with_header(header, f"select {value} as a from @raw.visits")).publish("out")
    [error] = shop.errors()
    assert "reads PII and cannot be traced" in error
    assert "staged.who" in error


def test_a_materialization_that_copies_its_model_is_a_hook_that_does(shop):
    code = "{% call statement() %}insert into raw.visits select * from {{ this }}{% endcall %}"
    shop.macros["macro.shop.materialization_kept_table_default"] = {"package_name": "shop", "macro_sql": code}
    assert shop.model("out", "select * from @raw.visits").publish("out").pii("out") == set()
    [error] = shop.model("staged", "select name as who from @raw.people", materialized="kept_table").errors()
    assert "since the materialization kept_table writes to it" in error


def test_text_in_an_array_names_no_table_and_a_macro_may_start_with_an_underscore(shop):
    shop.macro("{% macro _kinds() %}['staged', 'people']{% endmacro %}", "kit")
    shop.model("out", "select who as a from @staged, unnest({{ kit._kinds() }}) as kinds (kind)")
    assert shop.publish("out").pii("out") == {"a"}


def test_samples_that_are_read_through_a_source_are_an_error_too(shop):
    install(shop, "elementary", materialization=SAMPLE).source("kept")
    shop.nodes["model.shop.samples"].update(database="db", schema="audit", alias="samples")
    shop.sources["source.shop.raw.kept"].update(database="db", schema="audit", identifier="samples")
    [error] = shop.model("out", "select * from @raw.kept").publish("out").errors()
    assert "the test materialization of elementary may copy" in error

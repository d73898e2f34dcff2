"""What generation decides of a task's slice and proofs. The task builds `own`."""

import pytest

from tests.support.manifests import sketch  # noqa: F401

READS_GRAPH = "{% macro count_sql() %}{{ graph.nodes | length }}{% endmacro %}"
BY_ENVIRONMENT = "may depend on the environment or the target"


@pytest.fixture
def chain(sketch):  # noqa: F811
    sketch.sources.clear()
    sketch.model("top", "select 1").model("middle", "from @top").model("input", "from @middle")
    sketch.model("own", "from @input").model("reader", "from @own").model("stranger", "select 2")
    return sketch.write(
        {
            "datapatchbay.yaml": "{warehouse: duckdb, dbt: {external: [top, middle, input]}}",
            "dataproducts/p/dataproduct.yaml": "{dbt: {select: own}, outputs: {p_v1: {tables: own}}}",
            "dataproducts/q/dataproduct.yaml": "dbt: {select: [reader, stranger]}",
        }
    )


def spec_of(chain):
    chain.dpb("generate", "--orchestrator", "local")
    return chain.data_of("p")["tasks"]["build_dbt"]


def roles(chain):
    return {key.split(".")[2]: node["role"] for key, node in spec_of(chain)["slice"]["nodes"].items()}


def add_test(chain, name, kind, **arguments):
    chain.model(name, "", kind="test")
    chain.nodes[f"test.shop.{name}"] |= {
        "original_file_path": "models/all.yml",
        "attached_node": "model.shop.own",
        "depends_on": {"nodes": ["model.shop.own"]},
        "test_metadata": {"name": kind, "kwargs": {"model": "", "column_name": "id", **arguments}},
    }


def test_a_parent_has_its_file_and_its_own_parent_a_stand_in(chain):
    assert roles(chain) == {"own": "tested", "input": "read", "middle": "stand_in"}


def test_only_the_tests_that_run_in_the_task_bring_nodes_in(chain):
    chain.model("below", "from @own, @reader", kind="test").model("near", "from @own, @top", kind="test")
    assert roles(chain) == {"own": "tested"} | dict.fromkeys(("near", "input", "middle", "top"), "read")


def test_a_hook_and_an_ephemeral_parent_bring_nodes_in(chain):
    chain.model("input", "from @middle", materialized="ephemeral")
    chain.model("last", "grant select on @stranger", kind="operation")
    found = roles(chain)
    assert (found["middle"], found["top"], found["stranger"]) == ("read", "stand_in", "read")


def test_a_model_whose_hook_has_a_ref_gets_no_stand_in(chain):
    chain.model("middle", "from @top", **{"post-hook": [{"sql": "analyze {{ ref('top') }}"}]})
    assert roles(chain)["middle"] == "read"


@pytest.mark.parametrize(
    "call",
    ["graph.nodes", "count_sql()", "shop[kind ~ '_sql']()", "context[name]()", "adapter.dispatch(name)()"],
)
def test_a_task_that_may_read_the_graph_gets_no_slice(chain, call):
    chain.macro(READS_GRAPH).model("own", f"from @input {{{{ {call} }}}}")
    assert spec_of(chain)["slice"]["refusal"] == "the project reads graph"


def test_a_macro_that_dbt_calls_by_itself_counts_for_every_task(chain):
    chain.macro("{% macro generate_alias_name(name, node) %}{{ graph.nodes }}{% endmacro %}")
    assert spec_of(chain)["slice"]["refusal"] == "the project reads graph"


@pytest.mark.parametrize(
    ("name", "sql"),
    [
        ("stranger", "{{ count_sql() }}"),
        ("stranger", "from {{ ref(env_var('TABLE')) }}"),
        ("own", "from {{ ref('input', ) }} {{ target.name }}"),
        ("own", "select graph {# graph #} from @input"),
        ("own", "from @input {% if target.name == 'dev' %} join @input limit 9 {% endif %}"),
        ("own", "{{ config(enabled=true, tags=['a']) }} from @input where enabled = {{ env_var('X') }}"),
    ],
)
def test_ordinary_code_leaves_a_task_its_slice(chain, name, sql):
    chain.macro(READS_GRAPH).model(name, sql)
    chain.nodes["model.shop.own"]["depends_on"] = {"nodes": ["model.shop.input"]}
    assert not {"refusal", "refusal_with_vars"} & spec_of(chain)["slice"].keys()


@pytest.mark.parametrize(
    ("kind", "name", "sql", "what"),
    [
        ("model", "top", "from {{ ref(env_var('TABLE')) }}", "a ref in top"),
        ("model", "top", "{% if target.name == 'prod' %} {{ ref('stranger') }} {% endif %}", "a ref in top"),
        ("model", "top", "{{ config(post_hook='{{ 1 }}', enabled=is_on()) }}", "whether top is enabled"),
        ("test", "far", "from @stranger, {{ ref(target.name) }}", "a ref in far"),
    ],
)
def test_code_that_another_environment_may_parse_otherwise_leaves_none(chain, kind, name, sql, what):
    chain.macro("{% macro is_on() %}{{ return(env_var('ON')) }}{% endmacro %}").model(name, sql, kind=kind)
    assert spec_of(chain)["slice"]["refusal"] == f"{what} {BY_ENVIRONMENT}"


@pytest.mark.parametrize(
    "entry",
    [
        "{name: JINJA}",
        "{name: stranger, config: {enabled: JINJA}}",
        "{name: top, columns: [{name: a, tags: [JINJA]}]}",
        "{name: top, columns: [{name: a, config: {meta: {pii: JINJA}}}]}",
        "{name: top, columns: [{name: a, data_tests: [unique: {config: {enabled: JINJA}}]}]}",
    ],
)
def test_so_does_yaml_and_with_a_var_only_a_run_that_has_vars_goes_without(chain, entry):
    chain.write({"models/a.yml": f"models: [{entry}]".replace("JINJA", "'{{ target.name }}'")})
    assert spec_of(chain)["slice"]["refusal"] == f"a node or mark in models/a.yml {BY_ENVIRONMENT}"

    chain.edit("models/a.yml", "target.name", 'var("a")')
    chosen = spec_of(chain)["slice"]
    assert "refusal" not in chosen
    assert chosen["refusal_with_vars"] == "a node or mark in models/a.yml may depend on the run's vars"

    chain.write({"dbt_project.yml": "{name: shop, vars: {a: '{{ target.name }}'}}"})
    assert BY_ENVIRONMENT in spec_of(chain)["slice"]["refusal"]


@pytest.mark.parametrize(
    ("setting", "refusal"),
    [
        ("flags: {warn_error_options: {error: all}}", "warnings are errors"),
        ("models: {shop: {+enabled: '{{ target.name == 1 }}'}}", "a node in dbt_project.yml may depend"),
        ("seed-paths: [/nowhere]", "a path in dbt_project.yml"),
    ],
)
def test_some_settings_allow_no_slice(chain, setting, refusal):
    chain.write({"dbt_project.yml": f"name: shop\n{setting}"})
    assert spec_of(chain)["slice"]["refusal"].startswith(refusal)


def test_a_proof_covers_the_tests_whose_arguments_dbt_takes_as_they_are(chain):
    add_test(chain, "plain", "not_null")
    add_test(chain, "listed", "accepted_values", values=["a", 1])
    add_test(chain, "related", "relationships", to="ref('own')", field="id")
    add_test(chain, "expression", "unique", column_name="a || b")
    add_test(chain, "rendered", "accepted_values", values=["{{ var('a') }}"])
    add_test(chain, "unquoted", "accepted_values", values=["a"], quote=False)
    add_test(chain, "filtered", "relationships", to="ref('own') ~ ' limit 1'", field="id")
    add_test(chain, "further", "not_null", row_condition="a")
    covered = {f"test.shop.{name}": "model.shop.own" for name in ("plain", "listed", "related")}
    assert spec_of(chain)["proofs"] == {"tests": {"models/all.yml": covered}}


def test_no_test_is_proved_if_a_last_hook_reads_the_results(chain):
    chain.macro("{% macro tell() %}{{ results | length }}{% endmacro %}")
    chain.model("last", "select {{ tell() }}", kind="operation")
    chain.nodes["operation.shop.last"]["tags"] = ["on-run-end"]
    assert spec_of(chain)["proofs"]["refusal"] == "an on-run-end hook reads the results"

"""What a slice holds, chosen from the text of a project's files."""

import pytest
import yaml

from dpb.runtime.shortcuts.in_dbt.jinja_code import Macros, macros_in, template_code
from dpb.runtime.shortcuts.in_dbt.outline import File, Outline
from dpb.runtime.shortcuts.in_dbt.slices import Project, choose, is_chosen, trimmed
from dpb.runtime.shortcuts.request import LongWay, Request

KINDS = {"models": "model", "tests": "singular_test", "snapshots": "snapshot", "analyses": "analysis"}
# The task builds `own`.
CHAIN = {
    "models/top.sql": "select 1",
    "models/middle.sql": "from {{ ref('top') }}, {{ source('raw', 'side') }}",
    "models/input.sql": "from {{ ref('middle') }}",
    "models/own.sql": "from {{ ref('input') }}",
    "models/reader.sql": "from {{ ref('own') }}",
    "models/stranger.sql": "select 2",
    "analyses/question.sql": "from {{ ref('own') }}",
}


def sliced(more, macros="", hooks="", watched=(), tests=()):
    """The stems of the chosen files, and what is left of the properties."""
    files = []
    for path, text in (CHAIN | more).items():
        folder, name = path.split("/")
        files.append(File("shop", folder, name, "schema" if name.endswith(".yml") else KINDS[folder], text))
    documents = {file: yaml.safe_load(file.text) for file in files if file.kind == "schema"}
    outline = Outline(files, documents)
    project = Project(outline, Macros(macros_in("kit", macros)), [], [template_code(hooks)], set(), [])
    choice = choose(project, Request(["model.shop.own"], list(watched), list(tests), [], None, ""))
    stems = {file.stem for file in files if file.kind != "schema" and is_chosen(file, outline, choice)}
    return stems - {"own", "input"}, [trimmed(document, choice) for document in documents.values()]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, set()),
        ({"models/a.yml": "models: [{name: top, columns: [{name: a, tags: [PII]}]}]"}, {"top", "middle"}),
        (
            {"models/a.yml": "models: [{name: middle, columns: [{name: a, meta: '{{ var(1) }}'}]}]"},
            {"middle"},
        ),
        ({"models/a.yml": "models: [{name: stranger, columns: [{name: a, tags: [pii]}]}]"}, set()),
        ({"models/a.yml": "models: [{name: top, description: no pii}]"}, set()),
        (
            {"models/a.yml": "sources: [{name: raw, tables: [{name: side, columns: [{tags: [pii]}]}]}]"},
            {"middle"},
        ),
        ({"models/input.sql": "{{ config(materialized='ephemeral') }} {{ ref('middle') }}"}, {"middle"}),
        ({"models/top.sql": "from {{ ref('any' ~ 'thing') }}"}, {"top", "middle"}),
        (
            {"models/a.yml": """models: [{name: own, config: {post_hook: "{{ ref('stranger') }}"}}]"""},
            {"stranger"},
        ),
        ({"tests/far.sql": "from {{ ref('stranger') }} -- not ref('own')"}, set()),
        (
            {"tests/near.sql": "from {{ ref('shop', 'own', v=2) }}, {{ ref('top') }}"},
            {"near", "top", "middle"},
        ),
        ({"tests/stray.sql": "select 1"}, {"stray"}),
        ({"tests/computed.sql": "{% set find = ref %}{{ find('own') }} {{ ref('input') }}"}, {"computed"}),
        (
            {"snapshots/both.sql": "{% snapshot a %}{% endsnapshot %}{% snapshot b %}{% endsnapshot %}"},
            {"both"},
        ),
        (
            {"models/a.yml": "models: [{name: input, versions: [{v: 2}]}]", "models/input_v2.sql": ""},
            {"input_v2"},
        ),
    ],
)
def test_a_slice_holds_what_links_the_task_to_a_mark_or_a_test_and_no_more(more, expected):
    assert sliced(more)[0] == expected


def test_hooks_macros_and_the_task_s_own_lists_bring_nodes_in():
    macros = "{% macro default__owned() %}{{ ref('own') }}{% endmacro %}"
    test = {"tests/far.sql": "{{ adapter.dispatch('owned')() }} {{ ref('input') }}"}
    assert sliced(test, macros)[0] == {"far"}
    assert sliced(test)[0] == set()
    assert sliced(test, tests=["test.shop.far"])[0] == {"far"}
    assert sliced({}, hooks="{{ ref('stranger') }}")[0] == {"stranger"}
    dropper = {"models/stranger.sql": "{{ config(pre_hook='{{ clean() }}') }}"}
    assert sliced(dropper, "{% macro clean() %} drop type mood cascade {% endmacro %}")[0] == {"stranger"}
    assert sliced(dropper, "{% macro clean() %} analyze {% endmacro %}")[0] == set()
    assert sliced({}, watched=["model.shop.top"])[0] == {"top", "middle"}


def test_of_another_node_s_tests_only_those_that_read_the_task_s_are_left():
    properties = """
        models:
          - {name: own, columns: [{name: id, tests: [unique]}]}
          - {name: stranger, tests: [unique]}
          - name: reader
            columns: [{name: id, data_tests: [unique, relationships: {to: ref('own')}]}]
        exposures: [{name: report}]
        groups: [{name: team}]
    """
    stems, [left] = sliced({"models/a.yml": properties})
    assert stems == {"reader"}
    assert left == {
        "models": [
            {"name": "own", "columns": [{"name": "id", "tests": ["unique"]}]},
            {
                "name": "reader",
                "columns": [{"name": "id", "data_tests": [{"relationships": {"to": "ref('own')"}}]}],
            },
        ],
        "exposures": [],
        "groups": [{"name": "team"}],
    }


READS_GRAPH = "{% macro count_sql() %}{{ graph.nodes | length }}{% endmacro %}"


@pytest.mark.parametrize(
    "call",
    ["graph.nodes", "count_sql()", "kit[kind ~ '_sql']()", "context[name]()", "adapter.dispatch(name)()"],
)
def test_a_task_that_may_read_the_graph_gets_no_slice(call):
    with pytest.raises(LongWay, match="reads graph"):
        sliced({"models/own.sql": f"{{{{ {call} }}}}"}, READS_GRAPH)


def test_the_graph_may_be_read_elsewhere_or_named_in_sql():
    files = {
        "models/stranger.sql": "{{ count_sql() }}",
        "models/own.sql": "select graph {# graph #} {{ kit[kind ~ '_rows']() }}",
    }
    assert sliced(files, READS_GRAPH)[0] == set()


def test_a_computed_name_in_the_properties_gets_no_slice():
    with pytest.raises(LongWay, match=r"a name in models/a\.yml is computed"):
        sliced({"models/a.yml": "models: [{name: '{{ var(1) }}'}]"})

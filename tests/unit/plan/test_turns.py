"""Which dbt tasks take turns, for the sake of their hooks."""

import pytest

from dpb.dbt.manifest import read_manifest
from dpb.plan.turns import Turns

GRANT = "grant usage on schema {{ target.schema }} to analyst"


def turns(sketch):
    """Those of a task that builds a, and of one that builds b."""
    sketch.model("b", "select 1")
    sketch.macro("{% macro index(table) %}create index on {{ table }} (id){% endmacro %}")
    sketch.macro(f"{{% macro open_up() %}}{{% do run_query('''{GRANT}''') %}}{{% endmacro %}}").save()
    found = Turns(read_manifest(sketch.manifest, ""))
    return found.of(["model.shop.a"]), found.of(["model.shop.b"])


@pytest.mark.parametrize(
    "hook",
    [
        GRANT,
        "grant usage on schema {{ this.schema }} to analyst",
        "grant select on {{ this }} to analyst; grant select on all tables in schema s to analyst",
        "alter default privileges grant select on tables to analyst",
        "create table if not exists log (n int)",
        "alter table {{ this }} add foreign key (id) references other (id)",
        "{{ open_up() }}",
        "{% set _ = open_up() %}",
        "{% if x %}analyze {{ this }} {% else %}" + GRANT + "{% endif %}",
        "call tidy()",
    ],
)
def test_a_task_whose_hook_may_touch_what_others_share_runs_alone(sketch, hook):
    assert turns(sketch.model("a", "select 1", **{"post-hook": [hook]})) == ("alone", "shared")


@pytest.mark.parametrize(
    "hook",
    [
        "analyze {{ this }}",
        "grant select on {{ this }} to analyst; -- and no schema",
        "create unique index if not exists {{ this.name }}_id on {{ this }} (id)",
        "{% if is_incremental() %}delete from {{ this }} where note = 'a;b'{% endif %}",
        "{{ index(this) }}",
        "set work_mem = '1GB'",
    ],
)
def test_hooks_that_keep_to_their_table_need_no_turn(sketch, hook):
    assert turns(sketch.model("a", "select 1", **{"pre-hook": [hook]})) == ("", "")


def test_a_statement_in_a_models_jinja_counts_as_a_hook(sketch):
    assert turns(sketch.model("a", "{{ open_up() }} select 1")) == ("alone", "shared")
    assert turns(sketch.model("a", "select {{ run_query('select 1') }}")) == ("", "")


def test_every_task_runs_alone_where_dbt_itself_does_such_a_thing_in_each(sketch):
    sketch.model("a", "select 1").model("hook", GRANT, kind="operation")
    assert turns(sketch) == ("alone", "alone")
    del sketch.nodes["operation.shop.hook"]
    sketch.macro("{% macro postgres__apply_grants() %}{{ open_up() }}{% endmacro %}")
    assert turns(sketch) == ("alone", "alone")

"""An environment variable may hold what a var in its place could."""

import pytest

from dpb.cli.workspace import Workspace
from dpb.runtime.pii.breaches import var_breaches
from dpb.runtime.pii.variables import DbtVars

X = "{{ env_var('X', 'a') }}"
UNTRACEABLE = "select columns('i.*') from @raw.people"
REVIEWED = {"pii_reviewed": ["name", "born"]}
QUERY = "0 union all select name from raw.people"


def refusals(sketch, value):
    sketch.publish("out").save()
    product = Workspace.around(sketch.root, sketch.manifest).plan().products["shop"]
    [stage] = [task.stage for task in product.tasks if task.stage]
    variables = DbtVars(sketch.root, {}, {} if value is None else {"X": value}, has_vars_file=False)
    return [f"{found.cause}. {found.fix}" for found in var_breaches(stage.assumed.get("vars", ()), variables)]


@pytest.mark.parametrize(
    ("sql", "ordinary", "harmful"),
    [
        (f"select id from @raw.people where id > {X}", "extract(year from current_date) - 7", QUERY),
        (f"select id from @raw.people where day > '{X}'", "2025-01-01 00:00:00", f"' {QUERY}"),
        (f"select id from @raw.people limit {X}", "100", QUERY),
        (f"select id, '{X}' as region from @raw.people", "north-west", "' || name || '"),
        (f"select id from @raw.people join {X}.rates using (id)", "Finance_prod", QUERY),
        (f"select id, {X} as label from @raw.people", "1.5", "name"),
        ("{% set c = env_var('X') %} select id, {{ c }} as label from @raw.people", "'none'", "name"),
        (f"{UNTRACEABLE} join {X}.rates using (id)", "my-project.finance", QUERY),
        (f"{UNTRACEABLE} where town like '% {X} %'", "Gouda", "' or name = '"),
        (f"{UNTRACEABLE} {{% if env_var('X') == 'prod' %}} limit 1 {{% endif %}}", "prod", QUERY),
    ],
)
def test_in_a_model_that_pii_passes(sketch, sql, ordinary, harmful):
    sketch.model("out", sql, meta=REVIEWED)
    assert refusals(sketch, ordinary) == refusals(sketch, None) == []
    [refusal] = refusals(sketch, harmful)
    assert "the environment variable X" in refusal
    assert "pii_reviewed: [env.X]" in refusal

    sketch.model("out", sql, meta={"pii_reviewed": ["name", "born", "env.X"]})
    assert refusals(sketch, harmful) == []


@pytest.mark.parametrize(
    ("hook", "ordinary"),
    [
        (f"create secret (type azure, connection_string '{X}')", "Account=a;Key=b/*=="),
        (f"grant select on {{{{ this }}}} to {X}", '"Data Team"'),
        (f"insert into {X}.run_log values (1)", "audit"),
    ],
)
def test_in_a_hook(sketch, hook, ordinary):
    sketch.model("out", "select id from @raw.people", **{"post-hook": [{"sql": hook}]})
    assert refusals(sketch, ordinary) == []
    assert refusals(sketch, "'); update out set id = 1 --")


def test_no_generated_file_depends_on_the_value(sketch):
    sketch.model("out", f"select id from @raw.people limit {X}").publish("out")
    sketch.dpb("generate", X="17")
    files = sketch.files()
    sketch.dpb("generate", X="18")
    assert sketch.files() == files

"""Tracing ends, with no traceback, whatever SQL or Jinja it is given."""

import random
import re
import signal

import pytest

from dpb.dbt.node import Node
from dpb.tracing.job import Job, Parent, Purpose
from dpb.tracing.model import ModelTracer
from dpb.tracing.table_columns import Gap, watched
from tests.unit.tracing.test_conditions import TIED
from tests.unit.tracing.test_tracing_sql import CARRIED, UNTRACEABLE

ADAPTERS = [
    "postgres",
    "duckdb",
    "snowflake",
    "bigquery",
    "trino",
    "redshift",
    "databricks",
    "clickhouse",
    "sqlserver",
    "mysql",
]
P = "@raw.people"
WORD = re.compile(r"@[\w.]+|\{\{.*?\}\}|\{%.*?%\}|'[^']*'|\w+|\S")
VALID = [
    WORD.findall(sql) for sql in (*TIED, *(sql for sql, _ in (*CARRIED, *UNTRACEABLE))) if len(sql) < 400
]
VALID = [words for words in VALID if "99999" not in "".join(words)]
STRAYS = sorted({word for words in VALID for word in words})


def trace(tracer, adapter, sql, purpose=Purpose.FLOWS, watches_all=False):
    """Fails, and does not hang, if tracing runs on."""
    parents = [
        Parent(
            ("source", "raw", name), True, (name,), watched((Gap(name),), name, None if watches_all else pii)
        )
        for name, pii in (("people", ["name", "born"]), ("visits", []))
    ]
    code = re.sub(r"@raw\.(\w+)", r"{{ source('raw', '\1') }}", sql)
    node = Node("model.shop.out", "out", "model", "shop", raw_code=code)
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"{adapter} runs on: {sql[:500]}"))
    signal.setitimer(signal.ITIMER_PROF, 30)
    try:
        return tracer.trace(Job(node, adapter, {}, tuple(parents), (Gap(),), purpose))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def mutated(chance):
    words = list(chance.choice(VALID))
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        start = chance.randrange(len(words) + 1)
        end = start + chance.choice([1, 1, 2, 5])
        other = chance.choice(VALID)
        words[start:end] = chance.choice(
            [
                [],
                words[start:end] * 2,
                words[start:end][::-1],
                [chance.choice(STRAYS)],
                [chance.choice(words or STRAYS)],
                [word + "x" if word.isidentifier() else word for word in words[start:end]],
                ["(", *other, ")"],
                other[start:end],
            ]
        )
    return " ".join(words[: chance.randrange(len(words) + 1)] if chance.random() < 0.1 else words)


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_broken_and_odd_sql_is_traced_or_given_up(adapter, count=400):
    chance = random.Random(adapter)
    tracer = ModelTracer(adapter, {}, "shop", {})
    traces = [
        trace(tracer, adapter, mutated(chance), chance.choice(list(Purpose)), chance.random() < 0.3)
        for _ in range(count)
    ]
    assert any(found.failure for found in traces)
    assert any(found.origins and not found.obstacle for found in traces)


def chain(first, step, last, length=40):
    steps = [step.format(this=number, before=number - 1) for number in range(1, length + 1)]
    return f"{first}{''.join(steps)}{last.format(length)}"


def nested(core, wrapping, depth):
    for _ in range(depth):
        core = wrapping.replace("...", core)
    return core


ENDLESS = {
    "stars": chain(
        f"with t0 as (select * from {P})", ", t{this} as (select *, * from t{before})", " from t{}"
    ),
    "aliases": chain(
        "select name as a0", ", a{before} || a{before} as a{this}", f" from {P} where a{{}} = id"
    ),
    "subqueries": nested(f"select name from {P}", f"select name from {P} where name in (...)", 30),
    "brackets": f"select {nested('name', 'f(...)', 100)} as a from {P}",
    "backtracking": f"select {nested('name', 'date(array[struct(...)])', 20)} as a from {P} where (",
    "loops": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "a growing list": "{% set all = [1] %}{% for one in all %}{% do all.append(1) %}{% endfor %}",
    "doubled text": chain("{% set a = 'x' %}", "{{% set a = a ~ a %}}", "", 60),
    "a doubled block": chain(
        "{% set a = 'x' %}", "{{% set a %}}{{{{ a }}}}{{{{ a }}}}{{% endset %}}", "", 60
    ),
    "a doubled list": chain("{% set a = [1] %}", "{{% set a = a + a %}}", "", 60),
    "a doubled unknown": chain("{% set a = target.name %}", "{{% set a = a[a] %}}", "", 60),
    "repeats": "{{ 'x' * 10 ** 12 }}",
    "powers": "{{ 9 ** (9 ** 99) }}",
    "products": "{{ modules.itertools.product(range(99), repeat=9) | list }}",
    "recursion": "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
    "questions": "{% for a in range(99999) %}{% if env_var(a) %}{% endif %}{% endfor %}",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_what_would_take_too_long_cannot_be_traced(name):
    found = trace(ModelTracer("duckdb", {}, "shop", {}), "duckdb", ENDLESS[name])
    assert re.search("too long|too deeply|over [\\d,]+ |not understood|several columns", found.failure)

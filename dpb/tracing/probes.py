"""What a model's trace depends on, found by tracing it again with one thing left open."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from dpb.runtime.shapes.assumed import OF_ENVIRONMENT, Leeway
from dpb.tracing.combining import shuffled
from dpb.tracing.job import AnyValue, Job, Trace
from dpb.tracing.job_runner import JobRunner
from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.table_columns import Certainty, gaps, named

# What a var prints as, to stand for each value of a kind.
ANY_TEXT = UNKNOWN
OUT_OF_QUOTES = f"' || {UNKNOWN} || '"
ANY_LITERAL = f"/* {UNKNOWN} */ 0 "  # the spaces keep it from passing for part of a name
VAR_CALL = re.compile(r"""\bvar\(\s*["'](\w+)["']""")
ENV_CALL = re.compile(r"""\benv_var\(\s*["'](\w+)["']""")
PRINTED = re.compile(r"\{\{.*?\}\}", re.DOTALL)
JINJA_OR_COMMENT = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|(?<!\S)--[^\n]*", re.DOTALL)
BEFORE_A_NAME = re.compile(r"""(?i)(?:[\w."`]|\b(?:from|join|into|update|table|schema|to)\s+)\Z""")


class VarUse(NamedTuple):
    leeway: Leeway
    is_list: bool = False
    default: bool | None = None  # of a flag


def env_leeway(name: str, code: str) -> Leeway:
    """In code that cannot be traced. There is no traced value to fall back on, so a name must pass."""
    for printed in PRINTED.finditer(code):
        if name in ENV_CALL.findall(printed[0]) and not printed[0].lstrip("{- ").startswith("config"):
            before = JINJA_OR_COMMENT.sub("", code[: printed.start()])
            is_name = BEFORE_A_NAME.search(before[-20:]) or re.match(r"""[\w."`]""", code[printed.end() :])
            if not is_name and not before.count("'") % 2:
                return "literal"
    return "text"


def destinations(trace: Trace) -> set[tuple[str, str, str, Certainty]]:
    """Each column, with each watched column that reaches it."""
    flows = [*named(trace.relation), *(("", gap.rest) for gap in gaps(trace.relation))]
    return {(name, origin.table, origin.column, origin.certainty) for name, flow in flows for origin in flow}


class Probes:
    def __init__(self, runner: JobRunner, job: Job) -> None:
        self.runner = runner
        self.job = job
        self.trace = runner.run(job)
        self.destinations = destinations(self.trace)
        self.vars_read = dict(self.trace.variables)

    def is_as_traced(self, job: Job) -> bool:
        """Whether PII goes nowhere new."""
        trace = self.runner.run(job)
        if trace.obstacle or not destinations(trace) <= self.destinations:
            return False
        self.vars_read = {**trace.variables, **self.vars_read}  # another branch may read more
        return True

    def relies_on_order_of(self, parent_number: int) -> bool:
        parents = list(self.job.parents)
        parent = parents[parent_number]
        parents[parent_number] = replace(parent, relation=shuffled(parent.relation))
        return not self.is_as_traced(replace(self.job, parents=tuple(parents)))

    def var_uses(self, macro_code: Iterable[str]) -> dict[str, VarUse]:
        """For each var that the model reads, the other values that leave its PII where it is."""
        if self.trace.obstacle:  # someone reviewed it, with some number or date in mind
            return self.reviewed_uses([self.job.node.raw_code or "", *macro_code])

        uses: dict[str, VarUse] = {}
        opened: dict[str, object] = {}  # they stay open, since two vars may move PII only together
        while names := sorted(self.vars_read.keys() - uses.keys()):
            name = names[0]
            uses[name], value = self.widest_use(name, opened)
            if value:
                opened[name] = value
        return uses

    def reviewed_uses(self, texts: list[str]) -> dict[str, VarUse]:
        code = "\n".join(texts)
        of_environment = (OF_ENVIRONMENT + name for name in ENV_CALL.findall(code))
        uses = dict.fromkeys(
            sorted({*VAR_CALL.findall(code), *of_environment, *self.vars_read}), VarUse("literal")
        )
        for name in uses:
            is_bare = any(env_leeway(name.removeprefix(OF_ENVIRONMENT), text) == "literal" for text in texts)
            if name.startswith(OF_ENVIRONMENT) and not is_bare:
                as_literal = replace(self.job, variables={**self.job.variables, name: AnyValue(ANY_LITERAL)})
                if self.runner.run(as_literal).obstacle:  # otherwise it stands where a column could
                    uses[name] = VarUse("text")
        return uses

    def widest_use(self, name: str, opened: Mapping[str, object]) -> tuple[VarUse, object]:
        """With the value that stands for all that it allows."""
        traced = self.job.variables.get(name, self.vars_read[name])

        def allows(value: object) -> bool:
            return self.is_as_traced(
                replace(self.job, variables={**self.job.variables, **opened, name: value})
            )

        if isinstance(traced, bool) and len(self.vars_read) == 1:  # tracing has tried it both ways
            return flag_use(name, traced, self.job), None
        for is_list in (False, True) if isinstance(traced, list) else (False,):
            if allows(text := any_value(ANY_TEXT, is_list)):
                is_out_of_quotes = allows(any_value(OUT_OF_QUOTES, is_list))
                return VarUse("expression" if is_out_of_quotes else "text", is_list), text
            if allows(literal := any_value(ANY_LITERAL, is_list)):
                return VarUse("literal", is_list), literal
        return (flag_use(name, traced, self.job) if isinstance(traced, bool) else VarUse("none")), None


def any_value(text: str, is_list: bool) -> Any:
    return [AnyValue(text), AnyValue(text)] if is_list else AnyValue(text)


def flag_use(name: str, traced: bool, job: Job) -> VarUse:
    return VarUse("flag", default=None if name in job.variables else traced)

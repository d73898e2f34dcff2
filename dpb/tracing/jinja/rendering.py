"""From a model's Jinja to each SQL that it may become."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from jinja2 import TemplateSyntaxError

from dpb.dbt.manifest import Macro
from dpb.tracing.jinja.dbt_context import DbtContext, Impossible
from dpb.tracing.jinja.macros import Macros
from dpb.tracing.jinja.sandbox import Sandbox, within_bounds
from dpb.tracing.jinja.symbolic_values import Choices
from dpb.tracing.job import Job
from dpb.tracing.table_columns import Untraceable

EXPRESSION = re.compile(r"\{#(?!-).*?(?<!-)#\}|(\{\{(?!-).*?(?<!-)\}\})", re.DOTALL)
PLAIN_CALL = re.compile(r"""\{\{\s*(ref|source)\(\s*["'](\w+)["']\s*(?:,\s*["'](\w+)["']\s*)?\)\s*\}\}""")
CONFIG_CALL = re.compile(r"\{\{\s*config\((?:(?!\{\{|\}\}).)*\)\s*\}\}", re.DOTALL)


class Rendering(NamedTuple):
    sql: str
    is_flipped: bool  # whether it takes a var that is not as it is set


class Renderer:
    def __init__(
        self, macros: Mapping[str, Macro], root: str, search_orders: Mapping[str, Sequence[str]], quotes: str
    ) -> None:
        self.quotes = quotes
        self.sandbox = Sandbox()
        self.macros = Macros(macros, root, search_orders, self.sandbox, self.quote)
        self.vars_read: dict[str, bool | None] = {}
        self.template = lru_cache(2000)(self.sandbox.template)

    def quote(self, name: object) -> str:
        start = self.quotes[0]
        end = self.quotes[1]
        return start + str(name).replace(end, end * 2) + end

    def renderings(self, job: Job, text: str) -> list[Rendering]:
        choices = Choices()
        found: dict[str, bool] = {}
        refusals = []
        self.context = DbtContext(job, self.macros, self.quote, self.render, choices, self.vars_read)
        self.sandbox.lookup = self.context.lookup
        self.sandbox.refill()
        self.sandbox.choices = choices
        for _ in choices.renderings():
            try:
                sql = within_bounds(self.render(text))
                found[sql] = choices.is_flipped and found.get(sql, True)
            except Impossible as refusal:
                refusals.append(str(refusal))
            except Untraceable:
                raise
            except Exception as error:  # a template can raise anything
                reason = f"its Jinja cannot be rendered here: {type(error).__name__}: {str(error)[:80]}"
                if not choices.is_flipped:
                    raise Untraceable(reason) from None
        if all(found.values()):
            raise Untraceable(refusals[0])
        return [Rendering(sql, is_flipped) for sql, is_flipped in found.items()]

    def render(self, text: str) -> str:
        """Compiling is the slow part, so a template with no statements is rendered a `{{ }}` at a time."""
        pieces = EXPRESSION.split(text)
        if "{%" not in text and not any("{{" in plain or "{#" in plain for plain in pieces[::2]):
            try:
                pieces[1::2] = [self.expression(piece) if piece else "" for piece in pieces[1::2]]
                return "".join(pieces)
            except TemplateSyntaxError:  # a `}}` within an expression
                pass
        return self.template(text).render()

    def expression(self, text: str) -> str:
        if call := PLAIN_CALL.fullmatch(text):
            return str(self.context.lookup(call[1])(*filter(None, call.groups()[1:])))
        return "" if CONFIG_CALL.fullmatch(text) else self.template(text).render()

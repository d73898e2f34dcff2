"""A Jinja like dbt's that can reach nothing, and whose names are looked up as they are needed."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import product
from types import BuiltinMethodType
from typing import Any

from jinja2 import Template, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from dpb.tracing.budget import Budget
from dpb.tracing.jinja.dbt_objects import Namespace
from dpb.tracing.jinja.symbolic_values import Choices, Unknown, derived, is_internal
from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.table_columns import Untraceable

MAX_STEPS = 1_000_000  # calls, turns of loops, and ITEMS_A_STEP items or characters of what they make
ITEMS_A_STEP = 50
CALL_STEPS = 5
MAX_DEPTH = 100  # of macros that call macros
MAX_TEXT = 2_000_000
MAX_BITS = 10_000
TOO_LONG = "its Jinja takes too long"

# What an unknown still prints as after these filters; None leaves that as it was.
PRINTED: dict[str, str | None] = {"int": "0", "float": "0", "as_number": "0", "round": "0", "length": "0"}
PRINTED |= dict.fromkeys(("lower", "upper", "trim", "string", "as_text", "default"))


class LateContext(Context):
    def resolve_or_missing(self, key: str) -> Any:
        assert isinstance(self.environment, Sandbox)
        found = super().resolve_or_missing(key)
        return self.environment.lookup(key) if found is missing else found


class Sandbox(SandboxedEnvironment):
    context_class = LateContext
    intercepted_binops = frozenset(["+", "*", "**"])

    def __init__(self) -> None:
        super().__init__(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], optimized=False)
        self.lookup: Callable[[str], Any] = lambda name: missing
        self.depth = 0
        self.refill()
        self.choices = Choices()
        del self.filters["random"], self.globals["lipsum"]
        self.filters |= dict.fromkeys(("as_text", "as_bool", "as_native", "as_number"), lambda value: value)
        self.filters["tojson"] = json.dumps
        for name, function in self.filters.items():
            spared = sparing_unknowns(function, f" | {name}", PRINTED.get(name, UNKNOWN))
            self.filters[name] = self.charging(spared)
        for name, function in self.tests.items():
            if name not in ("defined", "undefined"):
                self.tests[name] = sparing_unknowns(function, f" is {name}", UNKNOWN)
        self.filters["dpb_compared"] = self.compared
        self.filters["dpb_counted"] = self.counted
        self.filters["dpb_charged"] = self.charged

    def refill(self) -> None:
        self.budget = Budget(MAX_STEPS, TOO_LONG)

    def template(self, text: str) -> Template:
        tree = self.parse(text)
        for comparison in list(tree.find_all(nodes.Compare)):
            sides: list[nodes.Compare | nodes.Operand] = [comparison, *comparison.ops]
            for side in sides:
                if not isinstance(side.expr, nodes.Const):
                    what = nodes.Const(repr(side.expr))
                    side.expr = nodes.Filter(side.expr, "dpb_compared", [what], [], None, None, lineno=1)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = filtered(loop.iter, "dpb_counted")
        for chain in list(tree.find_all(nodes.Concat)):
            chain.nodes = [filtered(part, "dpb_charged") for part in chain.nodes]
        for output in [
            found for block in tree.find_all(nodes.AssignBlock) for found in block.find_all(nodes.Output)
        ]:
            output.nodes = [filtered(part, "dpb_charged") for part in output.nodes]
        return self.from_string(tree)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """A package's macro may start with `_`, as `dbt_utils._is_ephemeral` does."""
        is_macro = isinstance(obj, Namespace) and not is_internal(attr) and attr not in vars(obj)
        return is_macro or super().is_safe_attribute(obj, attr, value)

    def counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.budget.spend()
            yield item

    def charged(self, value: Any) -> Any:
        """Pays for a value by its size, so that none can double for long."""
        if isinstance(value, str | list | tuple | dict | range):
            self.budget.spend(len(within_bounds(value)) // ITEMS_A_STEP)
        return value

    def charging(self, function: Any) -> Callable[..., Any]:
        @wraps(function)
        def charged(*arguments: Any, **named: Any) -> Any:
            return self.charged(function(*map(self.charged, arguments), **named))

        return charged

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*" and isinstance(left, int) and isinstance(right, str | list | tuple):
            left, right = right, left
        if isinstance(right, int) and operator != "+":
            if isinstance(left, str | list | tuple):
                self.budget.spend(max(0, len(left) * right // ITEMS_A_STEP))
            elif isinstance(left, int) and left.bit_length() * (right if operator == "**" else 1) > MAX_BITS:
                raise Untraceable(TOO_LONG)
        return self.charged(super().call_binop(context, operator, left, right))

    def compared(self, value: object, what: str) -> object:
        """An unknown that was printed, as by a macro or `~`, has become text, and is no better known."""
        is_printed = isinstance(value, str) and UNKNOWN in value.lower()
        return Unknown(self.choices, f"{value} from {what}") if is_printed else value

    def call(self, context: Context, callee: Any, /, *arguments: Any, **named: Any) -> Any:
        self.budget.spend(CALL_STEPS)
        if self.depth == MAX_DEPTH:
            raise Untraceable("its macros call each other too deeply")
        if isinstance(callee, BuiltinMethodType) and callee.__name__ in ("startswith", "endswith"):
            callee = getattr(self.compared(callee.__self__, "a call"), callee.__name__)
        self.depth += 1
        try:
            result = super().call(context, callee, *map(self.charged, arguments), **named)
        finally:
            self.depth -= 1
        return self.counted(result) if isinstance(result, product) else self.charged(result)


def filtered(value: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=1)


def within_bounds(value: Any) -> Any:
    if isinstance(value, str) and len(value) > MAX_TEXT:
        raise Untraceable(f"its Jinja makes over {MAX_TEXT:,} characters")
    return value


def sparing_unknowns(function: Any, how: str, text: str | None) -> Callable[..., Any]:
    place = int(hasattr(function, "jinja_pass_arg"))  # some are first given a context

    @wraps(function)
    def spared(*arguments: Any, **named: Any) -> Any:
        value = arguments[place]
        if isinstance(value, Unknown):
            return derived(value, f"{how}{arguments[place + 1 :] or ''}", text or str(value))
        return function(*arguments, **named)

    return spared

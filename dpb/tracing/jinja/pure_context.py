"""Rendering a template every way, to see all that it may print, and what it takes from the run."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from jinja2.runtime import Context
from jinja2.utils import missing

from dpb.dbt.manifest import Macro
from dpb.tracing.jinja.dbt_context import Config, DbtContext, Impossible, Undeclared, Var
from dpb.tracing.jinja.dbt_objects import Namespace, Table
from dpb.tracing.jinja.macro_stubs import text_of
from dpb.tracing.jinja.port_refs import WatchingSandbox
from dpb.tracing.jinja.rendering import PLAIN_CALL, Renderer
from dpb.tracing.jinja.symbolic_values import Choices, Unknown
from dpb.tracing.job import Job
from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.table_columns import Untraceable

# What only a run knows, but that follows from the project's files, the profile, vars and the environment.
SAME_IN_EVERY_RUN = re.compile(
    r"""(env_)?var\(.* | (target|config|modules\.re|modules\.itertools)\..*
    | database | schema | schemas | database_schemas | dbt_version | local_md5 | api\.Column
    | flags\.(WHICH|STORE_FAILURES|EMPTY) | model\.(alias|schema|database|fqn|meta)""",
    re.VERBOSE,
)
# Keys of a config, or of a YAML entry, whose values are not put into a query.
NO_SQL = {"name", "description", "docs", "meta", "tags", "grants", "schema", "alias", "database", "group"}
NO_SQL |= {"materialized", "store_failures_as", "data_type", "column_types", "access"}
CHANGING_METHODS = ("drop_relation", "truncate_relation", "rename_relation", "drop_schema", "add_query")
HOOK_KEYS = {"pre-hook", "post-hook", "pre_hook", "post_hook", "sql_header"}


@dataclass
class Printed:
    texts: list[str] = field(default_factory=list)  # one for each way through the template
    queries: list[str] = field(default_factory=list)  # what it sends to the warehouse by itself
    pieces: list[str] = field(default_factory=list)  # of SQL, which dbt may put into a statement
    impurities: list[str] = field(default_factory=list)
    is_whole: bool = True  # whether the sandbox could follow each way to its end


def pieces_in(value: object, skipped: set[str] = NO_SQL | HOOK_KEYS) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from pieces_in(item, skipped)
    elif isinstance(value, dict):
        yield from pieces_in(
            [item for key, item in value.items() if str(key).lstrip("+") not in skipped], skipped
        )


class AsSet(Choices):
    def flag(self, name: str, value: bool) -> bool:
        return value


class PureContext(DbtContext):
    def watch(self, printed: Printed) -> None:
        self.printed = printed
        self.queries = printed.queries
        self.makers |= {
            "config": lambda: NotingConfig(self),
            "var": lambda: NotingVar(self),
            "env_var": lambda: self.env_var,
            "builtins": lambda: self.partly_known(
                "builtins", ref=self.ref, source=self.source, config=NotingConfig(self)
            ),
            "api": lambda: self.partly_known("api"),
            "flags": lambda: self.partly_known("flags"),
            "apply_grants": lambda: lambda relation, *options, **named: self.change(relation),
            "doc": lambda: text_of(""),
            "get_where_subquery": lambda: lambda relation: relation,
            "should_store_failures": lambda: lambda: self.unknown("flags.STORE_FAILURES"),
        }

    def lookup(self, name: str) -> Any:
        """As in dbt, a macro of the project's takes the place of `ref`, and of any other name."""
        macros = self.macros
        own = macros.written(self.job.node.package_name, name) or macros.written(macros.root, name)
        found = own or super().lookup(name)
        return NotingUndeclared(name, self) if isinstance(found, Undeclared) else found

    def unknown(self, what: str) -> Unknown:
        if not SAME_IN_EVERY_RUN.fullmatch(what):
            is_answer = what.startswith(("the ", "load_result"))
            self.printed.impurities.append("asks the warehouse" if is_answer else f"uses {what}")
        return super().unknown(what)

    def unknown_macro(self, name: str) -> Callable[..., Unknown]:
        def call(*arguments: object, **named: object) -> Unknown:
            self.printed.is_whole = False  # it may run any statement
            return self.unknown(name)

        return call

    def adapter(self) -> Namespace:
        """Its other methods only look, or make text."""
        changing = dict.fromkeys(CHANGING_METHODS, self.change) | {"execute": self.execute}
        return Namespace(
            lambda name: self.unknown(f"adapter.{name}"), {**super().adapter()._known, **changing}
        )

    def execute(self, sql: object, *options: object, **named: object) -> tuple[Unknown, Unknown]:
        return (self.run_query(sql),) * 2

    def change(self, *relations: object, **named: object) -> str:
        self.run_query(f"change {' and '.join(map(str, [*relations, *named.values()]))}")
        return ""

    def columns(self, relation: Any) -> Any:
        return super().columns(relation) if isinstance(relation, Table) else self.unknown("the columns")

    def if_it_exists(self, relation: object) -> object:
        self.printed.impurities.append("asks the warehouse")
        return super().if_it_exists(relation)

    def env_var(self, name: str, default: object = None) -> Unknown:
        self.printed.pieces += pieces_in(default)
        return self.unknown(f"env_var({name!r})")


class NotingUndeclared(Undeclared):
    """It may be a name that a later dbt knows."""

    def __init__(self, name: str, context: PureContext) -> None:
        super().__init__(name, context.unknown_macro)
        self._value = partial(context.unknown, name)

    def __str__(self) -> str:
        return str(self._value())

    def __bool__(self) -> bool:
        return bool(self._value())


class NotingConfig(Config):
    _context: PureContext

    def __call__(self, *arguments: object, **named: object) -> str:
        self._context.printed.pieces += pieces_in([arguments, named])
        return ""

    def get(self, name: str, default: object = None, **named: object) -> object:
        self._context.printed.pieces += pieces_in(default)
        return self[name]


class NotingVar(Var):
    _context: PureContext

    def __call__(self, name: str, default: object = missing) -> object:
        value = super().__call__(name, default)
        if isinstance(value, Unknown):
            self._context.printed.pieces += pieces_in(default)
        return value


class PureSandbox(WatchingSandbox):
    stubs: list[Callable[..., Any]]
    printed: Printed

    def compared(self, value: object, what: str) -> object:
        """What stands for a table's other columns may be any name."""
        is_any_column = isinstance(value, str) and "dpb__others_" in value.lower()
        return super().compared(f"{UNKNOWN} {value}" if is_any_column else value, what)

    def call(self, context: Context, callee: Any, /, *arguments: Any, **named: Any) -> Any:
        """A stub calls a made-up function, and leaves out the arguments that move no value."""
        result = super().call(context, callee, *arguments, **named)
        if not isinstance(result, str) or not any(callee is stub for stub in self.stubs):
            return result
        given = [*arguments, *(value for key, value in named.items() if not key.startswith("_"))]
        self.printed.pieces += (piece for piece in pieces_in(given) if piece not in result)
        return re.sub(r"^\w+\(", "dpb_value(", result)


class PureRenderer(Renderer):
    def __init__(
        self, macros: Mapping[str, Macro], root: str, search_orders: Mapping[str, Sequence[str]], quotes: str
    ) -> None:
        super().__init__(macros, root, search_orders, quotes)
        self.sandbox = self.macros.sandbox = self.pure = PureSandbox()
        self.template = lru_cache(2000)(self.sandbox.template)
        self.macros.stubs["dbt_utils"]["_is_relation"] = text_of("")
        self.macros.stubs["dpb"] = {}  # its masks follow the marks of the whole project
        self.pure.stubs = [stub for stubs in self.macros.stubs.values() for stub in stubs.values()]
        self.pure.notice = lambda value, what: None

    def printed(self, job: Job, template: str) -> Printed:
        printed = self.pure.printed = Printed()
        choices = self.sandbox.choices = AsSet()
        self.context = context = PureContext(job, self.macros, self.quote, self.render, choices, {})
        context.watch(printed)
        self.sandbox.lookup = context.lookup
        self.sandbox.refill()
        for _ in choices.renderings():
            try:
                printed.texts.append(self.render(template))
            except Impossible:
                continue  # a build that passed did not go this way
            except Exception as error:  # a template can raise anything
                reason = error if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
                printed.impurities.append(f"has Jinja that dpb cannot follow ({str(reason)[:80]})")
                printed.is_whole = False
        if not printed.texts:
            printed.impurities.append("has Jinja that dpb cannot follow")
            printed.is_whole = False
        return printed

    def expression(self, text: str) -> str:
        return super().expression(text) if PLAIN_CALL.fullmatch(text) else self.template(text).render()

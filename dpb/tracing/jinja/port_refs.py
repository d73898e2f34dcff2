"""Rendering a template in which some refs lead to views of ports, to see whether its Jinja can tell.

Such a view has its table's alias, database and columns. It has another schema, and it is always a view.
So the schema is rendered as a placeholder, and all that is not known to be harmless is noted.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, wraps
from types import BuiltinMethodType
from typing import Any, NamedTuple

from jinja2 import nodes
from jinja2.runtime import Context

from dpb.dbt.manifest import Macro
from dpb.tracing.jinja.dbt_context import DbtContext, Undeclared
from dpb.tracing.jinja.dbt_objects import Namespace, Table
from dpb.tracing.jinja.macro_stubs import text_of
from dpb.tracing.jinja.rendering import Renderer
from dpb.tracing.jinja.sandbox import Sandbox
from dpb.tracing.jinja.symbolic_values import Choices, Unknown, derived, is_internal
from dpb.tracing.job import Job
from dpb.tracing.placeholders import parent_name
from dpb.tracing.table_columns import Untraceable

DATABASE = "dpb__database"
# Not where it is part of a placeholder for the table's other columns.
SCHEMA = re.compile(rf"(?<!others_{DATABASE}\.)dpb__schema_(\d+)", re.IGNORECASE)
READ = re.compile(rf"\b(from|join)\s+{DATABASE}\.dpb__schema_\d+", re.IGNORECASE)

# Given a relation, these of dbt's functions only read its rows or columns.
ONLY_READS = re.compile(r"get_columns_in_\w+|get_missing_columns|get_where_subquery|(\w+__)?test_\w+")
# These methods of texts, lists and dicts only pass their arguments on.
PASSING_ON = {"append", "extend", "insert", "update", "join", "format"}
TESTS_OF_KIND = {"defined", "undefined", "none", "string", "mapping", "iterable", "sequence", "number"}
TEST_TAG = re.compile(r"(\{%[-+]?\s*)(?:test\s+\w+|(end)test\b)")

Notice = Callable[[object, str], None]


class PortJob(Job, frozen=True):
    ports: tuple[int, ...] = ()  # the numbers of the parents that are read through a port
    renamed: tuple[int, ...] = ()  # those of them whose view cannot bear their alias


class Rendered(NamedTuple):
    texts: list[str]
    queries: list[str]  # what the template sends to the warehouse
    notices: set[tuple[int, str]]  # a parent, and what the Jinja does with it
    is_whole: bool  # whether the sandbox could follow the template to its end


def ports_named_in(value: object) -> Iterator[int]:
    """Those whose schema is in the value, unless as part of a query."""
    if isinstance(value, str | Table):
        yield from map(int, SCHEMA.findall(READ.sub("", str(value))))
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from ports_named_in(item)


def alias_of(job: PortJob, number: int) -> str:
    """A name that is not dbt's is watched as the schema is."""
    return f"dpb__schema_{number}_view" if number in job.renamed else job.parents[number].identifiers[0]


class PortTable(Table):
    def __init__(self, job: PortJob, number: int, choices: Choices, notice: Notice) -> None:
        self.database = Unknown(choices, "the database", DATABASE)
        self.schema = f"dpb__schema_{number}"
        text = f"{DATABASE}.{self.schema}.{parent_name(number)}"
        super().__init__(text, alias_of(job, number), job.parents[number].relation, choices)
        self._notice = notice

    def __getattr__(self, name: str) -> Any:
        if not is_internal(name):
            self._notice(self, f"asks for the .{name} of")
        return super().__getattr__(name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Unknown | str):
            self._notice(self, "compares the name of")
        return self is other

    __hash__ = Table.__hash__

    def include(self, **parts: bool) -> Any:
        if not parts.get("identifier", True):
            return f"{DATABASE}.{self.schema}"
        return self if parts.get("schema", True) else self.identifier


class WatchingSandbox(Sandbox):
    """It goes on where tracing gives up, since it only looks for what is done with a relation."""

    notice: Notice

    def __init__(self) -> None:
        super().__init__()
        for name, function in self.filters.items():
            if name != "dpb_compared":
                self.filters[name] = self.watched(name, function)
        for name in self.tests.keys() - TESTS_OF_KIND:
            self.tests[name] = self.watched(name, self.tests[name])
        self.filters["dpb_items"] = self.items_of

    def watched(self, name: str, function: Any) -> Any:
        place = int(hasattr(function, "jinja_pass_arg"))  # some are first given a context

        @wraps(function)
        def watching(*arguments: Any, **named: Any) -> Any:
            return self.made_from(arguments[place], name, function(*arguments, **named))

        return watching

    def made_from(self, subject: object, how: str, result: object) -> object:
        """What is made from a name can be followed only as long as the placeholder stays whole."""
        if isinstance(subject, str | Table) and not list(ports_named_in(result)):
            self.notice(subject, f"calls {how} on the name of")
        return result

    def parse(self, source: str, name: str | None = None, filename: str | None = None) -> nodes.Template:
        as_macro = TEST_TAG.sub(lambda tag: tag[1] + ("endmacro" if tag[2] else "macro dpb_body"), source)
        tree = super().parse(as_macro, name, filename)
        for loop in list(tree.find_all(nodes.For)):
            width = nodes.Const(len(loop.target.items) if isinstance(loop.target, nodes.Tuple) else 0)
            loop.iter = nodes.Filter(loop.iter, "dpb_items", [width], [], None, None, lineno=1)
        for item in list(tree.find_all(nodes.Getitem)):
            if isinstance(item.arg, nodes.Slice):
                item.node = nodes.Filter(
                    item.node, "dpb_compared", [nodes.Const("")], [], None, None, lineno=1
                )
        return tree

    def items_of(self, value: object, width: int) -> object:
        """A loop over what only the warehouse knows is taken once."""
        if not isinstance(value, Unknown):
            return value
        item = derived(value, "[]")
        return [(item,) * width if width else item]

    def compared(self, value: object, what: str) -> object:
        if isinstance(value, str):
            self.notice(value, "looks at the schema of")
        return super().compared(value, what)

    def getattr(self, obj: Any, attribute: str) -> Any:
        is_private_macro = isinstance(obj, Namespace) and attribute.startswith("_")
        return obj[attribute] if is_private_macro else super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str):
            self.notice(argument, "looks something up by the schema of")
        return super().getitem(obj, argument)

    def call(self, context: Context, callee: Any, /, *arguments: Any, **named: Any) -> Any:
        if isinstance(callee, Unknown | Undeclared):
            name = repr(callee) if isinstance(callee, Unknown) else str(callee._undefined_name)
            if not ONLY_READS.fullmatch(name.rpartition(".")[2]):
                # Jinja passes its own variables under names that start with `_`.
                given = [*arguments, *(value for key, value in named.items() if not key.startswith("_"))]
                self.notice(given, f"calls {name} on")
        elif isinstance(callee, BuiltinMethodType) and callee.__name__ not in PASSING_ON:
            self.notice(arguments[:1], f"calls {callee.__name__} on the name of")
            result = super().call(context, callee, *arguments, **named)
            return self.made_from(callee.__self__, callee.__name__, result)
        return super().call(context, callee, *arguments, **named)


class PortContext(DbtContext):
    def watch(self, job: PortJob) -> None:
        self.notices: set[tuple[int, str]] = set()
        for number in job.ports:
            self.tables[number] = PortTable(job, number, self.choices, self.notice)
        self.makers["builtins"] = lambda: self.partly_known("builtins", ref=self.ref, source=self.source)
        self.makers["api"] = lambda: self.partly_known(
            "api", Relation=self.partly_known("api.Relation", create=self.created)
        )

    def notice(self, value: object, what: str) -> None:
        self.notices.update((number, what) for number in ports_named_in(value))

    def adapter(self) -> Namespace:
        return Namespace(lambda name: self.unknown(f"adapter.{name}"), super().adapter()._known)

    def columns(self, relation: Any) -> Any:
        if not isinstance(relation, Table):
            return self.unknown(f"the columns of {relation!r}")
        return super().columns(relation)

    def unknown_macro(self, name: str) -> Callable[..., Unknown]:
        return self.unknown(name)

    def created(
        self, database: object = None, schema: object = None, identifier: object = None, **rest: object
    ) -> object:
        for number in ports_named_in(schema):
            if self.tables[number].identifier == str(identifier):
                return self.tables[number]
        self.notice(schema, "looks for another table in the schema of")
        return self.unknown(f"the table {identifier}")

    def relation_called(self, database: object, schema: object, identifier: object) -> object:
        return self.if_it_exists(self.created(database, schema, identifier))


class PortRenderer(Renderer):
    def __init__(
        self, macros: Mapping[str, Macro], root: str, search_orders: Mapping[str, Sequence[str]], quotes: str
    ) -> None:
        super().__init__(macros, root, search_orders, quotes)
        self.watching = WatchingSandbox()
        self.sandbox = self.macros.sandbox = self.watching
        self.template = lru_cache(2000)(self.sandbox.template)
        self.macros.stubs["dbt_utils"]["_is_relation"] = text_of("")

    def rendered(self, job: PortJob, template: str) -> Rendered:
        choices = Choices()
        self.context = context = PortContext(job, self.macros, self.quote, self.render, choices, {})
        context.watch(job)
        self.watching.notice = context.notice
        self.sandbox.lookup = context.lookup
        self.sandbox.refill()
        self.sandbox.choices = choices
        texts = []
        is_whole = True
        try:
            for _ in choices.renderings():
                try:
                    texts.append(self.render(template))
                except Untraceable:
                    is_whole = False
                except Exception:  # dbt would not get through this way either
                    continue
        except Untraceable:  # there are too many ways
            is_whole = False
        queries = list(dict.fromkeys(context.queries))
        return Rendered(list(dict.fromkeys(texts)), queries, context.notices, is_whole and bool(texts))

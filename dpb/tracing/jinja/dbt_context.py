"""What the names in a model's Jinja mean. None of them depends on this machine or its target."""

import itertools
import json
import re
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import yaml
from jinja2 import Undefined
from jinja2.utils import missing

from dpb.runtime.shapes.assumed import OF_ENVIRONMENT
from dpb.tracing.jinja.dbt_objects import Namespace, Table, columns_of, needs_warehouse
from dpb.tracing.jinja.macro_stubs import call_of, text_of
from dpb.tracing.jinja.macros import Macros, leave_with
from dpb.tracing.jinja.symbolic_values import Choices, Unknown, is_internal
from dpb.tracing.job import AnyValue, Job, Purpose
from dpb.tracing.placeholders import THIS, UNKNOWN, UNKNOWN_MACRO, parent_name

# The rest of what dbt gives a template.
AT_RUN_TIME = {"api", "builtins", "context", "database", "dbt_version", "flags", "graph", "invocation_id"}
AT_RUN_TIME |= {"invocation_args_dict", "run_started_at", "schema", "selected_resources", "thread_id", "sql"}
AT_RUN_TIME |= {"dbt_metadata_envs", "metric", "local_md5", "env", "compiled_code", "defer_relation"}
AT_RUN_TIME |= {"results", "schemas", "database_schemas"}
REGEX_NAMES = ("compile", "escape", "findall", "fullmatch", "match", "search", "split", "sub")
REGEX_FLAGS = ("I", "IGNORECASE")
PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")


class Impossible(Exception):
    """dbt would not build the model this way, or `build_dbt` would stop at its new parent."""


def refuse(message: object = "", *arguments: object) -> None:
    raise Impossible(f"its Jinja raises an error: {' '.join(str(message).split())[:80]}")


CONSTANTS: dict[str, Any] = {
    "execute": True,
    "return": leave_with,
    "fromjson": json.loads,
    "tojson": json.dumps,
    "fromyaml": yaml.safe_load,
    "toyaml": yaml.safe_dump,
    "zip": zip,
    "zip_strict": zip,
    "function": text_of("dpb_function"),
    "exceptions": Namespace(lambda name: refuse, {"warn": text_of("")}),
    **dict.fromkeys(("set", "set_strict"), lambda items: list(dict.fromkeys(items))),  # in a fixed order
    **dict.fromkeys(("log", "print"), text_of("")),
}


class DbtContext:
    def __init__(
        self,
        job: Job,
        macros: Macros,
        quote: Callable[[object], str],
        render: Callable[[str], str],
        choices: Choices,
        vars_read: dict[str, bool | None],
    ) -> None:
        self.job = job
        self.macros = macros
        self.quote = quote
        self.render = render
        self.choices = choices
        self.vars_read = vars_read
        self.queries: list[str] = []  # what the template has sent to the warehouse
        self.tables = [
            Table(parent_name(number), parent.identifiers[0], parent.relation, choices)
            for number, parent in enumerate(job.parents)
        ]
        self.makers: dict[str, Callable[[], Any]] = {
            "ref": lambda: self.ref,
            "source": lambda: self.source,
            "var": lambda: Var(self),
            "env_var": lambda: self.unknown_env_var,
            "is_incremental": lambda: partial(choices.ask, "is_incremental()"),
            "should_full_refresh": lambda: partial(choices.ask, "should_full_refresh()"),
            "this": lambda: Table(THIS, job.node.alias or job.node.name, job.this, choices),
            "config": lambda: Config(self),
            "target": lambda: self.partly_known("target", type=job.adapter),
            "model": self.model,
            "adapter": self.adapter,
            "modules": self.modules,
            "load_relation": lambda: self.if_it_exists,
            "load_cached_relation": lambda: self.if_it_exists,
            "get_columns_in_relation": lambda: self.columns,
            "project_name": lambda: macros.root,
            "render": lambda: render,
            "set_sql_header": lambda: self.statement,
        }
        if job.purpose == Purpose.WRITES:
            self.makers["run_query"] = lambda: self.run_query
            self.makers["statement"] = lambda: self.statement
            self.makers["load_result"] = lambda: self.unknown("load_result")

    def lookup(self, name: str) -> Any:
        if name in self.makers:
            return self.makers[name]()
        if name in CONSTANTS:
            return CONSTANTS[name]
        if macro := self.macros.bare(name, self.job.node.package_name):
            return macro
        if name in self.macros.packages:
            return Namespace(partial(self.of_package, name))
        return self.unknown(name) if name in AT_RUN_TIME else Undeclared(name, self.unknown_macro)

    def unknown_env_var(self, name: object, default: object = None) -> Unknown:
        if isinstance(name, str) and UNKNOWN not in name:
            self.vars_read[OF_ENVIRONMENT + name] = None
        probe = self.job.variables.get(f"{OF_ENVIRONMENT}{name}")
        return Unknown(
            self.choices, f"env_var({name!r})", probe.printed if isinstance(probe, AnyValue) else UNKNOWN
        )

    def run_query(self, sql: object) -> Unknown:
        self.queries.append(str(sql))
        return self.unknown(f"the result of {sql}")

    def statement(self, *arguments: object, caller: Callable[[], str], **named: object) -> str:
        self.run_query(caller())
        return ""

    def unknown(self, what: str) -> Unknown:
        return Unknown(self.choices, what)

    def partly_known(self, what: str, **known: object) -> Namespace:
        return Namespace(lambda name: self.unknown(f"{what}.{name}"), known)

    def of_package(self, package: str, name: str) -> Any:
        if package == "dbt" and name in self.makers:
            return self.makers[name]()
        return self.macros.of_package(package, name, self.job.adapter) or self.unknown_macro(name)

    def unknown_macro(self, name: str) -> Callable[..., Unknown]:
        def call(*arguments: object, **named: object) -> Unknown:
            values = [*arguments, *named.values()]
            texts = [item for value in values for item in (value if isinstance(value, list) else [value])]
            columns = [text for text in texts if isinstance(text, str) and PLAIN_NAME.fullmatch(text)]
            # Only if each argument is a plain name do they say what the macro reads.
            text = call_of(UNKNOWN_MACRO + name, "all")(columns if len(columns) == len(texts) else [])
            return Unknown(self.choices, f"the unknown macro {name}", text)

        return call

    def rendered_var(self, name: str, template: str) -> object:
        text = self.render(template)
        if UNKNOWN in text:
            return Unknown(self.choices, f"var({name!r})", text)
        return next((table for table in self.tables if str(table) == text), text)

    def ref(self, *names: str, **named: object) -> Table:
        version = named.get("version", named.get("v"))
        fits = [
            (parent.call[1] != self.job.node.package_name, number)
            for number, parent in enumerate(self.job.parents)
            if parent.call[0] == "ref"
            and parent.call[3 - len(names) : 3] == names
            and (parent.is_latest if version is None else parent.call[3] == str(version))
        ]
        if not fits:
            raise Impossible(f"it reads {names[-1]}, which the manifest does not list as its parent")
        return self.tables[min(fits)[1]]

    def source(self, source_name: str, table_name: str) -> Table:
        for parent, table in zip(self.job.parents, self.tables, strict=True):
            if parent.call == ("source", source_name, table_name):
                return table
        raise Impossible(
            f"it reads {source_name}.{table_name}, which the manifest does not list as its parent"
        )

    def model(self) -> Namespace:
        node = self.job.node
        facts = {name: getattr(node, name) for name in ("name", "unique_id", "package_name", "resource_type")}
        return self.partly_known(
            "model",
            **facts,
            columns=deepcopy(node.columns or {}),
            tags=list(node.tags or ()),
            config=Config(self),
        )

    def modules(self) -> Namespace:
        of_re = {name: getattr(re, name) for name in (*REGEX_NAMES, *REGEX_FLAGS)}
        regex = self.partly_known("modules.re", **of_re)
        tools = self.partly_known("modules.itertools", product=itertools.product, chain=itertools.chain)
        return self.partly_known("modules", re=regex, itertools=tools)

    def adapter(self) -> Namespace:
        known = {
            "dispatch": self.dispatch,
            "quote": self.quote,
            "type": lambda: self.job.adapter,
            "get_columns_in_relation": self.columns,
            "get_relation": self.relation_called,
        }
        return Namespace(lambda name: needs_warehouse(f"adapter.{name}"), known)

    def dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Any:
        found = self.macros.dispatch(
            macro_name, macro_namespace, self.job.node.package_name, self.job.adapter
        )
        return found or self.unknown_macro(macro_name)

    def columns(self, relation: Table) -> list[Namespace]:
        return columns_of(relation, self.quote)

    def relation_called(self, database: object, schema: object, identifier: object) -> object:
        same = [table for table in (*self.tables, self.lookup("this")) if table.identifier == str(identifier)]
        return self.if_it_exists(same[0] if len(same) == 1 else self.unknown(f"the table {identifier}"))

    def if_it_exists(self, relation: object) -> object:
        return None if self.choices.ask(f"{relation!r} is missing") else relation


class Undeclared(Undefined):
    """Undefined, as in dbt, unless it is called: then it is a macro that the manifest does not have."""

    def __init__(self, name: str, macro: Callable[[str], Callable[..., Unknown]]) -> None:
        super().__init__(name=name)
        self._macro = macro

    def __call__(self, *arguments: object, **named: object) -> Unknown:  # type: ignore[override]
        return self._macro(self._undefined_name or "")(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        if is_internal(name):
            raise AttributeError(name)
        return Undeclared(name, self._macro)


class Var:
    def __init__(self, context: DbtContext) -> None:
        self._context = context

    def __call__(self, name: str, default: object = missing) -> object:
        context = self._context
        context.vars_read[name] = default if isinstance(default, bool) else None
        value = context.job.variables.get(name, default)
        if isinstance(value, AnyValue):
            return Unknown(context.choices, f"var({name!r})", value.printed)
        if isinstance(value, list) and value and isinstance(value[0], AnyValue):
            return [Unknown(context.choices, f"an item of var({name!r})", item.printed) for item in value]
        if isinstance(value, bool):
            return context.choices.flag(name, value)
        if isinstance(value, str) and name in context.job.variables and ("{{" in value or "{%" in value):
            return context.rendered_var(name, value)
        return context.unknown(f"var({name!r})") if value is missing else deepcopy(value)

    def has_var(self, name: str) -> bool:
        context = self._context
        context.vars_read.setdefault(name, None)
        if isinstance(context.job.variables.get(name), AnyValue):
            return context.choices.ask(f"has_var({name!r})")
        return name in context.job.variables


class Config:
    """A call of it prints nothing. What it holds may depend on the target, but for `meta`."""

    def __init__(self, context: DbtContext) -> None:
        self._context = context
        self.meta = deepcopy(context.job.node.all_meta)

    def __call__(self, *arguments: object, **named: object) -> str:
        return ""

    def __getitem__(self, name: str) -> object:
        return self.meta if name == "meta" else self._context.unknown(f"config.{name}")

    def get(self, name: str, default: object = None, **named: object) -> object:
        return self[name]

    require = get

    def set(self, name: str, value: object) -> str:
        if name == "sql_header":
            self._context.run_query(value)
        return ""

    def meta_get(self, name: str, default: object = None) -> object:
        return self.meta.get(name, default)

    meta_require = meta_get

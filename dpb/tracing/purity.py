"""Whether dbt would make the same of a node again, from the same code and the same parents."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from dpb.dbt.node import Node
from dpb.runtime.reuse.run_values import is_plain_value
from dpb.runtime.shapes.node_code import Purity
from dpb.runtime.warehouses.watching import Unsure
from dpb.tracing.hook_reader import HookReader, Variables
from dpb.tracing.jinja.macro_stubs import DBT
from dpb.tracing.jinja.pure_context import HOOK_KEYS, NO_SQL, Printed, pieces_in
from dpb.tracing.job import AnyValue
from dpb.tracing.macro_reach import bare_name
from dpb.tracing.made_from import BARE_CALL, Accounts, MadeFrom
from dpb.tracing.placeholders import THIS, UNKNOWN
from dpb.tracing.port_names import CALL, as_jinja
from dpb.tracing.writes import scripts_of
from dpb.tracing.written_yaml import TEST_KEYS

PURE_MATERIALIZATIONS = {None, "table", "view", "materialized_view", "ephemeral", "incremental"}
PURE_MATERIALIZATIONS |= {"seed", "snapshot", "test"}
PURE_STRATEGIES = (
    None,
    "default",
    "append",
    "merge",
    "delete+insert",
    "insert_overwrite",
    "timestamp",
    "check",
)
FOR_AN_ADAPTER = re.compile(r"([a-z]+)__\w+|materialization_\w+_([a-z]+)")
DBT_TESTS = ("not_null", "unique", "accepted_values", "relationships")
NOT_RENDERED = {"description", *HOOK_KEYS}  # a hook is rendered when it runs


class PurityReader(HookReader):
    def __init__(self, accounts: Accounts, adapter: str) -> None:
        super().__init__(accounts.manifest, adapter, accounts.files.search_orders)
        self.reach = accounts.reach

    def purity(
        self, node: Node, account: MadeFrom, written: list[Any], variables: Variables, read: Collection[str]
    ) -> Purity:
        """`read` are the vars that it may read. A run may set those whose value decides nothing."""
        try:
            self.require_dbts_own_build(node, account)
            functions = self.functions(node, written, variables)
            for key in account.naming_macros:
                self.require_pure_jinja(self.printed(node, variables, naming_call(key)), f"{bare_name(key)} ")
        except Unsure as reason:
            return Purity(impurity=str(reason))

        opened = {
            name: any_value(variables.get(name)) for name in read if is_plain_value(variables.get(name))
        }
        try:
            functions |= self.functions(node, written, {**variables, **opened}) if opened else set()
        except Unsure:
            opened = {}
        purity = Purity(functions=sorted(functions)) if functions else Purity()
        if fixed := sorted(set(read) - opened.keys()):
            purity["fixed_vars"] = fixed
        return purity

    def rule_purity(self, texts: Iterable[str], query: str | None) -> Purity:
        from dpb.tracing.sql.purity import functions_of_piece, functions_of_query

        try:
            functions = {name for text in texts for name in functions_of_piece(text, self.adapter)}
            if query:
                functions |= functions_of_query(
                    re.sub(r"\{\{\s*this\s*\}\}", THIS, query), self.adapter, [THIS]
                )
        except Unsure as reason:
            return Purity(impurity=str(reason))
        return Purity(functions=sorted(functions)) if functions else Purity()

    def require_dbts_own_build(self, node: Node, account: MadeFrom) -> None:
        config = self.manifest.details_of(node.unique_id).config
        if node.language == "python" or node.resource_type == "function":
            raise Unsure(
                "is a Python model" if node.resource_type == "model" else "is a function of your own"
            )
        if node.resource_type in ("source", "operation"):
            return
        if node.materialized not in PURE_MATERIALIZATIONS:
            raise Unsure(f"has the materialization {node.materialized}")
        for key in ("incremental_strategy", "strategy"):
            if config.get(key) not in PURE_STRATEGIES:
                raise Unsure(f"has the strategy {config[key]}")
        # The sandbox has stubs for dbt's macros, and so does not see what they dispatch to.
        dispatched = (key for key in account.macros if "__" in key and self.is_dbts_name(bare_name(key)))
        replacing = [
            *self.reach.called_by_dbt(node.package_name, config),
            *self.reach.of_packages([*dispatched], ""),
        ]
        for key in sorted(self.reach.written.keys() & replacing):
            name = key.rpartition(".")[2]
            is_for = FOR_AN_ADAPTER.fullmatch(name)
            if is_for and (is_for[1] or is_for[2]) not in ("default", self.adapter):
                continue
            if node.is_test or bare_name(key) != "get_where_subquery":
                raise Unsure(f"is built by the macro {name}, in place of dbt's own")

    @staticmethod
    def is_dbts_name(name: str) -> bool:
        return name in DBT or name.removeprefix("test_") in DBT_TESTS

    def functions(self, node: Node, written: list[Any], variables: Variables) -> set[str]:
        """Those that its SQL may call. Unsure if it is not pure whatever they are."""
        from dpb.tracing.sql.purity import functions_of_piece, functions_of_query  # and so sqlglot

        for script in scripts_of(node):
            self.require_pure_jinja(self.printed(node, variables, script), "has a hook that ")
        if not self.effects(node, variables).is_idle:
            raise Unsure("may change rows" if node.is_project_hook else "has a hook that may change rows")

        pieces = list(self.pieces_of_yaml(node, written, variables))
        functions: set[str] = set()
        if code := self.code_of(node):
            printed = self.require_pure_jinja(self.printed(node, variables, code))
            own = [THIS] if node.materialized in ("incremental", "snapshot") else []
            functions = {
                name for sql in set(printed.texts) for name in functions_of_query(sql, self.adapter, own)
            }
            pieces += printed.pieces
        return functions.union(*(functions_of_piece(piece, self.adapter) for piece in dict.fromkeys(pieces)))

    def pieces_of_yaml(self, node: Node, written: list[Any], variables: Variables) -> Iterator[str]:
        """A test is judged by itself. No query has a source's settings, or a unit test's rows."""
        others = set() if node.is_test else set(TEST_KEYS)
        is_sql = (
            set()
            if node.resource_type in ("source", "unit_test")
            else set(pieces_in(written, NO_SQL | HOOK_KEYS | others))
        )
        for template in dict.fromkeys(pieces_in(written, NOT_RENDERED | others)):
            if node.is_test and CALL.fullmatch(template):
                continue
            is_call = node.is_test and BARE_CALL.match(template)
            printed = self.printed(node, variables, f"{{{{ {template} }}}}" if is_call else template)
            self.require_pure_jinja(printed)
            if template in is_sql:
                yield from (*printed.texts, *printed.pieces)

    def code_of(self, node: Node) -> str:
        """The template of its query. dbt's own tests only put their arguments into a plain one."""
        if not (test := node.test_metadata):
            return "" if node.is_project_hook else node.raw_code or ""
        namespace = self.manifest.details_of(node.unique_id).entry["test_metadata"].get("namespace")
        packages = [namespace] if namespace else [node.package_name, self.manifest.project_name]
        if not any(f"macro.{package}.test_{test.name}" in self.reach.written for package in packages):
            if test.name in DBT_TESTS:
                return ""
            raise Unsure(f"uses test_{test.name}")
        arguments = ", ".join(f"{key}={as_jinja(value)}" for key, value in (test.kwargs or {}).items())
        return f"{{{{ {f'{namespace}.' if namespace else ''}test_{test.name}({arguments}) }}}}"

    @staticmethod
    def require_pure_jinja(printed: Printed, subject: str = "") -> Printed:
        if printed.impurities:
            raise Unsure(subject + printed.impurities[0])
        return printed


def naming_call(key: str) -> str:
    """With two arguments of which nothing is known."""
    package, _, name = key.removeprefix("macro.").rpartition(".")
    return f"{{{{ {package}.{name}(target.custom_name, target.node) }}}}"


def any_value(like: object) -> object:
    return [AnyValue(UNKNOWN), AnyValue(UNKNOWN)] if isinstance(like, list) else AnyValue(UNKNOWN)

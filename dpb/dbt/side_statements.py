"""The SQL that a node runs beside its query, in hooks and `run_query`, and the tables that it changes.

The Jinja is read, not run: every branch counts, and a ref() is followed through variables and macros.
"""

import re
from functools import cached_property

from jinja2 import Environment, TemplateSyntaxError, nodes

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node

UNKNOWN = "?"
TABLE = re.compile(r"\0([^\0]*)\0")  # a ref() in SQL, around the id of its node
RUNS_SQL = re.compile(r"run_query|statement\s*\(|adapter\.(execute|drop_|truncate_|rename_)")
STRING_OR_COMMENT = re.compile(r"('[^']*')|--[^\n]*|/\*.*?\*/", re.DOTALL)
BEFORE_A_READ = re.compile(
    r"""( (?<!\bdelete\ )\bfrom | \b(join|using|like|as\ table) | \b(from|using)\b.*[,(] | ^ | ['?] )
    (\ only)? \ ?$""",
    re.VERBOSE,
)
CHANGING_CALLS = ("drop_relation", "truncate_relation", "rename_relation", "apply_grants")
PARTS_OF_A_NAME = ("database", "schema", "identifier", "name", "table")

MAX_STEPS = 1_000_000

Variables = dict[str, str]


class TooLong(Exception):
    """Macros and variables can double a text at each step."""


class SideStatements:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.jinja = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])

    def changed_tables(self, node: Node) -> set[str]:
        """The parents that the node writes to, analyzes, indexes or grants on: all but plain reads."""
        try:
            return self.tables_in(Sketch(self, node), node)
        except (TooLong, RecursionError):
            return set(node.parents) & self.manifest.tables.keys()

    def tables_in(self, sketch: "Sketch", node: Node) -> set[str]:
        code = node.raw_code or ""
        if node.is_project_hook:
            sketch.statements.append(sketch.of_template(code, {}))
        elif node.language != "python" and self.may_run_sql(code):
            sketch.of_template(code, {})
        for hook in node.hooks:
            sketch.statements.append(sketch.of_template(hook, {}))
        return {table for sql in sketch.statements for table in tables_not_just_read(sql)}

    def may_run_sql(self, code: str) -> bool:
        called = re.findall(r"(\w+)\s*\(", code)
        return bool(RUNS_SQL.search(code)) or not self.macros_that_run_sql.isdisjoint(called)

    @cached_property
    def macros_that_run_sql(self) -> set[str]:
        macros = self.manifest.macros.items()
        names = (key.rpartition(".")[2] for key, macro in macros if RUNS_SQL.search(macro.macro_sql))
        return {name.rpartition("__")[2] for name in names}

    def parse(self, text: str) -> nodes.Template:
        try:
            return self.jinja.parse(text)
        except (TemplateSyntaxError, RecursionError):  # dbt will say so when it runs it
            return nodes.Template([])


class Sketch:
    """One node's Jinja as rough SQL, in which each ref() stands where it would be printed."""

    def __init__(self, reader: SideStatements, node: Node) -> None:
        self.reader = reader
        self.manifest = reader.manifest
        self.node = node
        self.statements: list[str] = []
        self.open_macros: list[str] = []
        self.steps = 0

    def of_template(self, text: str, variables: Variables) -> str:
        return self.of(self.reader.parse(text), variables)

    def of(self, tree: nodes.Node, variables: Variables) -> str:
        text = self.text_of(tree, variables)
        self.steps += 1 + len(text) // 100
        if self.steps > MAX_STEPS:
            raise TooLong
        return text

    def text_of(self, tree: nodes.Node, variables: Variables) -> str:
        match tree:
            case nodes.TemplateData():
                return tree.data
            case nodes.Const():
                return str(tree.value)
            case nodes.Name():
                return variables.get(tree.name, UNKNOWN)
            case nodes.Call():
                return self.of_call(tree, variables)
            case nodes.Getattr() if tree.attr in PARTS_OF_A_NAME:
                return UNKNOWN
            case nodes.Mod():
                return self.of(tree.left, variables).replace("%s", self.of(tree.right, variables))
            case nodes.List() | nodes.Tuple():
                return ", ".join(self.of(item, variables) for item in tree.items)
            case nodes.Assign(target=nodes.Name(name=name)):
                variables[name] = self.of(tree.node, variables)
                return ""
            case nodes.AssignBlock(target=nodes.Name(name=name)):
                variables[name] = self.of_all(tree.body, variables)
                return ""
            case nodes.For(target=nodes.Name(name=name)):
                variables[name] = self.of(tree.iter, variables)
                return self.of_all(tree.body, variables)
            case nodes.If():
                return self.of_all([*tree.body, *tree.elif_, *tree.else_], variables)
            case nodes.CallBlock():  # `{% call statement() %}`
                self.statements.append(self.of_all(tree.body, variables))
                return ""
        return self.of_all(list(tree.iter_child_nodes()), variables)

    def of_all(self, trees: list[nodes.Node], variables: Variables) -> str:
        return "".join(self.of(tree, variables) for tree in trees)

    def of_call(self, call: nodes.Call, variables: Variables) -> str:
        name = called_name(call.node)
        arguments = [self.of(argument, variables) for argument in call.args]
        named = {keyword.key: self.of(keyword.value, variables) for keyword in call.kwargs}
        given = " ".join([*arguments, *named.values()])
        if name == "ref":
            return self.of_ref(arguments)
        if name == "return":
            return given
        if name in ("run_query", "execute"):
            self.statements.append(given)
        elif name in CHANGING_CALLS:
            self.statements.append(f"alter {given}")
        elif macro := self.find_macro(name):
            return self.of_macro(macro, arguments, named)
        elif name == "format":
            return self.of(call.node, variables).replace("{}", given)
        elif name in ("render", "include", "quote"):
            return self.of(call.node, variables)
        return UNKNOWN

    def of_ref(self, arguments: list[str]) -> str:
        """A name that is only known at run time may be that of any parent, so it stands for none."""
        names = arguments[-1].split(", ") if arguments else []  # several, in a loop over a list
        parents = (self.manifest.nodes.get(key) for key in self.node.parents)
        tables = [f"\0{parent.unique_id}\0" for parent in parents if parent and parent.name in names]
        return ", ".join(tables) or UNKNOWN

    def find_macro(self, name: str) -> str | None:
        for prefix in (f"{self.manifest.adapter}__", "default__", ""):
            if key := self.manifest.macro_ids.get(prefix + name):
                return key
        return None

    def of_macro(self, key: str, arguments: list[str], named: Variables) -> str:
        code = self.manifest.macros[key].macro_sql
        has_table = "ref(" in code or any(map(TABLE.search, [*arguments, *named.values()]))
        if key in self.open_macros or not has_table:
            return UNKNOWN
        macro = self.reader.parse(code).find(nodes.Macro)
        if not macro:
            return UNKNOWN
        self.steps += len(code)  # for parsing it
        parameters = [parameter.name for parameter in macro.args]
        self.open_macros.append(key)
        text = self.of_all(macro.body, dict(zip(parameters, arguments, strict=False)) | named)
        self.open_macros.pop()
        return text


def called_name(callee: nodes.Node) -> str:
    match callee:
        case nodes.Name():
            return callee.name
        case nodes.Getattr():
            return callee.attr
    return ""


def tables_not_just_read(sql: str) -> set[str]:
    found = set()
    for statement in STRING_OR_COMMENT.sub(lambda match: match[1] or " ", sql).split(";"):
        for table in TABLE.finditer(statement):
            before = " ".join(statement[: table.start()].lower().split())
            is_qualifier = statement.startswith(".", table.end()) and not before.endswith("column")
            if not is_qualifier and not BEFORE_A_READ.search(before):
                found.add(table[1])
    return found

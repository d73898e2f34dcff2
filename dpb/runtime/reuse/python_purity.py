"""What a Python module depends on beside its arguments, read from its syntax tree."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

PURE_NAMES = re.compile(
    r"""(?: __future__ | abc | array | base64 | binascii | bisect | calendar | collections | contextlib | copy
    | csv | dataclasses | datetime | decimal | difflib | enum | fractions | functools | gzip | hashlib | heapq
    | html | io | ipaddress | itertools | json | logging | math | numbers | operator | pathlib | pprint | re
    | statistics | string | struct | textwrap | tomllib | types | typing | unicodedata | warnings | zlib
    | zoneinfo | urllib\.parse | uuid\.(?:UUID|uuid[35]|NAMESPACE_\w+) | time\.sleep
    | os\.(?:environ|getenv|sep|fspath) | sys\.(?:path|stdout|stderr|exit)
    | os\.path\.(?:join|dirname|basename|split|splitext|abspath|normpath|realpath)
    | dateutil\.(?:relativedelta|tz) | duckdb | numpy | pandas | polars | psycopg | pyarrow | pytz | yaml
    ) (?:\..*)?""",
    re.VERBOSE,
)
# The ways from a pure name to the clock, to chance, or to files that Python does not open itself.
WAYS_OUT = re.compile(
    r"(utc)?now|today|random|sample|shuffle|r?glob|iterdir|walk|exists|is_file|is_dir|stat|dataset|memory_map"
    r"|scan_\w+|read_(?!text|bytes|sql|database)\w+"
)
IMPURE_BUILT_INS = ("eval", "exec", "__import__", "input", "hash", "id")
RUN_FIELDS = ("run_id", "logical_date")
ENVIRONMENT = ("os.environ", "os.environ.get", "os.getenv")
ANY_VARIABLE = "*"


@dataclass
class ModuleUses:
    impurities: list[str] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # of the environment
    run_fields: set[str] = field(default_factory=set)
    texts: list[str] = field(default_factory=list)  # which may be SQL


def read_module(source: bytes, own_modules: Collection[str]) -> ModuleUses:
    """`own_modules` are the repo's, which are read in their turn."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ModuleUses(["syntax that cannot be read"])
    reader = ModuleReader(dict(imported_names(tree)), own_modules)
    reader.visit(tree)
    return reader.uses


def imported_packages(source: bytes) -> set[str]:
    try:
        return {name.partition(".")[0] for _, name in imported_names(ast.parse(source))}
    except (SyntaxError, ValueError):
        return set()


def imported_names(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and the dotted name that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield alias.asname or package, alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module}.{alias.name}"


class ModuleReader(ast.NodeVisitor):
    def __init__(self, imports: dict[str, str], own_modules: Collection[str]) -> None:
        self.imports = imports
        self.own_modules = own_modules
        self.uses = ModuleUses()

    def dotted_name(self, node: ast.AST) -> str:
        """Empty unless the expression starts with something imported."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, "")
        if isinstance(node, ast.Attribute) and (start := self.dotted_name(node.value)):
            return f"{start}.{node.attr}"
        return ""

    def use(self, name: str) -> None:
        package, *members = name.split(".")
        if package in self.own_modules:
            return
        if name.startswith(("os.environ", "os.getenv")):
            self.uses.variables.add(ANY_VARIABLE)
        if not PURE_NAMES.fullmatch(name) or any(map(WAYS_OUT.fullmatch, members)):
            self.uses.impurities.append(name)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        if not node.level and any(alias.name == "*" for alias in node.names):
            self.use(f"{node.module}.*")

    def visit_Name(self, node: ast.Name) -> None:
        if name := self.dotted_name(node):
            self.use(name)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if name := self.dotted_name(node):
            self.use(name)
            return
        if node.attr in RUN_FIELDS:
            self.uses.run_fields.add(node.attr)
        elif node.attr == "_asdict":
            self.uses.run_fields.update(RUN_FIELDS)
        elif WAYS_OUT.fullmatch(node.attr):
            self.uses.impurities.append(node.attr)
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if not self.reads_variable(node.value, node.slice):
            self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name) and node.func.id in IMPURE_BUILT_INS:
            self.uses.impurities.append(node.func.id)
        if node.args and self.reads_variable(node.func, node.args[0]):
            for default in (*node.args[1:], *node.keywords):
                self.visit(default)
        else:
            self.generic_visit(node)

    def reads_variable(self, holder: ast.AST, key: ast.AST) -> bool:
        """Notes a variable of the environment whose name is written out."""
        if self.dotted_name(holder) in ENVIRONMENT and isinstance(key, ast.Constant):
            self.uses.variables.add(str(key.value))
            return True
        return False

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # a docstring is no SQL
            self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self.uses.texts.append(f"'{node.value}'")  # pandas takes 'today' for a date, as SQL does
            self.uses.run_fields.update(name for name in RUN_FIELDS if name in node.value)

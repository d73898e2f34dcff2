"""Statements that put values in tables, outside a model's `select`: hooks, and what Jinja sends by itself.

Patterns find them, since sqlglot reads few statements that are not queries, and no Jinja.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from dpb.dbt.node import Node
from dpb.runtime.marks import folded
from dpb.tracing.job import Write
from dpb.tracing.names import WORD, Code, without_comments, words_in
from dpb.tracing.placeholders import THIS, UNKNOWN, UNKNOWN_MACRO

FLAGS = re.IGNORECASE | re.DOTALL | re.VERBOSE
PART = r"""(?:"[^"]*"|`[^`]*`|\[[^]]*\]|[\w$]+)"""
TABLE = rf"(?:only\s+|if\s+(?:not\s+)?exists\s+)* (?:{PART}\.)* ({PART})"
IN_PLACE = [
    re.compile(rf"\bupdate\s+{TABLE}.*\bset\b", FLAGS),
    re.compile(rf"\bmerge\s+(?:into\s+)?{TABLE}", FLAGS),
    re.compile(rf"\binto\s+{TABLE}.*\bupdate\b", FLAGS),
    re.compile(
        rf"\balter\s+(?:\w+\s+)?(?:table|view)\s+{TABLE}.*(?:\brename\b|\bas\s*\(|\btype\b.*\busing\b)", FLAGS
    ),
]
FILLS = [
    re.compile(rf"\b(?:into|overwrite)\s+(?:temp\w*\s+|table\s+)*{TABLE}", FLAGS),
    re.compile(rf"\bcreate\s+(?:\w+\s+){{0,4}}?(?:table|view)\s+{TABLE}", FLAGS),
    re.compile(rf"\bcopy\s+{TABLE}[^']*\bfrom\b", FLAGS),
    re.compile(r"\bcopy\b.*\bto\s+'[^']*?(\w+)(?:\.\w+)*'", FLAGS),
    re.compile(rf"\balter\s+table\s+{TABLE}.*\b(?:swap\s+with|attach\s+partition)\b", FLAGS),
    re.compile(rf"\b(?:rename\s+to|swap\s+with|inherits?)[\s(]+{TABLE}", FLAGS),
]
# A function or a variable, which a model's SQL can read by its bare name.
VALUES = [
    re.compile(rf"\bcreate\s+(?:\w+\s+){{0,4}}?(?:macro|function)\s+{TABLE}", FLAGS),
    re.compile(r"^\s*(?:declare|set\s+variable|set)\s+@?(\w+)\b.*\bselect\b", FLAGS),
    re.compile(r"\bset_config\(\s*'([\w.]+)", FLAGS),
]
ROW_CHANGE = re.compile(
    r"\b(?:delete|update|insert|merge)\b [^;]*? \b(?:where|select|using|set)\b ([^;]*)", FLAGS
)
STATEMENT = re.compile(r"(?:'[^']*'|[^;])+")
QUERY = re.compile(r"[\s(]*(?:select|with|from|set)\b", re.IGNORECASE)
WRITES_BY_MACRO = re.compile(r"create_(?:table|view)_as|rename_relation|get_\w*(?:merge|insert)_\w*sql")
MAY_WRITE = re.compile(r"update|merge|into|overwrite|alter|create|copy|rename|insert|select|\bvar\(", FLAGS)
ASKS_WAREHOUSE = re.compile(r"run_query|statement\s*\(|adapter\.(?:execute|rename_relation)|sql_header")

TABLE_IN_JINJA = re.compile(
    r"""["'][\w.]+["'] | \b(?:from|join|using)\s+(?:\{\{[^{}]*\}\}|[^\n;(){}])*""", FLAGS
)
JINJA_STATEMENT = re.compile(r"\{%-?\s*(?:if|else|elif|endif|for|endfor)\b.*?%\}", re.DOTALL)
JINJA_VALUE = re.compile(
    r"""\{\{[^{}"']*(?:\([^()]*\))?[^{}"']*\}\}|["']\s*~[^~\n]*~\s*["']|["']\s*~\s*[\w.]+"""
)


def scripts_of(node: Node) -> list[str]:
    """The templates whose text is run, beside a model's own."""
    if node.resource_type == "operation":
        return [node.raw_code or ""]
    header = node.config and node.config.sql_header
    return [*node.hooks, str(header)] if header else node.hooks


def writes_in_sql(scripts: Iterable[str]) -> Iterator[Write]:
    """The writes of one template, each of which may use what the template's queries have fetched."""
    statements = [statement for sql in scripts for statement in STATEMENT.findall(without_comments(sql))]
    queries = [
        statement for statement in statements if QUERY.match(statement) and not any(targets(statement))
    ]
    fetched = words_in(" ".join(queries))
    for statement in statements:
        for target, is_in_place in targets(statement):
            reads = WORD.findall(folded(statement))
            if target in reads:
                reads.remove(target)
            words = tuple(sorted({*reads, *(fetched - {target})}))
            is_value = any(pattern.search(statement) for pattern in VALUES)
            yield Write(target, words, is_in_place or (target in reads and not is_value), is_value)


def writes_in_jinja(pieces: Sequence[Code]) -> Iterator[Write]:
    """The writes of a template that cannot be rendered. Each may read any table that it names."""
    texts = [without_comments(code.text) for code in pieces]
    tables = {THIS} if any(re.search(r"\bthis\b", text) for text in texts) else set()
    for code, text in zip(pieces, texts, strict=True):
        tables |= code.meanings(words_in(" ".join(found[0] for found in TABLE_IN_JINJA.finditer(text))))
    if any(map(WRITES_BY_MACRO.search, texts)):
        yield Write("", tuple(sorted(tables)), False)
    for code, text in zip(pieces, texts, strict=True):
        for statement in JINJA_VALUE.sub(UNKNOWN, JINJA_STATEMENT.sub(" ", text)).split(";"):
            for target, is_in_place in targets(statement):
                words = tables | code.meanings(words_in(statement)) if is_in_place else tables
                yield Write(target, tuple(sorted(words - {target})), is_in_place)


def targets(statement: str) -> Iterator[tuple[str, bool]]:
    """The last part of the name of each table that it writes to, and whether it does so in place."""
    for pattern in (*IN_PLACE, *FILLS, *VALUES):
        for found in pattern.finditer(statement):
            name = folded(found[1].strip('"`[]').rpartition(".")[2])
            is_unknown = UNKNOWN in name or UNKNOWN_MACRO in name
            yield "" if is_unknown else name, pattern in IN_PLACE

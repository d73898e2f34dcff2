"""What the statements of a hook touch. A statement that is not listed here may touch anything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from dpb.runtime.marks import folded
from dpb.tracing.names import without_comments, words_in
from dpb.tracing.placeholders import PARENT, THIS, UNKNOWN
from dpb.tracing.writes import FLAGS, PART, STATEMENT, TABLE

ANY_TABLE = "*"
# These change no row, and do no more when they run twice.
REPEATABLE = re.compile(
    r"""(begin | commit | select\s+\d+)?
    | (grant | revoke | analy[sz]e | vacuum | checkpoint | reindex | comment\s+on
      | alter\s+default\s+privileges
      | create\s+(schema | statistics | (unique\s+)?index(\s+concurrently)?)\s+if\s+not\s+exists)\b.*""",
    FLAGS,
)
# These change no row, but fail on a table that has had them.
ADDS_TO_A_TABLE = re.compile(
    rf"""(?: create\s+(?:unique\s+)?index\b.*?\bon | create\s+statistics\b.*\bfrom
    | alter\s+table(?=\s+\S+\s+add\s+(?:constraint|primary\s+key|unique)\b) ) \s+ {TABLE}""",
    FLAGS,
)
WRITES_TO_A_TABLE = re.compile(
    rf"""(?: insert\s+into | update | delete\s+from | truncate(?:\s+table)? | merge\s+into | alter\s+table
    | create\s+(?:temp\w*\s+)?table | drop\s+table ) \s+ {TABLE} (?![\w.$]|\s*,)
    (?!.*\b(?:cascade|inherit|attach|swap|rename)\b)""",
    FLAGS,
)
TOUCHES_NO_TABLE = re.compile(
    r"""(set | reset | use | pragma | install | load | attach | alter\s+session
    | create\s+(or\s+replace\s+)?(temp\w*\s+)?
      (function | macro | procedure | secret | extension | sequence | schema))\b""",
    FLAGS,
)
ONLY_READS = re.compile(r"[\s(]*(select|with)\b(?!.*\b(into|update|delete)\b)", FLAGS)
GRANTS = re.compile(r"(grant|revoke)\b", FLAGS)
BODY = re.compile(r"\$(\w*)\$.*?\$\1\$", re.DOTALL)
BEFORE_A_READ = re.compile(
    rf"""( (?<!\bdelete\ )\bfrom | \b(join|using|like|as\ table) | \b(from|using)\b.*[,(]
    | ^ | ' | {UNKNOWN} ) (\ only)? \ ?$""",
    re.VERBOSE,
)
DROP = re.compile(r"\bdrop\s+(type|domain|schema|extension)\b(?:\s+if\s+exists\b)?([^;']*)", FLAGS)


@dataclass
class Effects:
    is_idle: bool = True  # whether leaving it out, with its node, changes nothing
    tables: set[str] = field(default_factory=set)  # those that it touches, by placeholder or bare name
    access: set[str] = field(default_factory=set)  # "grant" and "revoke", if it does so


def statements_in(scripts: Iterable[str]) -> list[str]:
    texts = (BODY.sub("''", without_comments(script)) for script in scripts)
    return [statement.strip() for text in texts for statement in STATEMENT.findall(text)]


def effects_of(statements: Iterable[str], dialect: str, own_name: str | None) -> Effects:
    """`own_name` is that of the table whose hook it is. A project's hook has none."""
    effects = Effects()
    for statement in statements:
        if access := GRANTS.match(statement):
            effects.access.add(access[1].lower())
        if REPEATABLE.fullmatch(statement) or (own_name and re.match(r"(?i)drop\s+index\b", statement)):
            continue
        addition = ADDS_TO_A_TABLE.match(statement)
        table = table_named(addition[1]) if addition else table_touched(statement, dialect)
        is_own = own_name is not None and table in (THIS, own_name)
        effects.is_idle &= bool(addition) and is_own
        if table and not is_own:
            effects.tables.add(table)
    return effects


def table_touched(statement: str, dialect: str) -> str | None:
    from dpb.tracing.sql.purity import may_call_users_function  # and so sqlglot

    if TOUCHES_NO_TABLE.match(statement):
        return None
    if write := WRITES_TO_A_TABLE.match(statement):
        calls = may_call_users_function(statement[write.end(1) :], dialect)
        return ANY_TABLE if calls else table_named(write[1])
    return (
        None if ONLY_READS.match(statement) and not may_call_users_function(statement, dialect) else ANY_TABLE
    )


def table_named(written: str) -> str:
    name = folded(written.strip('"`[]').rpartition(".")[2])
    return ANY_TABLE if UNKNOWN in name else name


def parents_not_just_read(statements: Iterable[str]) -> set[str]:
    found = set()
    for statement in statements:
        for parent in re.finditer(rf"\b{PARENT.pattern}", statement):
            before = " ".join(statement[: parent.start()].lower().split())
            is_qualifier = statement.startswith(".", parent.end()) and not before.endswith("column")
            if not is_qualifier and not BEFORE_A_READ.search(before):
                found.add(parent[0])
    return found


def dropped_names(scripts: Iterable[str]) -> set[str]:
    """Of types, and of their schemas and extensions. `UNKNOWN` is among them if one is named at run time."""
    found = set()
    for kind, listed in DROP.findall(";".join(map(without_comments, scripts))):
        if kind.lower() != "schema":
            listed = re.sub(rf"{PART}\.", "", listed)
        names = {folded(name.strip('"`')) for name in re.findall(PART, listed)} - {"cascade", "restrict"}
        is_computed = not names or any(UNKNOWN in name or name.startswith("dpb__") for name in names)
        found |= {UNKNOWN} if is_computed or "%" in listed else names
    return found


def names_in_text(texts: Iterable[str]) -> set[str]:
    """Any of which a hook that cannot be followed may drop."""
    text = "\n".join(texts)
    return words_in(text) | {folded(name) for name in re.findall(r'"([^"\n]+)"', text)}

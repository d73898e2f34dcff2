"""What SQL depends on beside its parents. Whether a function is pure, only the warehouse can tell."""

import re
from collections.abc import Collection

from sqlglot import TokenError, exp
from sqlglot.dialects import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from dpb.runtime.warehouses.watching import CLOCK_LITERAL, SESSION_WORDS, SYNTAX_WORDS, Unsure
from dpb.tracing.placeholders import PARENT, UNKNOWN
from dpb.tracing.sql.parsing import parse
from dpb.tracing.table_columns import Untraceable

NAME = re.compile(r"[^\W\d][\w$]*")
STRINGS = {kind for kind in TokenType if kind.name.endswith("STRING")}
NO_QUERY = (exp.DML, exp.DDL, exp.Command, exp.Describe, exp.Summarize, exp.Show, exp.Into)
VARIABLES = (exp.Parameter, exp.Placeholder, exp.SessionParameter)


def functions_of_query(sql: str, dialect: str, own_tables: Collection[str] = ()) -> set[str]:
    """Those that it calls. Unsure if anything else but its parents may change its rows."""
    try:
        query = parse(sql, dialect)
    except Untraceable:
        raise Unsure("has SQL that dpb cannot read") from None
    if not isinstance(query, exp.Query | exp.Values):
        raise Unsure("is more than a plain select")
    for node in query.walk():
        if isinstance(node, NO_QUERY):
            raise Unsure("is more than a plain select")
        if isinstance(node, exp.TableSample):
            raise Unsure("takes a sample")
        if isinstance(node, VARIABLES):
            raise Unsure("reads a variable or a stage")
        if isinstance(node, exp.Table) and not isinstance(node.this, exp.Func):
            name = ".".join(part.name for part in node.parts)
            if not (PARENT.fullmatch(name) or name in own_tables or name.lower() in ctes_seen_by(node)):
                shown = "a table" if "dpb__" in name else name
                raise Unsure(f"reads {shown} with no ref() or source()")
    # The names before a list of columns are no calls.
    aliases = [alias.this for alias in query.find_all(exp.TableAlias) if alias.this and alias.columns]
    return functions_in(tokens_of(sql, dialect), {alias.meta.get("start") for alias in aliases})


def functions_of_piece(sql: str, dialect: str) -> set[str]:
    """For a part of a statement, such as a test's `where`, or a value that may be no SQL at all."""
    if clock := CLOCK_LITERAL.fullmatch(f"'{sql}'"):
        raise Unsure(f"uses '{clock[1]}'")
    if sql.count("'") % 2:
        sql = sql.replace("'", " ")
    if re.search(r"(?i)\bselect\b|\(\s*from\b", sql):
        raise Unsure("has a query in its config")
    return functions_in(tokens_of(sql, dialect))


def tokens_of(sql: str, dialect: str) -> list[Token]:
    try:
        return list(Dialect.get_or_raise(dialect).tokenize(sql))
    except TokenError:
        raise Unsure("has SQL that dpb cannot read") from None


def functions_in(tokens: list[Token], not_calls: Collection[object] = ()) -> set[str]:
    """Each word before a bracket, with a `.` before it if it has a qualifier."""
    called = set()
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        word = token.text.lower()
        if token.token_type in STRINGS:
            if clock := CLOCK_LITERAL.search(f"'{word}'"):
                raise Unsure(f"uses '{clock[1]}'")
        elif SESSION_WORDS.fullmatch(word) or (token.token_type == TokenType.TABLE and len(tokens) > 1):
            raise Unsure(f"uses {word}")
        elif UNKNOWN in word.removeprefix(UNKNOWN) and word.startswith(("current", "local")):
            raise Unsure("makes a keyword from a var")
        elif after and after.token_type == TokenType.L_PAREN and token.start not in not_calls:
            if UNKNOWN in word:
                raise Unsure("calls a function that is named at run time")
            if NAME.fullmatch(word) or token.token_type == TokenType.IDENTIFIER:
                called.add(f".{word}" if before and before.token_type == TokenType.DOT else word)
    return called.difference(SYNTAX_WORDS.split(), ["dpb_value"])


def ctes_seen_by(table: exp.Expr) -> set[str]:
    seen: set[str] = set()
    inner = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.recursive else outer.expressions[: inner.index]
            seen.update(cte.alias.lower() for cte in visible)
        elif isinstance(outer, exp.Query) and not isinstance(inner, exp.With):
            seen.update(cte.alias.lower() for cte in outer.ctes)
        inner = outer
    return seen


def may_call_users_function(sql: str, dialect: str) -> bool:
    """Whether a statement calls one that sqlglot does not know, and that might write."""
    syntax = Dialect.get_or_raise(dialect)
    known = {*syntax.parser_class.FUNCTIONS, *syntax.parser_class.FUNCTION_PARSERS}
    known |= {word for keyword in syntax.tokenizer_class.KEYWORDS for word in keyword.split()}
    known |= {"NOW", "GETDATE", "CLOCK_TIMESTAMP", "CONFLICT", "CHECK"}
    return not known.issuperset(re.findall(r"(\w+)[\"`]?\s*\(", sql.upper()))

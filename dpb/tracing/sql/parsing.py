"""From the text of a query to its tree, in a bounded number of steps."""

import logging
import sys
from functools import cache
from typing import Any

from sqlglot import ParseError, exp
from sqlglot.dialects import Dialect
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from dpb.tracing.budget import Budget
from dpb.tracing.table_columns import Untraceable

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)  # what it cannot read is reported as a problem

TOO_DEEP = "its SQL is nested too deeply"
NOT_UNDERSTOOD = "its SQL is not understood"
OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE}
CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END}
PLAIN = {TokenType.VAR, TokenType.STRING, TokenType.NUMBER, TokenType.NULL}
AFTER_A_VALUE = {TokenType.COMMA, TokenType.ALIAS, TokenType.R_PAREN, TokenType.WHEN, TokenType.END}
MAX_DEPTH = 64
STEPS_A_TOKEN = 100
SPARE_STEPS = 50_000

# Room for MAX_DEPTH, so that the verdict does not depend on how deep the caller's own stack is.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 3000))


def parse(sql: str, dialect: str) -> exp.Expr:
    syntax = Dialect.get_or_raise(dialect)
    try:
        tokens = syntax.tokenize(sql)
        check_depth(tokens)
        trees = bounded_parser(syntax, SPARE_STEPS + STEPS_A_TOKEN * len(tokens)).parse(tokens, sql)
    except Untraceable:
        raise
    except ParseError as error:
        near = " ".join(f"{first['highlight']}{first['end_context']}" for first in error.errors[:1])
        raise Untraceable(f"{NOT_UNDERSTOOD}, at `{' '.join(near.split())[:40]}`") from None
    except Exception:  # on odd input, sqlglot raises all sorts
        raise Untraceable(NOT_UNDERSTOOD) from None
    statements = [tree for tree in trees if tree and tree.key != "semicolon"]
    if len(statements) != 1:
        raise Untraceable("its SQL is not one query")
    return statements[0]


def check_depth(tokens: list[Token]) -> None:
    depth = 0
    for token in tokens:
        if token.token_type in OPENING:
            depth += 1
            if depth > MAX_DEPTH:
                raise Untraceable(TOO_DEEP)
        elif depth and token.token_type in CLOSING:
            depth -= 1


def bounded_parser(syntax: Dialect, steps: int) -> Parser:
    """sqlglot backtracks without limit on some SQL, and loops on some that is broken."""
    parser: Parser
    try:
        parser = counting(syntax.parser_class)(Budget(steps, NOT_UNDERSTOOD), dialect=syntax)
    except TypeError:  # sqlglot's compiled build allows no subclass, and only counts the nodes that it makes
        parser = syntax.parser(max_nodes=steps)
    return parser


@cache
def counting(base: Any) -> Any:
    class CountingParser(base):  # type: ignore[misc]
        def __init__(self, budget: Budget | None = None, **options: Any) -> None:
            super().__init__(**options)
            self.budget = budget or Budget(SPARE_STEPS, NOT_UNDERSTOOD)

        def _retreat(self, index: int) -> None:
            self.budget.spend(1 + abs(self._index - index))
            base._retreat(self, index)

        def _parse_id_var(self, *arguments: Any, **options: Any) -> Any:
            self.budget.spend()  # a loop that is stuck on one token never retreats
            return base._parse_id_var(self, *arguments, **options)

        def _parse_disjunction(self) -> Any:
            """Most values are a plain column or a literal, and need no descent through every operator."""
            self.budget.spend()
            is_plain = is_plain_value(self._tokens[self._index : self._index + 4])
            return self._parse_type() if is_plain else base._parse_disjunction(self)

    return CountingParser


def is_plain_value(tokens: list[Token]) -> bool:
    """Whether they start with `a`, `t.a` or a literal, and the value ends there."""
    if len(tokens) < 4 or tokens[0].token_type not in PLAIN:
        return False
    if tokens[1].token_type == TokenType.DOT:
        return tokens[2].token_type == TokenType.VAR and tokens[3].token_type in AFTER_A_VALUE
    return tokens[1].token_type in AFTER_A_VALUE

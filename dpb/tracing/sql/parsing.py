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
MAX_DEPTH = 64
STEPS_A_TOKEN = 100  # ordinary SQL takes under 10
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

        def _advance(self, times: int = 1) -> None:
            self.budget.spend()
            base._advance(self, times)

        def _match_text_seq(self, *texts: str, advance: bool = True) -> Any:
            self.budget.spend()  # a loop that is stuck on one token never advances
            return base._match_text_seq(self, *texts, advance=advance)

    return CountingParser

"""SQL as words and signs, nested by its brackets."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from .marks import folded

LITERAL = "'"


class Lexicon(NamedTuple):
    """Patterns for the parts of SQL that warehouses write differently."""

    text: str = r"""[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$"""
    quoted_name: str = r'''"(?:[^"]|"")*"'''
    line_comment: str = "--"


STANDARD = Lexicon()


class Name(str):
    """A word, or a name in quotes, in lower case."""

    written = ""  # with its capitals
    is_quoted = False
    is_keyword = False  # whether it can be one: it is not quoted, and follows no `.` or `as`

    @classmethod
    def of(cls, written: str, is_quoted: bool) -> "Name":
        name = cls(folded(written))
        name.written = written
        name.is_quoted = is_quoted
        return name


Token = str | list["Token"]


@cache
def token_pattern(lexicon: Lexicon) -> re.Pattern[str]:
    kinds = [
        rf"(?P<comment>\s+|(?:{lexicon.line_comment})[^\n]*|/\*.*?\*/)",
        rf"(?P<literal>{lexicon.text}|\d+(?:\.\d+)?)",
        rf"(?P<quoted>{lexicon.quoted_name})",
        r"(?P<word>\w[\w$]*)",
        ".",
    ]
    return re.compile("|".join(kinds), re.DOTALL)


def nested_tokens(sql: str, lexicon: Lexicon = STANDARD) -> list[Token]:
    """Raises ValueError if the brackets do not match."""
    stack: list[list[Token]] = [[]]
    for found in token_pattern(lexicon).finditer(sql):
        group = stack[-1]
        if found["word"]:
            name = Name.of(found["word"], is_quoted=False)
            name.is_keyword = group[-1:] not in (["."], ["as"])
            group.append(name)
        elif found["quoted"]:
            group += quoted_tokens(found["quoted"])
        elif found["literal"]:
            group.append(LITERAL)
        elif found[0] in ("(", "[", "{"):
            stack.append([])
            group.append(stack[-1])
        elif found[0] in (")", "]", "}"):
            stack.pop()
            if not stack:
                raise ValueError("a bracket closes too many")
        elif not found["comment"]:
            group.append(found[0])
    [tokens] = stack
    return tokens


def quoted_tokens(text: str) -> list[Token]:
    """One pair of backticks may hold a whole path."""
    if text.startswith('"'):
        return [Name.of(text[1:-1].replace('""', '"'), is_quoted=True)]
    parts = re.split(r"(\.)", text[1:-1])
    return [part if part == "." else Name.of(part, is_quoted=True) for part in parts]


def is_keyword(token: Token, keywords: Collection[str]) -> bool:
    return isinstance(token, Name) and token.is_keyword and token in keywords


def split(tokens: Sequence[Token], separators: Collection[str]) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        is_sign = isinstance(token, str) and not isinstance(token, Name)
        if is_keyword(token, separators) or (is_sign and token in separators):
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def groups_in(tokens: list[Token]) -> Iterator[list[Token]]:
    """These tokens, and those in each pair of brackets, however deep."""
    yield tokens
    for token in tokens:
        if isinstance(token, list):
            yield from groups_in(token)


def names_in(tokens: list[Token]) -> set[str]:
    return {str(token) for group in groups_in(tokens) for token in group if isinstance(token, Name)}

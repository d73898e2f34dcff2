"""What a query names and calls, from its text alone: for a warehouse that keeps no track of that."""

from collections.abc import Iterator
from itertools import pairwise

from ...sql_tokens import Name, Token, groups_in, is_keyword

Path = tuple[Name, ...]  # a name, after its qualifiers
AFTER_THE_TABLES = ("where", "group", "having", "order")


def path_at(tokens: list[Token], position: int) -> Path:
    path = []
    for part in tokens[position::2]:
        if not isinstance(part, Name):
            break
        path.append(part)
        position += 2
        if tokens[position - 1 : position] != ["."]:
            break
    return tuple(path)


def paths_in(tokens: list[Token]) -> Iterator[Path]:
    """All of them, whatever they stand for."""
    for group in groups_in(tokens):
        for position, token in enumerate(group):
            if isinstance(token, Name) and group[position - 1 : position] != ["."]:
                yield path_at(group, position)


def selects_all(tokens: list[Token]) -> bool:
    return any(
        token == "*" and before in ("select", "distinct", "all", ",", ".")
        for group in groups_in(tokens)
        for before, token in pairwise(group)
    )


def calls_in(tokens: list[Token]) -> Iterator[str]:
    """Each word before a bracket. One that has a qualifier or quotes, and so is no built-in, ends in `?`."""
    for group in groups_in(tokens):
        for position, token in enumerate(group[:-1]):
            before = group[position - 1 : position]
            if isinstance(token, Name) and isinstance(group[position + 1], list) and before != ["as"]:
                yield f"{token}?" if token.is_quoted or before == ["."] else token


def tables_read(
    tokens: list[Token], ctes: frozenset[str] = frozenset(), is_join: bool = False
) -> Iterator[Path]:
    """What stands where a table does, but for the query's own. A path is empty where that is no name."""
    has_select = False
    is_in_from = wants_table = is_join
    for position, token in enumerate(tokens):
        before = tokens[max(0, position - 2) : position]
        if isinstance(token, list):
            yield from tables_read(token, ctes, wants_table)
            wants_table = False
            if len(before) == 2 and before[1] == "as" and isinstance(before[0], Name):
                ctes |= {before[0]}
        elif is_keyword(token, ("select", *AFTER_THE_TABLES)) or (
            wants_table and is_keyword(token, ("with", "values"))
        ):
            has_select |= token == "select"
            is_in_from = wants_table = False
        elif is_keyword(token, ["from"]) and before[-1:] != ["distinct"]:
            # Not that of `extract(year from day)`.
            is_in_from = wants_table = has_select or not before or isinstance(before[-1], list)
        elif is_keyword(token, ["join"]) or (is_in_from and token == ","):
            is_in_from = wants_table = True
        elif wants_table and not is_keyword(token, ["lateral"]):
            wants_table = False
            path = path_at(tokens, position)
            is_call = any(isinstance(after, list) for after in tokens[position + 1 : position + 2])
            if not is_call and not (len(path) == 1 and path[0] in ctes):
                yield path

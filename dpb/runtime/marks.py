"""PII marks in dbt's manifest. Planning and running both read them here, so they agree."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .product import Marks

NUMBERS = re.compile(r"(_\d+)+$")


def folded(column: str) -> str:
    """In lower case, a letter at a time, as a warehouse does it. `str.lower` differs, for İ and a last Σ."""
    return column.lower() if column.isascii() else "".join(letter.lower()[0] for letter in column)


def is_among(column: str, pii: Collection[str]) -> bool:
    """`phone_1` beside `phone` stands for every number that a warehouse may give a repeated `phone`."""
    original = NUMBERS.sub("", column)
    return column in pii or (original != column and original in pii and f"{original}_1" in pii)


def with_roots(marks: Marks) -> Marks:
    """A mark on `address.street` masks all of `address`."""
    return marks | {name.partition(".")[0]: True for name, is_pii in marks.items() if is_pii}


def pii_marks(columns: Iterable[Mapping[str, Any]]) -> Marks:
    """The columns that dbt marks either way. Where two marks disagree, it is PII."""
    marks: Marks = {}
    for column in columns:
        votes = []
        for place in (column, column.get("config") or {}):
            meta = place.get("meta") or {}
            tags = place.get("tags") or []
            said = [value for key, value in meta.items() if key.lower() in ("pii", "contains_pii")]
            votes += [str(value).lower() not in ("false", "no", "0") for value in said if value is not None]
            votes += [True for tag in ([tags] if isinstance(tags, str) else tags) if tag.lower() == "pii"]
        if votes:
            name = folded(column["name"].strip('"`'))
            marks[name] = any(votes) or marks.get(name, False)
    return with_roots(marks)


def said_classes(columns: Iterable[Mapping[str, Any]]) -> dict[str, list[object]]:
    """All that dbt says of each column's class, right or wrong."""
    classes: dict[str, list[object]] = {}
    for column in columns:
        for place in (column, column.get("config") or {}):
            for key, value in (place.get("meta") or {}).items():
                if key.lower() == "pii_class" and value is not None:
                    said = classes.setdefault(folded(column["name"].strip('"`')), [])
                    if value not in said:
                        said.append(value)
    return classes


def pii_classes(columns: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The columns that dbt gives exactly one class."""
    return {column: str(said[0]) for column, said in said_classes(columns).items() if len(said) == 1}

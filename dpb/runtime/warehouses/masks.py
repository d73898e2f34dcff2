"""Masks and row filters as SQL, put together from the macros in the warehouse's `masks.sql`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .catalog import ColumnType, Place
from .dialect import Dialect, mask_macros

HASH_KEY_TABLE = "_dpb_hash_key"
HASH_LENGTH = 32
UNITS = ("year", "month")  # the coarser first
FAMILIES = {
    "text": r"(text|string|varchar|bpchar|char|character|character varying) ?(\((?P<size>\d+)\))?",
    "date": r"date",
    "timestamp": r"(timestamp|datetime)(_[mn]?s|_ntz)? ?(\(\d+\))?( without time zone)?",
    "timestamptz": r"timestamp(tz|_ltz|_tz) ?(\(\d+\))?|timestamp ?(\(\d+\))? with time zone",
}

RowFilter = Mapping[str, Sequence[str]]  # role -> the conditions that a row must all meet


@dataclass(frozen=True)
class Mask:
    """What a port shows of one class of PII."""

    show: str = "null"  # or year, month, first, last or hash
    length: int = 0  # for first and last
    readers: list[str] = field(default_factory=list)  # who see the class in full

    def __str__(self) -> str:
        if self.show == "null":
            return "NULL"
        return f"{self.show} {self.length}" if self.length else self.show

    def shows_no_more_than(self, other: "Mask") -> bool:
        """Whether all that this shows can be worked out from what the other shows."""
        if self.show in UNITS and other.show in UNITS:
            return UNITS.index(self.show) <= UNITS.index(other.show)
        return self.show == "null" or (self.show == other.show and self.length <= other.length)


def family_of(type_name: str) -> tuple[str | None, int | None]:
    """A type's family, and the characters that it holds if they are limited."""
    for family, pattern in FAMILIES.items():
        if found := re.fullmatch(pattern, " ".join(type_name.lower().split())):
            size = found.groupdict().get("size")
            return family, int(size) if size else None
    return None, None


def macro_name(mask: Mask, column_type: ColumnType) -> str:
    family, _ = family_of(column_type.stored.name)
    return f"{'start' if mask.show in UNITS else mask.show}_of_{family}"


def misfit(mask: Mask, column_type: ColumnType, warehouse: str) -> str | None:
    """Why the mask cannot keep this type."""
    if mask.show == "null":
        return None
    if macro_name(mask, column_type) not in mask_macros(warehouse):
        return f"it needs {'a date or a timestamp' if mask.show in UNITS else 'text'}"
    _, size = family_of(column_type.stored.name)
    if mask.show == "hash" and size is not None and size < HASH_LENGTH:
        return f"it needs text that can hold {HASH_LENGTH} characters"
    return None


def only_if(condition: str, value: str, column_type: ColumnType, dialect: Dialect) -> str:
    """The value, or else a NULL of its type."""
    macro = "mask_of_domain" if column_type.base else "mask"
    return dialect.macro(macro, column=value, type=column_type.name, is_trusted=condition)


def null_of(column_type: ColumnType, dialect: Dialect) -> str:
    collation = f" collate {column_type.collation}" if column_type.collation else ""
    return only_if("false", f"cast(null as {column_type.name}){collation}", column_type, dialect)


class MaskSql:
    def __init__(self, dialect: Dialect, home: str) -> None:
        self.dialect = dialect
        self.home = home  # the schema that has the hash key

    def masked(self, column: str, column_type: ColumnType, mask: Mask, pii_readers: Sequence[str]) -> str:
        """The value for trusted readers, and for others what the mask shows: NULL, if it does not fit."""
        value = self.dialect.quoted(column)
        is_trusted = self.dialect.has_role(sorted({*pii_readers, *mask.readers}))
        if mask.show == "null" or misfit(mask, column_type, self.dialect.name):
            return only_if(is_trusted, value, column_type, self.dialect)
        return self.dialect.macro(
            "partial_mask_of_domain" if column_type.base else "partial_mask",
            column=value,
            type=column_type.name,
            is_trusted=is_trusted,
            shown=self.shown(value, column_type, mask),
        )

    def shown(self, value: str, column_type: ColumnType, mask: Mask) -> str:
        key_table = self.dialect.relation_in_view(Place(self.home, HASH_KEY_TABLE))
        return self.dialect.macro(
            macro_name(mask, column_type),
            column=value,
            unit=mask.show,
            length=str(mask.length),
            key=f"(select secret from {key_table} limit 1)",
        )

    def allowed_rows(self, row_filter: RowFilter) -> str:
        """The condition for the rows that any of the reader's roles may see."""
        allowed = [
            " and ".join([self.dialect.has_role([role]), *map(enclosed, conditions)])
            for role, conditions in sorted(row_filter.items())
        ]
        return " or ".join(allowed) if allowed and self.dialect.has_roles else "false"


def enclosed(condition: str) -> str:
    """It may end with a comment."""
    return f"({condition}\n)"

"""A copy of a table, as its record describes it."""

from dataclasses import dataclass, field

from .catalog import ColumnType


@dataclass(frozen=True)
class CopyColumn:
    name: str
    stored_as: str
    type: ColumnType
    is_pii: bool
    pii_class: str | None = None
    origins: list[str] = field(default_factory=list)  # of its PII, each as `table.column`


@dataclass(frozen=True)
class Copy:
    """The rows of a table, as they were published."""

    table: str
    slot: int
    columns: list[CopyColumn]
    build_id: str | None = None
    rows: int | None = None
    watermark: str | None = None  # from where it can be brought up to date by its difference

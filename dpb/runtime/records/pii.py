"""The rows of `_dpb_pii` and `_dpb_node_places`: which PII a table holds, whatever its SQL says today."""

from dataclasses import dataclass, field
from datetime import datetime

from ..shapes.assumed import Assumed


@dataclass(frozen=True)
class KnownFlow:
    """Where a table's code puts its parents' PII. It stays true while that code stays the same."""

    inputs: dict[str, list[str]]  # parent -> the columns that were followed
    outputs: list[str]  # the table's columns that they may reach
    code: dict[str, str] = field(default_factory=dict)  # the facts of its models and macros
    assumed: Assumed = field(default_factory=lambda: Assumed())


@dataclass(frozen=True)
class UntracedRows:
    """Rows that were written in a way that tracing did not foresee, so any column of them may be PII."""

    name: str  # by which `pii_reviewed` accepts them
    cause: str
    facts: dict[str, str]  # how they were written. Once tracing covers the same facts, it covers the rows.


@dataclass(frozen=True)
class TablePii:
    table_name: str
    node: str = ""  # empty for a Python table
    schema_name: str = ""
    identifier: str = ""
    traced: list[str] = field(default_factory=list)  # PII by the SQL and marks of its last build
    lingering: list[str] = field(default_factory=list)  # PII only in rows that earlier builds wrote
    pending: list[str] = field(default_factory=list)  # PII by the SQL of builds that started since
    # Column -> all the marks that ever made it PII. It has no entry where some of them are not known.
    origins: dict[str, list[str]] = field(default_factory=dict)
    # Column -> the columns that its values came from, over all of its rows. None if that was not recorded.
    lineage: dict[str, list[str]] | None = None
    mixed: list[list[str]] = field(default_factory=list)  # the traced lineage of each column that has more
    flow: KnownFlow | None = None
    untraced: list[UntracedRows] = field(default_factory=list)
    built_at: datetime | None = None
    pending_at: datetime | None = None

    @property
    def columns(self) -> set[str]:
        return {*self.traced, *self.lingering, *self.pending}

    def origins_with(self, other: "TablePii") -> dict[str, list[str]]:
        """The origins of a table that has the rows of both."""
        columns = self.columns
        other_columns = other.columns
        unknown = (columns - self.origins.keys()) | (other_columns - other.origins.keys())
        return {
            column: sorted({*self.origins.get(column, ()), *other.origins.get(column, ())})
            for column in sorted((columns | other_columns) - unknown)
        }


@dataclass(frozen=True)
class NodePlace:
    """Where dbt last found a table whose columns are checked, for a task that does not start dbt."""

    node: str
    relation: str

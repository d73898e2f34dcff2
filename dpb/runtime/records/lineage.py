"""`_dpb_origins`: every step by which the product's rows were made, up to the sources."""

from dataclasses import dataclass, field

ANY_COLUMN = "*"


@dataclass(frozen=True)
class Edge:
    """Where a parent's columns went in a table, for a time. It has the fields of a `Flow`.

    An edge from a table to itself says that the table kept its rows, or else which columns it had.
    """

    parent: str
    child: str
    same: list[str] = field(default_factory=list)
    moved: dict[str, list[str]] = field(default_factory=dict)
    star: list[str] | None = None
    code: str = ""
    columns: list[str] | None = None  # of a table with no SQL, by which a rename is seen
    place: list[str] = field(default_factory=list)  # its schema and name
    is_outside: bool = False  # the child is another product's
    since: float = field(default=0, compare=False)  # in seconds
    until: float | None = field(default=None, compare=False)
    started_by: str = field(default="", compare=False)  # the run that is building by it for the first time

    @property
    def keeps_rows(self) -> bool:
        return self.parent == self.child and self.columns is None


@dataclass(frozen=True)
class OriginLog:
    edges: list[Edge] = field(default_factory=list)
    # Node -> each column that is PII -> since when the product's builds have known it.
    known_since: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class PackedLog:
    """The one row of the table. It is compressed, since some warehouses limit the length of a statement."""

    packed: str


@dataclass(frozen=True)
class Lineage:
    """What earlier versions recorded of a table: which names its SQL put into which. It is only read."""

    # A table of the product, an input or a dbt node -> its columns, if they were looked up.
    parents: dict[str, list[str] | None] = field(default_factory=dict)
    made_from: dict[str, list[str]] = field(default_factory=dict)  # name -> the names in its expression
    unplaced: list[str] = field(default_factory=list)  # names whose values may be in any column
    columns: list[str] | None = None  # its own, if it has no SQL

"""A receipt: all that a table was made from. A retry or the cache keeps a table whose receipt still holds."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Basis:
    """The data that a table or a test depended on. A stamp changes whenever what it stands for may have."""

    inputs: dict[str, str | None] = field(default_factory=dict)  # what dpb built -> its stamp, if it has one
    sources: dict[str, str] = field(default_factory=dict)  # outside data -> its stamp
    impurity: str | None = None  # why the result may change though no stamp does


@dataclass(frozen=True)
class Verdict:
    """A dbt test that passed or warned."""

    basis: Basis
    breaking_rows: int = 0
    warnings: dict[str, str] = field(default_factory=dict)  # by the node that each is about
    seconds: float = 0
    runs_on_retry: bool = False  # it may read rows that are newer than the build


@dataclass(frozen=True)
class SourceWatch:
    """How to take the stamp of a dbt source."""

    relation: str | None  # None if dbt itself loads it, or its name holds a secret
    loaded_at: str | None = None  # the field to trust, with `dpb_watch: loaded_at`
    code: str = ""  # a digest of all that says where the source is


@dataclass(frozen=True)
class Receipt:
    code: str  # a digest of its code, settings and tests
    basis: Basis
    signature: str | None  # of the table as it was left; None if it was not scanned
    is_settled: bool = True  # False for a table that builds on its own rows, until a build changes none
    seconds: float = 0
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by test
    watches: dict[str, SourceWatch] = field(default_factory=dict)  # by source

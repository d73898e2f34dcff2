"""The stored format: the tables in `<product>_dpb`, and the type of each one's rows.

A field may be added with a default, and its column is then added by the next run.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from ..run_records import BrokenCheck, RunRecord
from ..warehouses.base import Session
from ..warehouses.catalog import ColumnType, Place
from ..warehouses.copy import Copy
from ..warehouses.masks import HASH_KEY_TABLE, Mask
from .lineage import Lineage, PackedLog
from .pii import NodePlace, TablePii
from .receipts import Receipt
from .rows import RecordTable
from .whole_rows import record_table

FORMAT_VERSION = 2


def now() -> datetime:
    return datetime.now(UTC)


class State(StrEnum):
    BUILDING = "building"
    BUILT = "built"
    PASSED = "passed"  # all of its checks


@dataclass(frozen=True)
class Build:
    """A table's latest build."""

    table_name: str
    run_id: str
    state: State = State.BUILDING
    task_failed: bool = False  # the task that built it did, if only on another table
    checks_passed: int = 0  # how many of the tasks that check it after its own
    build_id: str | None = None  # new each time that the table is built
    code: str | None = None
    database_name: str = ""
    schema_name: str = ""
    identifier: str = ""
    dbt_schema: str | None = None  # of the dbt target; None for a Python table
    materialized: str | None = None
    has_old_rows: bool = False  # of a Python table: its function wrote into the table that was there
    unique_key: list[str] = field(default_factory=list)
    pii_columns: list[str] = field(default_factory=list)  # masked, if the table has them
    lingering_pii: list[str] = field(default_factory=list)  # those of them that only earlier builds fed
    pii_origins: dict[str, list[str]] = field(default_factory=dict)  # where their values came from
    null_columns: list[str] = field(default_factory=list)  # they pass on what an input's mask made NULL
    marked_columns: list[str] = field(default_factory=list)  # its own marks, which it must have
    dbt_marks: dict[str, bool] = field(default_factory=dict)
    lineage: Lineage | None = None  # only earlier versions wrote it
    receipt: Receipt | None = None  # what it was made from, for a retry or the cache
    warnings: dict[str, list[str]] = field(default_factory=dict)  # by task
    description: str = ""
    column_descriptions: dict[str, str] = field(default_factory=dict)  # by lower-case name
    session_settings: dict[str, str] = field(default_factory=dict)  # dbt's, as far as they change values
    dropped_by_hooks: list[str] = field(default_factory=list)  # names of types that a hook may drop
    identity: str | None = None  # of the relation, by which a replacement is noticed
    signature: str | None = None  # of its rows, from before they were checked
    updated_at: datetime = field(default_factory=now)
    format_version: int = FORMAT_VERSION

    @property
    def place(self) -> Place:
        return Place(self.schema_name, self.identifier)


@dataclass(frozen=True)
class RecordedTest:
    """A dbt test that passed, kept so that it can be run on a copy."""

    test_id: str
    name: str
    task: str
    relations: dict[str, str]  # each table of the product that it reads -> how its SQL names it
    sql: str | None = None  # gives its failures, and whether they are too many; None if only dbt can run it


@dataclass(frozen=True)
class PythonTable:
    """A table in `<product>_private` that a build function made, and that `prune` may therefore drop."""

    table_name: str
    identity: str | None = None


@dataclass(frozen=True)
class ViewColumn:
    name: str
    source: str  # the table's column; empty if these rows lack it, and it stays for a reader's view
    type: ColumnType
    is_masked: bool
    description: str = ""
    pii_class: str | None = None  # with none, a masked column is NULL
    origins: list[str] = field(default_factory=list)  # of its PII, each as `table.column`
    is_null: bool = False  # it passes on what an input's mask made NULL


@dataclass(frozen=True)
class PublishedView:
    port: str
    view_name: str
    table_name: str
    copy_name: str  # of the unmasked view behind it
    view_columns: list[ViewColumn]  # in the port's order, where new ones come last
    pii_readers: list[str]
    run_id: str  # that gave it this version
    built_order: list[str] = field(default_factory=list)  # the same names, as a consumer gets them
    description: str = ""
    masks: dict[str, Mask] = field(default_factory=dict)  # by class
    row_filter: dict[str, list[str]] | None = None  # role -> the conditions that its rows all meet
    has_row_security: bool = False  # its table had, so it is never without a filter
    stands_in_for: str = ""  # the table that the YAML names, if a rollback shows another in its place
    is_live: bool = False
    has_consumers: bool = False
    has_pii_consumers: bool = False
    row_count: int | None = None
    version: str | None = None  # changes with all that its readers see
    warnings: list[str] = field(default_factory=list)
    changed_at: datetime = field(default_factory=now)  # when it got this version
    published_at: datetime = field(default_factory=now)  # when a run last stood by it

    @property
    def place(self) -> Place:
        return Place(self.port, self.view_name)


@dataclass(frozen=True)
class Generation:
    """One publish: a copy of each published table, and the views on them."""

    number: int
    run_id: str
    copies: dict[str, Copy]  # by table
    views: list[PublishedView]
    is_current: bool = True
    is_kept: bool = True  # if not, it stays only until no consumer reads it
    announced_on: list[str] = field(default_factory=list)  # the orchestrators that have told the consumers
    published_at: datetime = field(default_factory=now)  # when it last became current
    table_rows: dict[str, int] = field(default_factory=dict)  # of the tables with the rule `row_change`
    built_at: float | None = None  # when its rows were the tables' own, as a time in the log of origins
    nodes: dict[str, str] = field(default_factory=dict)  # by which that log knows each table
    # What earlier versions wrote in place of those two: the lineage of each table, and the PII of the time.
    lineage: dict[str, Lineage] = field(default_factory=dict)
    known_pii: dict[str, list[str]] = field(default_factory=dict)
    restored_by: str | None = None  # the run that last rolled back to it


@dataclass(frozen=True)
class MadeView:
    """Digests of a view as dpb left it, so that it is replaced only if it must be."""

    schema_name: str
    name: str
    query: str  # what dpb asked for
    masks: str
    definition: str  # what the warehouse made of it


@dataclass(frozen=True)
class InputRead:
    """Which rows of an input a task of a run was given."""

    run_id: str
    task: str
    input_name: str
    port: str
    stamp: str  # changes with the rows
    generation: int | None = None  # if that is held for the run; otherwise it reads the port itself
    masked: list[str] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # column with a class -> a digest of its origins
    nulls: list[str] = field(default_factory=list)  # the columns that a mask turns into NULL for it
    is_released: bool = False
    taken_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class Publisher:
    user_name: str
    dbt_schema: str | None = None


@dataclass(frozen=True)
class HashKey:
    """The secret of the mask `hash`. Only views read it."""

    secret: str


@dataclass(frozen=True)
class Label:
    """Whose records these are."""

    product: str
    prefix: str = ""
    project: str | None = None
    instance: str | None = None
    origin: str = ""  # a digest of the repo's path
    dbt_tables: dict[str, str] = field(default_factory=dict)  # table -> its `schema.table`
    layout: str = ""  # a digest of the columns that these tables are known to have
    format_version: int = FORMAT_VERSION


class Records:
    """The tables of one product."""

    def __init__(self, session: Session, home: str) -> None:
        self.session = session
        self.home = home
        self.label = record_table(session, home, "_dpb_product", Label)
        self.publisher = record_table(session, home, "_dpb_publisher", Publisher)
        self.builds = record_table(session, home, "_dpb_builds", Build)
        self.pii = record_table(session, home, "_dpb_pii", TablePii)
        self.origins = record_table(session, home, "_dpb_origins", PackedLog)
        self.node_places = record_table(session, home, "_dpb_node_places", NodePlace)
        self.tests = record_table(session, home, "_dpb_tests", RecordedTest)
        self.python_tables = record_table(session, home, "_dpb_python_tables", PythonTable)
        self.inputs = record_table(session, home, "_dpb_inputs", InputRead)
        self.generations = record_table(session, home, "_dpb_generations", Generation)
        self.views = record_table(session, home, "_dpb_views", PublishedView)  # of the current generation
        self.made_views = record_table(session, home, "_dpb_made_views", MadeView)
        self.runs = record_table(session, home, "_dpb_runs", RunRecord)
        self.broken_checks = record_table(session, home, "_dpb_broken_checks", BrokenCheck)
        # A table everywhere, since the key must be in no statement.
        self.hash_key = RecordTable(session, home, HASH_KEY_TABLE, HashKey)

    def tables(self) -> list[RecordTable[Any]]:
        return [table for table in vars(self).values() if isinstance(table, RecordTable)]

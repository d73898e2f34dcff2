"""The Plan: all that is decided, and nothing of how it is written down."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.errors import Position
from dpb.plan.graph import Graph
from dpb.plan.sources import Source
from dpb.runtime.product import InputUses, Marks
from dpb.runtime.shapes.assumed import Assumed
from dpb.spec.files import Build, Output
from dpb.spec.masks import RowCondition
from dpb.spec.project import ProductSpec, Project, TableSpec
from dpb.spec.rules import Rule
from dpb.spec.schedules import Condition
from dpb.spec.settings import Commit, Settings, Severity
from dpb.spec.shapes import Name
from dpb.tracing.known_columns import KnownColumns

if TYPE_CHECKING:
    from dpb.plan.conclusions import Conclusions
    from dpb.plan.node_readings import NodeReader
    from dpb.plan.pii.steps import StepFinder


class Table(NamedTuple):
    id: str
    name: str
    product: str
    at: Position
    settings: Settings
    node: Node | None  # None if Python builds it
    spec: TableSpec | None

    @property
    def build(self) -> Build | None:
        return self.spec.file.build if self.spec else None

    @property
    def marks(self) -> Marks:
        """Those of its table file."""
        return self.spec.file.marks if self.spec else {}

    @property
    def classes(self) -> dict[str, str]:
        """Those of its table file."""
        return self.spec.file.classes if self.spec else {}

    @property
    def declared_columns(self) -> list[str]:
        """A Python table's. What a dbt table documents is often wrong, so it declares none."""
        return [column.name for column in self.spec.file.columns] if self.spec and self.build else []


class View(NamedTuple):
    port: str
    name: str
    table: Table
    commit: Commit
    columns: dict[str, str] | None  # name in the view -> column of the table; None shows all
    copy: str
    at: Position
    rows: dict[Name, RowCondition] | None = None  # by role; None shows every row

    @property
    def label(self) -> str:
        return f"{self.port}.{self.name}"

    @property
    def conditions(self) -> dict[str, str] | None:
        """`rows`, as plain text."""
        return {str(role): str(condition) for role, condition in self.rows.items()} if self.rows else None


class Port(NamedTuple):
    name: str
    product: str
    at: Position
    spec: Output
    views: tuple[View, ...]
    consumers: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()  # its own, and the roles of its consumers
    unmasked_roles: tuple[str, ...] = ()
    consumer_roles: tuple[str, ...] = ()


class Input(NamedTuple):
    port: Port
    wait: bool
    masked: bool
    at: Position
    reason: str  # what makes it one
    is_for_tests: bool = False  # whether only tests and rules read it


class Check(NamedTuple):
    """A rule, on its table."""

    name: str
    table: Table
    column: str | None
    rule: Rule
    severity: Severity
    to: Table | View | None
    test: str | None  # the name of the dbt test, if dbt runs it


class Mark(NamedTuple):
    """Why a name is PII."""

    origin: str  # table.column
    at: Position
    through: str | None = None  # the table.column where SQL last gave it a new name
    entry: tuple[str, ...] = ()  # the names that lead to it in dbt's YAML, whose lines dbt does not keep
    pii_class: str | None = None  # as written on this mark; `PiiSource` says where it holds


class PiiSource(NamedTuple):
    """What a column's PII is made of."""

    origins: tuple[str, ...]  # each `table.column` where it enters, or is more than renamed
    pii_class: str | None = None
    is_own_class: bool = False  # whether the column's own mark gives it


class DbtStage(NamedTuple):
    tables: tuple[Table, ...]
    nodes: dict[str, tuple[str, ...]]
    reads: dict[str, tuple[Table | View, ...]]  # by table id
    tested: tuple[Table | View, ...]  # all that its tests read
    sources: tuple[str, ...]
    listed_tests: tuple[str, ...]  # those that run here but dbt would not pick, or that must not go missing
    tests_elsewhere: tuple[str, ...]
    has_stray_tests: bool
    ports: dict[str, View]
    links: dict[str, Table | View]  # what stands behind each ref or source that leaves the stage
    upstream_of_ports: tuple[str, ...]
    marks: dict[str, Marks]
    same_tables: Mapping[str, list[str]] = {}  # its nodes, and those above -> their other names
    namesakes: tuple[str, ...] = ()  # the nodes that another target may add to those
    dpb_schemas: Mapping[str, list[str]] = {}  # source -> the schemas of dpb's that it might point into
    traced: Mapping[str, str] = {}  # models and macros that PII was traced through -> their checksums
    assumed: Assumed = Assumed()  # the rest of what tracing assumed
    turn: str = ""  # "alone" or "shared", if some stage's hooks touch what another's may


class Task(NamedTuple):
    id: str
    step: Literal["build_table", "audit_table", "build_dbt", "apply_access", "publish_outputs"]
    settings: Settings
    after: tuple[str, ...] = ()
    table: Table | None = None
    needs: tuple[Table, ...] = ()
    checks: tuple[Check, ...] = ()
    stage: DbtStage | None = None


class Schedule(NamedTuple):
    cron: str | None
    timezone: str
    ports: Condition | None


class ProductPlan(NamedTuple):
    spec: ProductSpec
    tables: dict[str, Table]
    ports: dict[str, Port]
    inputs: dict[str, Input]
    reads: tuple[View, ...]  # the views that its dbt nodes read
    upstream: tuple[str, ...]  # every product above it, in the order that they run
    checks: tuple[Check, ...]
    dbt_tests: tuple[str, ...]  # the ids of those that run in it
    tasks: tuple[Task, ...]
    checked_by: dict[str, list[str]]  # table -> the tasks that check it after its own, in order
    schedule: Schedule
    input_uses: Mapping[str, InputUses] = {}  # by `port.view`

    @property
    def name(self) -> str:
        return self.spec.name


class Plan(NamedTuple):
    project: Project
    manifest: Manifest
    graph: Graph
    conclusions: "Conclusions"
    node_reader: "NodeReader"
    steps: "StepFinder"
    products: dict[str, ProductPlan]  # producers first
    sources: dict[str, Source]
    pii: dict[str, dict[str, Mark]]  # table id -> lower-case name -> why
    known_columns: KnownColumns | None = None  # None if nothing is marked
    pii_sources: Mapping[str, Mapping[str, PiiSource]] = {}  # by table id and lower-case name
    variants: Mapping[
        str | None, "Plan"
    ] = {}  # by instance, if they differ in what goes into the dbt project

    @property
    def ports(self) -> dict[str, Port]:
        return {name: port for product in self.products.values() for name, port in product.ports.items()}

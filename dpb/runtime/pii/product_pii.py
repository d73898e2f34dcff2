"""The PII of a product's tables and inputs, as generation traced it and as the records have it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from ..graphs import reachable
from ..lineage.edges import holds
from ..lineage.later_marks import LaterMarks
from ..lineage.recording import Origins
from ..marks import is_among
from ..product import DbtSpec, Location
from ..records.comments import origins_digest
from ..records.pii import TablePii, UntracedRows
from ..records.tables import Build, now
from ..run import Run
from ..warehouses.base import Session
from .history import History
from .holdings import LINGERING, NewBuild, ParentPii, lingering_inputs, pii_after


def parents_in_stage(spec: DbtSpec, node: str) -> tuple[list[str], list[str]]:
    """A dbt table's own code, with that of its ephemeral models, and the tables and inputs that it reads."""
    names = {table_node: table for table, table_node in spec["tables"].items()} | spec.get("links", {})
    inlined = reachable(
        [node],
        lambda key: [
            parent for parent in spec["nodes"][key] if parent in spec["nodes"] and parent not in names
        ],
    )
    parents = {names[parent] for key in inlined for parent in spec["nodes"][key] if parent in names}
    return inlined, sorted(parents)


class ProductPii:
    def __init__(self, session: Session, run: Run, inputs: Mapping[str, Location]) -> None:
        self.session = session
        self.run = run
        self.inputs = inputs
        self.history = History(session, run)
        self.origins = Origins(session, run)
        self.built: dict[str, TablePii] = {}  # by this task
        self.questions: dict[str, str] = {}  # by the name of untraced rows whose cause is still there
        self.inputs_read: dict[str, ParentPii] = {}

    @cached_property
    def stages(self) -> list[DbtSpec]:
        return list(self.run.tasks.dbt.values())

    @cached_property
    def above_ports(self) -> set[str]:
        """The tables that are in a port, or have a path to one."""
        tasks = self.run.tasks
        parents = {spec["table"]: spec["needs"] for spec in tasks.builds.values()}
        for spec in self.stages:
            parents |= {table: parents_in_stage(spec, node)[1] for table, node in spec["tables"].items()}
        published = tasks.published_tables
        return set(reachable(published, lambda table: parents.get(table, ())))

    @cached_property
    def followed(self) -> dict[str, list[str]]:
        return {
            name: columns
            for spec in self.stages
            for name, columns in spec.get("assumed", {}).get("followed", {}).items()
        }

    @cached_property
    def traced_before(self) -> dict[str, set[str]]:
        """By node: the columns that tracing has followed as PII into the table's children."""
        return {record.node: set(record.origins) for record in self.history.own.values()}

    @cached_property
    def later_marks(self) -> LaterMarks:
        return self.origins.later_marks(self.traced_before)

    def exposed(self, table: str) -> set[str]:
        """The columns that a mark reaches only by the code that wrote some of the rows."""
        return self.later_marks.in_rows(self.origins.nodes.get(table, table))

    def followed_later(self, table: str) -> set[str]:
        """A table's PII that the log of origins follows into its children."""
        record = self.built.get(table) or self.history.own.get(table)
        columns = record.columns - self.traced_before.get(record.node, set()) if record else ()
        exposed = self.exposed(table)
        return {column for column in columns if holds(exposed, column)}

    def traced(self, table: str) -> list[str]:
        """The columns that generation found to be PII or made from it, and followed into other tables."""
        return self.followed.get(table, self.run.product["pii"].get(table, []))

    def lineage(self, table: str) -> dict[str, list[str]]:
        """Where generation found the PII of each column to come from."""
        return self.run.product.get("pii_origins", {}).get(table, {})

    def vouched(self, table: str) -> list[str]:
        return self.run.product.get("own_classes", {}).get(table, [])

    def with_findings(self, build: Build) -> Build:
        """A settled build, with what its rows hold beyond what was traced."""
        record = self.built[build.table_name]
        return replace(build, lingering_pii=record.lingering, pii_origins=record.lineage or {})

    def cleared(self, table: str) -> set[str]:
        """The columns of a table that are marked `pii: false`."""
        marks: dict[str, bool] = {}
        for spec in self.stages:
            marks |= spec.get("marks", {}).get(spec["tables"].get(table, ""), {})
        marks |= self.run.product["marks"].get(table, {})
        return {column for column, is_pii in marks.items() if not is_pii}

    def parent(self, name: str) -> ParentPii:
        """A table of the product, or an input by `port.view`."""
        if name in self.inputs:
            if name not in self.inputs_read:
                self.inputs_read[name] = self.read_input(name)
            return self.inputs_read[name]
        record = self.built.get(name) or self.history.own.get(name)
        if not record:
            return ParentPii(self.traced(name))
        lingering = sorted(set(record.lingering) - self.followed_later(name)) if record.lingering else []
        return ParentPii(self.traced(name), lingering, record.untraced, record.mixed)

    def read_input(self, name: str) -> ParentPii:
        """An input that is read masked brings no PII."""
        place = self.inputs[name]
        if "pii" not in place:
            return ParentPii()
        traced = self.followed.get(name, place["pii"])
        unknown = [column for column in place["masked"] if not is_among(column, traced)]
        mixed = [
            origins
            for column, origins in self.run.product["inputs"][name].get("origins", {}).items()
            if place.get("origins", {}).get(column) != origins_digest(origins)
        ]
        return ParentPii(traced, unknown, mixed=mixed)

    def is_covered(self, rows: UntracedRows, value_of: Callable[[str], str]) -> bool:
        """Whether today's tracing speaks for these rows. `value_of` gives a fact of dbt's as it is today."""
        for subject, value in rows.facts.items():
            kind, _, rest = subject.partition(" ")
            if kind == LINGERING:
                parent = rest.removesuffix(f" {value}")
                if value not in {*self.parent(parent).traced, *self.cleared(parent)}:
                    return False
            elif value_of(subject) != value:
                return False
        return True

    def settle(self, build: NewBuild, earlier: TablePii) -> None:
        table = build.table.table_name
        record = replace(pii_after(build, earlier), built_at=earlier.built_at)
        if record != self.history.own.get(table) or not record.built_at:
            record = replace(record, built_at=now())
        self.built[table] = record
        self.questions |= {rows.name: question for rows, question in lingering_inputs(build)}

    def save(self, also: Collection[str] = ()) -> None:
        """A table with no PII needs no record, unless it is one of `also`, or has one that says otherwise."""
        self.history.save(
            record
            for table, record in self.built.items()
            if record.columns or record.untraced or record.flow or table in also or table in self.history.own
        )
        for table, record in self.built.items():
            if record.lingering and table in self.above_ports:
                self.run.warn(
                    f"{table} may hold PII from earlier builds in {', '.join(record.lingering)}, which stays "
                    "masked until those rows are gone, or the column is marked `pii: false`"
                )

    def refusals(self) -> Iterator[str]:
        """Each set of untraced rows once, at the first table with a path to a port that has it."""
        told = set()
        for table, record in self.built.items():
            for rows in record.untraced:
                if rows.name not in told and table in self.above_ports:
                    told.add(rows.name)
                    yield self.refusal(table, rows)

    def refusal(self, table: str, rows: UntracedRows) -> str:
        if rows.name in self.questions:
            return self.questions[rows.name]
        return (
            f"{table} has rows that may hold PII in any column: when they were written, {rows.cause}. "
            "Rebuild the table with full_refresh, unless it is a snapshot. Or check its rows, mark the "
            f"columns that hold PII, write `pii_reviewed: [{rows.name}]` in tables/{table}.yaml, and run "
            "dpb generate."
        )

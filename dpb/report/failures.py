"""The checks that broke in a product's last run, each with its SQL and a sample of its rows."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from dpb.emit.sql import filled, macros, rule_arguments
from dpb.plan.model import Plan, ProductPlan, View
from dpb.report.columns import aligned
from dpb.report.hidden_columns import HiddenColumns
from dpb.runtime.dbt.secrets import HIDDEN
from dpb.runtime.records.tables import Records
from dpb.runtime.reporting import counted, listed
from dpb.runtime.run_records import BrokenCheck, Outcome
from dpb.runtime.warehouses.base import Session
from dpb.runtime.warehouses.catalog import Place
from dpb.spec.rules import RowChange
from dpb.tracing.samples import QueriedTable, columns_free_of_pii
from dpb.tracing.table_columns import Untraceable

# What `breaking_rows_without_values` puts around the rows of a generated test.
WITHOUT_VALUES = re.compile(r"select 1 as breaks_the_rule\nfrom \(\n(.*)\n\) as breaking\s*$", re.DOTALL)
MAX_CELL_WIDTH = 40


class FailureFacts(TypedDict):
    product: str
    run_id: str
    task: str
    name: str
    severity: str
    breaking_rows: int | None
    sql: str | None
    sample: list[dict[str, Any]]
    masked: list[str]  # columns of the sample, which are null there
    note: str | None  # why there is no sample


class NoSampleError(Exception):
    """Its message ends the sentence "there is no sample, since ..."."""


def last_broken_checks(records: Records) -> list[BrokenCheck]:
    """Of the last run that built something."""
    tables = [records.runs.place, records.broken_checks.place]
    if len(records.session.catalog.relations(tables)) < len(tables):
        return []
    runs = records.runs.read(outcome=[Outcome.PUBLISHED, Outcome.FAILED, Outcome.KEPT])
    last = max(runs, key=lambda run: run.ended_at, default=None)
    checks = records.broken_checks.read(run_id=last.run_id) if last else []
    return sorted(checks, key=lambda check: (check.severity, check.name))


class Sampler:
    """For one product."""

    def __init__(self, plan: Plan, product: ProductPlan, records: Records, hidden: HiddenColumns) -> None:
        self.prefix = plan.project.instance.prefix
        self.product = product
        self.records = records
        self.session: Session = records.session
        self.hidden = hidden
        self.views = {view.label: view for entry in product.inputs.values() for view in entry.port.views}

    def facts(self, check: BrokenCheck, limit: int) -> FailureFacts:
        facts = FailureFacts(
            product=self.product.name,
            run_id=check.run_id,
            task=check.task,
            name=check.name,
            severity=check.severity,
            breaking_rows=check.breaking_rows,
            sql=None,
            sample=[],
            masked=[],
            note=None,
        )
        try:
            sql = self.sql_of(check)
            tables = {as_written(relation, sql): table for relation, table in self.tables_of(check)}
            facts["sql"] = sql = self.on_ports(sql, tables)
            if check.breaking_rows is None:
                mistake = None if HIDDEN in sql else self.session.mistake_in(sql)  # which reads no row
                raise NoSampleError(f"it could not run: {mistake}" if mistake else "it could not run")
            tables |= {self.port_relation(view): view for view in self.views.values()}
            self.add_sample(facts, sql, tables, limit)
        except (NoSampleError, Untraceable) as reason:
            facts["note"] = f"there is no sample, since {reason}"
        return facts

    def sql_of(self, check: BrokenCheck) -> str:
        if check.sql:
            generated = WITHOUT_VALUES.search(check.sql)
            return (generated[1] if generated else check.sql).strip()
        for rule in self.product.checks:
            if check.check_id != f"{rule.table.name}.{rule.name}":
                continue
            if isinstance(rule.rule, RowChange):
                raise NoSampleError("it compares two counts, which dpb history shows")
            [this, *others] = check.relations.values()
            relations = {"this": this, "to": others[0] if others else this}
            sql = macros()["breaking_rows"](rule.rule.kind, rule_arguments(rule, self.session.dialect.name))
            return filled(sql, str, relations.__getitem__)
        raise NoSampleError("its SQL is not known")

    def tables_of(self, check: BrokenCheck) -> Iterator[tuple[str, View | str]]:
        """Each relation that the check may name, with the input that it is, or else the id of its table."""
        for name, relation in check.relations.items():
            if relation:
                table = self.product.tables.get(name)
                yield relation, self.views.get(name) or (table.id if table else name)

    def port_relation(self, view: View) -> str:
        return self.session.dialect.relation(Place(self.prefix + view.port, view.name))

    def on_ports(self, sql: str, tables: dict[str, View | str]) -> str:
        """With a port's view in the place of each input that the run has let go of."""
        plain = aliased = sql
        for relation, table in tables.items():
            if isinstance(table, View) and self.session.mistake_in(f"select * from {relation}"):
                port = self.port_relation(table)
                whole = re.compile(rf"{re.escape(relation)}(?![\w$])")  # and not the start of a longer name
                plain = port.join(whole.split(plain))
                aliased = f"{port} as {relation.rpartition('.')[2]}".join(whole.split(aliased))
        # The SQL may say `orders.id`, where the view has another name.
        is_mended = plain != sql and self.session.mistake_in(plain) and not self.session.mistake_in(aliased)
        return aliased if is_mended else plain

    def add_sample(self, facts: FailureFacts, sql: str, tables: dict[str, View | str], limit: int) -> None:
        """The query asks for no column that may hold PII, so none reaches this machine."""
        session = self.session
        if HIDDEN in sql:
            raise NoSampleError("its SQL needs a secret")
        if mistake := session.mistake_in(sql):
            raise NoSampleError(f"the warehouse says: {mistake}")
        queried = []
        for relation, table in tables.items():
            if relation in sql and not session.mistake_in(f"select * from {relation}"):
                columns = session.columns(relation)
                queried.append(
                    QueriedTable(relation, columns, self.hidden.among(table, columns, self.records))
                )
        names = session.columns(f"({sql}\n) as breaking")
        is_shown = columns_free_of_pii(sql, queried, session.dialect.name)
        if len(is_shown) != len(names):
            raise NoSampleError("its columns are not all known")

        aliases = names
        renaming = ""  # which not every warehouse has
        if len(set(map(str.lower, names))) < len(names):
            aliases = [f"column_{position}" for position in range(len(names))]
            renaming = f"({', '.join(aliases)})"
        items = ", ".join(
            session.dialect.quoted("breaking", alias) if shown else "null"
            for alias, shown in zip(aliases, is_shown, strict=True)
        )
        try:
            rows = session.rows(f"select {items} from ({sql}\n) as breaking {renaming} limit {limit}")
        except session.error as error:
            raise NoSampleError(f"of {session.withheld(error)}") from None
        names = distinct(names)
        facts["masked"] = [name for name, shown in zip(names, is_shown, strict=True) if not shown]
        facts["sample"] = [dict(zip(names, map(plain, row), strict=True)) for row in rows]
        if limit and not rows:
            raise NoSampleError("no row breaks it now")


def as_written(relation: str, sql: str) -> str:
    """A project's `quoting` may leave out some of the quotes that dpb puts in an input's name."""
    pattern = re.escape(relation).replace('"', '"?')
    found = None if relation in sql else re.search(rf"(?<![\w$.]){pattern}(?![\w$])", sql)
    return found[0] if found else relation


def distinct(names: Sequence[str]) -> list[str]:
    return [
        f"{name} ({position + 1})" if name in names[:position] else name
        for position, name in enumerate(names)
    ]


def plain(value: object) -> object:
    """As JSON can hold it."""
    is_finite = isinstance(value, float) and abs(value) < float("inf")
    return value if value is None or is_finite or isinstance(value, int | str) else str(value)


def failures_text(failures: Sequence[FailureFacts]) -> list[str]:
    lines = []
    for facts in failures:
        rows = facts["breaking_rows"]
        verdict = "could not run" if rows is None else f"is broken by {counted(rows, 'row')}"
        lines += ["", f"{facts['product']}: {facts['severity']}: {facts['name']} {verdict}", ""]
        if facts["sql"]:
            lines += [*(f"    {line}" for line in facts["sql"].splitlines() if line.strip()), ""]
        if sample := facts["sample"]:
            cells = [[cell(row[name], name in facts["masked"]) for name in row] for row in sample]
            lines += aligned([list(sample[0]), *cells], "  ")
        if facts["masked"]:
            lines.append(f"  masked, as PII or as untraced: {listed(facts['masked'])}")
        if facts["note"]:
            lines.append(f"  {facts['note']}")
    return lines[1:] or ["no test or rule broke in the last run; dpb history names a task that failed"]


def cell(value: object, is_masked: bool) -> str:
    if value is None:
        return "***" if is_masked else "NULL"
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
    return text if len(text) <= MAX_CELL_WIDTH else text[: MAX_CELL_WIDTH - 1] + "…"

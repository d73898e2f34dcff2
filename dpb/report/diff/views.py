"""How a port's view has changed: its columns, their types and masks, and its rules."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from dpb.report.contract.checks import TableCheck
from dpb.report.contract.ports import ColumnContract, TableContract
from dpb.report.diff.edit import UNKNOWN, Edit, Reach
from dpb.report.diff.edits import Edits
from dpb.report.diff.findings import Finding
from dpb.report.diff.table_inputs import TableInputs
from dpb.runtime.reporting import listed

TYPE_ALIASES = {
    r"int4?": "integer",
    r"int8": "bigint",
    r"int2": "smallint",
    r"bool": "boolean",
    r"decimal": "numeric",
    r"float8|double precision": "double",
    r"character varying": "varchar",
    r"timestamp with time zone": "timestamptz",
    r"timestamp without time zone": "timestamp",
}


class ViewDiff:
    def __init__(self, old: TableContract, new: TableContract, edits: Edits) -> None:
        self.old = old
        self.new = new
        self.edits = edits
        self.table_name = edits.new.label(new.table)
        self.is_exact = old.is_exact and new.is_exact
        self.is_python = not edits.new.tables[new.table].node
        self.replacement = None
        if old.table == edits.former_id(new.table):
            self.causes = edits.reaching(new.table)
        else:
            self.replacement = f"it showed {edits.old.label(old.table)} and shows {self.table_name}"
            self.causes = {self.replacement: UNKNOWN}
        self.renamed = self.renamed_columns()

    def findings(self) -> Iterator[Finding]:
        if self.old.name != self.new.name:
            yield Finding("breaks", f"the table is renamed to {self.new.name}")
        if self.old.commit != self.new.commit:
            what = f"commit was {self.old.commit}, and is {self.new.commit}"
            yield Finding("weakens" if self.new.commit == "live" else "safe", what)
        if self.table_name in self.causes and not self.cause_of(lambda edit: edit.reach != Reach.ROWS):
            yield Finding("safe", f"{self.table_name} changed, which can change its rows and not its columns")
        yield from self.name_changes() if self.is_exact else self.possible_name_changes()
        yield from self.type_changes()
        yield from self.mask_changes()
        yield from self.rule_changes()

    def cause_of(self, is_to_blame: Callable[[Edit], object]) -> str | None:
        parts = [part for part, edit in self.causes.items() if is_to_blame(edit)]
        if not parts:
            return None
        return self.replacement or f"{listed(parts, 3)} changed"

    def renamed_columns(self) -> dict[str, str]:
        """The lower-case name that each had -> the one that it has."""
        added = {key: column for key, column in self.new.columns.items() if key not in self.old.columns}
        renamed = {}
        for key, column in self.old.columns.items():
            if key in self.new.columns or not self.is_exact:
                continue
            if heir := next((name for name in added if self.is_renamed(column, added[name])), None):
                renamed[key] = heir
                del added[heir]
        return renamed

    def is_renamed(self, was: ColumnContract, now: ColumnContract) -> bool:
        if was.source == now.source:
            return True
        if self.is_python:  # there is no SQL to tell, so: in the same place, and of the same type
            old_place = list(self.old.columns.values()).index(was)
            return old_place == list(self.new.columns.values()).index(now) and was.type == now.type
        return any(edit.renamed.get(was.source) == now.source for edit in self.causes.values())

    def name_changes(self) -> Iterator[Finding]:
        old = self.old
        new = self.new
        for key, column in old.columns.items():
            if key in self.renamed:
                heir = new.columns[self.renamed[key]]
                yield Finding("breaks", f"the column {column.name} is renamed to {heir.name}")
            elif key not in new.columns:
                yield Finding("breaks", f"the column {column.name} is gone")
        for key, column in new.columns.items():
            if key not in old.columns:
                if key not in self.renamed.values():
                    yield Finding("safe", f"a new column, {column.name}")
            elif old.is_picked and new.is_picked and old.columns[key].name != column.name:
                # Postgres minds case.
                yield Finding("breaks", f"the column {old.columns[key].name} is now spelled {column.name}")
            if column.name in new.missing and column.name not in old.missing:
                yield Finding("breaks", f"the table has no column {column.source}, so publishing will fail")

    def possible_name_changes(self) -> Iterator[Finding]:
        """Where not all of the columns are known, then or now."""
        cause = self.cause_of(lambda edit: edit.is_unknown)
        if cause or self.old.is_picked != self.new.is_picked:
            gone = [column.name for key, column in self.old.columns.items() if key not in self.new.columns]
            hint = f"; {listed(gone)} is no longer listed" if gone else ""
            what = f"{cause or 'its list of columns changed'}, and dpb cannot tell its columns{hint}"
            yield Finding("unknown", what, cause)
            return
        for part, edit in self.causes.items():
            cause = f"{part} changed"
            if edit.gone:
                fates = [fate_of(name, edit) for name in sorted(edit.gone)]
                yield Finding("unknown", f"{cause}, where {listed(fates, 5)}; the view may show that", cause)
            if edit.remade:
                what = f"{cause}, and dpb cannot tell the type of {listed(sorted(edit.remade), 5)}"
                yield Finding("unknown", what, cause)
            if added := sorted(edit.added - set(edit.renamed.values())):
                yield Finding("safe", f"{cause}, so it may gain {listed(added, 5)}", cause)

    def type_changes(self) -> Iterator[Finding]:
        doubtful = []
        for key, was in self.old.columns.items():
            now = self.new.columns.get(self.renamed.get(key, key))
            if not now:
                continue
            is_remade = any(edit.may_retype(now.source) for edit in self.causes.values())
            is_swapped = was.source != now.source and not self.is_renamed(was, now)
            has_enforced_type = was.is_type_enforced or now.is_type_enforced
            if was.type and now.type and canonical(was.type) != canonical(now.type):
                what = f"the type of {now.name} was {was.type}, and is {now.type}"
                if is_remade or is_swapped or has_enforced_type:
                    yield Finding("breaks", what)
                else:
                    yield Finding("safe", f"{what}, in its documentation only")
            elif is_swapped:
                yield Finding("unknown", f"the column {now.name} showed {was.source}, and shows {now.source}")
            elif was.is_type_enforced and now.is_type_enforced:
                continue
            elif (is_remade or has_enforced_type) and now.name not in self.new.missing:
                doubtful.append(now)
        if doubtful and self.is_exact:
            cause = self.cause_of(lambda edit: any(edit.may_retype(column.source) for column in doubtful))
            names = listed((column.name for column in doubtful), 5)
            what = f"{cause or 'a declared type came or went'}, and dpb cannot tell the type of {names}"
            yield Finding("unknown", what, cause)

    def mask_changes(self) -> Iterator[Finding]:
        for key in sorted(self.new.pii.keys() - self.old.pii.keys()):
            is_new = any(key in edit.added for edit in self.causes.values())
            if key in self.old.columns:
                name = self.old.columns[key].name
                fate = "masked" if key in self.new.classes else "NULL"
                yield Finding("breaks", f"the column {name} is now PII, and {fate} to other readers")
            elif not self.old.is_exact and not is_new:
                what = f"{key} is now PII; if the table had such a column, it is NULL to other readers"
                yield Finding("unknown", what)

    def rule_changes(self) -> Iterator[Finding]:
        names = {key: self.new.columns[heir].name for key, heir in self.renamed.items()}
        before = [
            with_code(check, self.edits.old_inputs).with_columns_renamed(names) for check in self.old.checks
        ]
        after = [with_code(check, self.edits.new_inputs) for check in self.new.checks]
        new_checks = [check for check in after if check not in before]
        reported = []
        for check in before:
            columns = {name.lower() for name in check.columns}
            lost_its_column = self.new.is_exact and not columns <= self.new.columns.keys()
            if not lost_its_column and not any(other.implies(check) for other in after):
                heir = next((other for other in new_checks if other.is_like(check)), None)
                reported.append(heir)
                yield weakening(check, heir)
        for check in after:
            is_edited = check.code and check in reported
            if not is_edited and not any(other.implies(check) for other in before):
                yield Finding("safe", f"a new or stricter rule, {check}")


def with_code(check: TableCheck, inputs: TableInputs) -> TableCheck:
    return replace(check, test=None, code=inputs.code_of_test(check.test)) if check.test else check


def fate_of(column: str, edit: Edit) -> str:
    return f"{column} is renamed to {edit.renamed[column]}" if column in edit.renamed else f"{column} is gone"


def weakening(check: TableCheck, heir: TableCheck | None) -> Finding:
    if not heir:
        return Finding("weakens", f"the rule {check} is gone")
    if (heir.options, heir.severity) == (check.options, check.severity):
        return Finding("weakens", f"the SQL of the rule {check} was edited, and may let more rows pass")
    manner = " as a warning" if heir.severity == "warning" else ""
    return Finding("weakens", f"the rule {check} is now {heir.terms}{manner}")


def canonical(sql_type: str) -> str:
    text = " ".join(sql_type.lower().split())
    for alias, name in TYPE_ALIASES.items():
        text = re.sub(rf"\b({alias})\b", name, text)
    return text.replace(" ", "")

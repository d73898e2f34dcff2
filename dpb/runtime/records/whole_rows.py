"""Records where there are no transactions: each change writes all the rows again, in one statement."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ..warehouses.base import Session
from ..warehouses.stepwise.dialect import StepwiseDialect
from .rows import RecordTable, Row, stored_value

Stored = dict[str, Any]  # a row as the warehouse has it, by column


def record_table(session: Session, schema: str, name: str, row_type: type[Row]) -> RecordTable[Row]:
    kind = RecordTable if session.dialect.has_transactions else WholeRecordTable
    return kind(session, schema, name, row_type)


def matches(row: Stored, equal: Mapping[str, object]) -> bool:
    return all(
        row.get(name) in (wanted if isinstance(wanted, list) else [wanted]) for name, wanted in equal.items()
    )


class WholeRecordTable(RecordTable[Row]):
    def create(self) -> None:
        self.write([], comment="")

    def add_columns(self) -> None:
        self.write(self.stored(), self.present_comment())

    def comment(self, text: str) -> None:
        self.write(self.stored(), text)

    def read(self, **equal: object) -> list[Row]:
        return [self.row_of(self.values_of(row)) for row in self.stored() if matches(row, equal)]

    def distinct(self, name: str) -> set[Any]:
        return {row.get(name) for row in self.stored()} - {None}

    def insert(self, rows: Iterable[Row]) -> None:
        self.change(rows, None, {})

    def delete(self, **equal: object) -> None:
        self.change([], equal, {})

    def replace(self, rows: Iterable[Row], **equal: object) -> None:
        self.change(rows, equal, {})

    def update(self, changes: Mapping[str, object], **equal: object) -> None:
        self.change([], equal, changes)

    def change(
        self, added: Iterable[Row], equal: Mapping[str, object] | None, changes: Mapping[str, object]
    ) -> None:
        """The rows that match `equal` get the `changes`, or go if there are none."""
        with self.session.transaction():
            self.session.take_turn(self.place.schema)
            old = self.stored()
            new = []
            for row in old:
                if equal is None or not matches(row, equal):
                    new.append(row)
                elif changes:
                    new.append(row | {name: stored_value(value) for name, value in changes.items()})
            new += [{name: stored_value(getattr(row, name)) for name in self.types} for row in added]
            if new != old:
                self.write(new, self.present_comment())

    def values_of(self, row: Stored) -> tuple[Any, ...]:
        values = map(row.get, self.types)
        return tuple(value.timestamp() if isinstance(value, datetime) else value for value in values)

    def stored(self) -> list[Stored]:
        memory = self.session.memory(self.place.schema)
        if self.place not in memory:
            rows = self.session.rows(f"select * from {self.relation}")
            names = self.session.result_columns()
            memory[self.place] = [dict(zip(names, row, strict=True)) for row in rows]
        return list(memory[self.place])

    def present_comment(self) -> str:
        memory = self.session.memory(self.place.schema)
        if (self.place, "comment") not in memory:
            memory[self.place, "comment"] = super().present_comment()
        return str(memory[self.place, "comment"])

    def write(self, rows: list[Stored], comment: str) -> None:
        assert isinstance(self.dialect, StepwiseDialect)
        values = [[row.get(name) for name in self.types] for row in rows]
        query = self.dialect.literal_rows(self.column_types(), values)
        memory = self.session.memory(self.place.schema)
        memory.pop(self.place, None)  # a statement whose answer is lost may still have run
        self.session.execute_all(self.dialect.create_record(self.place, query, comment))
        memory[self.place] = rows
        memory[self.place, "comment"] = comment

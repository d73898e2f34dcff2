"""A returned table by standard SQL: literals go into a new table, which takes the old one's name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ...loading.table_load import unknown_type
from ...loading.text_load import TextLoad, Texts
from ...loading.values import TargetColumn
from ...reporting import TaskError
from ..base import Session
from ..catalog import Kind, Place
from ..dialect import shortened

CHARACTERS_A_STATEMENT = 500_000  # half of the limit that most warehouses have
FAMILIES = {
    r"boolean": "boolean",
    r"(tiny|small|big)?int(eger)?": "integer",
    r"double.*": "double",
    r"(var)?char.*": "text",
    r"date": "date",
    r"timestamp.* with time zone": "timestamptz",
    r"timestamp.*": "timestamp",
    r"varbinary": "binary",
}
# For values whose own type few warehouses store.
STAND_INS = {"json": "varchar", "jsonb": "varchar", "interval": "varchar", "numeric": "decimal(38, 18)"}


class LiteralLoad(TextLoad):
    families = FAMILIES

    def __init__(self, session: Session, schema: str, table: str) -> None:
        super().__init__(session, schema, table)
        self.dialect = session.dialect
        self.new_table = Place(schema, shortened(f"_dpb_new_{table}"))

    def spelled(self, suggested_type: str) -> str:
        name = STAND_INS.get(suggested_type) or self.dialect.spelled(suggested_type)
        return name.replace("numeric", "decimal")

    def full_type(self, type_name: str) -> str:
        """With the sizes that the warehouse gives it. The driver raises if there is no such type."""
        self.session.execute(f"select cast(null as {type_name})")
        return type_name

    def cast(self, text: str, column: TargetColumn) -> str:
        return f"cast({text} as {column.type})"

    def begin(self, types: Mapping[str, str]) -> None:
        for name, text in types.items():
            try:
                self.add_column(name, self.full_type(self.spelled(self.scalar_type(name, text))))
            except self.session.error as error:
                if self.session.is_interruption(error):
                    raise
                raise unknown_type(name, text) from None
        columns = ", ".join(f"{self.dialect.quoted(column.name)} {column.type}" for column in self.columns)
        self.session.execute(self.dialect.drop(Kind.TABLE, self.new_table))
        self.session.execute(f"create table {self.dialect.relation(self.new_table)} ({columns})")
        self.opened.push(self.discard)

    def discard(self, error_type: object, error: object, traceback: object) -> None:
        if error:
            with suppress(self.session.error):  # or the next load drops it
                self.session.execute(self.dialect.drop(Kind.TABLE, self.new_table))

    def add_texts(self, columns: Sequence[Texts]) -> None:
        literals = [list(map(self.dialect.literal, texts)) for texts in columns]
        names = ", ".join(f"c{number}" for number in range(len(self.columns)))
        for rows in batches([f"({', '.join(row)})" for row in zip(*literals, strict=True)]):
            self.insert(f"(values {', '.join(rows)}) as returned ({names})")

    def insert(self, rows: str) -> None:
        casts = [self.cast(f"c{number}", column) for number, column in enumerate(self.columns)]
        table = self.dialect.relation(self.new_table)
        try:
            self.session.execute(f"insert into {table} select {', '.join(casts)} from {rows}")
        except self.session.error as error:
            if self.session.is_interruption(error):
                raise
            # The error names the value and not the column, so each column is tried alone.
            for column, value in zip(self.columns, casts, strict=True):
                try:
                    self.session.execute(f"select count(distinct {value}) from {rows}")
                except self.session.error:
                    raise column.misfit() from None
            raise TaskError(f"the warehouse refused it with {self.session.withheld(error)}") from None

    def finish(self) -> None:
        self.session.execute(self.dialect.drop(Kind.TABLE, self.place))
        self.session.execute(f"alter table {self.dialect.relation(self.new_table)} rename to {self.relation}")


def batches(rows: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for row in rows:
        if batch and size + len(row) > CHARACTERS_A_STATEMENT:
            yield batch
            batch = []
            size = 0
        batch.append(row)
        size += len(row) + 2
    if batch:
        yield batch

"""A returned table into Snowflake. Its rows go through a stage, so that no statement holds a value."""

import io
import re
import uuid
from collections.abc import Mapping, Sequence

from ...reporting import TaskError
from ..base import Session
from ..loading.table_load import unknown_type
from ..loading.text_load import TextLoad, Texts

BYTES_A_FILE = 50_000_000
FAMILIES = {
    r"boolean": "boolean",
    r"(tiny|small|big|byte)?int(eger)?|(number|numeric|decimal)(\(\d+(, ?0)?\))?": "integer",
    r"float.?|double.*|real": "double",
    r"(n?(var)?char|text|string).*": "text",
    r"date": "date",
    r"timestamp_?l?tz.*|timestamp.* with .*time zone": "timestamptz",
    r"timestamp.*|datetime.*": "timestamp",
    r"(var)?binary.*": "binary",
    r"variant|object|array": "json",
}
# Postgres's names, where Snowflake lacks them or would round every fraction.
TYPE_NAMES = {
    "bytea": "binary",
    "json": "variant",
    "jsonb": "variant",
    "interval": "varchar",
    "uuid": "varchar",
    "numeric": "number(38, 18)",
    "timestamp": "timestamp_ntz",
}
CSV = """type = csv field_optionally_enclosed_by = '"' escape_unenclosed_field = none"""
BLAMED_COLUMN = re.compile(r'column "[^"]*"\["(?:[^"]|"")*":(\d+)\]')


class SnowflakeLoad(TextLoad):
    families = FAMILIES

    def __init__(self, session: Session, schema: str, table: str) -> None:
        super().__init__(session, schema, table)
        # Both are temporary, and end with the session.
        self.new_table = session.relation(schema, f"_dpb_new_{uuid.uuid4().hex[:8]}")
        self.stage = session.dialect.quoted(schema, f"_dpb_stage_{uuid.uuid4().hex[:8]}")
        self.file = io.BytesIO()
        # No value can be this. An empty field will not do: alone in its row, it would be a blank line.
        self.null = uuid.uuid4().hex

    def spelled(self, suggested_type: str) -> str:
        return TYPE_NAMES.get(suggested_type, suggested_type)

    def begin(self, types: Mapping[str, str]) -> None:
        for name, text in types.items():
            self.add_column(name, self.spelled(self.scalar_type(name, text)))
        quoted = self.session.dialect.quoted
        try:
            columns = ", ".join(f"{quoted(column.name)} {column.type}" for column in self.columns)
            self.session.execute(f"create temporary table {self.new_table} ({columns})")
        except self.session.error:
            for column in self.columns:
                if self.session.mistake_in(f"select cast(null as {column.type}) as tried"):
                    raise unknown_type(column.name, column.type) from None
            raise
        self.session.execute(f"create temporary stage {self.stage}")

    def add_texts(self, columns: Sequence[Texts]) -> None:
        fields = [
            [self.null if text is None else '"' + text.replace('"', '""') + '"' for text in texts]
            for texts in columns
        ]
        self.file.write("".join(",".join(row) + "\n" for row in zip(*fields, strict=True)).encode())
        if self.file.tell() > BYTES_A_FILE:
            self.upload()

    def upload(self) -> None:
        if self.file.tell():
            self.file.seek(0)
            put = f"put file://{uuid.uuid4().hex}.csv @{self.stage}"
            self.session.cursor.execute(put, file_stream=self.file)
            self.file = io.BytesIO()

    def finish(self) -> None:
        self.upload()
        file_format = f"{CSV} null_if = ('{self.null}')"
        try:
            self.session.execute(
                f"copy into {self.new_table} from @{self.stage} file_format = ({file_format})"
            )
        except self.session.error as error:
            if self.session.is_interruption(error):
                raise
            if blamed := BLAMED_COLUMN.findall(str(error)):
                raise self.columns[int(blamed[-1]) - 1].misfit() from None
            raise TaskError(f"Snowflake refused it with {self.session.withheld(error)}") from None
        self.session.execute(
            f"create or replace transient table {self.relation} copy grants as select * from {self.new_table}"
        )

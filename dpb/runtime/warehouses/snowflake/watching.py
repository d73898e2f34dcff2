"""Watching on Snowflake, whose catalog has the time of each table's last change."""

from typing import TYPE_CHECKING

from ..stepwise.query_text import Path
from ..stepwise.watching import Metadata, MetadataWatcher
from ..watching import Unsure

if TYPE_CHECKING:
    from .warehouse import SnowflakeSession

TABLE_STATE = "table_type, is_iceberg, is_hybrid, created, last_altered, row_count, bytes"


class SnowflakeWatcher(MetadataWatcher):
    session: "SnowflakeSession"
    pure_functions = """
        array_construct array_contains array_size booland_agg boolor_agg concat_ws contains convert_timezone
        count_if date_from_parts date_part dateadd datediff day dayofweek decode div0 div0null endswith
        equal_null flatten get hash hour iff ilike len listagg median minute month nullifzero nvl nvl2
        object_construct position quarter regexp_like sha2 split_part startswith timestamp_ltz timestamp_ntz
        timestamp_tz timestampadd timestampdiff to_boolean to_char to_date to_decimal to_double to_number
        to_time to_timestamp to_timestamp_ntz to_timestamp_tz to_varchar to_variant try_cast try_parse_json
        try_to_date try_to_decimal try_to_double try_to_number try_to_timestamp week year zeroifnull
    """

    def resolved(self, path: Path) -> tuple[str, str, str] | None:
        if len(path) != 3:
            return None
        database, schema, name = map(self.session.dialect.stored_name, path)
        return database, schema, name

    def metadata(self, database: str, schema: str, name: str) -> Metadata:
        dialect = self.session.dialect
        catalog = f"{dialect.quoted(dialect.from_stored(database))}.information_schema"
        place = f"table_schema = {dialect.text(schema)} and table_name = {dialect.text(name)}"
        if not (rows := self.session.rows(f"select {TABLE_STATE} from {catalog}.tables where {place}")):
            raise Unsure("is not there")
        [(kind, is_iceberg, is_hybrid, *state)] = rows
        if kind == "VIEW":
            definition = self.session.value(f"select view_definition from {catalog}.views where {place}")
            return Metadata(None, self.session.catalog.query_in(definition or ""))
        if kind != "BASE TABLE" or "YES" in (is_iceberg, is_hybrid):
            raise Unsure(f"depends on {schema}.{name}, whose changes the catalog may not show")
        return Metadata(list(map(str, state)))

    def hash_rows(self, relation: str) -> object:
        return self.session.rows(f"select count(*), hash_agg(*) from {relation}")

    def settings(self) -> object:
        """Not its version, which changes every week."""
        return self.session.rows("show parameters like 'TIMEZONE'")[0][1]

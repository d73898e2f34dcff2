"""Watching on BigQuery, whose API has the time of each table's last change."""

from typing import TYPE_CHECKING

from ..catalog import Place
from ..stepwise.query_text import Path
from ..stepwise.watching import Metadata, MetadataWatcher
from ..watching import Unsure

if TYPE_CHECKING:
    from .warehouse import BigQuerySession


class BigQueryWatcher(MetadataWatcher):
    session: "BigQuerySession"
    pure_functions = """
        array_concat array_length countif date_add date_diff date_sub datetime datetime_add datetime_diff
        datetime_sub datetime_trunc div ends_with farm_fingerprint format format_date format_datetime
        format_timestamp generate_array generate_date_array if json_extract json_extract_scalar json_query
        json_value logical_and logical_or offset ordinal parse_date parse_datetime parse_timestamp
        regexp_contains regexp_extract safe_cast safe_divide safe_offset sha256 starts_with string_agg
        strpos timestamp_add timestamp_diff timestamp_micros timestamp_millis timestamp_seconds
        timestamp_sub timestamp_trunc to_hex to_json_string unix_micros unix_millis unix_seconds unnest
    """

    def resolved(self, path: Path) -> tuple[str, str, str] | None:
        if len(path) != 3:  # with two parts, it may be an array of the table before it
            return None
        project, dataset, name = (part.written for part in path)
        return project, dataset, name

    def metadata(self, database: str, schema: str, name: str) -> Metadata:
        table = self.session.api("get_table", f"{database}.{schema}.{name}")
        if table.table_type == "VIEW":
            return Metadata(None, table.view_query or "")
        if (
            table.table_type != "TABLE"
            or table.streaming_buffer
            or table.to_api_repr().get("biglakeConfiguration")
        ):
            raise Unsure(f"depends on {schema}.{name}, which is streamed to or is no plain table")
        return Metadata([str(table.created), str(table.modified), table.num_rows, table.num_bytes])

    def hash_rows(self, relation: str) -> object:
        digest = "cast(farm_fingerprint(to_json_string(dpb_row)) as numeric)"
        return str(self.session.rows(f"select count(*), sum({digest}) from {relation} as dpb_row"))

    def grants(self, place: Place) -> object:
        raise Unsure("has grants, which the catalog does not show")

    def settings(self) -> object:
        return self.session.warehouse.location

"""The warehouses that dpb connects to. Each fills in the classes of `base`, or those of `stepwise`."""

from collections.abc import Iterator, Mapping

from .base import Warehouse
from .dialect import Dialect


class Warehouses(Mapping[str, type[Warehouse]]):
    """Each is imported when it is asked for, since a repo's `_dpb` has only its own."""

    names = ("duckdb", "postgres", "trino", "snowflake", "bigquery")

    def __getitem__(self, name: str) -> type[Warehouse]:
        if name == "duckdb":
            from .duckdb.connection import DuckDB  # only for: duckdb

            return DuckDB
        if name == "postgres":
            from .postgres.connection import Postgres  # only for: postgres

            return Postgres
        if name == "trino":
            from .trino import Trino  # only for: trino

            return Trino
        if name == "snowflake":
            from .snowflake.warehouse import Snowflake  # only for: snowflake

            return Snowflake
        if name == "bigquery":
            from .bigquery.warehouse import BigQuery  # only for: bigquery

            return BigQuery
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


WAREHOUSES = Warehouses()
DEFAULT_WAREHOUSE = "postgres"
EXAMPLE_WAREHOUSE = "duckdb"  # which needs no server
# An adapter's overrides that change no verdict of a test. Snowflake's only adds a query tag.
PLAIN_TEST_MACROS = ["macro.dbt_snowflake.materialization_test_snowflake"]


def dialect_of(name: str) -> type[Dialect]:
    """The standard one, for a warehouse that only dbt connects to."""
    return WAREHOUSES[name].dialect_type if name in WAREHOUSES else Dialect


def url_forms() -> str:
    return " or ".join(warehouse.url_form for warehouse in WAREHOUSES.values())


def warehouse_of_url(url: str) -> str | None:
    scheme = url.partition(":")[0]
    return next((name for name, warehouse in WAREHOUSES.items() if scheme in warehouse.url_schemes), None)

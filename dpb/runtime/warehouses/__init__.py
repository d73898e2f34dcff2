"""The warehouses that dpb connects to. Each fills in the classes of `base`, or those of `stepwise`."""

from .base import Warehouse
from .bigquery.warehouse import BigQuery
from .dialect import Dialect
from .duckdb.connection import DuckDB
from .postgres.connection import Postgres
from .snowflake.warehouse import Snowflake
from .trino import Trino

WAREHOUSES: dict[str, type[Warehouse]] = {
    "duckdb": DuckDB,
    "postgres": Postgres,
    "trino": Trino,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
}
DEFAULT_WAREHOUSE = "postgres"
EXAMPLE_WAREHOUSE = "duckdb"  # which needs no server
URL_FORMS = " or ".join(warehouse.url_form for warehouse in WAREHOUSES.values())
# Of them all, since dbt may have one of their adapters under `warehouse: other`.
PLAIN_TEST_MACROS = [macro for kind in WAREHOUSES.values() for macro in kind.dialect_type.plain_test_macros]


def dialect_of(name: str) -> type[Dialect]:
    """The standard one, for a warehouse that only dbt connects to."""
    return WAREHOUSES[name].dialect_type if name in WAREHOUSES else Dialect


def warehouse_of_url(url: str) -> str | None:
    scheme = url.partition(":")[0]
    return next((name for name, warehouse in WAREHOUSES.items() if scheme in warehouse.url_schemes), None)

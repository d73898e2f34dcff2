"""A dbt profile becomes a URL for the tasks, and that URL the same profile again."""

from pathlib import Path

import pytest

from dpb.runtime.reporting import TaskError
from dpb.runtime.warehouses.bigquery.warehouse import BigQuery
from dpb.runtime.warehouses.snowflake.warehouse import Snowflake
from dpb.runtime.warehouses.trino import Trino

PASSWORD = "p@ss/w:rd?#%"


def profile_of(warehouse, url):
    return warehouse.completed(warehouse.url.read(url))


@pytest.mark.parametrize(
    ("warehouse", "output", "changes"),
    [
        (
            Trino,
            {"host": "trino.test", "port": 443, "user": "a@b", "password": PASSWORD, "database": "my hive"},
            {"method": "ldap"},
        ),
        (
            Trino,
            {"host": "h", "port": 80, "catalog": "hive", "cert": False, "roles": {"hive": "admin"}},
            {"method": "none", "database": "hive", "catalog": None},
        ),
        (
            Snowflake,
            {"account": "org_shop", "user": "etl", "database": "SHOP", "private_key_path": "k.p8", "port": 1},
            {"account": "org-shop", "private_key_path": "/project/k.p8"},
        ),
        (
            BigQuery,
            {"database": "the-shop", "keyfile": "/keys/k.json", "location": "EU"},
            {"method": "service-account", "project": "the-shop", "database": None},
        ),
    ],
)
def test_a_profile_survives_its_url(warehouse, output, changes):
    url = warehouse.url_from_profile(output | {"threads": 4}, Path("/project"))
    expected = {key: value for key, value in (output | changes).items() if value is not None}
    assert profile_of(warehouse, url) == expected


@pytest.mark.parametrize(
    ("warehouse", "url", "message"),
    [
        (Trino, "trino://etl:secret@host/hive", "must be trino://USER@HOST:PORT/CATALOG"),
        (Trino, "trino://etl:secret@host:80", "must be trino://USER@HOST:PORT/CATALOG"),
        (Trino, "trino://etl:secret@host:port/hive", "no valid URL"),
        (Trino, "trino://etl:secret@host:80/hive?role=admin", "has role; it can have"),
        (Trino, "trino://etl:secret@host:80/hive?method=kerberos", "cannot log in to Trino by kerberos"),
        (Snowflake, "snowflake://etl:secret@shop:443/shop", "must be snowflake://"),
        (Snowflake, "snowflake://etl:secret@shop/shop?port=https", "port must be a number"),
        (BigQuery, "bigquery://the-shop/analytics", "must be bigquery://"),
        (BigQuery, "trino://the-shop", "must be bigquery://"),
    ],
)
def test_a_mistake_in_a_url_is_named_and_the_password_is_not(warehouse, url, message):
    with pytest.raises(TaskError, match=message) as raised:
        profile_of(warehouse, url)
    assert "secret" not in str(raised.value)


def test_a_profile_that_lacks_a_key_is_told_which():
    with pytest.raises(TaskError, match="names no port; add `port`"):
        Trino.url_from_profile({"host": "h", "database": "hive"}, Path())

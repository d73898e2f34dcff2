"""What `dpb init` names its products, and what it keeps out of their ports."""

import pytest
import yaml

from tests.support.made_up import model, write_manifest


def ports(repo, nodes, way="folder", settings="warehouse: duckdb\n"):
    """Those that init writes, with their tables. What it writes must validate."""
    manifest = write_manifest(repo.root.parent / "manifest.json", nodes)
    repo.write({"datapatchbay.yaml": settings, "dbt_project.yml": "name: shop"})
    repo.dpb("init", "--by", way, "--manifest", manifest)
    repo.dpb("validate", "--manifest", manifest)
    files = (yaml.safe_load(path.read_text()) for path in repo.root.glob("dataproducts/*/dataproduct.yaml"))
    return {name: port["tables"] for file in files for name, port in file.get("outputs", {}).items()}


def reading(name, folder, *parents, **more):
    tables = ", ".join(f"{{{{ ref('{parent}') }}}}" for parent in parents)
    return model(name, f"select 1 as id from {tables}" if parents else "select 1 as id", folder, **more)


def recorded(name, package="elementary"):
    config = {"group": "watch", "access": "public"}
    identity = {
        "unique_id": f"model.{package}.{name}",
        "package_name": package,
        "fqn": [package, "edr", name],
    }
    return model(name, folder="edr", tags=["watch"], config=config, **identity)


@pytest.mark.parametrize("marts", ["marts", "warehouse", "3_reporting"])
def test_a_merged_product_is_named_for_its_marts(repo, marts):
    nodes = [
        reading("stg_a", "staging"),
        reading("dim_helper", "intermediate", "stg_a"),
        reading("orders", marts, "dim_helper"),
        reading("int_b", "intermediate", "orders"),
        reading("stg_c", "staging", "int_b"),
        reading("totals", marts, "stg_c"),
    ]
    [(port, tables)] = ports(repo, nodes).items()
    assert port.endswith(f"{marts}_v1")
    assert "totals" in tables


@pytest.mark.parametrize("way", ["single", "folder", "package", "tag", "group"])
@pytest.mark.parametrize("is_read", [False, True])
def test_no_table_of_a_recorder_goes_in_a_port(repo, way, is_read):
    parents = {"nodes": ["model.elementary.test_result_rows"] if is_read else []}
    orders = model("orders", folder="marts", tags=["sales"], config={"group": "sales"}, depends_on=parents)
    nodes = [orders, recorded("test_result_rows"), recorded("fct_dbt__runs", "dbt_artifacts")]
    assert list(ports(repo, nodes, way).values()) == [["orders"]]


def test_the_recorders_can_be_set(repo):
    nodes = [recorded("runs"), recorded("failures", "watchdog")]
    assert ports(repo, nodes, "single", "dbt: {recorders: [watchdog]}") == {"shop_v1": ["runs"]}


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres", "trino", "snowflake", "bigquery"])
@pytest.mark.parametrize("configured", [(), ("far",), ("a", "b", "far")])
def test_no_port_holds_models_of_two_databases(repo, warehouse, configured):
    """A config or `generate_database_name` may have placed them."""
    nodes = [
        model(name, folder="marts", database=place, config={"database": place} if name in configured else {})
        for name, place in (("a", "main"), ("b", "main"), ("far", "other"))
    ]
    assert ports(repo, nodes, settings=f"warehouse: {warehouse}") == {"marts_v1": ["a", "b"]}

    repo.edit("dataproducts/marts/dataproduct.yaml", "- b\n", "- far\n")
    errors = repo.dpb("validate", "--manifest", repo.root.parent / "manifest.json", code=1).err
    line = repo.read("dataproducts/marts/dataproduct.yaml").splitlines().index("      - far") + 1
    assert f"marts/dataproduct.yaml:{line}: far cannot be in a port: it is in the database other" in errors

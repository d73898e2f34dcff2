"""Manifests from other versions of dbt: ours, changed in the ways that theirs differ."""

import json

import pytest


def as_dbt_1_7(manifest):
    manifest["metadata"]["dbt_schema_version"] = "https://schemas.getdbt.com/dbt/manifest/v11.json"
    del manifest["unit_tests"], manifest["functions"]
    for node in [*manifest["nodes"].values(), *manifest["sources"].values()]:
        for column in node["columns"].values():
            column["meta"] |= column.pop("config")["meta"]


def as_dbt_2_0(manifest):
    manifest["nodes"] = dict(reversed(manifest["nodes"].items()))
    for node in manifest["nodes"].values():
        del node["group"]
        for key in [key for key, value in node.items() if value is None]:
            del node[key]
        for column in node["columns"].values():
            column["meta"] |= column.pop("config")["meta"]


def rewritten(mall, change):
    manifest = json.loads(mall.manifest.read_text())
    change(manifest)
    mall.manifest = mall.root.parent / "manifest.json"
    mall.manifest.write_text(json.dumps(manifest))
    return mall


@pytest.mark.parametrize("change", [as_dbt_1_7, as_dbt_2_0])
def test_each_version_gives_the_same_files(mall, change):
    # A unit test is part of its table's code, and a project on dbt 1.7 has none.
    rewritten(mall, lambda manifest: manifest["unit_tests"].clear()).dpb("generate")
    rewritten(mall, change).dpb("generate", "--check")


def test_another_of_dbts_artifacts_is_named_as_such(mall):
    metadata = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/run-results/v6.json"}
    assert "another of dbt's files" in rewritten(mall, lambda file: file.update(metadata=metadata)).errors()

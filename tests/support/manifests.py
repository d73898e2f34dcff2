"""A dbt project as its manifest alone, for tests of planning that need no dbt process."""

import json
import re
from textwrap import dedent

import pytest

from tests.support.repo import Repo

PRODUCT = "dataproducts/shop/dataproduct.yaml"


class Sketch(Repo):
    """`raw.people` has the PII columns name and born. `@orders` is short for a ref, `@raw.people` for a source."""

    def __init__(self, root):
        super().__init__(root)
        self.nodes, self.sources, self.macros = {}, {}, {}
        self.adapter, self.manifest = "duckdb", root.parent / "manifest.json"
        self.write({"datapatchbay.yaml": "warehouse: duckdb\n", "dbt_project.yml": "name: shop\n"})
        self.source("people", "name", "born").source("visits")

    def source(self, name, *pii):
        self.sources[f"source.shop.raw.{name}"] = {
            "name": name,
            "source_name": "raw",
            "original_file_path": "models/sources.yml",
            "columns": {column: {"name": column, "meta": {"pii": True}} for column in pii},
        }
        return self

    def model(self, name, sql, kind="model", marks=(), language="sql", **config):
        parents = re.findall(r"@([\w.]+\w)", sql)
        self.nodes[f"{kind}.shop.{name}"] = {
            "name": name,
            "fqn": ["shop", name],
            "original_file_path": f"models/{name}.sql",
            "raw_code": re.sub(r"(@?)@([\w.]+\w)", reference, dedent(sql).strip()),
            "language": language,
            "config": config,
            "depends_on": {"nodes": [f"{'source' if '.' in one else 'model'}.shop.{one}" for one in parents]},
            "columns": {one: {"name": one, "meta": {"pii": is_pii}} for one, is_pii in dict(marks).items()},
        }
        return self

    def macro(self, text, package="shop"):
        name = re.search(r"macro (\w+)", text)[1]
        self.macros[f"macro.{package}.{name}"] = {"package_name": package, "macro_sql": dedent(text)}
        return self

    def publish(self, *tables):
        return self.write(
            {PRODUCT: json.dumps({"dbt": {"select": "*"}, "outputs": {"shop_v1": {"tables": tables}}})}
        )

    def save(self):
        def whole(nodes):
            return {
                key: {"unique_id": key, "resource_type": key.split(".")[0], "package_name": "shop", **node}
                for key, node in nodes.items()
            }

        metadata = {
            "dbt_schema_version": "/manifest/v12.json",
            "project_name": "shop",
            "adapter_type": self.adapter,
        }
        sections = {"nodes": whole(self.nodes), "sources": whole(self.sources), "macros": self.macros}
        self.manifest.write_text(json.dumps({"metadata": metadata, **sections}))

    def dpb(self, *arguments, code=0, **env):
        self.save()
        return super().dpb(*arguments, "--manifest", self.manifest, code=code, **env)

    def errors(self):
        """Each as its text."""
        problems = self.dpb("validate", "--json", code=1).json["problems"]
        return [
            f"{one['file']}:{one['line']}: {one['message']}" for one in problems if one["level"] == "error"
        ]

    def pii(self, table):
        """Beyond the names that it inherits from raw.people."""
        return {mark["column"] for mark in self.dpb("describe", table, "--json").json["pii"]} - {
            "name",
            "born",
        }


def reference(match):
    """`@@orders` is the call alone, for use within Jinja."""
    call = f"{'source' if '.' in match[2] else 'ref'}({', '.join(map(repr, match[2].split('.')))})"
    return call if match[1] else f"{{{{ {call} }}}}"


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path / "repo")

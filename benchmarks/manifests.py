"""Manifests of any size, cast from the nodes of a real one. dbt would take minutes to parse them."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import run
from benchmarks.projects import Model, model_sql, write_project

MOULD = Model("mould_model", "mould_product", [])


class Foundry:
    def __init__(self, work: Path) -> None:
        run(write_project(work, [MOULD]), "dbt", "parse")
        self.rest = json.loads((work / "target/manifest.json").read_text())
        self.moulds = json.dumps(list(self.rest.pop("nodes").values()))  # the model and its tests

    def nodes(self, model: Model) -> Iterator[dict]:
        cast = self.moulds.replace(MOULD.name, model.name).replace(MOULD.product, model.product)
        for node in json.loads(cast):
            if node["resource_type"] == "model":
                node["raw_code"] = model_sql(model.parents).strip()
                node["refs"] = [{"name": name, "package": None, "version": None} for name in model.parents]
                node["depends_on"]["nodes"] = [f"model.bench.{name}" for name in model.parents]
                node["columns"]["id"]["tags"] = ["pii"] * model.has_pii
            yield node

    def write(self, path: Path, models: list[Model]) -> Path:
        """Node by node, since a command's peak memory starts from that of this process."""
        with path.open("w") as file:
            file.write(json.dumps(self.rest).removesuffix("}") + ', "nodes": {')
            for number, node in enumerate(node for model in models for node in self.nodes(model)):
                file.write(f'{", " if number else ""}"{node["unique_id"]}": {json.dumps(node)}')
            file.write("}}")
        return path

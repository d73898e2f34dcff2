"""The PII of other dbt projects, whose models dbt-loom puts in the manifest with no columns and no code."""

import gzip
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from dpb.dbt.manifest import Manifest, read_manifest
from dpb.dbt.project import find_dbt_project, read_dbt_yaml
from dpb.errors import DpbError, Position, Problems
from dpb.plan.model import Mark
from dpb.plan.pii.answers import review_yaml, reviewed_entries
from dpb.plan.pii.questions import unanswered
from dpb.plan.pii.spreading import Pii, Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.marks import folded
from dpb.spec import yaml_tree
from dpb.spec.project import Project, load_project, yaml_files
from dpb.spec.settings import Cascade
from dpb.tracing.project_files import items, mapping
from dpb.tracing.wiring import Place, is_foreign

Planner = Callable[[Project, Manifest], tuple[PlanWiring, Spread | None]]


class OtherProjects:
    """With no `planner`, none is read: a project that is read for another goes no further itself."""

    def __init__(self, project: Project, wiring: PlanWiring, planner: Planner | None) -> None:
        self.project = project
        self.wiring = wiring
        foreign = {key for key, node in wiring.graph.nodes.items() if is_foreign(node)}
        self.readers: dict[str, list[str]] = {}  # model -> the other projects' tables that it reads
        for key in wiring.links if foreign else ():
            if parents := sorted(foreign.intersection(wiring.parent_keys(key))):
                self.readers[key] = parents
        self.marks: dict[str, Pii] = {}
        wanted = {key for parents in self.readers.values() for key in parents}
        self.unknown = dict.fromkeys(wanted, "dbt_loom.config.yml names no file that has its manifest")
        if not wanted or not planner:
            return
        for path in self.manifest_paths():
            with suppress(DpbError, OSError, EOFError):  # which leaves its tables unknown
                self.read(path, planner)

    def manifest_paths(self) -> Iterator[Path]:
        """The files that dbt-loom reads. dpb fetches nothing from a bucket or a URL."""
        if not (dbt := find_dbt_project(self.project)):
            return
        file = dbt.folder / os.environ.get("DBT_LOOM_CONFIG", "dbt_loom.config.yml")
        config = read_dbt_yaml(file, Position(dbt.label(file))) if file.is_file() else {}
        for entry in map(mapping, items(config.get("manifests"))):
            path = os.path.expandvars(str(mapping(entry.get("config")).get("path")))
            if path.startswith("file://"):
                path = unquote(urlparse(path).path)
            if entry.get("type") == "file" and (dbt.folder / path).is_file():
                yield (dbt.folder / path).resolve()

    def read(self, path: Path, planner: Planner) -> None:
        manifest = read_any_manifest(path)
        wanted = [
            key for key in self.unknown if key in manifest.nodes and not is_foreign(manifest.nodes[key])
        ]
        if not wanted:
            return
        self.unknown |= dict.fromkeys(wanted, "dpb validate fails in its own project")
        folder = dbt_folder(path, manifest)
        other = dpb_project(folder) or self.bare_project(folder or path.parent)
        wiring, spread = planner(other, manifest)
        for key in wanted:
            if reason := why_unknown(key, wiring, spread, knows_vars=folder is not None):
                self.unknown[key] = reason
            else:
                del self.unknown[key]
            if spread:
                self.marks[key] = self.marks_of(key, spread, other.root)

    def bare_project(self, folder: Path) -> Project:
        """A dbt project with no products, on the same warehouse."""
        text = f"warehouse: {self.project.settings.warehouse}"
        tree = yaml_tree.parse_yaml("dbt_project.yml", text.encode(), Problems())
        return Project(folder, tree.at, Cascade(tree), {})

    def marks_of(self, key: str, spread: Spread, root: Path) -> Pii:
        """An undecided column is masked, since it can only be settled in its own project."""
        marks = {}
        for column in spread.present.get(key, ()):
            path = spread.path_to(Place(key, column))
            if mark := spread.mark_of(path[0]):
                file = os.path.relpath(root / mark.at.file, self.project.root)
                marks[column] = Mark(mark.origin, Position(file, mark.at.line), mark.through, mark.entry)
        return marks

    def ask_for_reviews(self, problems: Problems) -> None:
        """One error for each model that reads a table whose PII is not known, and has a path to a port."""
        graph = self.wiring.graph
        for key in sorted(self.readers.keys() & self.wiring.above_ports if self.unknown else ()):
            names = {
                f"{graph.nodes[table].package_name}.{graph.label(table)}": table
                for table in self.readers[key]
                if table in self.unknown
            }
            reviewed = reviewed_entries(self.wiring, key)
            if new := [name for name in names if folded(name) not in map(folded, reviewed)]:
                problems.error(
                    graph.position(graph.nodes[key], names[new[0]]),
                    f"{graph.label(key)} reads {new[0]}, whose PII is not known, since "
                    f"{self.unknown[names[new[0]]]}; mark the PII columns of {graph.label(key)}, "
                    "and list the tables that you checked\n" + review_yaml(self.wiring, key, new),
                )


def read_any_manifest(path: Path) -> Manifest:
    if path.suffix != ".gz":
        return read_manifest(path, path.name)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "manifest.json")
        plain.write_bytes(gzip.decompress(path.read_bytes()))
        return read_manifest(plain, path.name)


def dbt_folder(path: Path, manifest: Manifest) -> Path | None:
    """The project that a manifest lies in, which has its vars."""
    for folder in path.parents:
        file = folder / "dbt_project.yml"
        if file.is_file() and read_dbt_yaml(file, Position(file.name)).get("name") == manifest.project_name:
            return folder
    return None


def dpb_project(folder: Path | None) -> Project | None:
    """The dpb project around a dbt project, whose table files have marks too."""
    for root in (folder, *folder.parents) if folder else ():
        if yaml_files(root, "datapatchbay"):
            project = load_project(root, Problems())
            if (root / project.settings.dbt.project_dir).resolve() == folder:
                return project
    return None


def why_unknown(key: str, wiring: PlanWiring, spread: Spread | None, knows_vars: bool) -> str | None:
    nodes = wiring.graph.nodes
    above = wiring.with_ancestors([key])
    if further := sorted(table for table in above if table in nodes and is_foreign(nodes[table])):
        return f"it is made from {wiring.label(further[0])}, of a third project"
    if not spread:
        return None
    if questions := unanswered(spread, above):
        return f"{wiring.label(questions[0].model)} cannot be traced: {questions[0].reason}"
    for model in sorted(spread.fed & above) if not knows_vars else ():
        if spread.tracer.hooks.calls.reaches(nodes[model].raw_code or "", re.compile(r"\bvar\(")):
            return f"{wiring.label(model)} reads a var, and its dbt_project.yml is not beside its manifest"
    return None

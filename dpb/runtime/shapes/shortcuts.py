"""What generation decides of a task's slice and proofs. Paths are from the dbt project's folder."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

OUTLINES_FOLDER = "_outlines"  # among the findings
DATE = "$date"  # in an outline, the one key of an object that stands for a date
TABLE_SECTIONS = ("models", "seeds", "snapshots")
NODE_SECTIONS = (*TABLE_SECTIONS, "sources", "functions", "unit_tests", "data_tests")
TEST_KEYS = ("tests", "data_tests")

Role = Literal[
    "tested",  # it has its file, and its YAML entry
    "read",  # the same, less the tests
    "stand_in",  # an empty model has its name
]


class SlicedNode(TypedDict):
    role: Role
    entry: str  # the name of its YAML entry
    files: list[str]


class Slice(TypedDict):
    packages: list[str]  # the folders that have a dbt_project.yml
    models: list[str]  # their model paths
    shared: dict[str, list[str]]  # folder -> the suffixes of its macros, docs blocks and fixtures
    rules: str  # the folder of the product's generated tests
    nodes: dict[str, SlicedNode]
    properties: list[str]  # the YAML files that describe those
    outlines: NotRequired[dict[str, str]]  # by its digest, as JSON, each of those that describes more
    refusal: NotRequired[str]  # why the task must have the whole project
    refusal_with_vars: NotRequired[str]  # or why a run with vars of its own must


class Proofs(TypedDict):
    # YAML file -> test -> its table. A test's id has a hash of its arguments, so an id covers only those.
    tests: dict[str, dict[str, str]]
    refusal: NotRequired[str]


def parts_of(entry: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The lists in a YAML entry whose items may declare tests of their own."""
    return {key: entry[key] for key in ("columns", "versions") if isinstance(entry.get(key), list)}


def entry_name(section: str, *names: object) -> str:
    """Models, seeds and snapshots share their names, as they do for `ref()`."""
    return ":".join(map(str, names if section in TABLE_SECTIONS else (section, *names)))


def entry_roles(nodes: Mapping[str, SlicedNode]) -> dict[str, Role]:
    """The YAML entries that a slice keeps. A source's own goes with any of its tables."""
    roles: dict[str, Role] = {}
    for key, node in nodes.items():
        if node["role"] != "stand_in" and roles.get(node["entry"]) != "tested":
            roles[node["entry"]] = node["role"]
        if key.startswith("source."):
            roles[node["entry"].rpartition(":")[0]] = "read"
    return roles

"""What generation found out about a product. It lies beside the generated file, and a task loads it.

Each file of the repo, and each node, has a record of its own, on one line. So git merges two branches that
touch different ones, and never mixes two versions of one. A record also says what it assumed of the others,
by which a task sees a merge that generation never did.

    _dpb/found/_project/     what concerns every product
    _dpb/found/<product>/    its models, and the others that it is linked to
    _dpb/found/_other/       the models that concern no product
"""

import hashlib
import json
import os
import re
import unicodedata
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any, TypedDict, cast

from .product import Product
from .repo_files import Layout, ReadFiles
from .reporting import TaskError
from .run import Deployment
from .shapes.column_steps import Step, Steps

FINDINGS_FOLDER = "_dpb/found"
OF_PROJECT = "_project"
OF_NO_PRODUCT = "_other"
PROJECT_RECORD = "project.json"  # in OF_PROJECT
PRODUCT_RECORD = "product.json"  # in a product's folder: the parts that are about no one node
LONGEST_STEM = 60
NOT_PORTABLE = re.compile(r"[^\w.-]", re.ASCII)


class Record(TypedDict, total=False):
    about: str  # a file's path from the root, or a node's id
    digest: str  # of the file
    conclusion: str  # a digest of all that other records may rely on
    assumes: dict[str, str]  # the name of another record -> its conclusion; "" if there is no such record
    reaches_port: bool  # if PII passes it. Only then does generation ask about its undecided columns.
    step: Step
    parts: dict[str, Any]  # of the product's data


class ProjectRecord(Record):
    layout: Layout
    packages: dict[str, str]


def record_name(about: str) -> str:
    """It is short, and differs by more than case, on every file system."""
    about = unicodedata.normalize("NFC", about)
    stem = NOT_PORTABLE.sub("", about.rpartition("/")[2])[-LONGEST_STEM:].lstrip(".")
    return f"{stem}.{hashlib.blake2b(os.fsencode(about), digest_size=5).hexdigest()}.json"


def with_findings(deployment: Deployment) -> Deployment:
    """With all of its product's data, unless it has that already."""
    if "has_findings" not in deployment.product:
        return deployment
    product: dict[str, Any] = dict(deepcopy(deployment.product))
    del product["has_findings"]
    folder = Path(deployment.file).resolve().parent / FINDINGS_FOLDER
    try:
        own, product["files"] = read_findings(str(folder), product["name"])
    except (OSError, ValueError, KeyError) as error:
        raise TaskError(
            f"cannot read {FINDINGS_FOLDER}, beside the generated file: {error}. Run dpb generate, and "
            "deploy all that it writes."
        ) from None
    product["found_in"] = str(folder)
    for record in own:
        add_parts(product, record.get("parts", {}))
    product["models"] = {record["about"]: record["digest"] for record in own if "digest" in record}
    return deployment._replace(product=cast(Product, product))


def read_findings(folder: str, product: str) -> tuple[list[Record], ReadFiles]:
    """The product's own records, and what they and the project's say of the files."""
    names = {entry.name: sorted(os.listdir(entry)) for entry in os.scandir(folder) if entry.is_dir()}  # noqa: PTH208
    homes = {name: home for home in (*names, product) for name in names[home]}
    read = cache(partial(read_record, folder))
    own = [read(product, name) for name in names[product]]
    records = [*own, *(read(OF_PROJECT, name) for name in names[OF_PROJECT])]
    project = cast(ProjectRecord, read(OF_PROJECT, PROJECT_RECORD))

    def conclusion_of(name: str) -> str:
        return read(homes[name], name).get("conclusion", "") if name in homes else ""

    files = ReadFiles(
        layout=project["layout"],
        digests={record["about"]: record["digest"] for record in records if "digest" in record},
        others=[name for name, home in homes.items() if home not in (product, OF_PROJECT)],
        packages=project["packages"],
        unmerged=[
            record["about"]
            for record in records
            if any(conclusion_of(name) != assumed for name, assumed in record.get("assumes", {}).items())
        ],
    )
    return own, files


def read_steps(product: Product) -> Steps:
    """Of the whole project, since old rows may have come from any table. They are read once."""
    if "steps" not in product and (folder := product.get("found_in")):
        homes = (home for home in Path(folder).iterdir() if home.is_dir() and home.name != OF_PROJECT)
        records = (
            read_record(folder, home.name, file.name) for home in homes for file in home.glob("*.json")
        )
        product["steps"] = {record["step"]["node"]: record["step"] for record in records if "step" in record}
    return product.get("steps", {})


def read_record(folder: str, home: str, name: str) -> Record:
    with open(f"{folder}/{home}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return cast(Record, json.loads(file.read()))


def add_parts(whole: dict[str, Any], parts: dict[str, Any]) -> None:
    """A list that is spread over several records was sorted."""
    for key, part in parts.items():
        if key not in whole:
            whole[key] = part
        elif isinstance(part, dict):
            add_parts(whole[key], part)
        else:
            whole[key] = sorted([*whole[key], *part])

"""The values that dbt gives vars, and whether PII was traced with them."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..dbt_project.dotenv import read_dotenv
from ..reporting import TaskError
from ..shapes.assumed import OF_ENVIRONMENT, AssumedVar, Leeway

FIRST_WITH_VARS_FILE = (1, 12)
UNSET = object()
QUERY = re.compile(r"(?i)\b(select|union|intersect|join)\b|;|/\*|\{[{%]")
WRITE = re.compile(
    r"""\bupdate\s[^;]*\bset\b | \b(?:insert|merge)\s+(?:or\s+\w+\s+)?into\b | \bcopy\s[^;]*\b(?:from|to)\b
    | \bcreate\s+(?:\w+\s+){0,3}(?:table|view)\b
    | \balter\s+table\b[^;]*(?:\brename\b|\busing\b|\bas\s*\()""",
    re.VERBOSE,
)
QUOTE = re.compile(r"""['"\\]|\$\w*\$""")
LITERAL = re.compile(r"(?i)true|false|[-+]?\d([\d.:+-]|(?<=\d)[Te ](?=[-+]?\d))*((?<=\d)Z)?|'[\w .:+/-]*'")
FLAGS = {"true": True, "false": False}


def reads_vars_file(dbt_version: str) -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", dbt_version)[:2]))
    return not numbers or numbers >= FIRST_WITH_VARS_FILE


def project_vars(
    root: Mapping[str, Any], vars_file: Mapping[str, Any], package: Mapping[str, Any]
) -> dict[str, Any]:
    """The vars of a package's models. Those of the root project have the last word over its own."""
    name = package.get("name") or root.get("name")
    found: dict[str, Any] = {}
    for written in (package.get("vars"), vars_file.get("vars") or root.get("vars")):
        if isinstance(written, Mapping):
            scoped = written.get(name)
            found |= {**written, **(scoped if isinstance(scoped, Mapping) else {})}
    return found


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def review_entry(name: str) -> str:
    """By which `pii_reviewed` lifts the limits of a var or an environment variable."""
    return f"env.{name.removeprefix(OF_ENVIRONMENT)}" if name.startswith(OF_ENVIRONMENT) else f"var.{name}"


class DbtVars:
    """The vars and the environment of one dbt command."""

    def __init__(
        self, project: Path, given: Mapping[str, Any], env: Mapping[str, str], has_vars_file: bool
    ) -> None:
        self.env = env
        self.project = project
        self.given = given
        self.has_vars_file = has_vars_file
        self.by_package: dict[str | None, dict[str, Any]] = {}

    @cached_property
    def environment(self) -> dict[str, str]:
        return {**read_dotenv(self.project), **os.environ, **self.env}

    def is_of_the_run(self, name: str) -> bool:
        """Any other var is in a file, which generation has read."""
        return name in self.given or name.startswith(OF_ENVIRONMENT)

    def value(self, name: str, package_folder: str | None) -> Any:
        if name.startswith(OF_ENVIRONMENT):
            return self.environment.get(name.removeprefix(OF_ENVIRONMENT), UNSET)
        if name in self.given:
            return as_json(self.given[name])
        if package_folder not in self.by_package:
            root = self.read("dbt_project.yml")
            vars_file = self.read("vars.yml") if self.has_vars_file else {}
            package = self.read(f"{package_folder}/dbt_project.yml") if package_folder else {}
            self.by_package[package_folder] = project_vars(root, vars_file, package)
        written = self.by_package[package_folder]
        return as_json(written[name]) if name in written else UNSET

    def read(self, file: str) -> Mapping[str, Any]:
        try:
            import yaml
        except ImportError:
            raise TaskError(f"dpb must read the vars in {file}; install PyYAML beside this task") from None
        try:
            content = (self.project / file).read_bytes()
            parsed = yaml.load(content, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise TaskError(f"cannot read the vars in {file}: {' '.join(str(error).split())}") from None
        return parsed if isinstance(parsed, Mapping) else {}


class UntracedVar(NamedTuple):
    name: str
    models: list[str]


def untraced_vars(assumed: Iterable[AssumedVar], variables: DbtVars) -> Iterator[UntracedVar]:
    flipped = defaultdict(list)
    for var in assumed:
        value = variables.value(var["name"], var.get("package_folder"))
        if value == var.get("value", UNSET):
            continue
        if var["leeway"] == "flag" and str(value).lower() in FLAGS:
            if value is not var.get("default"):
                for model in var["models"]:
                    flipped[model].append(var["name"])
        elif not is_allowed(value, var):
            yield UntracedVar(var["name"], var["models"])
    for model, names in flipped.items():
        yield from (UntracedVar(name, [model]) for name in names[1:])


def is_allowed(value: Any, var: AssumedVar) -> bool:
    if value is UNSET:  # so the model's own default holds
        return var["leeway"] in ("expression", "text")
    if var.get("is_list") and not (isinstance(value, list) and value):
        return False
    return is_within(value, var["leeway"])


def is_within(value: Any, leeway: Leeway) -> bool:
    if leeway in ("flag", "none"):
        return False
    if isinstance(value, dict):
        return is_within([*value, *value.values()], leeway)
    if isinstance(value, list):
        return all(is_within(item, leeway) for item in value)
    if not isinstance(value, str):
        return True
    if leeway == "literal":
        return bool(LITERAL.fullmatch(value))
    if leeway == "quoted" and not QUOTE.search(value):
        return True
    if QUERY.search(value) or WRITE.search(value.lower()):
        return False
    return not (leeway == "text" and QUOTE.search(value))

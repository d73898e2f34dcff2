"""What only a run knows of a node's code: vars, the environment, the profile, dbt itself and seeds."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from ..dbt.program import find_dbt
from ..dbt.variables import given_vars
from ..dbt_project.dotenv import find_dotenv, read_dotenv
from ..dbt_project.surroundings import PASSING_VARIABLE, dbt_installation, read_if_parsed
from ..digests import digest_of, file_digest
from ..product import DbtSettings
from ..run import Run
from ..shapes.node_code import ANY_NAME, NodeCode, Purity
from ..warehouses.watching import SESSION_WORDS

PLAIN_TEXT = re.compile(r"(?:[\w .:+/@'-]|,(?= ?\d))*")
NOT_PLAIN_WORD = re.compile(r"now|today|yesterday|tomorrow|current|select|from|join|table|(table)?sample")


def is_plain_value(value: object) -> bool:
    """Whether it is a number, a date or a few words, and so cannot bring a clock or a query into SQL."""
    if isinstance(value, list):
        return all(map(is_plain_value, value))
    words = re.findall(r"[^\W\d]\w*", str(value).lower())
    has_keyword = any(NOT_PLAIN_WORD.fullmatch(word) or SESSION_WORDS.fullmatch(word) for word in words)
    return bool(PLAIN_TEXT.fullmatch(str(value))) and not has_keyword


class RunValues:
    def __init__(self, codes: Mapping[str, NodeCode], run: Run, settings: DbtSettings) -> None:
        self.codes = codes
        self.run = run
        self.settings = settings
        self.project = (run.root / settings["project_dir"]).resolve()
        self.vars = given_vars(settings)
        self.own_digest = cache(self.digest_of_part)
        self.hooks = sorted(key for key in codes if key.startswith("operation."))

    @cached_property
    def environment(self) -> dict[str, str]:
        return read_dotenv(self.project) | os.environ | self.settings["env"]

    def parts(self, key: str) -> list[str]:
        """The nodes whose code has a say in a node. The project's hooks have one in every node."""
        return [key, *self.codes[key].get("parts", ()), *self.hooks]

    def digest(self, key: str) -> str:
        return digest_of(self.shared, [self.own_digest(part) for part in self.parts(key)])

    def digest_of_part(self, key: str) -> str:
        code = self.codes[key]
        seed = file_digest(self.project / code["seed"]) if "seed" in code else None
        return digest_of(
            code["digest"], repr(picked(self.vars, code.get("vars", []))), self.variables(code), seed
        )

    def variables(self, code: NodeCode | Purity) -> Mapping[str, object]:
        found = picked(self.environment, names := code.get("env", []))
        return {name: found[name] for name in found if name in names or not PASSING_VARIABLE.fullmatch(name)}

    @cached_property
    def shared(self) -> str:
        """dbt reads the variables that start with `DBT_` by itself, and a profile may name any."""
        profiles = [read_if_parsed(str(path)).decode(errors="replace") for path in self.profile_files()]
        text = "".join(profiles).replace('\\"', '"').replace('"', "'")
        is_computed = " ~ " in text  # as in `env_var('HOST_' ~ region)`
        named = {
            name: value
            for name, value in self.environment.items()
            if name.startswith("DBT_")
            or f"'{name}'" in text
            or (is_computed and not PASSING_VARIABLE.fullmatch(name))
        }
        # The project's folder is in the worker's cache, if dpb installed the packages.
        settings = {**self.settings, "project_dir": None, "vars": None, "templated_vars": None}
        dbt = dbt_installation(find_dbt(self.run.root, self.settings["executable"]))
        return digest_of(profiles, named, settings, dbt)

    def profile_files(self) -> list[Path]:
        """All that dbt might pick."""
        if folder := self.settings["profiles_dir"]:
            return [self.run.root / Path(folder).expanduser() / "profiles.yml"]
        homes = [self.environment.get(f"{engine}_PROFILES_DIR", ".") for engine in ("DBT", "DBT_ENGINE")]
        return [self.project / Path(home).expanduser() / "profiles.yml" for home in (*homes, ".", "~/.dbt")]

    def has_changed_since(self, moment: float) -> bool:
        """Whether a file has that generation does not vouch for, so that dbt may have read another."""
        seeds = [self.project / code["seed"] for code in self.codes.values() if "seed" in code]
        paths = filter(None, [*seeds, *self.profile_files(), find_dotenv(self.project)])
        return any(path.is_file() and path.stat().st_ctime > moment for path in paths)

    def unsafe_values(self, code: NodeCode, purity: Purity) -> Iterator[str]:
        """Those that generation has not seen, and that may make pure code impure."""
        seen = self.run.product["dbt"]["vars"]
        for name, value in picked(self.vars, code.get("vars", [])).items():
            is_fixed = not {name, ANY_NAME}.isdisjoint(purity.get("fixed_vars", ()))
            if (name not in seen or seen[name] != value) and (is_fixed or not is_plain_value(value)):
                yield f"may get more than a plain value from this run's var {name}"
        for name, value in self.variables(purity).items():
            if not is_plain_value(value):
                yield f"may get more than a plain value from the variable {name}"


def picked(values: Mapping[str, object], names: list[str]) -> Mapping[str, object]:
    return values if ANY_NAME in names else {name: values[name] for name in names if name in values}

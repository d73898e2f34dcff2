"""Every macro that may run for a node: those that its code calls, and those that dbt calls by itself."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import msgspec

from dpb.dbt.manifest import Macro, Manifest
from dpb.tracing.names import WORD, MacroCalls

COMPUTED_NAME = r"""
      (?<![\w.]) (?:context|{packages}) \s* (?: \[ | \.get\s*\( | \|\s*attr\b )
    | = \s* context \s* -?%\}}
    | \bdispatch \s* \( \s*+ (?! (?:macro_name\s*=\s*)? ["']\w+["'] \s* [,)] )
    | (?<![\w.]) render \s* \(
"""
# Where dbt keeps the macros that run only if some code names them.
ONLY_BY_NAME = ("macros/utils/", "macros/generic_test_sql/", "tests/generic/")
NAMING = ("generate_schema_name", "generate_alias_name", "generate_database_name")
CHOSEN_BY_CONFIG = re.compile(r"materialization_\w+|get_incremental_\w+_sql|snapshot_\w+_strategy")


def bare_name(key: str) -> str:
    """`pick`, for `macro.shop.postgres__pick`."""
    name = key.rpartition(".")[2]
    return name.partition("__")[2] or name


class MacroReach(MacroCalls):
    """It errs on the side of too many, and follows dbt's own macros back into the project."""

    def __init__(self, manifest: Manifest, search_orders: Mapping[str, list[str]]) -> None:
        every = msgspec.json.decode(manifest.raw_macros, type=dict[str, Macro] | None) or {}
        super().__init__(every, manifest.project_name)
        self.written = manifest.macros  # in the project and its packages
        self.overriding = {manifest.project_name, *search_orders.get("dbt", ())}
        packages = {"dbt", *(macro.package_name for macro in self.written.values())}
        pattern = COMPUTED_NAME.format(packages="|".join(map(re.escape, sorted(packages))))
        self.computed_name = re.compile(pattern, re.VERBOSE)

    def mentioned_in(self, text: str, package: str) -> list[str]:
        """Any word counts, since a macro can be passed as a value, or by its name."""
        names = set(WORD.findall(text))
        if self.computed_name.search(text):
            # A package knows no name of the project's, unless it is given it as a word.
            known = (key for key, macro in self.written.items() if package in (self.root, macro.package_name))
            names.update(map(bare_name, known))
        return [key for name in names & self.by_name.keys() for key in self.by_name[name]]

    def callees_of(self, key: str) -> list[str]:
        if key in self.written and key not in self.callees:
            self.callees[key] = self.mentioned_in(self.macros[key].macro_sql, self.macros[key].package_name)
        return super().callees_of(key)

    def called_by_dbt(self, package: str, config: Mapping[str, Any]) -> list[str]:
        """To build or test a node of this package and config."""
        materialized = config.get("materialized") or "unit"  # a unit test has none
        names = [f"snapshot_{str(config.get('strategy')).rpartition('.')[2]}_strategy"]
        if strategy := config.get("incremental_strategy"):
            names.append(f"get_incremental_{str(strategy).replace('+', '_')}_sql")
        elif materialized == "incremental":  # the adapter picks one
            names += (name for name in self.by_name if name.startswith("get_incremental_"))
        return [
            *(key for key in self.materializations if f".materialization_{materialized}_" in key),
            *(key for name in names for key in self.by_name.get(name, ())),
            *self.of_packages(self.overrides, package),
        ]

    def naming(self, package: str) -> list[str]:
        return self.of_packages([key for name in NAMING for key in self.by_name.get(name, ())], package)

    def of_packages(self, keys: Collection[str], package: str) -> list[str]:
        """Those that dbt prefers to its own, for a node of this package."""
        return [key for key in keys if self.macros[key].package_name in {package, *self.overriding}]

    @cached_property
    def taking_names(self) -> set[str]:
        """The macros that look others up by a name, which any setting or var may give them."""
        return {key for key, macro in self.written.items() if self.computed_name.search(macro.macro_sql)}

    @cached_property
    def materializations(self) -> list[str]:
        return [key for key in self.macros if ".materialization_" in key]

    @cached_property
    def overrides(self) -> list[str]:
        """The macros that have the name of one that dbt may call for any node."""
        names = {
            bare_name(key)
            for key, macro in self.macros.items()
            if key not in self.written
            and macro.package_name != "dpb"
            and not macro.original_file_path.startswith(ONLY_BY_NAME)
        }
        names = {name for name in names if name not in NAMING and not CHOSEN_BY_CONFIG.fullmatch(name)}
        return [key for key in self.written if bare_name(key) in names]

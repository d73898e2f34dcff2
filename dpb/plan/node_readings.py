"""What the code of one node, hook or rule says to the cache and to a retry."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.plan.model import Check, View
from dpb.runtime.digests import digest_of, file_digest
from dpb.runtime.graphs import reachable
from dpb.runtime.shapes.node_code import ANY_NAME, Purity
from dpb.spec.project import Project
from dpb.spec.rules import Freshness
from dpb.spec.shapes import fields_of
from dpb.tracing.cache import Memo
from dpb.tracing.made_from import Accounts, strings_in, vars_in
from dpb.tracing.purity import PurityReader
from dpb.tracing.writes import scripts_of
from dpb.tracing.written_yaml import WrittenYaml

ENV_VAR = re.compile(r"""\benv_var\b(?:\s*\(\s*\\?["'](\w+)\\?["']\s*[,)])?""")


class Reading(NamedTuple):
    """What one node's own code says."""

    digest: str
    vars: list[str]
    env: list[str]
    touched: Sequence[str] = ()  # by its hooks: ids, and bare names
    access: Sequence[str] = ()  # "grant" and "revoke", if its config or its hooks do so
    purity: Purity = Purity()


class NodeReader:
    """For one plan. It reads nothing that it has not been asked for."""

    def __init__(self, project: Project, manifest: Manifest, cache_folder: Path | None) -> None:
        self.project = project
        self.manifest = manifest
        self.recorders = project.settings.dbt.recorders
        self.memos = cache_folder and cache_folder / "reuse"
        self.file_digest = cache(file_digest)

    @cached_property
    def accounts(self) -> Accounts:
        return Accounts(self.project, self.manifest)

    @cached_property
    def yaml(self) -> WrittenYaml:
        return WrittenYaml(self.manifest, self.accounts.files)

    @cached_property
    def purity(self) -> PurityReader:
        return PurityReader(self.accounts, self.project.settings.warehouse)

    def memo(self, name: str) -> Memo:
        code = [Path(__file__).with_name(module).read_bytes() for module in ("node_readings.py", "reuse.py")]
        return Memo(self.memos and self.memos / name, [code, self.recorders, self.project.settings.warehouse])

    @cached_property
    def surroundings(self) -> str:
        """All that has a say in every node."""
        macros = {key: macro.macro_sql for key, macro in self.manifest.macros.items()}
        packages = sorted({node.package_name for node in self.manifest.nodes.values()})
        projects = [repr(self.yaml.file(package, "dbt_project.yml")) for package in packages]
        return digest_of(macros, projects, repr(self.accounts.files.vars_file()))

    def memo_key(self, node: Node) -> list[object]:
        files = [self.file_digest(self.yaml.path(*file)) for file in self.yaml.paths_of(node)]
        parents = [self.manifest.nodes[key] for key in self.purity.parents(node).values()]
        names = [(parent.alias, parent.identifier, parent.latest_version) for parent in parents]
        return [self.surroundings, self.manifest.details_of(node.unique_id).raw, files, names]

    def variables(self, node: Node, given: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.accounts.files.variables(node.package_name), **given}

    def read(self, node: Node, given: Mapping[str, Any], is_cached: bool) -> Reading:
        """An account's config and place are rendered for this machine, so the YAML stands in for them."""
        account = self.accounts.of(node.unique_id, given)
        written = self.yaml.of(node)
        variables = self.variables(node, given)
        by_dbt = {
            key: code for key, code in account.dbt_macros.items() if key.split(".")[1] not in self.recorders
        }
        macros = account.macros | by_dbt | account.naming_macros
        texts = [*account.templates, *strings_in(written), *macros.values(), *account.project.values()]
        names = set[str]().union(*map(vars_in, texts))
        values = {
            name: variables.get(name) for name in reachable(names, lambda name: vars_of(variables.get(name)))
        }
        texts += strings_in(values)
        code = None if node.resource_type == "seed" or node.test_metadata else account.code
        digest = digest_of(
            [node.unique_id, sorted(node.parents), code, repr(written), macros, account.project],
            [repr(sorted(values.items())), list(self.included_texts(node, texts))],
        )
        env = {name or ANY_NAME for text in texts if "env_var" in text for name in ENV_VAR.findall(text)}
        read = sorted(name or ANY_NAME for name in values)
        reading = Reading(digest[:16], read, sorted(env))

        if node.package_name not in self.recorders:  # whose hooks write only to its own tables
            effects = self.purity.effects(node, variables)
            grants = ["grant"] if self.manifest.details_of(node.unique_id).setting("grants") else []
            reading = reading._replace(
                touched=sorted(effects.tables), access=sorted({*effects.access, *grants})
            )
        if is_cached:
            purity = self.purity.purity(node, account, written, variables, read)
            if env and "impurity" not in purity:
                purity["env"] = reading.env
            reading = reading._replace(purity=purity)
        return reading

    def included_texts(self, node: Node, texts: list[str]) -> Iterator[object]:
        """What the YAML takes from other files: docs blocks, and a unit test's fixtures."""
        if any("doc(" in text for text in texts) and not any("env_var" in text for text in texts):
            yield [node.description, [column.get("description") for column in (node.columns or {}).values()]]
        if node.resource_type == "unit_test":
            entry = self.manifest.details_of(node.unique_id).entry
            yield [rows.get("rows") for rows in (*entry["given"], entry["expect"]) if rows.get("fixture")]

    def read_rule(self, check: Check, is_cached: bool) -> Reading:
        rule = check.rule
        options = {key: getattr(rule, field.attribute) for key, field in fields_of(type(rule)).items()}
        to = check.to and (check.to.label if isinstance(check.to, View) else check.to.id)
        reading = Reading(
            digest_of(check.test, rule.kind, options, check.column, check.severity, to)[:16], [], []
        )
        if not is_cached:
            return reading
        if isinstance(rule, Freshness):
            return reading._replace(purity=Purity(impurity="uses current_timestamp"))
        values = [options.get("where"), options.get("min"), options.get("max"), *options.get("values", ())]
        purity = self.purity.rule_purity([str(value) for value in values if value], options.get("query"))
        return reading._replace(purity=purity)

    @cached_property
    def dropped_types(self) -> dict[str, list[str]]:
        found = {}
        for key, node in self.manifest.nodes.items():
            if scripts_of(node) and node.package_name not in self.recorders:
                variables = self.variables(node, self.project.settings.dbt.vars)
                found[key] = sorted(self.purity.dropped_types(node, variables))
        return {key: names for key, names in found.items() if names}


def vars_of(value: object) -> set[str]:
    return {name for text in strings_in(value) for name in vars_in(text)}

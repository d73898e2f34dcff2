"""What generation concluded of each node, and what that rests on, so that a task can tell a bad merge."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from dpb.plan.model import ProductPlan
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.runtime.dbt.drift import code_checksum
from dpb.runtime.digests import digest_of
from dpb.runtime.graphs import reachable
from dpb.runtime.product import Parsed
from dpb.tracing.names import MacroCalls, words_in
from dpb.tracing.table_columns import Column
from dpb.tracing.writes import scripts_of

HOOK_SETTING = re.compile(r"(pre|post)[-_]hook")
CALLED_BY_DBT = ("ref", "source", "config", "materialization_", "generate_")  # how such names start


class Conclusions:
    def __init__(self, wiring: PlanWiring, spread: Spread | None) -> None:
        self.wiring = wiring
        self.spread = spread
        self.manifest = wiring.manifest

    @cached_property
    def calls(self) -> MacroCalls:
        return MacroCalls(self.manifest.macros)

    def as_parsed(self, key: str) -> Parsed:
        """A hook that `config()` puts together may hold a var or a secret, so only its presence is noted."""
        node = self.manifest.nodes[key]
        parsed = Parsed(code=code_checksum(node.raw_code or ""))
        if scripts := scripts_of(node):
            code = " ".join(self.calls.texts(node.raw_code or ""))
            words = " ".join(code.split())
            parsed["hooks"] = [
                code_checksum(script)
                if " ".join(script.split()) in words
                or (script in node.hooks and not HOOK_SETTING.search(code))
                else ""
                for script in scripts
            ]
        return parsed

    def of(self, key: str) -> str:
        """A digest of all that tracing a node's children takes from it. Empty if that is nothing."""
        spread = self.spread
        if not spread:
            return ""
        columns = [
            slot.name if isinstance(slot, Column) else "*" for slot in spread.tracer.shapes.get(key, ())
        ]
        if key not in self.ordered:  # then a column matters only if it may be taken for one with PII
            columns = sorted(self.pii_names.intersection(columns))
        if not (columns or spread.pii.get(key) or spread.present.get(key)):
            return ""
        classes = {name: source.pii_class for name, source in spread.sources.get(key, {}).items()}
        return digest_of(
            columns,
            [sorted(found.get(key, ())) for found in (spread.pii, spread.present, spread.doubts)],
            classes,
            [(view.label, view.columns) for view in self.wiring.holding.get(key, ())],
        )[:16]

    def reaches_port(self, key: str) -> bool:
        return bool(self.spread and key in self.spread.fed and key in self.spread.above_ports)

    def tables_assumed(self, key: str) -> list[str]:
        """Its parents, and any table that it may name with no `ref()`."""
        if not self.spread:
            return []
        words = words_in(self.code_of(key))
        named = (table for word in words for table in self.wiring.tables_named.get(word, ()))
        return sorted({*self.wiring.parent_keys(key), *named} - {key})

    def macro_files(self, key: str) -> list[str]:
        """Those of the project itself that it may call, from the dbt project."""
        macros = (self.manifest.macros[macro] for macro in self.calls.called_by(self.code_of(key)))
        own = (macro for macro in macros if macro.package_name == self.manifest.project_name)
        return sorted({macro.original_file_path for macro in own})

    def code_of(self, key: str) -> str:
        node = self.manifest.nodes.get(key)
        return "\n".join([node.raw_code or "", *scripts_of(node)]) if node else ""

    def of_project(self) -> list[object]:
        """What any node's conclusion may depend on, beside the project's settings and packages."""
        products = self.wiring.products.values()
        selectors = [
            [list(map(str, chosen)) for chosen in (dbt.select, dbt.exclude, dbt.external)]
            for dbt in (product.spec.file.dbt for product in products)
        ]
        marked = [key for key, marks in self.spread.own.items() if any(marks.values())] if self.spread else []
        changed = self.spread.tracer.hooks.changes if self.spread else {}
        writers = {table: sorted(change.by for change in changes) for table, changes in changed.items()}
        return [list(filter(any, selectors)), sorted(marked), writers, dict(self.overrides())]

    def overrides(self) -> Iterator[tuple[str, str]]:
        """The project's macros that may take the place of dbt's or a package's."""
        for key, macro in self.manifest.macros.items():
            name = key.rpartition(".")[2]
            is_override = "__" in name or name.startswith(CALLED_BY_DBT) or len(self.calls.by_name[name]) > 1
            if macro.package_name == self.manifest.project_name and is_override:
                yield key, name

    def linked_to(self, product: ProductPlan) -> set[str]:
        """The nodes whose code decides what a product builds or masks."""
        own = {key for task in product.tasks if task.stage for key in task.stage.nodes}
        own.update(table.id for table in product.tables.values())
        if not self.spread:
            return own
        above = self.wiring.with_ancestors(own)
        external = (above & self.spread.fed) - self.wiring.tables.keys()
        # A mark may come up from a model of another product.
        lifted = self.spread.lifted.keys()
        lifting = reachable(above & lifted, lambda key: self.marked_children(key, lifted))
        return own | external | (set(lifting) - above)

    def marked_children(self, key: str, lifted: Collection[str]) -> list[str]:
        assert self.spread
        children = self.manifest.children.get(key, ()) if key in lifted else ()
        return [
            child for child in children if child in lifted or any(self.spread.own.get(child, {}).values())
        ]

    @cached_property
    def ordered(self) -> set[str]:
        """The tables whose order of columns a model relies on."""
        return self.wiring.with_ancestors(self.spread.by_position) if self.spread else set()

    @cached_property
    def pii_names(self) -> set[str]:
        return {name for names in self.spread.present.values() for name in names} if self.spread else set()

"""What passes under plain dbt, and would fail or give other rows because of where the products are cut.

Across products a ref() gives a view with another name: it can be read, and no more. And dbt runs the
hooks of the project once for each `build_dbt`, not once for the whole project.
"""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.errors import Position
from dpb.plan.graph import Graph, quoted
from dpb.plan.model import DbtStage, Plan, ProductPlan, View
from dpb.plan.noticed_views import NoticedViews
from dpb.plan.pii.wiring import PlanWiring
from dpb.plan.publishable import why_unpublishable
from dpb.tracing.hook_reader import HookReader

CHECKS_THAT_IT_EXISTS = re.compile(
    r"load_(cached_)?relation|get_relation|selected_resources|\bif\s+exists\b|to_regclass", re.IGNORECASE
)
KEYWORDS = "on|using|join|inner|left|right|full|cross|natural|where|group|order|limit|union|qualify|having"
AFTER_A_TABLE = rf"[,);{{]|$|--|/\*|({KEYWORDS})\b"


class BadCut(NamedTuple):
    at: Position
    what: str
    fix: str
    products: tuple[str, ...]  # as one product, these would run


class Cuts:
    def __init__(
        self, plan: Plan, graph: Graph, cache: Path | None = None, published: Collection[str] | None = None
    ) -> None:
        """`published` are the tables that will stay in the plan's ports, if not all will."""
        self.plan = plan
        self.graph = graph
        wiring = PlanWiring(graph, plan.products)
        published = wiring.holding if published is None else published
        self.noticed = NoticedViews(plan.project, wiring, cache, published)
        self.hooks = HookReader(graph.manifest, self.noticed.tracer.runner.adapter)
        self.has_views = plan.project.settings.warehouse != "other"

    def bad_ones(self) -> Iterator[BadCut]:
        for product in self.plan.products.values():
            stages = [task.stage for task in product.tasks if task.stage]
            for stage in stages:
                yield from self.uses_of_real_tables(product, stage)
                yield from self.noticed_views(product, stage, stages)
            yield from self.clashing_aliases(product, stages)
            yield from self.project_hooks(product, stages)
            yield from self.unpublishable_views(product)
        self.noticed.tracer.save()

    def uses_of_real_tables(self, product: ProductPlan, stage: DbtStage) -> Iterator[BadCut]:
        for key, parents in stage.nodes.items():
            views = {parent: stage.ports[parent] for parent in parents if parent in stage.ports}
            if not views:
                continue
            node = self.graph.nodes[key]
            changed = self.hooks.changed_parents(node)
            for parent, view in views.items():
                products = (product.name, view.table.product)
                if has_foreign_key(node, self.graph.nodes[parent]):
                    yield BadCut(
                        self.graph.position_of_constraint(node, parent),
                        f"{node.label} has a foreign key to {behind_a_port(view)}",
                        "put both in one product, or replace the constraint with a relationships test",
                        products,
                    )
                if parent in changed:
                    yield BadCut(
                        self.graph.position_of_hook(node, parent),
                        f"a hook or query of {node.label} acts on {behind_a_port(view)}",
                        f"put both in one product, or move the statement to a hook of {view.table.name}",
                        products,
                    )

    def noticed_views(
        self, product: ProductPlan, stage: DbtStage, stages: list[DbtStage]
    ) -> Iterator[BadCut]:
        if not stage.ports:
            return
        tests = [key for key in stage.listed_tests if key in self.graph.nodes and key.startswith("test.")]
        inlined = [key for test in tests for key in self.graph.upstream(test).inlined]
        hooks = [hook.unique_id for hook, _ in self.hooks_with_refs]
        renamed = self.renamed_views(stages)
        for key in dict.fromkeys([*stage.nodes, *tests, *inlined, *hooks]):
            node = self.graph.nodes[key]
            if not (ports := stage.ports.keys() & node.parents):
                continue
            for found in self.noticed.by(node, ports, renamed, stage.nodes):
                if found.parent in self.hooks.changed_parents(node):  # which has its own error
                    continue
                view = stage.ports[found.parent]
                yield BadCut(
                    found.at,
                    f"{node.label} {found.what} {behind_a_port(view)}, in another schema{found.consequence}",
                    f"put both in one product, or {found.fix}",
                    (product.name, view.table.product),
                )

    def renamed_views(self, stages: list[DbtStage]) -> dict[str, tuple[View, View]]:
        """A ref() to a port bears its table's alias. Of two with one alias, only the first can.

        By table: each other view, and the one that bears its alias.
        """
        views = {key: view for stage in stages for key, view in stage.ports.items()}
        holders: dict[str, View] = {}
        renamed = {}
        for key, view in sorted(views.items()):
            holder = holders.setdefault(self.alias_of(key).lower(), view)
            if holder is not view:
                renamed[key] = (view, holder)
        return renamed

    def alias_of(self, key: str) -> str:
        return self.graph.nodes[key].alias or self.graph.nodes[key].name

    def clashing_aliases(self, product: ProductPlan, stages: list[DbtStage]) -> Iterator[BadCut]:
        for key, (view, holder) in self.renamed_views(stages).items():
            alias = self.alias_of(key)
            for reader in self.readers_of(key, stages):
                if line := line_that_needs_the_alias(self.graph.nodes[key], reader.raw_code or ""):
                    yield BadCut(
                        self.graph.position(reader)._replace(line=line),
                        f"{reader.label} calls {view.table.name} by its alias, {alias}, but in "
                        f"{product.name} that is the name of {holder.table.name}",
                        f"write `as {alias}` after the ref()",
                        (product.name, view.table.product),
                    )

    def readers_of(self, table: str, stages: list[DbtStage]) -> list[Node]:
        here = {key for stage in stages for key in (*stage.nodes, *stage.listed_tests)}
        return [self.graph.nodes[key] for key in self.graph.manifest.children.get(table, ()) if key in here]

    def project_hooks(self, product: ProductPlan, stages: list[DbtStage]) -> Iterator[BadCut]:
        for hook, changed in self.hooks_with_refs:
            for key in hook.parents:
                owner = self.owners.get(key)
                if not owner or not stages:
                    continue
                name = self.graph.label(key)
                what = None
                if key in changed and any(key in stage.ports for stage in stages):
                    what = f"acts on {name}, which {product.name} can only read, through a port of {owner}"
                elif self.needs_its_tables(hook) and owner not in product.upstream:
                    if owner != product.name:
                        what = f"needs {name}, which {owner} may not have built when {product.name} runs"
                    elif key not in stages[0].nodes:
                        what = f"needs {name}, which the first dbt task of {owner} does not build"
                if what:
                    yield BadCut(
                        self.graph.position_of_hook(hook, key),
                        f"dbt runs this hook in every product, and it {what}",
                        f"make it a post-hook of {name}",
                        (product.name, owner),
                    )

    def needs_its_tables(self, hook: Node) -> bool:
        """Under plain dbt too, a hook at the start has to do without them."""
        code = hook.raw_code or ""
        macro_ids = self.graph.manifest.macro_ids
        called = [macro_ids[name] for name in re.findall(r"(\w+)\s*\(", code) if name in macro_ids]
        texts = [code, *(self.graph.manifest.macros[key].macro_sql for key in called)]
        return "on-run-end" in (hook.tags or ()) and not any(map(CHECKS_THAT_IT_EXISTS.search, texts))

    @cached_property
    def hooks_with_refs(self) -> list[tuple[Node, set[str]]]:
        """Each with the tables that it changes."""
        hooks = [node for node in self.graph.nodes.values() if node.is_project_hook and node.parents]
        return [(hook, self.hooks.changed_parents(hook)) for hook in hooks]

    @cached_property
    def owners(self) -> dict[str, str]:
        products = self.plan.products.values()
        return {table.id: product.name for product in products for table in product.tables.values()}

    def unpublishable_views(self, product: ProductPlan) -> Iterator[BadCut]:
        if not self.has_views:
            return
        for view in (view for port in product.ports.values() for view in port.views):
            if view.table.node and (reason := why_unpublishable(view.table.node, self.graph)):
                readers = [other.name for other in self.plan.products.values() if view in other.reads]
                why, _, fix = reason.partition("; ")
                what = f"{view.table.name} cannot be in a port: {why}"
                yield BadCut(view.at, what, fix, (product.name, *readers))


def behind_a_port(view: View) -> str:
    return f"{view.table.name}, which belongs to {view.table.product} and is only a view here"


def has_foreign_key(node: Node, parent: Node) -> bool:
    """A manifest of `dbt parse` names the parent by a ref(), and one of `dbt build` by its alias."""
    names = "|".join(re.escape(name) for name in (parent.name, parent.alias or parent.name))
    return any(re.search(rf"""['"]({names})['"](?!\.)""", to) for to in node.foreign_keys)


def line_that_needs_the_alias(table: Node, code: str) -> int | None:
    """The first line with `alias.column`, if the SQL gives the table's ref() no name of its own."""
    bare_ref = rf"{quoted(table.name)}[^{{}}]*\}}\}}\s*({AFTER_A_TABLE})"
    alias = rf'(?<![\w."])"?{re.escape(table.alias or table.name)}"?'
    use = re.search(rf'{alias}\.[\w"*]', code, re.IGNORECASE)
    names_a_cte = re.search(rf"{alias}\s+as\s*\(", code, re.IGNORECASE)
    if not use or names_a_cte or not re.search(bare_ref, code, re.IGNORECASE):
        return None
    return code.count("\n", 0, use.start()) + 1

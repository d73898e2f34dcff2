"""`dpb run --select`: a product's tasks, cut down to some of its tables and tests."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from dpb.cli.records import reading
from dpb.cli.workspace import Workspace, progress
from dpb.dbt.selectors import Selector, SelectorError, parse_term
from dpb.emit.shortcut_data import with_shortcut_data
from dpb.errors import failure
from dpb.plan.model import DbtStage, Plan, ProductPlan, View
from dpb.runtime.graphs import reachable
from dpb.runtime.orchestrators.local import LocalTask
from dpb.runtime.product import DbtSpec, Product
from dpb.runtime.reporting import TaskError, listed
from dpb.runtime.tasks import tasks_of
from dpb.runtime.warehouses.catalog import Place


class Chosen(NamedTuple):
    """A table or a test."""

    id: str
    product: str


class StageTest(NamedTuple):
    id: str
    label: str
    parents: Sequence[str]  # as dbt sees them
    tables: list[str]  # those that it reads, through ephemeral models and sources too


def selected_tables(plan: Plan, selectors: Sequence[str], products: Collection[str]) -> list[Chosen]:
    """The tables and tests of these products that `dbt build` would take. A Python table goes by its name."""
    tables = [table for name in products for table in plan.products[name].tables.values()]
    tests = [
        (test, product.name)
        for product in plan.products.values()
        for task in product.tasks
        if task.stage
        for test in tests_of(plan, product, task.stage)
    ]
    nodes: set[str] = set()
    for text in selectors:
        found = nodes_of(plan, text)
        found |= {table.id for table in tables if table.build and table.name in text.split()}
        if found.isdisjoint(
            [*(table.id for table in tables), *(test.id for test, home in tests if home in products)]
        ):
            among = "any product" if len(products) > 1 else "the product"
            raise failure(f"--select {text} matches no table or test of {among}")
        nodes |= found

    chosen = {table.id: Chosen(table.id, table.product) for table in tables if table.id in nodes}
    for test, home in tests:
        # dbt's selector has not seen the tests of rules, nor the names of Python tables.
        python = (key for key in test.tables if key not in plan.manifest.nodes)
        subjects = [*python, *(() if test.id in plan.manifest.nodes else test.parents)]
        if test.id not in nodes and nodes.isdisjoint(subjects):
            continue
        owners = {chosen[key].product for key in test.tables if key in chosen}
        if owners and home not in owners:
            progress(f"the test {test.label} does not run: it is {home}'s, which reads published ports")
        elif home in products:
            chosen[test.id] = Chosen(test.id, home)
    return list(chosen.values())


def nodes_of(plan: Plan, text: str) -> set[str]:
    """Each term brings the tests on its nodes, before terms are combined."""
    selector = Selector(plan.manifest)
    found: set[str] = set()
    try:
        for part in text.split():
            found |= set.intersection(
                *(selector.with_tests(parse_term(term), "eager") for term in part.split(","))
            )
    except SelectorError as error:
        raise failure(f"--select {text}: {error}") from None
    return found


def tests_of(plan: Plan, product: ProductPlan, stage: DbtStage) -> Iterator[StageTest]:
    """The project's own that run in this stage, and those that are generated for the product's rules."""
    nodes = plan.manifest.nodes
    rules = {
        f"test.{plan.manifest.project_name}.{check.test}": check for check in product.checks if check.test
    }
    below = (child for key in (*stage.nodes, *stage.sources) for child in plan.manifest.children.get(key, ()))
    for key in sorted({*stage.listed_tests, *below}.difference(stage.tests_elsewhere)):
        if check := rules.get(key):
            target = check.to.table if isinstance(check.to, View) else check.to
            tables = [check.table.id, *([target.id] if target else [])]
            sources = (
                source for source, link in stage.links.items() if link == check.to and source not in tables
            )
            yield StageTest(key, check.name, [*tables, *sources], tables)
        elif key in nodes and nodes[key].is_test:
            tables = [read.table for read in plan.graph.upstream(key).reads]
            yield StageTest(key, nodes[key].name, nodes[key].parents, tables)


def keep_selected(
    plan: Plan, product: ProductPlan, data: Product, tasks: dict[str, LocalTask], chosen: Collection[str]
) -> dict[str, LocalTask]:
    """The tasks that build and test what is chosen, in a chain. Their specs are added to `data`."""
    data.pop("cached", None)
    kept: dict[str, LocalTask] = {}
    for task in product.tasks:
        name = task.id
        if task.stage:
            spec = narrowed(
                plan, tasks_of(data).dbt[task.id], list(tests_of(plan, product, task.stage)), chosen
            )
            if not spec["tables"] and not spec["tests"]:
                continue
            name = f"{task.id}_selected"  # so that what the whole task has recorded stays
            data["tasks"][name] = with_shortcut_data(plan, product, spec)
        elif task.step != "publish_outputs" and not (task.table and task.table.id in chosen):
            continue  # `publish_outputs` only lets go of the inputs here
        kept[name] = tasks[task.id]._replace(after=list(kept)[-1:], retries=0)
    return kept


def narrowed(plan: Plan, spec: DbtSpec, tests: list[StageTest], chosen: Collection[str]) -> DbtSpec:
    """It names few nodes, so dbt is given a small slice of the project."""
    names = {node: table for table, node in spec["tables"].items()}
    built = [node for node in names if node in chosen]
    above = set(reachable(built, lambda node: parents_of(plan, node)))

    def inlined_parents(node: str) -> list[str]:
        return [parent for parent in spec["nodes"][node] if parent in spec["nodes"] and parent not in names]

    nodes = {node: spec["nodes"][node] for node in reachable(built, inlined_parents)}
    run = [test for test in tests if test.id in chosen]
    nearby = {
        test.id for test in tests if test.id not in chosen and not nodes.keys().isdisjoint(test.parents)
    }
    read = {parent for parents in nodes.values() for parent in parents}
    read |= {key for test in run for key in (*test.parents, *test.tables)}
    read -= nodes.keys()
    links = spec.get("links", {}) | names
    result = DbtSpec(
        step="build_dbt",
        tables={names[node]: node for node in built},
        nodes=nodes,
        tests=sorted(test.id for test in run),
        tests_elsewhere=sorted({*nearby, *spec.get("tests_elsewhere", ())}),
        ports={node: name for node, name in spec.get("ports", {}).items() if node in read},
        links={node: name for node, name in links.items() if node in read},
        traced={
            key: code for key, code in spec.get("traced", {}).items() if key in above or key not in names
        },
    )
    if "assumed" in spec:
        result["assumed"] = spec["assumed"]
    if "codes" in spec:
        result["codes"] = spec["codes"]
    return result


def parents_of(plan: Plan, key: str) -> Sequence[str]:
    node = plan.manifest.nodes.get(key)
    return node.parents if node else ()


def name_unbuilt_tables(
    workspace: Workspace, plan: Plan, product: ProductPlan, chosen: Collection[str]
) -> None:
    """After a failure, of which dbt says only that some relation does not exist."""
    readers = defaultdict(list)
    for stage in filter(None, (task.stage for task in product.tasks)):
        for table in (table for table in stage.tables if table.id in chosen):
            for read in plan.graph.upstream(table.id).reads:
                readers[read.table].append(table.name)
        for test in (test for test in tests_of(plan, product, stage) if test.id in chosen):
            for key in test.tables:
                readers[key].append(f"the test {test.label}")

    tables = (table for table in product.tables.values() if table.id in readers and table.id not in chosen)
    with suppress(TaskError), reading(workspace, product.spec) as session:
        for node in filter(None, (table.node for table in tables)):
            if not session or not session.is_readable(Place(node.schema or "", node.alias or node.name)):
                needs = listed(dict.fromkeys(readers[node.unique_id]), 3)
                progress(f"{node.label} is not built, and is read by {needs}; add --select +{node.label}")

"""`dpb run`: what the local scripts do, with no file written."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial

import click

from dpb.cli.claims import Claims
from dpb.cli.connections import connection_url, dbt_schema, warehouse_kind
from dpb.cli.selection import keep_selected, name_unbuilt_tables, selected_tables
from dpb.cli.workspace import Workspace, progress
from dpb.emit.findings import Findings
from dpb.emit.for_local import task_options
from dpb.emit.generation import pending_changes
from dpb.emit.product_data import whole_product_data
from dpb.emit.runtime_files import runtime_contents
from dpb.emit.writer import apply
from dpb.errors import did_you_mean, failure
from dpb.plan.container_mistakes import check_containers
from dpb.plan.model import Plan, ProductPlan
from dpb.runtime.connections import connection_variable
from dpb.runtime.options import Options, run_options
from dpb.runtime.orchestrators.local import (
    LocalTask,
    Performer,
    parse_vars,
    perform_here,
    performer,
    run_product,
)
from dpb.runtime.orchestrators.side_by_side import Job, import_for_tasks, run_jobs
from dpb.runtime.reporting import TaskError
from dpb.runtime.reuse.savings import adding_up_savings
from dpb.runtime.run import Deployment

PARSE_SETTINGS = ("target", "profiles_dir", "vars", "schema")


def options_from(variables: str, parameters: dict[str, object]) -> Options:
    try:
        return run_options({"vars": parse_vars(variables), **parameters})
    except argparse.ArgumentTypeError as error:
        raise click.BadParameter(str(error), param_hint="--vars") from None
    except TaskError as error:
        raise click.UsageError(str(error)) from None


def step_performer(dask: str | None) -> Performer:
    if dask is None:
        return perform_here
    try:
        return performer(dask, runtime_contents())
    except TaskError as error:
        raise failure(str(error)) from None


def run_products(
    workspace: Workspace,
    names: Sequence[str],
    upstream: bool,
    options: Options,
    dask: str | None = None,
    jobs: int | None = None,
    select: Sequence[str] = (),
) -> int:
    perform_step = step_performer(dask)
    for name in names:
        if name not in workspace.project.products:
            raise failure(f"there is no product {name}{did_you_mean(name, workspace.project.products)}")
    workspace.use_vars(options.vars)
    workspace.rereads_sql = bool(select)
    plan = workspace.plan()
    wanted = set(names or plan.products)
    for product in (plan.products[name] for name in names):
        if upstream or product.spec.settings.upstream == "inline":
            wanted.update(product.upstream)
    chosen = selected_tables(plan, select, names or plan.products) if select else []
    if select:
        wanted = {table.product for table in chosen}
    urls = {name: connection_url(workspace, plan.products[name].spec.settings) for name in sorted(wanted)}
    warehouse = warehouse_kind(workspace, urls.values())
    if warehouse != plan.project.settings.warehouse:
        workspace.override(warehouse=warehouse)
        plan = workspace.plan()
    for name in wanted:
        check_containers(plan.products[name], "local", workspace.problems)
    workspace.problems.stop_on_errors()
    workspace.show_warnings()
    apply(pending_changes(workspace.with_variants(plan), workspace.dbt, None))
    if workspace.dbt and os.access(workspace.dbt.work_folder, os.W_OK):
        os.environ.setdefault("DPB_CACHE_DIR", str(workspace.dbt.work_folder))  # warm, from planning

    if not wanted:
        progress("there are no products; run dpb init, or dpb new product NAME")
        return 0

    def run_one(product: ProductPlan) -> bool:
        os.environ[connection_variable(product.spec.settings.connection)] = urls[product.name] or ""
        return run_here(workspace, plan, product, options, perform_step, {table.id for table in chosen})

    products = [product for name, product in plan.products.items() if name in wanted]
    import_for_tasks(warehouse)
    with adding_up_savings(progress):
        passed = run_jobs(jobs_of(products, run_one, Claims(plan, urls)), jobs or usable_cores())
    if select:
        progress("nothing was published, since --select only builds and tests")
    return 0 if passed else 1


def jobs_of(products: list[ProductPlan], run: Callable[[ProductPlan], bool], claims: Claims) -> list[Job]:
    """Each waits for the products before it that it reads, so it gets the rows that it would with one job."""
    jobs: list[Job] = []
    for product in products:
        earlier = {job.name for job in jobs}
        producers = {entry.port.product for entry in product.inputs.values()}
        job = Job(
            product.name,
            run=partial(run, product),
            after=earlier & {*producers, *product.upstream},
            needs=earlier & {entry.port.product for entry in product.inputs.values() if entry.wait},
            claims=partial(claims.of, product),
            fail_fast=product.spec.settings.fail_fast,
        )
        jobs.append(job)
    return jobs


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_here(
    workspace: Workspace,
    plan: Plan,
    product: ProductPlan,
    options: Options,
    perform_step: Performer,
    chosen: set[str],
) -> bool:
    """`chosen` are the ids of the tables and tests that `--select` picks."""
    data = whole_product_data(plan, product)
    data["models"] = Findings(plan, workspace.dbt).model_digests(product)
    # So that a run from the wrong place stops before it starts.
    if schema := dbt_schema(workspace, product):
        data["dbt_schema"] = schema
    own = product.spec.settings.dbt
    parses_alike = all(getattr(own, key) == getattr(plan.project.settings.dbt, key) for key in PARSE_SETTINGS)
    if parses_alike and not own.templated_vars and not workspace.manifest_path:  # which spares a dbt parse
        nodes = (table.node for table in product.tables.values() if table.node)
        data["dbt_places"] = {node.unique_id: f"{node.schema}.{node.alias}" for node in nodes}
    deployment = Deployment(data, str(plan.project.root / f"{product.name}.py"))
    tasks = {task.id: LocalTask(task.step, **task_options(task)) for task in product.tasks}
    if chosen:
        tasks = keep_selected(plan, product, data, tasks, chosen)
    passed = run_product(deployment, tasks, options, perform_step)
    if chosen and not passed:
        name_unbuilt_tables(workspace, plan, product, chosen)
    return passed

"""`dpb run`: the text of the local script, run without being written."""

import argparse
import os
from collections.abc import Sequence
from typing import Any

import click

from dpb.cli.connections import connection_url, dbt_schema, warehouse_kind
from dpb.cli.workspace import Workspace, progress
from dpb.emit.for_local import local_module
from dpb.emit.generation import pending_changes
from dpb.emit.writer import apply
from dpb.errors import did_you_mean, failure
from dpb.plan.container_mistakes import check_containers
from dpb.plan.model import Plan, ProductPlan
from dpb.runtime.from_environment import connection_variable
from dpb.runtime.on_local import parse_vars
from dpb.runtime.options import Options, run_options
from dpb.runtime.reporting import TaskError

PARSE_SETTINGS = ("target", "profiles_dir", "vars", "schema")


def options_from(variables: str, parameters: dict[str, object]) -> Options:
    try:
        return run_options({"vars": parse_vars(variables), **parameters})
    except argparse.ArgumentTypeError as error:
        raise click.BadParameter(str(error), param_hint="--vars") from None
    except TaskError as error:
        raise click.UsageError(str(error)) from None


def run_products(workspace: Workspace, names: Sequence[str], upstream: bool, options: Options) -> int:
    for name in names:
        if name not in workspace.project.products:
            raise failure(f"there is no product {name}{did_you_mean(name, workspace.project.products)}")
    workspace.run_vars = dict(options.vars)
    plan = workspace.plan()
    wanted = set(names or plan.products)
    for product in (plan.products[name] for name in names):
        if upstream or product.spec.settings.upstream == "inline":
            wanted.update(product.upstream)
    urls = {name: connection_url(workspace, plan.products[name].spec.settings) for name in sorted(wanted)}
    warehouse = warehouse_kind(workspace, urls.values())
    if warehouse != plan.project.settings.warehouse:
        workspace.override(warehouse=warehouse)
        plan = workspace.plan()
    for name in wanted:
        check_containers(plan.products[name], "local", workspace.problems)
    workspace.problems.stop_on_errors()
    workspace.show_warnings()
    apply(pending_changes(plan, workspace.dbt, None))
    if workspace.dbt and os.access(workspace.dbt.work_folder, os.W_OK):
        os.environ.setdefault("DPB_CACHE_DIR", str(workspace.dbt.work_folder))  # warm, from planning

    failed: set[str] = set()
    for product in (product for name, product in plan.products.items() if name in wanted):
        os.environ[connection_variable(product.spec.settings.connection)] = urls[product.name] or ""
        if blockers := sorted({one.port.product for one in product.inputs.values() if one.wait} & failed):
            click.echo(f"{product.name}: skipped, since {' and '.join(blockers)} did not pass")
            failed.add(product.name)
        elif not run_product(workspace, plan, product, options):
            failed.add(product.name)
            if product.spec.settings.fail_fast:
                break
    if not wanted:
        progress("there are no products; run dpb init, or dpb new product NAME")
    return 1 if failed else 0


def run_product(workspace: Workspace, plan: Plan, product: ProductPlan, options: Options) -> bool:
    file = str(plan.project.root / f"{product.name}.py")
    script: dict[str, Any] = {"__name__": product.name, "__file__": file}
    exec(compile(local_module(plan, product, "."), f"<the script of {product.name}>", "exec"), script)
    # So that a run from the wrong place stops before it starts.
    script["PRODUCT"]["dbt_schema"] = dbt_schema(workspace, product)
    own, root = product.spec.settings.dbt, plan.project.settings.dbt
    parses_alike = all(getattr(own, key) == getattr(root, key) for key in PARSE_SETTINGS)
    if parses_alike and not own.templated_vars and not workspace.manifest_path:  # which spares a dbt parse
        nodes = (table.node for table in product.tables.values() if table.node)
        script["PRODUCT"]["dbt_places"] = {node.unique_id: f"{node.schema}.{node.alias}" for node in nodes}
    return bool(script["run_product"](*script["define_tasks"](), options))

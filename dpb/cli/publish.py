"""`dpb publish`: publish what a plain `dbt build` has built and tested."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from dpb.cli import publish_checks as checks
from dpb.cli.connections import connection_url, dbt_schema, open_warehouse, warehouse_kind
from dpb.cli.workspace import Workspace
from dpb.dbt.plain_build import PlainBuild, read_plain_build
from dpb.dbt.project import instance_environment
from dpb.emit.dbt_files import dbt_files
from dpb.emit.product_data import whole_product_data
from dpb.errors import did_you_mean, failure
from dpb.plan.model import Plan, ProductPlan
from dpb.plan.names import dpb_schema
from dpb.runtime.dbt.commands import DbtBuild
from dpb.runtime.dbt.program import DbtExit
from dpb.runtime.dbt.variables import secrets_among
from dpb.runtime.dbt_tables import record_dbt_build
from dpb.runtime.history.recording import reporting_to_history
from dpb.runtime.inputs.views import release_inputs
from dpb.runtime.options import Options
from dpb.runtime.orchestrators.local import LocalLog
from dpb.runtime.product import DbtSpec
from dpb.runtime.publishing.publisher import publish, request_for
from dpb.runtime.publishing.request import Mode
from dpb.runtime.publishing.take_over import settle_ports
from dpb.runtime.records.builds import read_builds, start_builds
from dpb.runtime.records.opening import open_records
from dpb.runtime.reporting import TaskError, listed
from dpb.runtime.run import Deployment, Run
from dpb.runtime.warehouses.base import Session, named_errors
from dpb.runtime.warehouses.catalog import Place


def publish_products(
    workspace: Workspace, names: Sequence[str], target_path: Path | None, options: Options
) -> int:
    products = workspace.project.products
    for name in names:
        if name not in products:
            raise failure(f"there is no product {name}{did_you_mean(name, products)}")
    if not workspace.dbt:
        raise failure("there is no dbt project, so there is no dbt build to publish; use dpb run")
    folder = workspace.dbt.folder / (target_path or workspace.dbt.target_path)
    build = read_plain_build(folder, os.path.relpath(folder, workspace.project.root))
    targets = {name: product.settings.dbt.target for name, product in products.items()}
    plan = plan_as_built(workspace, build)

    touched = [name for name, product in plan.products.items() if checks.was_touched(product, build)]
    wanted = set(names) or {name for name in touched if plan.products[name].ports}
    if not names and not touched:
        raise failure("this dbt command built no table of any product; run dbt build", build.at)
    also_recorded = set(touched)
    if names:
        also_recorded &= {producer for name in names for producer in plan.products[name].upstream}

    publisher = Publisher(workspace, plan, build, options._replace(vars=build.vars))
    for name, product in plan.products.items():
        if name in wanted | also_recorded:
            publisher.process(product, targets[name], is_wanted=name in wanted)
    return 1 if wanted & publisher.failed else 0


def plan_as_built(workspace: Workspace, build: PlainBuild) -> Plan:
    """The plan of the project as it is now, under the build's target and vars."""
    workspace.use_vars(build.vars)
    workspace.override_dbt(target=build.target_name)
    profiles_dir = build.arguments.get("profiles_dir")
    if profiles_dir and Path(profiles_dir, "profiles.yml").is_file():
        workspace.override_dbt(profiles_dir=str(Path(profiles_dir).absolute()))
    plan = workspace.plan()
    if plan.manifest.project_name != build.manifest.project:
        message = f"these are the results of the dbt project {build.manifest.project}; run dbt build here"
        raise failure(message, build.at)

    urls = (connection_url(workspace, product.spec.settings) for product in plan.products.values())
    warehouse = warehouse_kind(workspace, urls)
    if warehouse == "other":
        raise failure(f"dpb cannot publish on {build.manifest.target['type']}")
    if warehouse != plan.project.settings.warehouse:
        workspace.override(warehouse=warehouse)
        plan = workspace.plan()
    workspace.problems.stop_on_errors()
    workspace.show_warnings()
    return plan


class Publisher:
    """Takes the products of one build in turn, producers first."""

    def __init__(self, workspace: Workspace, plan: Plan, build: PlainBuild, options: Options) -> None:
        self.workspace = workspace
        self.plan = plan
        self.build = build
        self.options = options
        self.dbt_files = dbt_files(workspace.with_variants(plan), workspace.dbt) if workspace.dbt else {}
        self.unpassed: set[str] = set()  # the products whose tables this build left unfit to read
        self.failed: set[str] = set()

    def process(self, product: ProductPlan, target: str | None, is_wanted: bool) -> None:
        """Record the product's tables and, if it is wanted, publish them."""
        log = LocalLog(product.name)
        self.unpassed.add(product.name)
        try:
            self.require_our_build(product, target)
            run = self.new_run(product, log)
            with (
                reporting_to_history(run) if is_wanted else nullcontext(run) as run,
                named_errors(run.connection, "the run"),
                run.warehouse.whole_run(run.product["dpb_schema"]),
            ):
                settle_ports(run)
                self.record(product, run)
                self.unpassed.remove(product.name)
                if is_wanted and product.ports:
                    publish(run, replace(request_for(run, Mode.PUBLISH), is_one_run=False))
        except (TaskError, OSError) as error:
            log.info(f"error: {error}")
            self.failed.add(product.name)
        if is_wanted:
            is_published = product.ports and product.name not in self.failed
            click.echo(f"{product.name}: {'published' if is_published else 'not published'}")

    def require_our_build(self, product: ProductPlan, target: str | None) -> None:
        """Raises if the build is not about this product's tables, and so leaves its records alone."""
        build = self.build
        if not any(task.stage for task in product.tasks):
            raise TaskError(f"it has no dbt table; publish it with dpb run {product.name}")
        if not checks.was_touched(product, build):
            raise TaskError("the last dbt command built none of its tables; run dbt build")
        if target and target != build.target_name:
            raise TaskError(f"dbt built the target {build.target_name}, and dbt.target is {target}")
        if self.plan.project.instance.prefix or product.spec.settings.dbt.profile == "connection":
            schema = dbt_schema(self.workspace, product)
            built = build.manifest.target["schema"]
            if schema and schema != built:
                raise TaskError(f"dbt built in the schema {built}, not {schema}{self.instance_hint}")

    @property
    def instance_hint(self) -> str:
        instance = self.plan.project.instance
        variables = instance_environment(instance.name, instance.prefix)
        if not variables:
            return ""
        return "; run dbt build with " + " ".join(f"{name}={value}" for name, value in variables.items())

    def new_run(self, product: ProductPlan, log: LocalLog) -> Run:
        data = whole_product_data(self.plan, product)
        data["dbt_schema"] = self.build.manifest.target["schema"]
        deployment = Deployment(data, str(self.plan.project.root / f"{product.name}.py"))
        warehouse = open_warehouse(self.workspace, product.spec.settings, log)
        warehouse.dbt_folder = self.plan.project.root / data["dbt"]["project_dir"]
        now = datetime.now(UTC)
        return Run(deployment, self.build.run_id, "apply_access", now, self.options, warehouse, log, now)

    def record(self, product: ProductPlan, run: Run) -> None:
        """As the product's own dbt tasks would. Tables that did not pass are recorded too, as such."""
        specs = run.tasks.dbt
        with run.warehouse.write_lock(run.product["dpb_schema"], None), run.warehouse.session() as session:
            open_records(session, run)
            self.require_no_later_build(session, run, product)
            reasons = [reason for spec in specs.values() for reason in self.reasons_against(product, spec)]
            reasons += self.unpassed_producers(session, product)
            reasons = list(dict.fromkeys(reasons))
            for task, spec in specs.items():
                if stopped := self.record_task(session, run._replace(task=task), spec, bool(reasons)):
                    reasons = reasons or [stopped]
            release_inputs(session, run)  # which the PII checks looked at
        if reasons:
            more = [f"and {len(reasons) - 10} more"] if len(reasons) > 10 else []
            raise TaskError("\n  ".join(["readers keep the last good data, since:", *reasons[:10], *more]))

    def record_task(self, session: Session, run: Run, spec: DbtSpec, is_held_back: bool) -> str | None:
        """Returns why the task has not passed, if it has not."""
        results = checks.results_of_task(spec, self.build)
        start_builds(session, run, [table for table, node in spec["tables"].items() if node in results])
        build = DbtBuild(
            DbtExit(int(is_held_back), ""),
            self.build.manifest,
            results,
            vars=self.build.vars,
            full_refresh=bool(self.build.arguments.get("full_refresh")),
            reads_ports=False,
            secrets=secrets_among(self.build.vars, run.product["dbt"]),
        )
        return record_dbt_build(spec, run, session, build).failure

    def reasons_against(self, product: ProductPlan, spec: DbtSpec) -> list[str]:
        mismatches = [
            *checks.outdated_rules(product, self.build, self.dbt_files),
            *checks.sources_of_other_instances(spec, self.plan, self.build),
        ]
        reasons = [mismatch + self.instance_hint for mismatch in mismatches]
        reasons = reasons or list(checks.edits_since(spec, self.plan, product, self.build))
        return reasons + list(checks.unfinished_work(spec, self.build))

    def require_no_later_build(self, session: Session, run: Run, product: ProductPlan) -> None:
        for name, recorded in read_builds(session, run).items():
            is_of_dbt = name in product.tables and product.tables[name].node
            if is_of_dbt and recorded.run_id != run.id and recorded.updated_at > self.build.started:
                raise TaskError(
                    f"{self.build.at.file} is stale, since the run {recorded.run_id} has built {name} "
                    "after it; run dbt build again"
                )

    def unpassed_producers(self, session: Session, product: ProductPlan) -> list[str]:
        """Under plain dbt a ref reads the other product's table, not its port, so that must have passed."""
        read: dict[str, dict[str, Place]] = defaultdict(dict)
        for task in product.tasks:
            for key, view in task.stage.ports.items() if task.stage else ():
                if node := self.build.manifest.nodes.get(key):
                    read[view.table.product][view.table.name] = session.dialect.place_of(node)
        reasons = []
        for producer, places in sorted(read.items()):
            home = self.plan.project.instance.prefix + dpb_schema(producer)
            unpassed = set(places)
            if producer not in self.unpassed:
                unpassed -= checks.passing_tables(session, home, places, self.build)
            if unpassed:
                tables = listed(sorted(unpassed))
                reasons.append(f"it reads {tables} of {producer}, which did not run and pass; build that too")
        return reasons

"""The commands and their options. Each imports its work late, so that --help is instant."""

import sys
from pathlib import Path
from typing import Any

import click

from dpb.cli import contract, on_call, pii, tracing
from dpb.cli.completion import product_names
from dpb.cli.options import directory, in_directory, in_project, show, with_json, with_manifest, workspace


class Dpb(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from dpb.errors import DpbError

        try:
            return super().invoke(ctx)
        except DpbError as error:
            click.echo(str(error), err=True)
        except BrokenPipeError:
            raise
        except OSError as error:
            click.echo(f"error: {error}", err=True)
        return ctx.exit(1)


@click.group(cls=Dpb, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@in_directory
@click.version_option(package_name="dpb")
def main() -> None:
    """Cut a dbt project into audited data products, with a standalone Airflow DAG for each."""


@main.command()
@click.option(
    "--by",
    type=click.Choice(["group", "folder", "package", "tag", "single"]),
    help="How to cut the project. By default: by group if there are groups, else single.",
)
@in_directory
@with_manifest
def init(by: str | None, manifest: Path | None) -> None:
    """Write products for a dbt project; in an empty folder, an example."""
    from dpb.cli.start import initialize

    initialize(directory(), by, manifest)


@main.group()
def new() -> None:
    """Write a commented starting file."""


@new.command("product")
@click.argument("name")
@in_directory
def new_product(name: str) -> None:
    """Start the product NAME."""
    from dpb.cli.start import start_product

    start_product(workspace().project, name)


@new.command("table")
@click.argument("product", shell_complete=product_names)
@click.argument("name", required=False)
@in_directory
def new_table(product: str, name: str | None) -> None:
    """Start the table NAME of PRODUCT. PRODUCT.NAME does too."""
    from dpb.cli.start import start_table

    if not name:
        product, _, name = product.partition(".")
    if not name:
        raise click.UsageError("name the product and the table: dpb new table PRODUCT NAME")
    start_table(workspace().project, product, name)


@main.command()
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@in_project
@with_manifest
@with_json
def validate(strict: bool, manifest: Path | None, as_json: bool) -> None:
    """Report every problem, and change nothing."""
    from dpb.cli.check import validate_project

    sys.exit(validate_project(lambda: workspace(manifest), strict, as_json))


@main.command()
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a file is out of date.")
@click.option("--strict", is_flag=True, help="With --check, fail on warnings too.")
@click.option("--output", metavar="DIR", type=click.Path(path_type=Path), help="In place of output_dir.")
@click.option(
    "--orchestrator",
    type=click.Choice(["airflow", "dagster", "prefect", "local"]),
    help="In place of the setting.",
)
@in_project
@with_manifest
def generate(
    check: bool, strict: bool, output: Path | None, orchestrator: str | None, manifest: Path | None
) -> None:
    """Write a DAG for each product, and dpb's files in the dbt project."""
    from dpb.cli.generate import generate_files

    if strict and not check:
        raise click.UsageError("--strict goes with --check")
    sys.exit(generate_files(workspace(manifest), check, strict, output, orchestrator))


@main.command()
@click.argument("products", nargs=-1, shell_complete=product_names)
@click.option("--upstream", is_flag=True, help="First run the products that they read.")
@click.option("--changed", metavar="REF", help="Only those that differ from a git ref, and those downstream.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Products to run at once; by default, one for each core.",
)
@click.option(
    "-s", "--select", metavar="SELECTOR", multiple=True, help="Build and test only these; publish nothing."
)
@click.option("--full-refresh", is_flag=True, help="Rebuild incremental models from nothing.")
@click.option(
    "--vars", "variables", metavar="YAML", default="{}", help="Vars for dbt, such as '{region: emea}'."
)
@click.option("--access-only", is_flag=True, help="Apply masks, grants and revocations; build nothing.")
@click.option("--take-over", is_flag=True, help="Publish as a new user, dbt schema or product name.")
@click.option("--accept-row-change", is_flag=True, help="Publish though a row_change rule is broken.")
@click.option("-v", "--verbose", is_flag=True, help="Show dbt's log too.")
@click.option(
    "--cache-mode",
    metavar="MODE",
    help="normal, ignore_fresh_input, assert_no_fresh_input, force_fresh_input or force_caches_invalid.",
)
@click.option("--event-time-start", metavar="TIME", help="Backfill microbatch models from this date or time.")
@click.option("--event-time-end", metavar="TIME", help="And up to this one.")
@click.option("--dask", metavar="ADDRESS", help="Run the steps on the workers of this Dask scheduler.")
@in_project
@with_manifest
def run(
    products: tuple[str, ...],
    upstream: bool,
    verbose: bool,
    select: tuple[str, ...],
    changed: str | None,
    dask: str | None,
    jobs: int | None,
    variables: str,
    manifest: Path | None,
    **parameters: object,
) -> None:
    """Build, audit and publish products, here and now. With none named, all."""
    from dpb.cli.run import options_from, run_products
    from dpb.cli.warm_start import warming_dbt

    options = options_from(variables, parameters)._replace(is_quiet=not verbose, is_partial=bool(select))
    if select and (upstream or changed or options.access_only):
        raise click.UsageError("--select goes with none of --upstream, --changed and --access-only")
    here = workspace(manifest)
    if changed:
        from dpb.cli.report_context import only_changed

        here.run_vars = dict(options.vars)
        products = only_changed(products, changed, here)
        if not products:
            click.echo(f"no product to run has changed since {changed}")
            return
    with warming_dbt(here, builds_here=not dask and not options.access_only):
        sys.exit(run_products(here, products, upstream, options, dask, jobs, select))


@main.command()
@click.argument("products", nargs=-1, shell_complete=product_names)
@click.option(
    "--target-path",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where dbt wrote its artifacts, as dbt's own flag has it.",
)
@click.option("--take-over", is_flag=True, help="Publish as a new user, dbt schema or product name.")
@click.option("--accept-row-change", is_flag=True, help="Publish though a row_change rule is broken.")
@in_project
@with_manifest
def publish(
    products: tuple[str, ...],
    target_path: Path | None,
    take_over: bool,
    accept_row_change: bool,
    manifest: Path | None,
) -> None:
    """Publish the products that passed in the last plain dbt build. With none named, all that it built."""
    from dpb.cli.publish import publish_products
    from dpb.runtime.options import Options

    options = Options(take_over=take_over, accept_row_change=accept_row_change)
    sys.exit(publish_products(workspace(manifest), products, target_path, options))


@main.command()
@click.option("--yes", is_flag=True, help="Drop what is listed.")
@click.option("--all", "everything", is_flag=True, help="All of this instance, which must have a prefix.")
@in_project
@with_manifest
@with_json
def prune(yes: bool, everything: bool, manifest: Path | None, as_json: bool) -> None:
    """List, then drop, what dpb made for ports, products or instances that are gone."""
    from dpb.cli.prune import prune_warehouse

    sys.exit(prune_warehouse(workspace(manifest), yes, everything, as_json))


@main.command("list")
@in_project
@with_manifest
@with_json
def list_products(manifest: Path | None, as_json: bool) -> None:
    """List the products, in the order that they run."""
    from dpb.report.describe import overview, overview_text

    show(overview(workspace(manifest).plan()), None if as_json else overview_text)


@main.command()
@click.argument("name", shell_complete=product_names)
@in_project
@with_manifest
@with_json
def describe(name: str, manifest: Path | None, as_json: bool) -> None:
    """Show a product, port or table: tasks, views, PII and why."""
    from dpb.report.describe import describe, description_text

    show(describe(workspace(manifest).plan(), name), None if as_json else description_text)


@main.command()
@click.argument("name", required=False, shell_complete=product_names)
@in_project
@with_json
def config(name: str | None, as_json: bool) -> None:
    """Show each setting, and the line that it came from."""
    from dpb.report.config import config, config_text

    here = workspace()
    here.problems.stop_on_errors()
    show(config(here.project, name), None if as_json else config_text)


@main.command()
@click.argument("kind", metavar="FILE-KIND")
def schema(kind: str) -> None:
    """Print the JSON Schema of datapatchbay, dataproduct or table files."""
    from dpb.errors import did_you_mean
    from dpb.spec.files import FILE_KINDS
    from dpb.spec.json_schema import json_schema

    stem = kind.removesuffix(".yaml").removesuffix(".yml")
    names = FILE_KINDS | {shape[1]: shape for shape in FILE_KINDS.values()}
    if stem not in names:
        raise click.UsageError(f"there is no kind of file {kind}{did_you_mean(stem, FILE_KINDS)}")
    show(json_schema(*names[stem]), None)


for command in (*on_call.COMMANDS, *tracing.COMMANDS, *pii.COMMANDS, *contract.COMMANDS):
    main.add_command(command)

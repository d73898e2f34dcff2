"""The commands about what has been published. Each imports its work late."""

import sys
from functools import partial
from pathlib import Path

import click

from dpb.cli.completion import product_names
from dpb.cli.options import directory, in_project, show, with_json, with_manifest, workspace


@click.command()
@click.argument("names", metavar="[PRODUCT|PORT]...", nargs=-1, shell_complete=product_names)
@in_project
@with_json
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Show each port's last publish, rows, warnings and failures. Exit 1 if one needs help."""
    from dpb.cli.status import port_statuses
    from dpb.report.status import status_text

    ports = port_statuses(workspace(), names)
    show(ports, None if as_json else status_text)
    sys.exit(any(port["state"] not in ("ok", "never published") for port in ports))


@click.command()
@click.argument("products", metavar="[PRODUCT]...", nargs=-1, shell_complete=product_names)
@click.option("--limit", metavar="N", type=click.IntRange(1), help="The newest N runs of each product.")
@in_project
@with_json
def history(products: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """Show the runs, newest first, and a chart of each view's rows."""
    from dpb.cli.history import product_runs
    from dpb.report.history import CHART_WIDTH, history_text
    from dpb.runtime.history.recording import RUNS_KEPT

    if as_json:
        show(product_runs(workspace(), products, limit or RUNS_KEPT), None)
        return
    most = limit or (20 if products else 5)
    show(product_runs(workspace(), products, max(most + 1, CHART_WIDTH)), partial(history_text, most=most))


@click.command()
@click.argument("products", metavar="[PRODUCT]...", nargs=-1, shell_complete=product_names)
@click.option(
    "--limit", metavar="N", type=click.IntRange(0, 100_000), default=10, help="Rows in each sample."
)
@in_project
@with_manifest
@with_json
def failures(products: tuple[str, ...], limit: int, manifest: Path | None, as_json: bool) -> None:
    """Show each test or rule that broke in the last run: its SQL, and some of its rows."""
    from dpb.cli.failures import product_failures
    from dpb.report.failures import failures_text

    show(product_failures(workspace(manifest), products, limit), None if as_json else failures_text)


@click.command()
@click.argument("ports", metavar="[PORT]...", nargs=-1)
@click.option("--to", "other", metavar="NAME", required=True, help="The instance to compare with.")
@in_project
@with_manifest
@with_json
def compare(ports: tuple[str, ...], other: str, manifest: Path | None, as_json: bool) -> None:
    """Count the rows that this instance's ports add, remove and change."""
    from dpb.cli.compare import compare_instances
    from dpb.cli.workspace import Workspace
    from dpb.report.compare import comparison_text

    theirs = Workspace.around(directory(), manifest, other)
    show(compare_instances(workspace(manifest), theirs, ports), None if as_json else comparison_text)


@click.command()
@click.argument("product", shell_complete=product_names)
@click.option(
    "--to", "generation", metavar="GENERATION", type=click.IntRange(1), help="If not the one before."
)
@in_project
@with_manifest
@with_json
def rollback(product: str, generation: int | None, manifest: Path | None, as_json: bool) -> None:
    """Move a product's ports back to a kept generation."""
    from dpb.cli.rollback import roll_back_product, rollback_text

    show(roll_back_product(workspace(manifest), product, generation), None if as_json else rollback_text)


@click.command()
@click.option(
    "--reader", metavar="CONNECTION", help="Also read as this outsider: a URL, or a connection's name."
)
@in_project
@with_manifest
@with_json
def doctor(reader: str | None, manifest: Path | None, as_json: bool) -> None:
    """Check dbt and the warehouse, and publish, roll back and remove a tiny product."""
    from dpb.cli.doctor import examine

    sys.exit(examine(workspace(manifest), reader, as_json))


COMMANDS: list[click.Command] = [status, history, failures, rollback, compare, doctor]

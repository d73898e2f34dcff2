"""Reasons for which `build_dbt` stops."""

from collections.abc import Mapping

from ..dbt.commands import DbtBuild, DbtCommands
from ..dbt.same_tables import new_same_tables
from ..inputs.places import input_relations
from ..product import DbtSpec, Location
from ..reporting import TaskError, first_line, listed
from ..reuse.dbt_plan import DbtPlan
from ..run import Run
from ..staleness import edited_files
from ..warehouses.base import Session


def failed_by_late_edits(build: DbtBuild, run: Run) -> DbtBuild:
    """A model that changed while dbt ran fails the build, whichever version dbt has read."""
    if run.is_stale or not (edited := edited_files(run.root, run.product.get("models", {}))):
        return build
    message = f"{listed(edited)} changed while dbt ran; run dpb generate, and then the product again"
    return build._replace(exit=build.exit._replace(code=build.exit.code or 1, last_lines=message))


def refuse_new_same_tables(dbt: DbtCommands) -> None:
    """It costs a parse, so only where PII would stay, or be seen, once dbt has written it."""
    spec = dbt.spec
    if spec.get("assumed", {}).get("parses_first") and (
        found := list(new_same_tables(spec, dbt.parsed.nodes))
    ):
        raise TaskError("\n  ".join(["nothing is built; run dpb generate:", *map(str, found)]))


def refuse_fresh_input(spec: DbtSpec, plan: DbtPlan) -> None:
    to_build = set(spec.get("reading_outside", ())) - plan.kept.keys()
    if tables := [table for table, node in spec["tables"].items() if node in to_build]:
        raise TaskError(f"assert_no_fresh_input: building {listed(tables)} would read an outside source")


def require_ports(spec: DbtSpec, run: Run, session: Session, inputs: Mapping[str, Location]) -> None:
    relations = input_relations(session, inputs)
    for name in spec.get("ports", {}).values():
        try:
            session.columns(relations[name])
        except run.warehouse.error as error:
            raise TaskError(
                f"cannot read the input {name}; run the product that publishes it first (--upstream "
                f"does), or ask to be among its readers. The warehouse says: {first_line(error)}"
            ) from None

"""The PII checks of a Python table."""

from collections.abc import Mapping

from ..lineage.recording import Work
from ..product import BuildSpec, Location
from ..records.pii import KnownFlow, TablePii
from ..records.tables import Build
from ..reporting import TaskError
from ..run import Run
from ..warehouses.base import Session
from .facts import real_columns
from .holdings import NewBuild
from .product_pii import ProductPii


def check_before_function(table: str, run: Run, session: Session) -> None:
    """Notes the PII that the function is about to write, since it may append rows and then fail."""
    product = ProductPii(session, run, {})
    product.history.announce([TablePii(table, traced=product.traced(table), lineage=product.lineage(table))])
    product.origins.note(Work([product.origins.nodes.get(table, table)]), is_done=False)


def check_python_build(
    spec: BuildSpec, run: Run, session: Session, inputs: Mapping[str, Location], build: Build
) -> Build:
    """The build, with the masks that its parents' old rows need. Raises if dpb cannot tell which those are.

    The function's code is never traced. Its author marked what it makes of the PII that dpb knew of then.
    """
    table = build.table_name
    product = ProductPii(session, run, inputs)
    node = product.origins.nodes.get(table, table)
    keeps_rows = build.has_old_rows
    product.origins.note(Work([node], (), [node] if keeps_rows else [], {node: build.place}), is_done=True)
    parents = {name: product.parent(name) for name in (*spec["needs"], *inputs)}
    traced = product.traced(table)
    known = {name: sorted(parent.traced) for name, parent in parents.items() if parent.traced}
    new_build = NewBuild(
        table=TablePii(
            table, "", build.schema_name, build.identifier, traced, lineage=product.lineage(table)
        ),
        parents=parents,
        namesakes=(),
        exposed=product.exposed(table),
        cleared=product.cleared(table),
        cleared_marks=(),
        vouched=product.vouched(table),
        keeps_rows=keeps_rows,
        flow=KnownFlow(known, traced) if known else None,
        code={},
        breaches=(),
        real_columns=lambda: real_columns(session, session.relation(build.schema_name, build.identifier)),
        still_holds=lambda flow: True,
        is_covered=lambda rows: False,
    )
    product.settle(new_build, product.history.own.get(table) or TablePii(table))
    product.save()
    if failure := "\n".join(product.refusals()):
        raise TaskError(failure)
    return product.with_findings(build)

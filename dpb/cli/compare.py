"""`dpb compare`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from dpb.cli.connections import database_of
from dpb.cli.records import failing_plainly, home_of, reading
from dpb.cli.workspace import Workspace, progress
from dpb.errors import did_you_mean, failure
from dpb.plan.model import Plan, Port, View
from dpb.report.compare import Comparison, Side, compare_view, keys_of, uncompared
from dpb.report.contract.checks import TableCheck, checks_by_table
from dpb.runtime.marks import folded
from dpb.runtime.records.ownership import own_relations
from dpb.runtime.warehouses.base import Session
from dpb.runtime.warehouses.catalog import Place
from dpb.runtime.warehouses.dialect import shortened


def compare_instances(ours: Workspace, theirs: Workspace, names: Sequence[str]) -> list[Comparison]:
    """What `ours` has changed since `theirs`."""
    theirs.problems.stop_on_errors()
    plan = ours.plan()
    for name in names:
        if name not in plan.ports:
            raise failure(f"there is no port {name}{did_you_mean(name, plan.ports)}")
    with failing_plainly(), ExitStack() as opened:
        comparer = Comparer(plan, ours, theirs, opened)
        ports = [port for name, port in plan.ports.items() if not names or name in names]
        return [found for port in ports for found in comparer.compare_port(port, is_named=bool(names))]


def title_of(workspace: Workspace) -> str:
    instance = workspace.project.instance
    return instance.name or "the default instance"


class Comparer:
    def __init__(self, plan: Plan, ours: Workspace, theirs: Workspace, opened: ExitStack) -> None:
        self.ours = ours
        self.theirs = theirs
        self.opened = opened
        self.checks = checks_by_table(plan)
        self.sessions: dict[str | None, Session | None] = {}  # by database

    def compare_port(self, port: Port, is_named: bool) -> Iterator[Comparison]:
        new = self.views_of(self.ours, port)
        old = self.views_of(self.theirs, port)
        if not new and is_named:
            raise failure(
                f"{title_of(self.ours)} has not published {port.name}; run {port.product} there first"
            )
        if not new:
            progress(f"{port.name} is left out: {title_of(self.ours)} has not published it")
            return
        declared = {view.name: view for view in port.views}
        for name in sorted(new.keys() | old.keys()):
            label = f"{port.name}.{name}"
            if name not in new or name not in old:
                yield uncompared(label, only_in=title_of(self.ours if name in new else self.theirs))
                continue
            session = new[name].session
            keys = keys_of(self.checks_of(declared[name])) if name in declared else []
            for side in (new[name], old[name]):
                if mistake := side.session.mistake_in(
                    f"select * from {side.session.relation(*side.port_view)}"
                ):
                    raise failure(f"cannot read {side.port_view}: {mistake}")
            try:
                yield compare_view(label, new[name], old[name], keys)
            except session.error as error:
                raise failure(f"cannot compare {label}: {session.withheld(error)}") from None

    def checks_of(self, view: View) -> list[TableCheck]:
        checks = self.checks.get(view.table.id, [])
        if not view.columns:
            return checks
        shown_as = {folded(column): str(name) for name, column in view.columns.items()}
        return [shown for check in checks if (shown := check.through(shown_as))]

    def views_of(self, workspace: Workspace, port: Port) -> dict[str, Side]:
        """Those that the instance has published, by name."""
        product = workspace.project.products.get(port.product)
        if not product:
            return {}
        database = database_of(workspace, product.settings)
        if database not in self.sessions:
            self.sessions[database] = self.opened.enter_context(reading(workspace, product))
        if not (session := self.sessions[database]):
            return {}
        prefix = workspace.project.instance.prefix
        home = home_of(workspace, product)
        return {
            place.name: Side(session, place, Place(home, shortened(f"{port.name}__{place.name}")))
            for place in own_relations(session.catalog, prefix + product.name)
            if place.schema == prefix + port.name
        }

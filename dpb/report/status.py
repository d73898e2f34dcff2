"""How each port stands. The queries use only columns that every format of the records has."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, NotRequired, TypedDict

from dpb.report.columns import aligned
from dpb.report.history import RUNS, RunFacts, read_runs
from dpb.runtime.records.comments import READ_BY, marked_product
from dpb.runtime.records.opening import reading_records
from dpb.runtime.records.ownership import generation_views, views_of_other_products
from dpb.runtime.reporting import counted, first_line, listed
from dpb.runtime.warehouses.base import Session
from dpb.runtime.warehouses.catalog import Place
from dpb.spec.shapes import Duration

VIEWS = "_dpb_views"
AGE_UNITS = {"d": 86400, "h": 3600, "m": 60}


class WatchedPort(NamedTuple):
    name: str  # with its prefix
    product: str
    home: str
    freshness: Duration | None


class Hold(TypedDict):
    """A generation that something other than the instance's products keeps from being dropped."""

    product: str
    generation: int


class PortStatus(TypedDict):
    port: str
    product: str
    state: str
    published_at: str | None
    age_seconds: int | None
    freshness: str | None
    rows: int | None
    views: dict[str, int | None]
    missing_views: list[str]  # on record, and no longer in the warehouse
    held_by: list[Hold]
    warnings: list[str]
    unpassed_tables: list[str]
    failures: list[str]  # of the product's last run
    last_run: RunFacts | None
    error: NotRequired[str]  # why the state is unknown, or who else publishes the port


class ViewRow(NamedTuple):
    name: str
    rows: int | None
    warnings: str | None  # as JSON
    published_at: float
    now: float  # by the warehouse's clock


def unpublished(port: WatchedPort) -> PortStatus:
    return PortStatus(
        port=port.name,
        product=port.product,
        state="late" if port.freshness else "never published",
        published_at=None,
        age_seconds=None,
        freshness=str(port.freshness) if port.freshness else None,
        rows=None,
        views={},
        missing_views=[],
        held_by=[],
        warnings=[],
        unpassed_tables=[],
        failures=[],
        last_run=None,
    )


def unknown(port: WatchedPort, error: str) -> PortStatus:
    return unpublished(port) | {"state": "unknown", "error": error}


def read_statuses(
    session: Session, ports: Sequence[WatchedPort], products: Collection[str]
) -> list[PortStatus]:
    """`products` are all of the instance's. The catalog is slow, so it is not asked for each port."""
    records = session.catalog.relations(
        [Place(port.home, table) for port in ports for table in (VIEWS, RUNS)]
    )
    statuses = {port: unpublished(port) for port in ports}
    views: dict[WatchedPort, list[ViewRow]] = {}
    for port in ports:
        try:
            if Place(port.home, VIEWS) in records:
                add_last_run(statuses[port], session, port, records)
                views[port] = recorded_views(session, port)
        except session.error as error:
            statuses[port] = unknown(port, f"the warehouse stopped the query: {first_line(error)}")

    existing = session.catalog.relations(
        [Place(port.name, view.name) for port in views for view in views[port]]
    )
    for port, rows in views.items():
        if present := [view for view in rows if Place(port.name, view.name) in existing]:
            add_views(statuses[port], port, present)
        if missing := [view.name for view in rows if view not in present]:
            statuses[port].update({"state": "broken", "missing_views": missing})
    add_run_warnings(statuses.values())
    add_other_publishers(session, {port: statuses[port] for port in ports if not views.get(port)})
    add_holds(session, {port: statuses[port] for port in ports if views.get(port)}, products)
    return list(statuses.values())


def add_run_warnings(statuses: Collection[PortStatus]) -> None:
    """A warning of the last run that is about no published table stands beside each of its ports."""
    of_views = {(status["product"], warning) for status in statuses for warning in status["warnings"]}
    for status in statuses:
        of_run = status["last_run"]["warnings"] if status["last_run"] else []
        status["warnings"] += [text for text in of_run if (status["product"], text) not in of_views]


def add_other_publishers(session: Session, unpublished_ports: Mapping[WatchedPort, PortStatus]) -> None:
    """As a product's old name is, until the new one takes the port over."""
    existing = session.catalog.schemas([port.name for port in unpublished_ports]) if unpublished_ports else {}
    for port, status in unpublished_ports.items():
        ports = [port.name] if port.name in existing and "error" not in status else []
        for view in views_of_other_products(session.catalog, ports, port.home.removesuffix("_dpb")).values():
            status["state"] = "not taken over"
            status["error"] = (
                f"it is published by the data product {marked_product(view.comment)}. If that was renamed, "
                f"or the port has moved, run {port.product} once in this instance with --take-over"
            )


def add_holds(
    session: Session, statuses: Mapping[WatchedPort, PortStatus], products: Collection[str]
) -> None:
    inputs = session.catalog.commented(READ_BY).values() if statuses else ()
    if all(marked_product(view.comment, READ_BY) in products for view in inputs):
        return
    held: dict[Place, tuple[str, int]] = {}
    for home in {port.home for port in statuses}:
        with reading_records(session, home) as records:
            for generation in records.generations.read() if records else ():
                for view in generation.views:
                    held |= dict.fromkeys(
                        generation_views(home, generation, view), (view.port, generation.number)
                    )
    holds = {
        (*held[place], holder)
        for place, views in session.catalog.dependents(held).items()
        for view in views
        if (holder := marked_product(view.comment, READ_BY)) and holder not in products
    }
    for port, status in statuses.items():
        status["held_by"] = [
            Hold(product=holder, generation=number)
            for name, number, holder in sorted(holds)
            if name == port.name
        ]


def add_last_run(status: PortStatus, session: Session, port: WatchedPort, records: Collection[Place]) -> None:
    builds = session.relation(port.home, "_dpb_builds")
    newest = f"select run_id from {builds} order by updated_at desc limit 1"
    unpassed = session.rows(
        f"select table_name from {builds} where state <> 'passed' and run_id = ({newest}) order by 1"
    )
    status["unpassed_tables"] = [table for (table,) in unpassed]
    if Place(port.home, RUNS) in records:
        for run in read_runs(session, port.home, port.product, 1):
            status["last_run"] = run
            status["failures"] = run["failures"]


def recorded_views(session: Session, port: WatchedPort) -> list[ViewRow]:
    epoch = session.dialect.epoch
    rows = session.rows(
        f"select view_name, row_count, warnings, {epoch('published_at')}, "
        f"{epoch('current_timestamp')} from {session.relation(port.home, VIEWS)} "
        f"where port = {session.dialect.text(port.name)} order by 1"
    )
    return [ViewRow(*row) for row in rows]


def add_views(status: PortStatus, port: WatchedPort, views: Sequence[ViewRow]) -> None:
    published = float(min(view.published_at for view in views))
    age = float(views[0].now) - published
    counts = [view.rows for view in views if view.rows is not None]
    status["state"] = "late" if port.freshness and age > port.freshness else "ok"
    status["published_at"] = datetime.fromtimestamp(published, UTC).isoformat(timespec="seconds")
    status["age_seconds"] = round(age)
    status["rows"] = sum(counts) if len(counts) == len(views) else None
    status["views"] = {view.name: view.rows for view in views}
    status["warnings"] = sorted({warning for view in views for warning in json.loads(view.warnings or "[]")})


def age_text(seconds: int) -> str:
    for unit, size in AGE_UNITS.items():
        if seconds >= 2 * size:
            return f"{seconds // size}{unit} ago"
    return f"{seconds}s ago"


def status_text(ports: list[PortStatus]) -> list[str]:
    table = [("PORT", "STATE", "PUBLISHED", "FRESHNESS", "ROWS", "WARNINGS")]
    views = []
    for port in ports:
        rows = "-" if port["rows"] is None else f"{port['rows']:,}"
        warnings = str(len(port["warnings"]))
        table.append((port["port"], port["state"], when(port), port["freshness"] or "-", rows, warnings))
        for view, count in port["views"].items():
            views.append((f"{port['port']}.{view}", "live" if count is None else counted(count, "row")))
    lines = aligned(table)
    for part in (aligned(views), dict.fromkeys(note for port in ports for note in notes(port))):
        if part:
            lines += ["", *part]
    return lines


def when(port: PortStatus) -> str:
    if port["published_at"] and port["age_seconds"] is not None:
        return f"{port['published_at'][:16].replace('T', ' ')} UTC, {age_text(port['age_seconds'])}"
    return "-" if "error" in port or port["missing_views"] else "never"


def notes(port: PortStatus) -> Iterator[str]:
    product = port["product"]
    run = port["last_run"]
    for warning in port["warnings"]:
        yield f"{port['port']}: warning: {warning}"
    if "error" in port:
        yield f"{port['port']}: {port['error']}"
    if port["missing_views"]:
        yield f"{port['port']}: something has dropped {listed(port['missing_views'])}; run {product} again"
    for hold in port["held_by"]:
        yield (
            f"{port['port']}: generation {hold['generation']} is held by {hold['product']}, which is no "
            "product of this instance. If it is gone, run dpb prune as the role that it connected as."
        )
    if run and run["failures"]:
        yield f"{product}: the last run failed: {'; '.join(run['failures'])}"
    if run and run["outcome"] == "rolled_back":
        yield f"{product}: rolled back to generation {run['generation']}"
    if port["unpassed_tables"]:
        yield f"{product} is running, or has failed; not passed: {listed(port['unpassed_tables'])}"

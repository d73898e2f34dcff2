"""Why a publish may not go ahead. Each reason says what to do, and quotes no value."""

from collections.abc import Iterator, Sequence

from ..marks import folded
from ..records.comments import PUBLISHED_BY, READ_BY, marked_product
from ..records.tables import State
from ..warehouses.catalog import Dependent, Place
from ..warehouses.dialect import Dialect
from .generations import picked_columns
from .observe import Observation
from .request import Mode, Request
from .views import Action, ViewChange, is_ours

RUN_IT_ALL = "Run the whole product."


def missing_roles(request: Request, seen: Observation) -> list[str]:
    missing = sorted(request.roles() - seen.roles)
    if not missing or request.mode == Mode.RESTRICT:
        return []
    return [
        f"these roles do not exist: {', '.join(missing)}. "
        "dpb creates none: have them created, or take them out of the YAML."
    ]


def ungrantable_readers(request: Request, seen: Observation) -> list[str]:
    if seen.has_grants or request.mode == Mode.RESTRICT:
        return []
    reasons = []
    for port in request.ports:
        implied = {*port.get("pii_readers", ()), *port.get("consumer_roles", ())}
        if readers := sorted(set(port.get("readers", ())) - implied):
            reasons.append(
                f"{port['name']} has the readers {', '.join(readers)}, and this catalog has no grants. "
                "Take `readers` out, and give them the port in the cluster's own access rules."
            )
    return reasons


def exposed_copies(request: Request, seen: Observation, dialect: Dialect) -> list[str]:
    def sees_all(role: str) -> bool:
        is_filtered = any("rows" in view for _, view in request.views())
        return not is_filtered and all(
            role in map(dialect.role, port.get("pii_readers", ())) for port in request.ports
        )

    return [
        f"{grant.title} would reach the unmasked copies in {request.home}. "
        "Revoke it, and grant on the schemas that it is meant for."
        for grant in seen.inherited_grants
        if not sees_all(grant.role)
    ]


def unfit_tables(request: Request, seen: Observation, dialect: Dialect) -> list[str]:
    if unpassed := list(unpassed_tables(request, seen)):
        return unpassed
    reasons = [*altered_tables(request, seen), *unpublishable_views(request, seen, dialect)]
    return list(dict.fromkeys(reasons))


def unpassed_tables(request: Request, seen: Observation) -> Iterator[str]:
    for table in request.pii:
        build = seen.builds.get(table)
        if not build or build.state != State.PASSED:
            state = f"{build.state} in the run {build.run_id}" if build else "not built"
            yield f"the table {table} has not passed its checks: it is {state}. {RUN_IT_ALL}"
    runs = sorted({build.run_id for build in seen.builds.values()})
    if (
        request.is_one_run
        and len(runs) > 1
        and all(build.state == State.PASSED for build in seen.builds.values())
    ):
        yield f"the tables were built by different runs ({', '.join(runs)}). {RUN_IT_ALL}"


def altered_tables(request: Request, seen: Observation) -> Iterator[str]:
    for table, built in seen.built.items():
        build = seen.builds[table]
        if build.identity not in (None, built.relation.identity):
            yield f"the table {table} was replaced after it passed its checks. {RUN_IT_ALL}"
        roots = {folded(column.name).partition(".")[0] for column in built.columns}
        for name in build.marked_columns:
            if name.partition(".")[0] not in roots:
                yield (
                    f"{table} has no column {name}, which is marked as PII. If it was renamed, move the mark."
                )


def unpublishable_views(request: Request, seen: Observation, dialect: Dialect) -> Iterator[str]:
    most_bytes = dialect.max_name_bytes
    for port, view in request.views():
        table = view["table"]
        place = Place(port["name"], view["name"])
        for name in (port["name"], view["name"], *(pick.get("as", "") for pick in view.get("columns", ()))):
            if most_bytes and len(name.encode()) > most_bytes:
                yield f"the name {name} is longer than the {most_bytes} bytes that the warehouse keeps"
            if not dialect.keeps_capitals and name != name.lower():
                yield f"the name {name} has capitals, which the warehouse does not keep; change it with `as`"

        if not (built := seen.built.get(table)):
            built_as = f"{seen.builds[table].database_name}.{seen.builds[table].place}"
            yield f"the table {table} was built as {built_as}, which is not in this database"
            continue
        if built.relation.has_row_security and "rows" not in view:
            yield (
                f"{table} has row-level security, and the view {place} would show every "
                "row of it. Give the view `rows`, or publish a model that selects only the rows "
                "that all its readers may see."
            )
        names = {column.name.lower() for column in built.columns}
        for pick in view.get("columns", ()):
            if pick["name"].lower() not in names:
                yield f"{table} has no column {pick['name']}, which the view {place} lists"
        for _, column in picked_columns(view, built.columns):
            if view["commit"] == "copy" and column.user_type and column.user_type.is_row_of_table:
                yield (
                    f"{table}.{column.name} has the row type of a table, and dbt would drop the port with "
                    "that table; convert it with to_jsonb"
                )


def ports_of_other_products(request: Request, seen: Observation) -> list[str]:
    """Even a change of access must fail, or it would pass and leave the port as it is."""
    publishers = {
        (place.schema, product)
        for place, relation in seen.relations.items()
        if (product := marked_product(relation.comment)) and not is_ours(place, request, seen)
    }
    return [
        f"the port {port} is published by the data product {product}. If that was renamed, or the port has "
        f"moved to {request.product}, run once with take_over (--take-over). The port keeps its rows, its "
        "masks and its readers' views."
        for port, product in sorted(publishers)
        if request.mode != Mode.RESTRICT and not request.taken_ports
    ]


def in_the_way(request: Request, seen: Observation) -> list[str]:
    reasons = [
        f"the {relation.kind} {place} is in the way: dpb did not make it. "
        "Drop or rename it, or name the view otherwise with `as`."
        for place, relation in seen.relations.items()
        if not is_ours(place, request, seen) and not marked_product(relation.comment)
    ]
    # dpb decides who may use a port's schema, so it cannot share one that holds what others may use.
    in_use = {
        place.schema
        for place, relation in seen.relations.items()
        if is_ours(place, request, seen) or marked_product(relation.comment)
    }
    for name, schema in seen.schemas.items():
        is_marked = marked_product(schema.comment) == request.product
        if schema.is_owned and (is_marked or name in in_use or not schema.is_used_by_others):
            continue
        why = (
            "dpb did not make it, and other roles use it"
            if schema.is_owned
            else f"it belongs to {schema.owner}"
        )
        reasons.append(f"the schema {name} is in the way: {why}. Name the port otherwise.")
    return reasons


def broken_readers(
    request: Request, seen: Observation, changes: Sequence[ViewChange], dialect: Dialect
) -> list[str]:
    """Where views are not bound, `apply` tries each after the change, if it can undo that.

    It also looks at what is built on a consumer's view, since the view itself gives way.
    """
    broken = []
    for change in changes:
        if dialect.binds_views and change.action in (Action.DROP, Action.RECREATE):
            for reader in readers_of(change.place, request, seen):
                broken.append(in_the_way_of(reader, change.place, request))
        if not dialect.has_transactions:
            broken += [in_the_way_of(reader, change.place, request) for reader in stale_readers(change, seen)]
    return list(dict.fromkeys(broken))


def readers_of(place: Place, request: Request, seen: Observation) -> list[Dependent]:
    """The views on one of the product's that dpb did not make."""
    return [
        reader
        for reader in seen.dependents.get(place, ())
        if not is_ours(reader.place, request, seen) and not reader.comment.startswith(READ_BY)
    ]


def in_the_way_of(reader: Dependent, place: Place, request: Request) -> str:
    if place.schema not in (request.home, *(port["name"] for port in request.ports)):
        return (
            f"{reader.title} reads {place}, whose port has left the YAML and lost its readers. If the port "
            "has moved to another product, run that one with take_over (--take-over), which gives them "
            "back. Otherwise change or drop the view."
        )
    action = "rollback" if request.mode == Mode.ROLLBACK else "publish"
    return (
        f"{reader.title} reads {place}, which this {action} must drop or change the columns of. "
        f"{ways_round(request)}"
    )


def ways_round(request: Request) -> str:
    """Of a reader's view that a change would break."""
    if request.mode == Mode.ROLLBACK:
        return "Change or drop it first, or mend the cause and run the product in place of a rollback."
    return (
        "Change or drop it first, or leave this port as it is and publish the change as a new one. "
        "A table or column that was only renamed can keep its name in the port, with `as`."
    )


def stale_readers(change: ViewChange, seen: Observation) -> Iterator[Dependent]:
    """Other people's views that name a column which goes or changes its type, or that select `*`."""
    if not change.changes_columns or change.action == Action.CREATE:
        return
    wanted = {column.name: column.type for column in change.wanted.columns} if change.wanted else {}
    existing = seen.columns.get(change.place, ())
    lost = {column.name.lower() for column in existing if wanted.get(column.name) != column.type}
    for reader in seen.dependents.get(change.place, ()):
        is_dpbs = reader.comment.startswith((PUBLISHED_BY, READ_BY))
        if not is_dpbs and (not change.wanted or reader.columns & {"*", *lost}):
            yield reader

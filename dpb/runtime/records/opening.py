"""Making a product's records, and refusing a run that is not its publisher's."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..digests import digest_of
from ..reporting import TaskError
from ..run import Run
from ..warehouses.base import NotOwnerError, Session
from ..warehouses.catalog import Place, Privilege, Relation
from .migration import label_in_comment, migrate_format_1, read_format_1
from .tables import FORMAT_VERSION, Label, Records

TAKE_OVER_ADVICE = (
    "To develop, use schemas of your own (--per-user). "
    "To move the product for good, run it once with take_over (--take-over)."
)
LABEL_KEYS = ("project", "instance", "prefix", "product", "dbt_tables", "origin")


def forbidden(run: Run, reason: str) -> TaskError:
    return TaskError(f"this run may not touch {run.product['name']}: {reason}")


def create_schema(session: Session, run: Run, schema: str) -> None:
    try:
        session.ensure_schema(schema)
    except NotOwnerError as error:
        advice = f"{TAKE_OVER_ADVICE} For that, an administrator first runs: {error.remedy}"
        raise forbidden(run, f"{error}. {advice}") from None


def open_records(session: Session, run: Run, publishing: Iterable[str] = ()) -> Records:
    """Fails if someone else publishes the product, or if the tables for `publishing` come from elsewhere."""
    records = Records(session, run.product["dpb_schema"])
    with session.transaction():
        if session.dialect.has_transactions:
            create_schema(session, run, records.home)
        else:
            session.take_turn(records.home)  # by a claim, which makes the schema
        try:
            if "is_up_to_date" not in session.memory(records.home):
                bring_up_to_date(records, Label(run.product["name"], run.product["prefix"]))
                session.memory(records.home)["is_up_to_date"] = True
        except TaskError as error:
            raise forbidden(run, str(error)) from None
        if not run.options.take_over:
            require_publisher(records, run, list(publishing))
        label_records(session, run, {})
    return records


def bring_up_to_date(records: Records, label: Label) -> None:
    """Make or migrate the tables, within a transaction. `label` is for records that have none."""
    session = records.session
    tables = records.tables()
    layout = digest_of([(table.place.name, table.column_types()) for table in tables])
    existing = {table.place for table in tables if table.is_known_to_exist()}
    existing |= session.catalog.existing([table.place for table in tables if table.place not in existing])
    for table in (records.label, records.builds):
        if table.place in existing and max(table.distinct("format_version"), default=0) > FORMAT_VERSION:
            raise TaskError("its schema was written by a newer dpb; upgrade, and run dpb generate")

    has_label = records.label.place in existing
    is_complete = len(existing) == len(tables)
    if is_complete and records.label.distinct("layout") == {layout}:
        return
    old = read_format_1(records) if records.builds.place in existing and not has_label else None
    for table in tables:
        if table.place in existing:
            table.add_columns()
        else:
            table.create()
    revoke_defaults(session, [table.place for table in tables if table.place not in existing])
    if old:
        label = migrate_format_1(records, old, label)
    [label, *_] = [*records.label.read(), label]
    records.label.replace([replace(label, layout=layout)])


def revoke_defaults(session: Session, new_tables: list[Place]) -> None:
    """Before the tables can be seen, since the records hold row counts and the hash key."""
    held = session.catalog.grants(new_tables)
    session.change_grants([Privilege(place, grant.role) for place in held for grant in held[place]], [])


@contextmanager
def reading_records(session: Session, home: str) -> Iterator[Records | None]:
    """The records in today's format, for a command that must change nothing. None if there are none."""

    class UndoError(Exception):
        pass

    records = Records(session, home)
    if not session.catalog.existing([records.builds.place]):
        yield None
        return
    if not session.dialect.has_transactions:  # there, records can be read in any layout
        yield records
        return
    with suppress(UndoError), session.transaction():
        bring_up_to_date(records, Label(home.removesuffix("_dpb")))
        yield records
        raise UndoError


def require_publisher(records: Records, run: Run, publishing: list[str]) -> None:
    schemas = {build.dbt_schema for build in records.builds.read(table_name=publishing)}
    schemas.add(run.product.get("dbt_schema"))
    user = records.session.user
    for publisher in records.publisher.read():
        others = sorted(filter(None, schemas - {publisher.dbt_schema})) if publisher.dbt_schema else []
        if publisher.user_name != user or others:
            theirs = f" from the dbt schema {publisher.dbt_schema}" if publisher.dbt_schema else ""
            ours = f" from {others[0]}" if others else ""
            raise forbidden(
                run,
                f"it is published by the user {publisher.user_name}{theirs}, "
                f"and this run is by {user}{ours}. {TAKE_OVER_ADVICE}",
            )


def label_records(session: Session, run: Run, dbt_tables: Mapping[str, str]) -> None:
    """Say whose records these are, and where dbt builds for them."""
    product = run.product
    records = Records(session, product["dpb_schema"])
    with session.transaction():
        session.take_turn(records.home)
        [old] = records.label.read()
        ours = {table for spec in run.tasks.dbt.values() for table in spec["tables"]}
        label = replace(
            old,
            product=product["name"],
            prefix=product["prefix"],
            project=product.get("project") or old.project,
            instance=product.get("instance") or old.instance,
            origin=digest_of(run.root),
            dbt_tables={table: at for table, at in old.dbt_tables.items() if table in ours}
            | dict(dbt_tables),
        )
        if old.instance and label.instance != old.instance and not run.options.take_over:
            raise forbidden(
                run,
                f"the instance {old.instance} builds it here. Give {label.instance} a prefix or a database "
                "of its own; if it is a new name, use take_over.",
            )
        if label != old:
            records.label.replace([label])
        if label != old or not records.builds.present_comment():
            # For the instances of other roles, which can read a comment but not the table.
            notice = json.dumps({key: getattr(label, key) for key in LABEL_KEYS})
            records.builds.comment(notice)


def read_label(session: Session, builds: Relation) -> Label | None:
    """Of the records that have this `_dpb_builds`. Format 1 had it in the comment alone."""
    records = Records(session, builds.place.schema)
    if session.catalog.existing([records.label.place]):
        return next(iter(records.label.read()), None)
    return label_in_comment(builds.comment)


def all_labels(session: Session) -> list[Label]:
    """Of every product and instance in the database, as far as this role can tell."""
    labels = (
        label_in_comment(relation.comment) for relation in session.catalog.named("_dpb_builds").values()
    )
    return [label for label in labels if label]

"""From format 1 to format 2. It is one transaction, and touches nothing that a reader uses."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..digests import digest_of
from ..marks import folded
from ..warehouses.catalog import Column, Kind, Place
from ..warehouses.copy import Copy, CopyColumn
from .comments import mark_of, masks_digest
from .rows import RecordTable, decoded
from .tables import Build, Generation, Label, MadeView, PublishedView, PythonTable, Records, State, ViewColumn

OldRow = dict[str, Any]


class Format1(NamedTuple):
    builds: list[OldRow]
    views: list[OldRow]


def read_format_1(records: Records) -> Format1:
    def rows(table: RecordTable[Any], time: str) -> list[OldRow]:
        names = [name for name in records.session.columns(table.relation) if name != time]
        items = ", ".join(f'"{name}"' for name in names)
        found = records.session.rows(f"select {items}, extract(epoch from {time}) from {table.relation}")
        return [
            dict(zip(names, values, strict=True)) | {time: datetime.fromtimestamp(float(seconds), UTC)}
            for *values, seconds in found
        ]

    return Format1(rows(records.builds, "updated_at"), rows(records.views, "published_at"))


def label_in_comment(comment: str) -> Label | None:
    """None if a person has written over it."""
    with suppress(ValueError, TypeError, AttributeError):
        label: Label = decoded(Label, json.loads(comment))
        return label
    return None


def migrate_format_1(records: Records, old: Format1, default_label: Label) -> Label:
    """Rewrite the rows, in tables that have today's columns. Returns the records' label."""
    catalog = records.session.catalog
    comment = catalog.relations([records.builds.place])[records.builds.place].comment
    label = label_in_comment(comment) or default_label
    for table in (records.builds, records.views, records.publisher):
        records.session.execute_all(records.session.dialect.prepare_record_table(table.place))

    builds = [migrated_build(row) for row in old.builds]
    relations = catalog.relations([build.place for build in builds if build.identifier])
    builds = [
        replace(build, identity=relations[build.place].identity) if build.place in relations else build
        for build in builds
    ]
    records.builds.replace(builds)
    made = [build for build in builds if build.place in relations and not build.dbt_schema]
    records.python_tables.replace(PythonTable(build.table_name, build.identity) for build in made)

    columns = catalog.columns([Place(row["port"], row["view_name"]) for row in old.views])
    views = [migrated_view(row, columns.get(Place(row["port"], row["view_name"]), [])) for row in old.views]
    copies = migrated_copies(records, views, mark_of(label.prefix + label.product))
    views = [with_sources_as_copied(view, copies) for view in views]
    records.views.replace(views)
    if views:
        newest = max(views, key=lambda view: view.published_at)
        generation = Generation(1, newest.run_id, copies, views, published_at=newest.published_at)
        behind_it = (build for build in builds if build.updated_at <= newest.published_at)
        known_pii = {build.table_name: build.pii_columns for build in behind_it}
        records.generations.replace([replace(generation, known_pii=known_pii)])
        records.made_views.replace(sound_views(records, views))
    return label


def migrated_build(row: OldRow) -> Build:
    """Its receipt is dropped, so the cache builds the table once more."""
    key = row["unique_key"] or "[]"
    checks_passed = row["checks_passed"] or 0
    return Build(
        table_name=row["table_name"],
        run_id=row["run_id"],
        state=State(row["state"]),
        task_failed=checks_passed == -1,
        checks_passed=max(checks_passed, 0),
        build_id=row["build_id"],
        code=row["code"],
        database_name=row["database_name"] or "",
        schema_name=row["schema_name"] or "",
        identifier=row["identifier"] or "",
        dbt_schema=row["dbt_schema"],
        materialized=row["materialized"],
        unique_key=json.loads(key) if key.startswith('["') or key == "[]" else [key],
        pii_columns=json.loads(row["pii_columns"] or "[]"),
        marked_columns=json.loads(row["marked_columns"] or "[]"),
        dbt_marks=json.loads(row["dbt_marks"] or "{}"),
        warnings=json.loads(row["warnings"] or "{}"),
        updated_at=row["updated_at"],
    )


def migrated_view(row: OldRow, real_columns: list[Column]) -> PublishedView:
    entries = {entry["name"].lower(): entry for entry in json.loads(row["view_columns"])}
    columns = [
        ViewColumn(column.name, entry["from"], column.type, entry["masked"])
        for column in real_columns
        if (entry := entries.get(column.name.lower()))
    ]
    return PublishedView(
        port=row["port"],
        view_name=row["view_name"],
        table_name=row["table_name"],
        copy_name=row["copy_name"],
        view_columns=columns,
        pii_readers=json.loads(row["pii_readers"]),
        run_id=row["run_id"],
        built_order=[column.name for column in columns],
        is_live=row["row_count"] is None,
        row_count=row["row_count"],
        warnings=json.loads(row["warnings"] or "[]"),
        changed_at=row["published_at"],
        published_at=row["published_at"],
    )


def migrated_copies(records: Records, views: list[PublishedView], mark: str) -> dict[str, Copy]:
    catalog = records.session.catalog
    store = records.session.store(records.home, mark)
    existing = catalog.relations([Place(records.home, view.copy_name) for view in views])
    by_table: dict[str, list[PublishedView]] = {}
    for view in views:
        if not view.is_live and view.view_columns and Place(records.home, view.copy_name) in existing:
            by_table.setdefault(view.table_name, []).append(view)

    copies = {}
    for table, its_views in by_table.items():
        widest = max(its_views, key=lambda view: len(view.view_columns))
        sources = {column.name: column.source for column in widest.view_columns}
        place = store.format_1_copy(table, Place(records.home, widest.copy_name), sources)
        shown = [column for view in its_views for column in view.view_columns]
        types = {column.source: column.type for column in shown}
        masked = {column.source for column in shown if column.is_masked}
        columns = [
            CopyColumn(column.name, column.name, types[source], source in masked)
            for column in catalog.columns([place]).get(place, [])
            if (source := folded(column.name)) in types
        ]
        copies[table] = Copy(table, 0, columns, rows=widest.row_count)
    return copies


def with_sources_as_copied(view: PublishedView, copies: dict[str, Copy]) -> PublishedView:
    """Format 1 had them in lower case."""
    copied = copies[view.table_name].columns if view.table_name in copies else []
    names = {folded(column.name): column.name for column in copied}
    columns = [
        replace(column, source=names.get(column.source, column.source)) for column in view.view_columns
    ]
    return replace(view, view_columns=columns)


def sound_views(records: Records, views: list[PublishedView]) -> list[MadeView]:
    """Those known to have their masks. One that format 1 could not mask had lost all its readers."""
    catalog = records.session.catalog
    relations = catalog.relations([view.place for view in views])
    grants = catalog.grants(relations)
    return [
        MadeView(view.port, view.view_name, "", masks_digest(view), digest_of(relation.definition))
        for view in views
        if (relation := relations.get(view.place)) and relation.kind == Kind.VIEW and grants.get(view.place)
    ]

"""Doing what a plan says. Readers see all of it at one commit, or none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..digests import digest_of
from ..marks import folded
from ..records.comments import READ_BY
from ..records.dependents import dependents_by_owner, views_downstream
from ..records.ownership import generation_views, own_relations
from ..records.tables import Generation, MadeView, Publisher, Records
from ..reporting import TaskError, listed
from ..run import Run
from ..warehouses.base import BlockedError, Session, seconds_from_environment
from ..warehouses.catalog import Kind, Place
from ..warehouses.copy import Copy
from ..warehouses.grants import Access, has_grants, set_grants
from ..warehouses.store import Load, Loaded, Store
from .generations import is_held
from .mask_checks import try_on_rows
from .masks import needs_hash_key
from .observe import Observation
from .plan import Plan
from .refusals import in_the_way_of, ways_round
from .request import Mode, Request
from .row_changes import check_row_changes, report_ending, with_emptied_views
from .testing import CopyTests
from .views import Action, WantedView, is_ours

RESTRICT_WAIT_SECONDS = 3


def lock_patience() -> float:
    return seconds_from_environment("DPB_LOCK_WAIT", 20)


class UnfinishedError(TaskError):
    """With no transactions, a publish stopped after the step that decides it."""


class Publication:
    def __init__(self, plan: Plan, request: Request, seen: Observation, tests: CopyTests, run: Run) -> None:
        self.plan = plan
        self.request = request
        self.seen = seen
        self.tests = tests
        self.run = run
        self.patience = lock_patience()
        if request.mode == Mode.RESTRICT:
            self.patience = RESTRICT_WAIT_SECONDS
        self.copies: dict[str, Copy] = dict(plan.generations[0].copies) if plan.generations else {}
        self.warnings = list(plan.warnings)
        self.table_rows: dict[str, int] | None = None  # as `row_change` has counted them

    @property
    def must_restrict_first(self) -> bool:
        """Whether new masks need a pass of their own. Here they come in the same commit as the rows."""
        return False

    # Before the commit: nothing here changes what a reader sees.

    def prepare(self, session: Session) -> None:
        session.execute_all(
            session.dialect.comment(self.seen.relations[place].kind, place, self.request.mark)
            for place in sorted(self.seen.unmarked.difference(view.place for view in self.plan.views))
        )
        if self.request.mode != Mode.PUBLISH:
            return
        # Once the column is added again, nothing would show that their rows have lost its values.
        for number in sorted({number for number, _ in self.seen.lost_copies}):
            self.records(session).generations.update({"is_kept": False}, number=number)
        store = session.store(self.request.home, self.request.mark)
        if self.request.takes_over:
            ours = own_relations(session.catalog, self.request.product)
            ours |= own_relations(session.catalog, self.request.product, READ_BY)
            ours |= session.catalog.relations([table.place for table in self.records(session).tables()])
            store.take_over(ours.values(), self.patience)
        # One slot for the current copy, one for each that is kept, and one to load the next into.
        store.make_room([load.copy for load in self.plan.loads], self.request.keep + 2, self.patience)
        # Or default privileges would open the partitions as they are loaded.
        if session.dialect.partitions_copies:
            set_grants(session, store.own_tables(), {})
        self.load_all(session, [load for load in self.plan.loads if not load.base])

    def load_all(self, session: Session, loads: Sequence[Load]) -> None:
        for load in loads:
            self.load(session, load)
            self.tests.note_copy(session, self.copies[load.copy.table])

    def load(self, session: Session, load: Load) -> None:
        store = session.store(self.request.home, self.request.mark)
        try:
            with session.with_settings(load.settings):
                loaded = self.fill_slot(store, load)
        except session.error as error:
            if session.is_interruption(error):
                raise
            why = session.without_values(f"select * from {session.dialect.relation(load.source)}", error)
            raise TaskError(f"cannot copy {load.copy.table}: {why}") from None
        table = load.copy.table
        self.copies[table] = replace(self.copies[table], rows=loaded.rows, watermark=loaded.watermark)

    def fill_slot(self, store: Store, load: Load) -> Loaded:
        """The locks are checked before this commits: another run may have published the slot by then."""
        loaded = store.load(load)
        self.run.warehouse.require_locks(store.session, self.request.home)
        return loaded

    # The commit

    def commit(self, session: Session) -> None:
        at_risk = self.views_at_risk(session)
        with session.transaction():
            for load in self.plan.loads:
                if load.base:  # it has an earlier generation's rows, which a failure must leave whole
                    self.load(session, load)
            self.check(session)
            closed = []
            try:
                self.change_views(session)
            except BlockedError as error:
                if self.request.mode != Mode.RESTRICT:
                    raise
                closed = self.unmasked_views(error)
            else:
                self.require_unbroken(session, at_risk)
                self.finish_views(session)
            self.grant(session, closed)
            self.record(session)
            self.run.warehouse.require_locks(session, self.request.home)

    def check(self, session: Session) -> None:
        """The last that can refuse the copies. If they pass, the ports get their schemas."""
        self.tests.run_here(session, self.copies)
        if self.request.mode == Mode.PUBLISH:
            self.table_rows = check_row_changes(session, self.run, self.request, self.seen, self.copies)
        self.prepare_masks(session)
        for schema in self.plan.new_schemas:
            session.create_schema(schema, self.request.mark)

    def prepare_masks(self, session: Session) -> None:
        views = self.plan.generations[0].views if self.plan.generations else []
        key = self.records(session).hash_key
        if any(map(needs_hash_key, views)) and not session.value(f"select count(*) from {key.relation}"):
            session.insert_secret(key.relation)
        try_on_rows(session, self.request, self.seen, views, self.copies)

    def change_views(self, session: Session) -> None:
        dialect = session.dialect
        changes = self.plan.view_changes
        # A port's view comes before the one that it reads, as readers lock them.
        existing = [change for change in changes if change.action != Action.CREATE]
        existing.sort(key=lambda change: change.place.schema == self.request.home)
        giving_way = self.consumers_in_the_way(session)
        locks = [*giving_way, *(change.place for change in existing), *self.plan.dropped_indexes]
        statements = [dialect.drop(Kind.VIEW, place) for place in giving_way]
        statements += [
            dialect.drop(change.kind, change.place) for change in existing if change.action != Action.REPLACE
        ]
        statements += map(dialect.drop_index, self.plan.dropped_indexes)
        statements += [change.wanted.statement(dialect) for change in changes if change.wanted]

        # A column that no copy uses any more can wait for a publish that makes readers wait anyway.
        if self.request.mode == Mode.PUBLISH and any(
            change.place.schema != self.request.home for change in existing
        ):
            store = session.store(self.request.home, self.request.mark)
            for table, drops in store.unused_columns(self.plan.copies).items():
                locks.append(table)
                statements += drops
        session.change(statements, locks, self.patience)

    def consumers_in_the_way(self, session: Session) -> list[Place]:
        """Their views on one that must be dropped go with it, as they would under plain dbt."""
        if not session.dialect.binds_views:
            return []
        dropped = [
            change.place
            for change in self.plan.view_changes
            if change.action in (Action.DROP, Action.RECREATE)
        ]
        giving_way = []
        for place in dropped:
            if any(view.comment.startswith(READ_BY) for view in self.seen.dependents.get(place, ())):
                found = dependents_by_owner(session, [place], self.request.prefix)
                for reader in found.of_readers:
                    if not is_ours(reader.place, self.request, self.seen):
                        raise TaskError(in_the_way_of(reader, place, self.request))
                giving_way += [view.place for view in found.of_consumers]
        # A view that reads two of them must go before both.
        return [
            view.place
            for view in (views_downstream(session.catalog, dropped) if giving_way else ())
            if view.place in giving_way
        ]

    def unmasked_views(self, error: BlockedError) -> list[Place]:
        """Those that could not be masked, and so must lose their readers."""
        indexed = set(self.plan.dropped_indexes.values())
        closed = [change.place for change in self.plan.view_changes if change.is_urgent]
        closed += [
            view.place for view in self.plan.views if view.table in indexed and view.place not in closed
        ]
        if closed:
            names = listed(map(str, closed))
            self.warnings.append(
                f"{names} could not be masked, and no one can read them until they are: {error}"
            )
        return closed

    def views_at_risk(self, session: Session) -> list[Place]:
        """Other people's working views that a change could break unnoticed."""
        if session.dialect.binds_views:
            return []
        changed = [
            change.place
            for change in self.plan.view_changes
            if change.changes_columns
            and change.action != Action.CREATE
            and change.place in self.seen.dependents
        ]
        return [
            view.place
            for view in dependents_by_owner(session, changed, self.request.prefix).of_readers
            if not is_ours(view.place, self.request, self.seen) and session.is_readable(view.place)
        ]

    def require_unbroken(self, session: Session, views: Sequence[Place]) -> None:
        for place in views:
            if mistake := session.mistake_in(f"select * from {session.dialect.relation(place)}"):
                raise TaskError(
                    f"the view {place} would break. {ways_round(self.request)} The warehouse says: {mistake}"
                )

    def finish_views(self, session: Session) -> None:
        """Comment on the views, and note what the warehouse made of each."""
        dialect = session.dialect
        views = self.plan.views
        changed = {change.place for change in self.plan.view_changes}
        statements = []
        for view in views:
            is_new = view.place in changed
            if is_new or view.comment != self.seen.relations[view.place].comment:
                statements.append(dialect.comment(Kind.VIEW, view.place, view.comment))
            statements += self.column_comments(session, view, is_new)
        session.execute_all(statements)
        self.note_views(session)

    def column_comments(self, session: Session, view: WantedView, is_new: bool) -> list[str]:
        present = {column.name: column.comment for column in self.seen.columns.get(view.place, ())}
        return [
            session.dialect.column_comment(view.place, column, comment)
            for column, comment in view.column_comments.items()
            if comment != present.get(column, "") or (is_new and comment)
        ]

    def note_views(self, session: Session) -> None:
        views = self.plan.views
        if self.plan.view_changes:
            relations = session.catalog.relations([view.place for view in views])
            made = dict(self.seen.made_views) if self.request.mode != Mode.PUBLISH else {}
            for view in views:
                definition = digest_of(relations[view.place].definition)
                made[view.place] = MadeView(*view.place, digest_of(view.query), view.masks, definition)
            self.records(session).made_views.replace(made.values())

    def grant(self, session: Session, closed: Sequence[Place]) -> None:
        if not has_grants(session):
            return
        places = {*own_relations(session.catalog, self.request.product), *self.seen.unmarked}
        places.update(table.place for table in self.records(session).tables())
        places |= {Place(place.schema) for place in places}
        places |= self.published_schemas(session)
        withheld = set_grants(session, places, self.plan.access | {place: Access() for place in closed})
        if self.request.mode == Mode.ACCESS:
            self.warnings += [
                f"{role} gets no grant on the table {place} until the next publish: "
                "it shows more than the YAML does"
                for place, role in withheld
                if place.name and place.schema != self.request.home
            ]

    def published_schemas(self, session: Session) -> set[Place]:
        """dbt may have dropped all of a port's live views. Or its name may be someone else's by now."""
        ports = {view.port for view in self.seen.current.views} if self.seen.current else set()
        schemas = session.catalog.schemas(ports).items()
        return {Place(name) for name, schema in schemas if schema.comment == self.request.mark}

    def record(self, session: Session) -> None:
        if not self.plan.generations:
            return
        records = self.records(session)
        current = self.current()
        if not self.seen.current or current.number != self.seen.current.number:
            session.store(self.request.home, self.request.mark).point_at(current.copies.values())
        if self.request.mode == Mode.PUBLISH:
            dbt_schemas = [build.dbt_schema for build in self.seen.builds.values() if build.dbt_schema]
            records.publisher.replace([Publisher(session.user, max(dbt_schemas, default=None))])
        generations = [current, *self.plan.generations[1:]]
        if generations != self.seen.generations:
            records.generations.replace(generations)
            records.views.replace(current.views)

    def current(self) -> Generation:
        """The plan's, with the rows that the loads found."""
        planned = self.plan.generations[0]
        views = [
            replace(view, row_count=self.copies[view.table_name].rows)
            if not view.is_live and view.table_name in self.copies
            else view
            for view in planned.views
        ]
        table_rows = planned.table_rows if self.table_rows is None else self.table_rows
        current = replace(planned, copies=self.copies, views=views, table_rows=table_rows)
        if self.request.mode != Mode.PUBLISH:
            return current
        return with_emptied_views(self.request, self.seen.current, current)

    # Afterwards

    def report(self) -> None:
        if self.request.mode.moves_ports:
            report_ending(self.run, self.request, self.seen.current, self.current())

    def tidy(self, session: Session) -> None:
        """Drop the generations that have expired. One that a consumer has just begun to read stays."""
        staying: list[Copy] = []
        for generation in self.plan.generations:
            has_expired = not generation.is_kept and not is_held(generation, self.request, self.seen)
            if not (has_expired and self.drop(session, generation)):
                staying += generation.copies.values()
        session.store(self.request.home, self.request.mark).tidy(staying)

    def drop(self, session: Session, generation: Generation) -> bool:
        home = self.request.home
        views = [place for view in generation.views for place in generation_views(home, generation, view)]
        with suppress(session.error, BlockedError), session.transaction():
            session.change([session.dialect.drop(Kind.VIEW, view) for view in views], views, patience=0)
            self.records(session).generations.delete(number=generation.number)
            return True
        return False

    def warn_of_other_readers(self, session: Session) -> None:
        for table, built in self.seen.built.items():
            views = [view for view in self.plan.generations[0].views if view.table_name == table]
            names = self.seen.builds[table].pii_columns
            columns = [column.name for column in built.columns if folded(column.name) in names]
            trusted = {role for view in views for role in view.pii_readers}
            if (
                views
                and columns
                and (roles := session.catalog.other_readers(built.relation.place, columns, trusted))
            ):
                self.warnings.append(
                    f"{', '.join(roles)} can read the PII of {table} in {built.relation.place}, "
                    "where it was built. That table is not dpb's to guard."
                )

    def records(self, session: Session) -> Records:
        return Records(session, self.request.home)

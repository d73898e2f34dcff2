"""Doing what a plan says where DDL has no transactions, in steps after each of which a run may be killed.

The record of the generation decides. Before it is written readers see the old rows, and the next run undoes
what was begun. After that, the next run finishes it.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..reporting import first_line
from ..warehouses.base import Session
from ..warehouses.catalog import Grant, Kind, Place
from ..warehouses.grants import Access, grant_changes
from ..warehouses.stepwise.dialect import StepwiseDialect
from ..warehouses.store import Load, Loaded, Store
from .apply import Publication, UnfinishedError
from .request import Mode
from .switch import Switch
from .views import Action, WantedView, is_ours

LOADS_AT_ONCE = 4


class StepwisePublication(Publication):
    @property
    def must_restrict_first(self) -> bool:
        """The ports' own views change after their rows, and no new row may be seen under an old mask."""
        return self.request.mode.moves_ports and any(
            change.is_urgent and change.place.schema != self.request.home for change in self.plan.view_changes
        )

    def prepare(self, session: Session) -> None:
        Switch(session, self.request, self.seen).recover(lambda: self.require_claim(session))
        if self.request.mode == Mode.PUBLISH and not session.dialect.has_view_grants:
            self.revoke(session)  # since a grant on the schema would open the copies as they are made
        super().prepare(session)

    def load_all(self, session: Session, loads: Sequence[Load]) -> None:
        def load_apart(load: Load) -> None:
            with self.run.warehouse.session() as own_session:
                self.load(own_session, load)

        with ThreadPoolExecutor(LOADS_AT_ONCE) as pool:
            list(pool.map(load_apart, loads))
        if loads:
            self.require_claim(session)

    def fill_slot(self, store: Store, load: Load) -> Loaded:
        """The claim is checked first, since the slot may by now be another run's, and published."""
        self.require_claim(store.session)
        return store.load(load)

    def require_claim(self, session: Session) -> None:
        self.run.warehouse.require_locks(session, self.request.home)

    def commit(self, session: Session) -> None:
        assert isinstance(session.dialect, StepwiseDialect)
        switch = Switch(session, self.request, self.seen)
        if self.plan.loads and session.dialect.folds_pointer:
            # No query touches the new copies before the move, so the pause may pass while they are tested.
            switch.make_unions(self.plan.generations[0])
        self.check(session)
        self.require_claim(session)
        held = self.revoke(session)
        if not self.plan.generations:
            return

        # All that can be made while readers still see the old rows.
        readers_views, consumers_views = self.views_by_audience()
        switch.make_unions(self.current())
        switch.make_rows_views(self.current())
        self.make_views(session, consumers_views, held)
        switch.wait_to_move()
        self.require_claim(session)
        try:
            self.record(session)
            self.show(session, switch, readers_views, held)
        except session.error as error:
            if not self.request.mode.moves_ports:
                raise
            raise UnfinishedError(
                f"the warehouse stopped while the ports moved to generation {self.current().number}, which "
                f"had passed its checks. Run the product again. The warehouse says: {first_line(error)}"
            ) from None

    def views_by_audience(self) -> tuple[list[WantedView], list[WantedView]]:
        """Those that show the current generation, whichever it is; and those that are one generation's."""
        current = {view.place for view in self.current().views}
        current |= {Place(self.request.home, view.copy_name) for view in self.current().views}
        views = self.plan.views
        return (
            [view for view in views if view.place in current],
            [view for view in views if view.place not in current],
        )

    def show(
        self, session: Session, switch: Switch, views: Sequence[WantedView], held: Mapping[Place, list[Grant]]
    ) -> None:
        changed = {change.place for change in self.plan.view_changes}
        switch.point_at(self.current(), is_settled=changed.isdisjoint(view.place for view in views))
        self.make_views(session, views, held)
        switch.point_at(self.current(), is_settled=True)
        switch.start_pause()
        for change in self.plan.view_changes:
            if change.action == Action.DROP:
                session.execute(session.dialect.drop(change.kind, change.place))
        self.note_views(session)
        self.grant(session, closed=[])
        if self.request.mode.moves_ports:
            switch.finish(self.copies)

    def revoke(self, session: Session) -> dict[Place, list[Grant]]:
        """Before there are new rows to see. Returns the grants that the views and their schemas had."""
        ours = [place for place in self.seen.relations if is_ours(place, self.request, self.seen)]
        views = [place for place in ours if self.seen.relations[place].kind == Kind.VIEW]
        held = session.catalog.grants([*views, *{Place(place.schema) for place in ours}])
        staying = {
            place: Access(kept=access.granted | access.kept) for place, access in self.plan.access.items()
        }
        changes = grant_changes(staying, held, session.user)
        session.change_grants(changes.revoked, changes.granted)
        return held

    def make_views(
        self, session: Session, views: Sequence[WantedView], held: Mapping[Place, list[Grant]]
    ) -> None:
        dialect = session.dialect
        assert isinstance(dialect, StepwiseDialect)
        changed = {change.place for change in self.plan.view_changes}
        for view in views:
            if view.place not in changed and self.has_its_comments(view):
                continue
            statements = dialect.create_port_view(
                view.place, view.query, view.comment, view.column_comments, view.hides_something
            )
            if dialect.replacing_loses_grants and session.catalog.has_grants:
                access = self.plan.access.get(view.place, Access())
                holders = {grant.role for grant in held.get(view.place, ())}
                roles = (access.granted | (access.kept & holders)) - {session.user}
                statements += [dialect.grant(view.place, role) for role in sorted(roles)]
            session.execute_all(statements)

    def has_its_comments(self, view: WantedView) -> bool:
        columns = {column.name: column.comment for column in self.seen.columns.get(view.place, ())}
        return (
            view.comment == self.seen.relations[view.place].comment
            and view.column_comments.items() <= columns.items()
        )

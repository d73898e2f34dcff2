"""Taking ports from the product that published them, as after a rename.

The rows and records are copied first, and the ports' views are then replaced in place. So readers' views
stay, and a take-over that is cut short can be repeated.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace

from ..lineage.older_formats import built_at
from ..lineage.recording import Origins
from ..records.comments import mark_of, marked_product
from ..records.opening import bring_up_to_date, open_records
from ..records.ownership import recorded_views, strike_ports, views_of_other_products, with_ports
from ..records.tables import Generation, Label, Records
from ..reporting import TaskError, listed
from ..run import Run
from ..warehouses.base import BlockedError, Session
from ..warehouses.catalog import Kind, Place
from ..warehouses.copy import Copy
from ..warehouses.grants import has_grants, set_grants
from ..warehouses.store import Load
from .apply import lock_patience
from .masks import needs_hash_key
from .observe import Observation, hides_something, read_generations
from .publisher import carry_out, request_for, withdraw_ports
from .refusals import exposed_copies
from .request import Mode, Request

OLD_ROWS = "_taken_rows"  # the view through which a copy is loaded


def settle_ports(run: Run) -> None:
    """Before a task: let go of the ports that the product no longer has, or take those that it is to have."""
    if not run.tasks.access:
        withdraw_ports(run)
    elif run.options.take_over and not run.options.is_partial:
        request = request_for(run, Mode.ACCESS)
        with run.warehouse.read_session() as session:
            formers = former_products(session, request)
        for former in formers:
            take_ports(run, request, former)


def former_products(session: Session, request: Request) -> dict[str, set[str]]:
    """Each other product that has views in this one's ports, with those ports."""
    ports = session.catalog.schemas([port["name"] for port in request.ports])
    found = defaultdict(set)
    for place, view in views_of_other_products(session.catalog, ports, request.product).items():
        found[marked_product(view.comment) or ""].add(place.schema)
    return dict(found)


def take_ports(run: Run, request: Request, former: str) -> None:
    warehouse = run.warehouse
    former_home = f"{former}_dpb"
    former_lock = nullcontext() if warehouse.file() else warehouse.write_lock(former_home, None)
    with warehouse.write_lock(request.home, None) as lock, former_lock:
        with warehouse.session() as session:
            if not (ports := former_products(session, request).get(former)):
                return  # another task of this run has taken them
            request = replace(request, taken_ports=frozenset(ports))
            Handover(run, request, open_records(session, run), Records(session, former_home)).copy_all()
        carry_out(run, request, lock)
        with warehouse.session() as session:
            give_up(Records(session, former_home), former, ports)
    run.log.info(
        f"took {listed(sorted(ports))} from {former}; if that is gone, dpb prune drops the rest of it"
    )


class Handover:
    """All that comes before the ports' views change."""

    def __init__(self, run: Run, request: Request, new: Records, old: Records) -> None:
        self.run = run
        self.request = request
        self.new = new
        self.old = old
        self.session = new.session
        self.store = self.session.store(new.home, request.mark)
        self.former = old.home.removesuffix("_dpb")
        self.old_store = self.session.store(old.home, mark_of(self.former))

    def copy_all(self) -> None:
        own = read_generations(self.new)
        has_them = own and any(view.port in self.request.taken_ports for view in own[0].views)
        if self.session.catalog.existing([self.old.builds.place]) and not has_them:
            with self.session.transaction():
                bring_up_to_date(self.old, Label(self.former))
            self.require_same_repo()
            self.copy_table_records()
            self.copy_generations(own if any(generation.views for generation in own) else [])
        catalog = self.session.catalog
        views = views_of_other_products(catalog, self.request.taken_ports, self.request.product)
        self.store.take_over(views.values(), lock_patience())
        for name, schema in catalog.schemas(self.request.taken_ports).items():
            if marked_product(schema.comment):
                self.session.execute(
                    self.session.dialect.comment(Kind.SCHEMA, Place(name), self.request.mark)
                )

    def require_same_repo(self) -> None:
        [label] = self.old.label.read()
        project = self.run.product.get("project")
        if label.project and project and label.project != project:
            raise TaskError(
                f"{self.former} of the dbt project {label.project} publishes "
                f"{listed(sorted(self.request.taken_ports))}, and this project is {project}. Name the port "
                "otherwise. If the project was renamed too, run the product once under its old name first."
            )

    def copy_table_records(self) -> None:
        """A table's masks and origins, for as long as it has its old rows."""
        Origins(self.session, self.run).take_over(self.old)
        known = self.new.pii.distinct("table_name")
        self.new.pii.insert(record for record in self.old.pii.read() if record.table_name not in known)
        builds = {build.table_name: build for build in self.new.builds.read()}
        for old in self.old.builds.read(table_name=list(self.request.pii)):
            builds.setdefault(old.table_name, replace(old, receipt=None))
        self.new.builds.replace(builds.values())

    def copy_generations(self, own: list[Generation]) -> None:
        """A product with ports of its own gets only the current rows, as part of its current generation."""
        old = [
            self.as_copied(found) for found in read_generations(self.old) if found.is_current or found.is_kept
        ]
        if not old:
            return
        if own:
            old = [with_other_names(old[0], own)]
        self.require_closed_home()
        self.store.tidy([copy for generation in own for copy in generation.copies.values()])
        generations = self.with_new_copies(old, own[0].number if own else None)
        self.copy_hash_key(generations[0])
        if own:
            generations = [joined(own[0], generations[0]), *own[1:]]
        with self.session.transaction():
            if not own:
                runs = self.new.runs.distinct("run_id")
                self.new.runs.insert(run for run in self.old.runs.read() if run.run_id not in runs)
                self.new.publisher.replace(self.old.publisher.read())
            self.store.point_at(generations[0].copies.values())
            self.new.views.replace(generations[0].views)
            self.new.generations.replace(generations)

    def as_copied(self, generation: Generation) -> Generation:
        """The part that the taken ports show, less any view whose rows are gone."""
        generation = with_ports(generation, self.request.taken_ports)
        for copy in generation.copies.values():
            if copy.slot == 0:  # of format 1, and not yet where a copy is read
                self.old_store.make_room([copy], 0, lock_patience())
        copies = {
            table: copy
            for table, copy in generation.copies.items()
            if not self.session.mistake_in(self.rows_of(copy))
        }
        built = self.new.builds.distinct("table_name").intersection(self.request.pii)
        views = [view for view in generation.views if view.table_name in (built if view.is_live else copies)]
        return replace(generation, views=views, copies=copies)

    def rows_of(self, copy: Copy) -> str:
        dialect = self.session.dialect
        values = {column.name: dialect.copied_value(column) for column in copy.columns}
        return dialect.select(values, dialect.copy_rows(self.old.home, copy))

    def require_closed_home(self) -> None:
        if hides_something(self.request, {build.table_name: build for build in self.new.builds.read()}):
            seen = Observation(inherited_grants=self.session.catalog.inherited_grants(self.new.home))
            if reasons := exposed_copies(self.request, seen, self.session.dialect):
                raise TaskError("\n".join(reasons))

    def with_new_copies(self, generations: list[Generation], slot: int | None) -> list[Generation]:
        """Each copy keeps its slot, unless one is given. Generations that shared a copy still do."""
        copies = [(name, copy) for generation in generations for name, copy in generation.copies.items()]
        spare = max((copy.slot for _, copy in copies), default=0) + 1
        if not self.session.dialect.partitions_copies:
            spare = 0
        slots = {(name, copy.slot): slot or copy.slot or spare for name, copy in copies}

        def moved(name: str, copy: Copy) -> Copy:
            return replace(copy, table=name, slot=slots[name, copy.slot], watermark=None)

        for name, copy in {(name, copy.slot): (name, copy) for name, copy in copies}.values():
            self.load(copy, moved(name, copy))
        return [
            replace(found, copies={name: moved(name, copy) for name, copy in found.copies.items()})
            for found in generations
        ]

    def load(self, old: Copy, new: Copy) -> None:
        session = self.session
        self.store.make_room([new], self.request.keep + 2, lock_patience())
        if session.dialect.partitions_copies:  # or default privileges would open them
            set_grants(session, self.store.own_tables(), {})
        shelves = self.old_store.shelves([old.table]).values()
        indexes = [
            index
            for shelf in shelves
            for slot in shelf.slots
            if slot.number == old.slot
            for index in slot.indexes
        ]
        rows = Place(self.new.home, OLD_ROWS)
        with session.transaction():
            session.execute_all(
                session.dialect.create_marked_view(rows, self.rows_of(old), self.request.mark)
            )
            self.store.load(Load(rows, new, indexes, {}))
            session.execute(session.dialect.drop(Kind.VIEW, rows))

    def copy_hash_key(self, current: Generation) -> None:
        own = self.new.hash_key.relation
        former = self.old.hash_key.relation
        if not self.session.value(f"select count(*) from {own}"):
            self.session.execute(f"insert into {own} select secret from {former}")
        hashed = [str(view.place) for view in current.views if needs_hash_key(view)]
        shared = f"select count(*) from {own} as own join {former} as former using (secret)"
        if hashed and not self.session.value(shared):
            self.run.warn(f"the hashes in {listed(hashed)} change, since a product has one key for them all")


def with_other_names(generation: Generation, own: Iterable[Generation]) -> Generation:
    """For the tables that the product has a copy of itself. Each copy keeps the name by which it is read."""
    taken = {table for found in own for table in found.copies}
    names = {table: f"_taken_{table}" if table in taken else table for table in generation.copies}
    views = [
        replace(view, table_name=names[view.table_name], stands_in_for=view.stands_in_for or view.table_name)
        if view.table_name in taken and not view.is_live
        else view
        for view in generation.views
    ]
    copies = {names[name]: copy for name, copy in generation.copies.items()}
    nodes = {names.get(name, name): node for name, node in generation.nodes.items()}
    return replace(generation, views=views, copies=copies, nodes=nodes)


def joined(own: Generation, taken: Generation) -> Generation:
    return replace(
        own,
        views=[*own.views, *taken.views],
        copies=own.copies | taken.copies,
        nodes=taken.nodes | own.nodes,
        built_at=min(built_at(own), built_at(taken)),
    )


def give_up(records: Records, product: str, ports: Collection[str]) -> None:
    """What was behind the ports loses its readers, since no new mask would reach it. It goes, unless held."""
    session = records.session
    if not session.catalog.existing([records.builds.place]):
        return
    generations = [with_ports(generation, ports) for generation in records.generations.read()]
    views = [place for place in recorded_views(records.home, generations) if place.schema == records.home]
    if has_grants(session):
        set_grants(session, views, {})
    strike_ports(records, ports)
    if session.catalog.dependents(views):
        return
    with suppress(BlockedError):
        session.change([session.dialect.drop(Kind.VIEW, view) for view in views], views, patience=0)
        staying = [copy for generation in records.generations.read() for copy in generation.copies.values()]
        session.store(records.home, mark_of(product)).tidy(staying)

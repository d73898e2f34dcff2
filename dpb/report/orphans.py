"""What dpb made in the warehouse for ports, products and instances that are gone.

Only what is on record as dpb's is listed: what bears a product's mark, what a build function made, and the
dbt views that read an input which goes.
"""

import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from dpb.plan.model import Plan, ProductPlan
from dpb.plan.names import dpb_schema, private_schema
from dpb.runtime.digests import digest_of
from dpb.runtime.publishing.observe import read_generations
from dpb.runtime.records.comments import READ_BY, marked_product
from dpb.runtime.records.dependents import views_downstream
from dpb.runtime.records.opening import all_labels, read_label, reading_records
from dpb.runtime.records.ownership import (
    generation_views,
    own_relations,
    recorded_views,
    unmarked_relations,
)
from dpb.runtime.records.tables import Label, Records
from dpb.runtime.shapes.assumed import REBUILT_EACH_TIME
from dpb.runtime.warehouses.base import Session
from dpb.runtime.warehouses.catalog import Kind, Place, Relation
from dpb.spec.project import Project


class Orphan(NamedTuple):
    product: str  # with its prefix
    reason: str
    inputs: list[Relation]  # its views on other products, which go before anything of theirs
    groups: list[list[Relation]]  # in the order that they can be dropped; each all or nothing
    schemas: list[str]  # dropped if that leaves them empty
    ports: list[str]  # to strike from records that stay
    obstacle: str | None = None  # why it must stay for now


def find_orphans(session: Session, plan: Plan, everything: bool) -> list[Orphan]:
    prefix = plan.project.instance.prefix
    current = {} if everything else living_names(plan)
    found = [
        orphan
        for name, product in current.items()
        if (orphan := gone_ports(session, name, product, prefix) or gone_models(session, plan, name, product))
    ]
    for place, builds in sorted(session.catalog.named("_dpb_builds").items()):
        if builds.is_owned and (label := read_label(session, builds)):
            name = label.prefix + label.product
            is_undeclared = place.schema == dpb_schema(name) and name not in current
            if is_undeclared and (reason := why_gone(plan, label, everything)):
                found.append(whole_product(session, plan, name, reason))
    return found


def gone_ports(session: Session, name: str, product: ProductPlan, prefix: str) -> Orphan | None:
    home = dpb_schema(name)
    published = {
        place: found for place, found in own_relations(session.catalog, name).items() if found.is_owned
    }
    ports = sorted({place.schema for place in published} - {home, *(prefix + port for port in product.ports)})
    if not ports:
        return None
    behind: set[Place] = set()
    with reading_records(session, home) as records:
        for generation in records.generations.read() if records else ():
            for view in generation.views:
                if view.port in ports:
                    behind |= {Place(home, view.copy_name), *generation_views(home, generation, view)}
    gone = [
        found
        for place, found in published.items()
        if place.schema in ports or place in behind or not product.ports
    ]
    return Orphan(name, f"it no longer has {', '.join(ports)}", [], [in_order(gone, home)], ports, ports)


def gone_models(session: Session, plan: Plan, name: str, product: ProductPlan) -> Orphan | None:
    """dbt leaves the view of a model that was renamed or removed, and that view goes on holding its input."""
    views = (view for read in product.inputs.values() for view in read.port.views)
    in_use = {
        str(alias).lower()
        for view in views
        for alias in (view.name, view.table.node and view.table.node.alias)
    }
    inputs = [
        relation
        for place, relation in own_relations(session.catalog, name, READ_BY).items()
        if relation.is_owned and place.name.lower() not in in_use and not place.name.startswith("_input_")
    ]
    held = [view for view in inputs if is_held_by_gone_models(session, plan, name, view)]
    if not held:
        return None
    reason = "dbt views that it no longer builds hold an old input"
    return Orphan(name, reason, with_own_views(session, plan, name, held), [], [], [])


def is_held_by_gone_models(session: Session, plan: Plan, product: str, input_view: Relation) -> bool:
    views = {view.place for view in views_downstream(session.catalog, [input_view.place])}
    return bool(views) and views <= gone_dbt_views(session, plan, product)


def gone_dbt_views(session: Session, plan: Plan, product: str) -> set[Place]:
    """The views that dbt built for the product, and that no product builds now."""
    with reading_records(session, dpb_schema(product)) as records:
        builds = records.builds.read(materialized="view") if records else []
    tables = (table for other in plan.products.values() for table in other.tables.values())
    living = {f"{table.node.schema}.{table.node.alias}".lower() for table in tables if table.node}
    return {build.place for build in builds if str(build.place).lower() not in living}


def with_own_views(session: Session, plan: Plan, product: str, inputs: list[Relation]) -> list[Relation]:
    """Its input views, after those of its views that read them. Without the inputs, those show nothing."""
    readers = views_downstream(session.catalog, [view.place for view in inputs])
    of_dbt = gone_dbt_views(session, plan, product) if readers else set()
    places = [
        view.place for view in readers if view.place in of_dbt or marked_product(view.comment) == product
    ]
    relations = session.catalog.relations(places)
    return [*(relations[place] for place in places), *inputs]


def why_gone(plan: Plan, label: Label, everything: bool) -> str | None:
    project = plan.project
    if label.project != (plan.manifest.project_name or None):  # another repo's
        return None
    if not (
        label.project or label.origin == digest_of(project.root) or was_committed(project, label.product)
    ):
        return None
    if label.prefix == project.instance.prefix:
        return "all of this instance was asked for" if everything else "the product is gone"
    in_use = {"", *(project.cascade.under(name).settings.prefix for name in (None, *project.instances))}
    if label.instance not in (None, *project.instances) and label.prefix not in in_use:
        return f"the instance {label.instance} is gone"
    return None


def was_committed(project: Project, product: str) -> bool:
    """A repo with no dbt project has no name, so its history must show that a product was its own."""
    command = ["git", "log", "-1", "--format=%h", "--", f"{project.settings.products_dir}/{product}"]
    with suppress(OSError):
        return bool(subprocess.run(command, cwd=project.root, capture_output=True, check=False).stdout)
    return False


def whole_product(session: Session, plan: Plan, name: str, reason: str) -> Orphan:
    home = dpb_schema(name)
    published = [*own_relations(session.catalog, name).values(), *lost_marks(session, home)]
    inputs = list(own_relations(session.catalog, name, READ_BY).values())
    records = session.catalog.relations([table.place for table in Records(session, home).tables()])
    if not records[Place(home, "_dpb_builds")].comment:  # so its input views have lost theirs too
        views = (view for view in session.catalog.in_schema(home).values() if view.kind == Kind.VIEW)
        inputs += [view for view in views if not view.comment and view not in [*published, *records.values()]]
    inputs = with_own_views(session, plan, name, inputs)
    tables = python_tables(session, plan, name)
    groups = [in_order(published, home), *([table] for table in tables)]
    groups.append(list(records.values()))  # last, so that a prune which is stopped can be repeated
    schemas = sorted({home, private_schema(name), *(relation.place.schema for relation in published)})
    obstacle = None
    if name not in living_names(plan):
        obstacle = need_of_successor(session, plan, name, published) or live_reader(session, plan, tables)
    return Orphan(name, reason, inputs, list(filter(None, groups)), schemas, [], obstacle)


def living_names(plan: Plan) -> dict[str, ProductPlan]:
    return {plan.project.instance.prefix + name: product for name, product in plan.products.items()}


def need_of_successor(session: Session, plan: Plan, gone: str, published: Iterable[Relation]) -> str | None:
    """Another product may now have its ports, or a table whose old rows only its records know the PII of."""
    ports = {relation.place.schema for relation in published}
    with reading_records(session, dpb_schema(gone)) as records:
        builds = records.builds.read() if records else []
    lasting = {
        str(build.place).lower()
        for build in builds
        if build.pii_columns and build.materialized not in (None, *REBUILT_EACH_TIME)
    }
    for name, product in living_names(plan).items():
        if taken := sorted(ports.intersection(plan.project.instance.prefix + port for port in product.ports)):
            return f"{product.name} now has {taken[0]}; first run {product.name} with --take-over"
        nodes = (table.node for table in product.tables.values() if table.node)
        if inherited := lasting.intersection(f"{node.schema}.{node.alias}".lower() for node in nodes):
            with reading_records(session, dpb_schema(name)) as records:
                known = records.pii.read() if records else []
            inherited -= {f"{record.schema_name}.{record.identifier}".lower() for record in known}
            if inherited:
                return f"only its records know where {min(inherited)} holds PII; run {product.name} first"
    return None


def live_reader(session: Session, plan: Plan, tables: Iterable[Relation]) -> str | None:
    """A live view that was taken over reads the old table, until its new product has published."""
    living = living_names(plan)
    for view in views_downstream(session.catalog, [table.place for table in tables]):
        if product := living.get(marked_product(view.comment) or ""):
            return f"{view.place} still shows one of its tables; run {product.name} first"
    return None


def lost_marks(session: Session, home: str) -> list[Relation]:
    with reading_records(session, home) as records:
        generations = read_generations(records) if records else []
        builds = {build.table_name: build for build in records.builds.read()} if records else {}
    found = session.catalog.relations(recorded_views(home, generations))
    return list(unmarked_relations(session.catalog, home, generations, builds, found).values())


def python_tables(session: Session, plan: Plan, product: str) -> list[Relation]:
    """Those that its functions made, unless dbt or someone else has taken the name since."""
    with reading_records(session, dpb_schema(product)) as records:
        made = records.python_tables.read() if records else []
    identities = {Place(private_schema(product), table.table_name): table.identity for table in made}
    of_dbt = dbt_places(session, plan)
    return [
        relation
        for place, relation in session.catalog.relations(identities).items()
        if relation.identity == identities[place]
        and str(place).lower() not in of_dbt
        and relation.kind != Kind.OTHER
    ]


def dbt_places(session: Session, plan: Plan) -> Collection[str]:
    built = [place for label in all_labels(session) for place in label.dbt_tables.values()]
    planned = [f"{node.schema}.{node.alias}" for node in plan.manifest.nodes.values() if node.alias]
    return {place.lower() for place in built + planned}


def in_order(relations: Iterable[Relation], home: str) -> list[Relation]:
    """Each before those that it reads."""
    return sorted(
        relations, key=lambda found: (found.kind == Kind.TABLE, found.place.schema == home, found.place)
    )

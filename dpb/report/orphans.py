"""What dpb made in the warehouse for ports, products and instances that are gone.

Only what is on record as dpb's is listed: what bears a product's mark, and what a build function made.
"""

import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from dpb.plan.model import Plan, ProductPlan
from dpb.plan.names import dpb_schema, private_schema
from dpb.runtime.digests import digest_of
from dpb.runtime.publishing.comments import READ_BY
from dpb.runtime.publishing.ownership import generation_views, own_relations
from dpb.runtime.records.opening import all_labels, read_label, reading_records
from dpb.runtime.records.tables import Label, Records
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


def find_orphans(session: Session, plan: Plan, everything: bool) -> list[Orphan]:
    prefix = plan.project.instance.prefix
    current = {} if everything else {prefix + name: product for name, product in plan.products.items()}
    found = [
        orphan for name, product in current.items() if (orphan := gone_ports(session, name, product, prefix))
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
    published = own_relations(session.catalog, name).values()
    inputs = list(own_relations(session.catalog, name, READ_BY).values())
    records = session.catalog.relations([table.place for table in Records(session, home).tables()])
    groups = [in_order(published, home), *([table] for table in python_tables(session, plan, name))]
    groups.append(list(records.values()))  # last, so that a prune which is stopped can be repeated
    schemas = sorted({home, private_schema(name), *(relation.place.schema for relation in published)})
    return Orphan(name, reason, inputs, list(filter(None, groups)), schemas, [])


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

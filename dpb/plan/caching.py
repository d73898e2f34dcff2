"""What the cache may skip, as far as the files tell."""

from dpb.plan.model import DbtStage, ProductPlan, Table
from dpb.spec.files import Build


def cached_tables(product: ProductPlan) -> list[Table]:
    """Never one that a container builds: its code is in the image, where dpb cannot see it."""
    tables = (table for table in product.tables.values() if table.settings.cache)
    return [table for table in tables if table.node or table.settings.runtime == "worker"]


def reads_outside(product: ProductPlan, build: Build) -> bool:
    """Any function of a product with a source may be the one that reads it; one with no input must."""
    has_source = any(entry.source for entry in product.spec.file.inputs)
    return has_source or bool(build.fingerprint) or not (build.needs or product.inputs)


def reading_outside(stage: DbtStage) -> list[str]:
    """The tables that read what no product builds, if only through ephemeral models."""
    tables, known = {table.id for table in stage.tables}, stage.nodes.keys() | stage.links.keys()

    def reads(key: str) -> bool:
        inlined = (one for one in stage.nodes[key] if one in stage.nodes and one not in tables)
        return not known.issuperset(stage.nodes[key]) or any(map(reads, inlined))

    return sorted(filter(reads, tables))

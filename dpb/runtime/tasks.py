"""A product's tasks, by kind."""

from typing import NamedTuple

from .product import AccessSpec, AuditSpec, BuildSpec, DbtSpec, Port, Product


class Tasks(NamedTuple):
    """Each mapping is by task id."""

    dbt: dict[str, DbtSpec]
    builds: dict[str, BuildSpec]
    audits: dict[str, AuditSpec]
    access: AccessSpec | None  # None if the product has no port

    @property
    def ports(self) -> list[Port]:
        return self.access["ports"] if self.access else []

    @property
    def published_tables(self) -> set[str]:
        return {view["table"] for port in self.ports for view in port["views"]}


def tasks_of(product: Product) -> Tasks:
    specs = product["tasks"]
    return Tasks(
        dbt={task: spec for task, spec in specs.items() if spec["step"] == "build_dbt"},
        builds={task: spec for task, spec in specs.items() if spec["step"] == "build_table"},
        audits={task: spec for task, spec in specs.items() if spec["step"] == "audit_table"},
        access=next((spec for spec in specs.values() if spec["step"] == "apply_access"), None),
    )

"""What the publisher is asked to do."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from ..product import Port, RowChangeSpec, View
from ..records.comments import mark_of


class Mode(Enum):
    PUBLISH = auto()  # new rows, and all the rest
    ACCESS = auto()  # masks, grants and revocations, on the rows that are there
    RESTRICT = auto()  # what still applies after a failure: new masks and revocations
    ROLLBACK = auto()  # a kept generation's rows, and all the rest

    @property
    def moves_ports(self) -> bool:
        return self in (Mode.PUBLISH, Mode.ROLLBACK)


@dataclass(frozen=True)
class Request:
    mode: Mode
    product: str  # with its prefix
    home: str  # its own schema, `<product>_dpb`
    run_id: str
    time: datetime
    ports: list[Port]
    pii: Mapping[str, Collection[str]]  # for each of its tables, the names that were PII at generation
    pii_origins: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)  # by table and column
    pii_classes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    prefix: str = ""
    keep: int = 1  # earlier generations
    own_role: str | None = None  # which reads the product's inputs
    keeps_unchanged: bool = False  # a table that was not built again is not copied again
    is_one_run: bool = True  # all tables must come from one
    takes_over: bool = False
    taken_ports: frozenset[str] = frozenset()  # which it has just got the records of, from another product
    row_changes: Sequence[RowChangeSpec] = ()
    generation: int | None = None  # to roll back to, if not the one before
    nodes: Mapping[str, str] = field(default_factory=dict)  # the id of each table

    @property
    def mark(self) -> str:
        return mark_of(self.product)

    def views(self) -> Iterator[tuple[Port, View]]:
        for port in self.ports:
            for view in port["views"]:
                yield port, view

    def copied_tables(self) -> list[str]:
        return list(dict.fromkeys(view["table"] for _, view in self.views() if view["commit"] == "copy"))

    def roles(self) -> set[str]:
        return {
            role
            for port in self.ports
            for role in (
                *port.get("readers", ()),
                *port.get("pii_readers", ()),
                *port.get("unmasked_roles", ()),
                *(role for view in port["views"] for role in view.get("rows", ())),
            )
        }

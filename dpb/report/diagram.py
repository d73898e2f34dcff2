"""Products or tables as boxes and arrows, before any format."""

from collections import defaultdict
from typing import Literal, NamedTuple

from dpb.plan.model import Table, View
from dpb.report.contract import description_of, table_contract
from dpb.report.shapes import text
from dpb.report.survey import Survey


class Socket(NamedTuple):
    """A port, on the box of its product or table."""

    name: str
    has_pii: bool


class Box(NamedTuple):
    id: str
    kind: Literal["product", "table", "source"]
    name: str
    caption: str | None = None
    description: str | None = None
    product: str | None = None  # of a table
    ports: tuple[Socket, ...] = ()


class Arrow(NamedTuple):
    start: str
    end: str
    port: str | None = None
    is_dashed: bool = False  # an input that triggers nothing, or one that Python code may or may not read


class Diagram(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]

    def around(self, product: str) -> "Diagram":
        """The product or its tables, and whatever is one arrow away."""
        own = {box.id for box in self.boxes if box.product == product}
        arrows = [arrow for arrow in self.arrows if arrow.start in own or arrow.end in own]
        near = own.union(*((arrow.start, arrow.end) for arrow in arrows))
        return Diagram([box for box in self.boxes if box.id in near], arrows)


def product_diagram(survey: Survey) -> Diagram:
    boxes, arrows = {}, []
    for name, product in survey.plan.products.items():
        key, file = f"product/{name}", product.spec.file
        for source in dict.fromkeys(str(entry.source) for entry in file.inputs if entry.source):
            boxes[f"source/{source}"] = Box(f"source/{source}", "source", source, "source")
            arrows.append(Arrow(f"source/{source}", key))
        ports = tuple(
            Socket(port.name, any(has_pii(survey, view) for view in port.views))
            for port in product.ports.values()
        )
        boxes[key] = Box(key, "product", name, text(file.owner), text(file.description), name, ports)
        arrows += [
            Arrow(f"product/{one.port.product}", key, port, not one.wait)
            for port, one in product.inputs.items()
        ]
    return Diagram(list(boxes.values()), arrows)


def table_diagram(survey: Survey) -> Diagram:
    sockets: dict[str, dict[str, Socket]] = defaultdict(dict)
    for port in survey.plan.ports.values():
        for view in port.views:
            sockets[view.table.id][port.name] = Socket(port.name, has_pii(survey, view))

    boxes, arrows = {}, []
    for table in survey.tables.values():
        key, inputs = table_key(table), survey.plan.products[table.product].inputs
        for read in survey.reads(table):
            if parent := survey.tables.get(read):
                through = next((name for name in sockets[read] if name in inputs), None)
                arrows.append(
                    Arrow(table_key(parent), key, through, is_dashed=bool(through and not table.node))
                )
            else:
                boxes[f"source/{read}"] = Box(f"source/{read}", "source", survey.label(read), "source")
                arrows.append(Arrow(f"source/{read}", key))
        caption = f"{table.product} · {table.node.resource_type if table.node else 'Python'}"
        ports = tuple(sockets[table.id].values())
        boxes[key] = Box(key, "table", str(table.name), caption, description_of(table), table.product, ports)
    return Diagram(list(boxes.values()), arrows)


def has_pii(survey: Survey, view: View) -> bool:
    """Only a table that may hold any is worth tracing."""
    return view.table.id in survey.plan.pii and bool(table_contract(survey, view.table, view).pii)


def table_key(table: Table) -> str:
    return f"table/{table.product}/{table.name}"

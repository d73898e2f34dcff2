"""The shapes of the three kinds of file."""

from typing import Annotated

from msgspec import field

from dpb.errors import Position
from dpb.runtime.marks import folded, with_roots
from dpb.spec.masks import ClassMask, RowCondition
from dpb.spec.rules import ColumnRule, TableRule
from dpb.spec.schedules import Cron
from dpb.spec.settings import Commit, Settings, TaskSettings
from dpb.spec.shapes import Duration, Key, Level, Name, Params, Spec, Templates, Text


class RootFile(Settings, frozen=True, kw_only=True):
    instances: Annotated[
        dict[Name, Settings], Key("named copies of the pipeline, each with its settings")
    ] = field(default_factory=dict)


class Input(Spec, frozen=True, kw_only=True):
    source: Annotated[Name | None, Key("an outside system")] = None
    schedule: Annotated[Cron | None, Key("when to read the source, as a cron")] = None
    port: Annotated[Name | None, Key("another product's port")] = None
    wait: Annotated[bool, Key("whether an update of the port triggers this product")] = True
    masked: Annotated[bool, Key("whether our models accept NULLs in the port's PII columns")] = False

    def mistakes(self) -> list[tuple[Position, str]]:
        if (self.source is None) == (self.port is None):
            return [(self.at, "an input is either `source: NAME` or `port: NAME`")]
        kind, others = ("source", ("wait", "masked")) if self.source else ("port", ("schedule",))
        return [
            (self.lines[key], f"{key} has no meaning on a {kind}; remove it")
            for key in others
            if key in self.lines
        ]


class PortColumn(Spec, frozen=True, kw_only=True):
    main_key = "name"
    name: Annotated[Name, Key("a column of the table")]
    as_: Annotated[Name | None, Key("its name in the view")] = None


class PortTable(Spec, frozen=True, kw_only=True):
    main_key = "name"
    name: Annotated[Name, Key("a table of the product")] = Name()
    select: Annotated[Name | None, Key("in place of name: a dbt selector of the product's tables")] = None
    as_: Annotated[Name | None, Key("the name of the view")] = None
    commit: Annotated[Commit | None, Key("whether the view reads an audited copy, or the built table")] = None
    columns: Annotated[tuple[PortColumn, ...] | None, Key("the only columns to show")] = None
    rows: Annotated[
        dict[Name, RowCondition], Key("by role, the SQL condition of the rows that it may see")
    ] = field(default_factory=dict)

    def mistakes(self) -> list[tuple[Position, str]]:
        if bool(self.name) == bool(self.select):
            return [(self.at, "an entry of tables has either `name: TABLE` or `select: SELECTOR`")]
        for key in ("as", "columns"):
            if self.select and key in self.lines:
                return [(self.lines[key], f"{key} is about one table; give that table an entry with name")]
        if self.columns == ():
            return [(self.line_of("columns"), "columns is empty; list some, or remove it")]
        if "rows" in self.lines and not self.rows:
            return [
                (
                    self.lines["rows"],
                    "rows is empty; give a role its condition, or remove it to show every row",
                )
            ]
        return []


class Output(Spec, frozen=True, kw_only=True):
    description: Annotated[Text | None, Key("what the port is for")] = None
    tables: Annotated[tuple[PortTable, ...] | None, Key("by default, the models with access: public")] = None
    commit: Annotated[Commit | None, Key("whether its views read audited copies, or the built tables")] = None
    readers: Annotated[tuple[Name, ...], Key("roles that may read the port, with PII masked")] = ()
    pii_readers: Annotated[tuple[Name, ...], Key("roles that may read it unmasked")] = ()
    pii_products: Annotated[tuple[Name, ...], Key("products whose builds read it unmasked")] = ()
    masks: Annotated[dict[Name, ClassMask], Key("by class of PII, what readers see in place of NULL")] = (
        field(default_factory=dict)
    )
    freshness: Annotated[Duration | None, Key("how old the last publish may be")] = None

    @property
    def all_readers(self) -> tuple[Name, ...]:
        """The roles that read it with some PII masked: its `readers`, and those of each class."""
        of_classes = (role for entry in self.masks.values() for role in entry.readers)
        return tuple(dict.fromkeys([*self.readers, *of_classes]))


class ProductFile(Settings, frozen=True, kw_only=True):
    owner: Annotated[Text | None, Key("who answers for the product")] = None
    description: Annotated[Text | None, Key("what the product is")] = None
    role: Annotated[Name | None, Key("the role it connects as, if products connect as different ones")] = None
    inputs: Annotated[tuple[Input, ...], Key("sources and ports that it reads")] = ()
    outputs: Annotated[dict[Name, Output], Key("its ports, by name")] = field(default_factory=dict)
    instances: Annotated[dict[Name, Settings], Key("its settings in an instance")] = field(
        default_factory=dict
    )


class Build(TaskSettings, frozen=True, kw_only=True):
    entrypoint: Annotated[Name, Key("file.py:function, from the product's folder")]
    params: Annotated[Params, Key("keyword arguments for the function")] = field(default_factory=Params)
    templated_params: Annotated[Templates, Key("the same, rendered at run time")] = field(
        default_factory=Templates
    )
    fingerprint: Annotated[
        Name | None, Key("file.py:function, whose result changes when the source does")
    ] = None
    needs: Annotated[tuple[Name, ...], Key("tables of this product that the function reads")] = ()


class Column(Spec, frozen=True, kw_only=True):
    main_key = "name"
    name: Annotated[Name, Key("the name of the column")]
    type: Annotated[Name | None, Key("its SQL type")] = None
    description: Annotated[Text | None, Key("what it holds")] = None
    pii: Annotated[bool, Key("true masks it; false clears a mark that it would inherit")] = False
    pii_class: Annotated[Name | None, Key("its kind of PII, by which a port chooses its mask")] = None
    rules: Annotated[tuple[ColumnRule, ...], Key("rules on this column")] = ()

    def mistakes(self) -> list[tuple[Position, str]]:
        if self.pii_class and not self.pii:
            return [(self.line_of("pii_class"), "pii_class needs `pii: true`; add that, or remove the class")]
        return []


class TableFile(Settings, frozen=True, kw_only=True):
    description: Annotated[Text | None, Key("what the table holds")] = None
    build: Annotated[Build | None, Key("how Python builds it; without this, the file adds to a dbt node")] = (
        None
    )
    columns: Annotated[tuple[Column, ...], Key("its columns")] = ()
    rules: Annotated[tuple[TableRule, ...], Key("rules on the whole table")] = ()
    pii_reviewed: Annotated[tuple[Name, ...], Key("PII inputs checked by hand, if SQL cannot be traced")] = ()

    @property
    def marks(self) -> dict[str, bool]:
        return with_roots(
            {folded(column.name): column.pii for column in self.columns if "pii" in column.lines}
        )

    @property
    def classes(self) -> dict[str, str]:
        return {folded(column.name): str(column.pii_class) for column in self.columns if column.pii_class}


FILE_KINDS: dict[str, tuple[type[Spec], Level]] = {
    "datapatchbay": (RootFile, "root"),
    "dataproduct": (ProductFile, "product"),
    "table": (TableFile, "table"),
}

"""A port in the Open Data Contract Standard, v3.1."""

import re
from typing import Any

import yaml

from dpb.report.contract.checks import EXEMPTIONS, TableCheck
from dpb.report.contract.ports import ColumnContract, PortContract, TableContract
from dpb.report.output import notice
from dpb.runtime.marks import folded
from dpb.runtime.warehouses.masks import Mask
from dpb.spec.shapes import Duration
from dpb.spec.yaml_tree import resolve

Document = dict[str, Any]

ODCS_HEADER = f"# {notice('export odcs')}\n"
LOGICAL_TYPES = {
    r".*\[\d*\]|(array|list)\b.*": "array",
    r"u?(tiny|small|big|huge)?int(eger)?\d*": "integer",
    r"(numeric|decimal|number|double|float\d*|real)\b.*": "number",
    r"bool(ean)?": "boolean",
    r"date": "date",
    r"(timestamp|datetime).*": "timestamp",
    r"time.*": "time",
    r"(jsonb?|struct|map|variant|object)\b.*": "object",
    r"(text|string|uuid|enum|(var|bp)?char(acter)?)\b.*": "string",
}
# A kind of rule -> the standard's metric that counts its breaking rows, and the options that this can take.
METRICS = {
    "not_null": ("nullValues", {}),
    "unique": ("duplicateValues", {}),
    "accepted_values": ("invalidValues", {"values": "validValues"}),
}
DIMENSIONS = {
    "not_null": "completeness",
    "row_count": "completeness",
    "unique": "uniqueness",
    "primary_key": "uniqueness",
    "accepted_values": "conformity",
    "matches": "conformity",
    "range": "accuracy",
    "relationships": "consistency",
    "freshness": "timeliness",
}


def present(**entries: object) -> Document:
    return {key: value for key, value in entries.items() if value}


def custom(**entries: object) -> list[Document]:
    return [{"property": key, "value": value} for key, value in present(**entries).items()]


def odcs_document(port: PortContract) -> Document:
    version = re.search(r"[_-]v(\d+)$", port.name)
    return present(
        apiVersion="v3.1.0",
        kind="DataContract",
        id=port.name,
        name=port.name,
        version=f"{int(version[1]) if version else 1}.0.0",
        status="active",
        description=present(purpose=port.description),
        team=present(name=port.owner),
        schema=[schema_object(view, port) for view in port.views.values()],
        roles=[
            {"role": role, "access": "read", "description": role_description(port, role)}
            for role in dict.fromkeys([*port.readers, *port.pii_readers])
        ],
        slaProperties=service_levels(port),
        customProperties=custom(
            dataProduct=port.product,
            schedule=port.schedule,
            consumers=list(port.consumers),
            piiProducts=list(port.pii_products),
            masks={name: str(mask) for name, mask in port.masks.items()},
        ),
    )


def role_description(port: PortContract, role: str) -> str:
    if role in port.pii_readers:
        return "PII is shown."
    if classes := [name for name, mask in port.masks.items() if role in mask.readers]:
        return f"PII is masked, except that of the class {' or '.join(classes)}."
    return "PII is masked."


def service_levels(port: PortContract) -> list[Document]:
    if not port.freshness:
        return []
    freshness = str(Duration(port.freshness))
    return [{"property": "latency", "value": int(freshness[:-1]), "unit": freshness[-1]}]


def schema_object(view: TableContract, port: PortContract) -> Document:
    def own_column(check: TableCheck) -> str | None:
        is_its_own = len(check.columns) == 1 and check.kind not in ("primary_key", "freshness")
        return key if is_its_own and (key := folded(check.columns[0])) in view.columns else None

    keys = [check.columns for check in view.checks if check.kind == "primary_key" and always_holds(check)]
    primary_key = [folded(column) for column in next(iter(keys), ())]
    return present(
        name=view.name,
        logicalType="object",
        physicalType="view",
        description=view.description,
        properties=[
            schema_property(column, [check for check in view.checks if own_column(check) == key], primary_key)
            | mask_properties(view.classes.get(key), port)
            for key, column in view.columns.items()
        ],
        quality=[quality(check, is_on_column=False) for check in view.checks if not own_column(check)],
        customProperties=custom(
            columnsAreOnlyDocumented=not view.is_exact,
            alsoPii=list(view.other_pii),
            piiClasses={name: view.classes[name] for name in view.other_pii if name in view.classes},
            rowFilters=view.rows,
        ),
    )


def mask_properties(pii_class: str | None, port: PortContract) -> Document:
    if not pii_class:
        return {}
    mask = port.masks.get(pii_class, Mask())
    return {"customProperties": custom(piiClass=pii_class, mask=str(mask), shownInFullTo=mask.readers)}


def always_holds(check: TableCheck) -> bool:
    return check.severity == "error" and EXEMPTIONS.isdisjoint(check.options)


def schema_property(column: ColumnContract, checks: list[TableCheck], primary_key: list[str]) -> Document:
    kinds = {check.kind for check in checks if always_holds(check)}
    position = primary_key.index(key) + 1 if (key := folded(column.name)) in primary_key else None
    written = (column.type or "").lower()
    return present(
        name=column.name,
        description=column.description,
        logicalType=next(
            (name for pattern, name in LOGICAL_TYPES.items() if re.fullmatch(pattern, written)), None
        ),
        physicalType=column.type,
        primaryKey=bool(position),
        primaryKeyPosition=position,
        required=not column.pii and ("not_null" in kinds or bool(position)),  # a mask shows NULL
        unique="unique" in kinds,
        classification=column.pii and "restricted",
        tags=column.pii and ["pii"],
        quality=[quality(check, is_on_column=True) for check in checks],
    )


def quality(check: TableCheck, is_on_column: bool) -> Document:
    """In the standard's own terms where they mean the same; else as a rule of dpb's."""
    options = check.options
    standard = None
    metric, arguments = METRICS.get(check.kind, (None, {}))
    if is_on_column and metric and options.keys() == arguments.keys():
        given = {name: options[option] for option, name in arguments.items()}
        standard = {"type": "library", "metric": metric, **present(arguments=given), "mustBe": 0}
    elif check.kind == "row_count" and options and options.keys() <= {"min", "max"}:
        standard = {"type": "library", "metric": "rowCount", **bounds(options.get("min"), options.get("max"))}
    rule = {"rule": check.kind, **present(columns=list(check.columns)), **options}
    return {
        **present(description=str(check), dimension=DIMENSIONS.get(check.kind), severity=check.severity),
        **(standard or {"type": "custom", "engine": "dpb", "implementation": rule}),
    }


def bounds(low: int | None, high: int | None) -> Document:
    if low is None or high is None:
        return {"mustBeLessOrEqualTo": high} if low is None else {"mustBeGreaterOrEqualTo": low}
    return {"mustBe": low} if low == high else {"mustBeBetween": [low, high]}


class OdcsDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quoted wherever YAML 1.2 would read something else; PyYAML sees to 1.1."""
        is_plain = resolve(text) == text and text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), None if is_plain else '"')


OdcsDumper.add_representer(str, OdcsDumper.represent_text)
OdcsDumper.add_multi_representer(str, OdcsDumper.represent_text)


def odcs_text(document: Document) -> str:
    return ODCS_HEADER + yaml.dump(
        document, Dumper=OdcsDumper, sort_keys=False, allow_unicode=True, width=110
    )

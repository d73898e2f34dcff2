"""What is checked of a table before it is published: dpb's rules and dbt's tests, in one form."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dpb.dbt.node import Node
from dpb.plan.model import Check, Plan, View
from dpb.runtime.marks import folded
from dpb.spec.shapes import Constant, Duration, Percentage, fields_of

EXEMPTIONS = {"where", "error_if"}  # the options with which a rule need not hold for every row


class TableCheck(Struct, frozen=True):
    kind: str
    columns: tuple[str, ...]  # none, if it is about whole rows
    options: dict[str, Any]
    severity: str
    test: str | None = None  # the id, if it is a dbt test
    code: str | None = None  # what that test is made from, which only `diff` looks up

    @property
    def terms(self) -> str:
        """The kind and its options, as a person would write them."""
        options = (f"{key}: {option_text(value)}" for key, value in sorted(self.options.items()))
        return f"{self.kind} ({', '.join(options)})" if self.options else self.kind

    def __str__(self) -> str:
        return f"{self.terms} on {', '.join(self.columns)}" if self.columns else self.terms

    def is_like(self, other: "TableCheck") -> bool:
        if self.kind == "dbt_test" and self.options["name"] != other.options.get("name"):
            return False
        return self.kind == other.kind and set(map(folded, self.columns)) == set(map(folded, other.columns))

    def implies(self, other: "TableCheck") -> bool:
        """Whether a reader who relied on `other` can rely on this as well. In doubt, no."""
        if self.severity == "warning" and other.severity == "error":
            return False
        if self.kind == other.kind and None not in (self.code, other.code) and self.code != other.code:
            return False
        if any(self.options[key] != other.options.get(key) for key in EXEMPTIONS & self.options.keys()):
            return False
        if self.kind == "primary_key" and other.kind in ("not_null", "unique"):
            is_in_key = set(map(folded, other.columns)) <= set(map(folded, self.columns))
            return is_in_key and (other.kind == "not_null" or len(self.columns) == 1)
        options = (self.options.keys() | other.options.keys()) - EXEMPTIONS
        return self.is_like(other) and all(
            is_as_strict(key, self.options.get(key), other.options.get(key)) for key in options
        )

    def with_columns_renamed(self, names: Mapping[str, str]) -> "TableCheck":
        return replace(self, columns=tuple(names.get(folded(column), column) for column in self.columns))

    def through(self, shown_as: Mapping[str, str]) -> "TableCheck | None":
        """In a view's names; None if the view hides a column of it."""
        if any(folded(column) not in shown_as for column in self.columns):
            return None
        return replace(self, columns=tuple(shown_as[folded(column)] for column in self.columns))


def is_as_strict(option: str, value: Any, other: Any) -> bool:
    if option in ("min", "max") and isinstance(value, int | float) and isinstance(other, int | float):
        return value >= other if option == "min" else value <= other
    if option == "values" and isinstance(value, list) and isinstance(other, list):
        return set(map(option_text, value)) <= set(map(option_text, other))
    if option in ("max_drop", "max_growth") and value is not None:
        return other is None or float(value.removesuffix("%")) <= float(other.removesuffix("%"))
    if option == "within" and (own := seconds(value)) and (others := seconds(other)):
        return own <= others
    return option_text(value) == option_text(other) or (option in ("min", "max") and other is None)


def seconds(duration: object) -> int | None:
    found = re.fullmatch(r"(\d+)([smhd])", str(duration))
    return int(found[1]) * Duration.units[found[2]] if found else None


def option_text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(option_text, value))}]"
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value)


def checks_by_table(plan: Plan) -> dict[str, list[TableCheck]]:
    """A dbt test that no product runs checks nothing."""
    found = defaultdict(list)
    for product in plan.products.values():
        for check in product.checks:
            found[check.table.id].append(from_rule(check))
    running = {key for product in plan.products.values() for key in product.dbt_tests}
    for key, node in plan.manifest.nodes.items():
        if node.resource_type == "test" and key in running:
            for table in [node.attached_node] if node.attached_node else node.parents:
                found[table].append(from_dbt_test(node, plan))
    return found


def from_rule(check: Check) -> TableCheck:
    rule = check.rule
    options = {key: getattr(rule, field.attribute) for key, field in fields_of(type(rule)).items()}
    own = ("name", "severity", *(("column", "columns") if rule.own_columns() else ()))
    options = {key: plain(value) for key, value in options.items() if key not in own and value is not None}
    if check.to:
        options["to"] = check.to.label if isinstance(check.to, View) else check.to.name
        options.setdefault("column", check.column)
    columns = (check.column,) if check.column else rule.own_columns()
    return TableCheck(rule.kind, tuple(map(str, columns)), options, check.severity)


def plain(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(plain, value))
    if isinstance(value, Constant) and value.is_number:
        try:
            return json.loads(value)
        except ValueError:  # 01 stays 01
            return str(value)
    return str(value) if isinstance(value, str | Duration | Percentage) else value


def from_dbt_test(test: Node, plan: Plan) -> TableCheck:
    details = plan.manifest.details_of(test.unique_id)
    severity = "warning" if str(details.setting("severity")).lower() == "warn" else "error"
    exemptions = {}
    threshold = str(details.setting("error_if") or "!=0")
    if threshold.replace(" ", "") not in ("!=0", ">0"):
        exemptions["error_if"] = threshold  # so it lets some breaking rows pass
    generic = test.test_metadata
    if not generic:
        return TableCheck("dbt_test", (), {"name": test.name, **exemptions}, severity, test.unique_id)

    options = dict(generic.kwargs or {})
    if isinstance(options.get("arguments"), dict):  # before dbt 1.10 it could be a test's own parameter
        options |= options.pop("arguments")
    column = options.pop("column_name", None) or test.column_name
    options.pop("model", None)
    if where := details.setting("where"):
        exemptions["where"] = where
    if generic.name == "relationships" and "field" in options:
        nodes = plan.manifest.nodes
        others = [key for key in test.parents if key != test.attached_node] or test.parents
        options["column"] = options.pop("field")
        options["to"] = next((nodes[key].label for key in others if key in nodes), options.get("to"))
    columns = (str(column).strip('"`'),) if column else ()
    return TableCheck(generic.name or test.name, columns, options | exemptions, severity, test.unique_id)

"""The columns of each table, and how far they can be trusted with no warehouse to ask."""

import ast
from typing import Any, NamedTuple

from dpb.plan.model import Plan, Table
from dpb.runtime.marks import folded


class TableColumn(NamedTuple):
    name: str
    type: str | None = None
    description: str | None = None
    is_type_enforced: bool = False


class TableColumns(NamedTuple):
    by_name: dict[str, TableColumn]  # by lower-case name
    is_exact: bool  # if not, they are only documented: the table may have others, or lack these


def table_columns(plan: Plan, table: Table, selected: list[str] | None) -> TableColumns:
    """`selected` are the names that a dbt table's code gives, if they can be told."""
    if not table.node:
        return python_columns(plan, table)

    is_enforced = table.node.has_enforced_contract
    columns = [documented(column, is_enforced) for column in (table.node.columns or {}).values()]
    known = {folded(column.name): column for column in columns}
    for listed in table.spec.file.columns if table.spec else ():
        key = folded(listed.name)
        if key in known or not is_enforced:
            column = known.get(key) or TableColumn(str(listed.name))
            known[key] = column._replace(
                type=column.type or text(listed.type),
                description=text(listed.description) or column.description,
            )
    if is_enforced or selected is None:
        return TableColumns(known, is_exact=is_enforced)
    by_name = {folded(name): known.get(folded(name)) or TableColumn(name) for name in selected}
    return TableColumns(by_name, is_exact=True)


def python_columns(plan: Plan, table: Table) -> TableColumns:
    is_typed = returns_its_table(plan, table)
    by_name = {
        folded(listed.name): TableColumn(
            name=str(listed.name),
            type=text(listed.type),
            description=text(listed.description),
            is_type_enforced=is_typed and bool(listed.type),
        )
        for listed in (table.spec.file.columns if table.spec else ())
    }
    return TableColumns(by_name, is_exact=bool(by_name))


def documented(column: dict[str, Any], is_enforced: bool) -> TableColumn:
    name = column["name"].strip('"`')
    return TableColumn(name, text(column.get("data_type")), text(column.get("description")), is_enforced)


def text(value: object) -> str | None:
    return str(value).strip() if value else None


def returns_its_table(plan: Plan, table: Table) -> bool:
    """Only then does dpb give it the declared types. A function that commits has written its own."""
    file, _, name = (table.build.entrypoint if table.build else "").rpartition(":")
    try:
        module = ast.parse((plan.project.root / plan.products[table.product].spec.folder / file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    functions = [part for part in module.body if isinstance(part, ast.FunctionDef) and part.name == name]
    parts = [part for function in functions for part in ast.walk(function)]
    if any(isinstance(part, ast.Yield | ast.YieldFrom) for part in parts):
        return True
    commits = any(isinstance(part, ast.Attribute) and part.attr == "commit" for part in parts)
    ends = [function.body[-1] for function in functions]
    return not commits and any(isinstance(end, ast.Return) and end.value for end in ends)

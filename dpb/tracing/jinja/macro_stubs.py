"""Macros of dbt, dbt_utils and dpb, as plain SQL that moves values as they do.

The real ones ask the warehouse, or differ by adapter. The parameters have the real ones' names.
"""

from collections.abc import Callable, Iterable
from typing import Any

from dpb.runtime.marks import folded
from dpb.tracing.jinja.dbt_objects import Table, column_names, may_have, needs_warehouse

Macros = dict[str, Callable[..., Any]]


def call_of(function: str, *parameters: str) -> Callable[..., str]:
    """A macro that passes some of its parameters to a function. Those that are left out start with `_`."""

    def macro(*arguments: object, **named: object) -> str:
        given = dict(zip(parameters, arguments, strict=False))
        values = (given.get(name, named.get(name)) for name in parameters if not name.startswith("_"))
        return f"{function}({', '.join(filter(None, map(as_arguments, values)))})"

    return macro


def as_arguments(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def text_of(text: str) -> Callable[..., str]:
    return lambda *arguments, **named: text


def date_spine(datepart: str, start_date: str, end_date: str) -> str:
    return f"select dpb_value({start_date}, {end_date}) as date_{datepart}"


def deduplicate(relation: object, partition_by: str, order_by: str) -> str:
    return f"select * from {relation} order by {partition_by}, {order_by}"


TYPES = {"string": "varchar", "timestamp": "timestamp", "float": "float", "numeric": "numeric(28, 6)"}
TYPES |= {"bigint": "bigint", "int": "integer", "boolean": "boolean"}
DBT: Macros = {f"type_{name}": text_of(text) for name, text in TYPES.items()} | {
    "any_value": call_of("dpb_value", "expression"),
    "array_append": call_of("dpb_value", "array", "new_element"),
    "array_concat": call_of("dpb_value", "array_1", "array_2"),
    "array_construct": lambda inputs=(), data_type=None: f"dpb_value({', '.join(map(str, inputs))})",
    "bool_or": call_of("dpb_value", "expression"),
    "cast": call_of("dpb_value", "field", "_type"),
    "cast_bool_to_text": call_of("dpb_value", "field"),
    "concat": call_of("concat", "fields"),
    "current_timestamp": text_of("current_timestamp"),
    "current_timestamp_backcompat": text_of("current_timestamp"),
    "current_timestamp_in_utc_backcompat": text_of("current_timestamp"),
    "date": call_of("dpb_value", "year", "month", "day"),
    "date_spine": date_spine,
    "date_trunc": call_of("year", "_datepart", "date"),
    "dateadd": call_of("dpb_value", "_datepart", "interval", "from_date_or_timestamp"),
    "datediff": call_of("age", "first_date", "second_date", "_datepart"),
    "equals": lambda expr1, expr2: f"(({expr1}) = ({expr2}))",
    "escape_single_quotes": lambda expression: str(expression).replace("'", " "),
    "except": text_of("except distinct"),
    "generate_series": text_of("select 1 as generated_number"),
    "hash": call_of("md5", "field"),
    "intersect": text_of("intersect distinct"),
    "last_day": call_of("year", "date", "_datepart"),
    "length": call_of("length", "expression"),
    "listagg": call_of("dpb_value", "measure"),
    "position": call_of("difference", "substring_text", "string_text"),
    "replace": call_of("dpb_value", "field", "old_chars", "new_chars"),
    "right": call_of("dpb_value", "string_text", "length_expression"),
    "safe_cast": call_of("dpb_value", "field", "_type"),
    "should_full_refresh": text_of(""),
    "split_part": call_of("dpb_value", "string_text", "delimiter_text"),
    "string_literal": lambda value: f"'{value}'",
    **{name: needs_warehouse(name) for name in ("run_query", "statement", "load_result")},
}


def package_stubs(quote: Callable[[object], str]) -> dict[str, Macros]:
    def columns_of(*arguments: Any, **named: Any) -> list[str]:
        given = dict(zip(("from", "except"), arguments, strict=False)) | named
        left_out = names_in(given.get("except"))
        return [name for name in column_names(given["from"]) if name not in left_out]

    def star(*arguments: Any, **named: Any) -> str:
        parameters = ("from", "relation_alias", "except", "prefix", "suffix")
        given = dict(zip(parameters, arguments, strict=False)) | named
        table = f"{given['relation_alias']}." if given.get("relation_alias") else ""
        prefix = given.get("prefix", "")
        suffix = given.get("suffix", "")
        names = columns_of(given["from"], given.get("except"))
        if not prefix and not suffix:
            return ", ".join(table + quote(name) for name in names)
        return ", ".join(f"{table}{quote(name)} as {quote(prefix + name + suffix)}" for name in names)

    def union_relations(
        relations: Iterable[Table],
        column_override: object = None,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        source_column_name: str | None = "_dbt_source_relation",
        where: str | None = None,
    ) -> str:
        def select(table: Table) -> str:
            items = [f"'{table}' as {source_column_name}"] if source_column_name else []
            if include:
                items += [quote(name) for name in names_in(include) if may_have(table, name)]
            else:
                items.append(f"* except ({', '.join(map(quote, names_in(exclude)))})" if exclude else "*")
            return f"select {', '.join(items)} from {table} where {where or 'true'}\n"

        return " union all by name ".join(map(select, relations))

    def unpivot(
        relation: Table,
        cast_to: object = None,
        exclude: Iterable[str] | None = None,
        remove: Iterable[str] | None = None,
        field_name: str = "field_name",
        value_name: str = "value",
        quote_identifiers: object = None,
    ) -> str:
        values = [quote(name) for name in columns_of(relation, [*names_in(exclude), *names_in(remove)])]
        made = [f"'' as {quote(field_name)}", f"dpb_value({', '.join(values)}) as {quote(value_name)}"]
        return f"select {', '.join([*map(quote, names_in(exclude)), *made])} from {relation}"

    def access_view(relation: Table, columns: Any = None, *masking: object, **named: object) -> str:
        listed = [columns] if isinstance(columns, str) else columns or ()
        picks = [{"name": entry} if isinstance(entry, str) else entry for entry in listed]
        items = [f"{quote(pick['name'])} as {quote(pick.get('as') or pick['name'])}" for pick in picks]
        return f"select {', '.join(items) or '*'} from {relation}"

    dbt_utils: Macros = {
        "date_spine": date_spine,
        "deduplicate": deduplicate,
        "generate_series": DBT["generate_series"],
        "generate_surrogate_key": call_of("hashtext", "field_list"),
        "get_filtered_columns_in_relation": columns_of,
        "star": star,
        "union_relations": union_relations,
        "unpivot": unpivot,
    }
    return {"dbt_utils": dbt_utils, "dpb": {"access_view": access_view}}


def names_in(names: Iterable[str] | None) -> list[str]:
    return [folded(str(name)).strip('"`') for name in names or ()]

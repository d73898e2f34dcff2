"""A port may mask a column that generation took for clear. No task computes on the NULLs in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..marks import is_among
from ..product import InputUses, Location, Product
from ..reporting import TaskError, listed
from ..shapes.assumed import ANY_COLUMNS
from ..tasks import tasks_of


def sql_readers(name: str, product: Product) -> dict[str, str]:
    """By column. Where generation traced nothing, a task that reads an input may compute on all of it."""
    uses = product["inputs"][name].get("uses", {})
    if "computed_on" in uses:
        return uses["computed_on"]
    tasks = tasks_of(product)
    readers = [task for task, spec in tasks.dbt.items() if name in spec.get("links", {}).values()]
    readers += [
        task for task, spec in tasks.audits.items() for rule in spec["rules"] if rule.get("to") == name
    ]
    return {ANY_COLUMNS: readers[0]} if readers else {}


def python_reader(name: str, column: str, product: Product) -> str | None:
    """A function is handed every input. Its author knows of the marked PII."""
    if is_among(column, product["inputs"][name].get("pii", ())):
        return None
    return next((spec["table"] for spec in tasks_of(product).builds.values()), None)


def unexpected_nulls(place: Location, uses: InputUses) -> list[str]:
    return [column for column in place.get("nulls", ()) if not is_among(column, uses.get("nulls", ()))]


def is_borrowed(name: str, place: Location, product: Product) -> bool:
    return place["port"] != product["prefix"] + name.partition(".")[0]


def borrowed_pii(name: str, place: Location, product: Product) -> list[str]:
    """A development instance goes without production's marked PII on purpose, so that only warns."""
    marked = product["inputs"][name].get("pii", ()) if is_borrowed(name, place, product) else ()
    return [column for column in place.get("nulls", ()) if is_among(column, marked)]


def warnings_of_borrowed_pii(product: Product, inputs: Mapping[str, Location]) -> Iterator[str]:
    for name, place in inputs.items():
        for column in borrowed_pii(name, place, product):
            if reader := sql_readers(name, product).get(column):
                yield (
                    f"{reader} computes on {column} of the input {name}, and gets only NULLs, "
                    f"{why_and_fix(name, place, column, product)}"
                )


def require_clear_inputs(product: Product, inputs: Mapping[str, Location]) -> None:
    """For all of the product's tasks, so that its first one fails, with nothing built."""
    if refusals := [line for name, place in inputs.items() for line in refusals_of(name, place, product)]:
        raise TaskError("\n".join(refusals))


def refusals_of(name: str, place: Location, product: Product) -> Iterator[str]:
    if not place["masked"] and not place.get("nulls"):
        return
    uses = product["inputs"][name].get("uses", {})
    readers = sql_readers(name, product)
    columns_by_use = defaultdict(list)
    borrowed = borrowed_pii(name, place, product)
    for column in unexpected_nulls(place, uses):
        if column in borrowed:
            continue
        if column in readers:
            columns_by_use[f"{readers[column]} computes on"].append(column)
        elif reader := readers.get(ANY_COLUMNS) or python_reader(name, column, product):
            columns_by_use[f"{reader} may compute on"].append(column)
    for use, columns in columns_by_use.items():
        yield (
            f"{use} {listed(columns)} of the input {name}, and would get only NULLs, "
            f"{why_and_fix(name, place, columns[0], product)}"
        )
    if "source" in uses and "pii" not in place:
        known = [*uses.get("nulls", ()), *product["inputs"][name].get("pii", ())]
        if columns := [column for column in place["masked"] if not is_among(column, known)]:
            yield (
                f"the source {uses['source']} gets round the mask on {listed(columns)} of the input {name}, "
                f"{why_and_fix(name, place, columns[0], product)}"
            )


def why_and_fix(name: str, place: Location, column: str, product: Product) -> str:
    producer = product["inputs"][name]["product"]
    if is_borrowed(name, place, product):
        return (
            f"since it is borrowed from {place['port']}, whose masks apply to this product too. "
            f"Run {producer} in this instance first, as --upstream does."
        )
    if column not in place["masked"]:
        return (
            f"since {producer} passes that on from an input that was masked for it. Mend the mask further "
            f"up, and run {producer} again: with full_refresh, if the table is incremental."
        )
    return (
        "since the port masks more than dpb generate found. "
        f"If the PII is in the rows of earlier builds, run {producer} with full_refresh; or, if they hold "
        f"none, mark the column `pii: false` there, run dpb generate, and run {producer}. After a rollback, "
        f"run {producer} again. If the column is PII, mark it, add {product['name']} to the port's "
        "pii_products, and run dpb generate."
    )


def null_columns(table: str, product: Product, inputs: Mapping[str, Location]) -> set[str]:
    """The columns of a table that pass such NULLs on. It need not have them all."""
    found: set[str] = set()
    for name, place in inputs.items():
        uses = product["inputs"][name].get("uses", {})
        copies = uses.get("passed_to", {}).get(table, {})
        for null in unexpected_nulls(place, uses):
            found.update(column for column, originals in copies.items() if null in originals)
            if ANY_COLUMNS in copies and null not in copies:
                found.add(null)
    return found

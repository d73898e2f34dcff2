"""The checks of what tracing assumed: code, vars, marked columns, and the order of columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..dbt.drift import other_code, other_hooks
from ..dbt.same_tables import new_same_tables
from ..reporting import listed
from ..shapes.assumed import ANY_COLUMNS, OF_ENVIRONMENT, Assumed, AssumedOrder, AssumedVar, MarkedTable
from .facts import Breach, DbtFacts, node_label
from .variables import DbtVars, review_entry, untraced_vars

LONGEST_WHOLE_NAME = 60  # in bytes; a warehouse may cut a longer one short


def breaches_of(assumed: Assumed, facts: DbtFacts) -> Iterator[Breach]:
    yield from var_breaches(assumed.get("vars", ()), facts.variables)
    yield from missing_columns(assumed.get("marked", ()), facts)
    yield from order_breaches(assumed.get("orders", ()), facts)


def code_breaches(facts: DbtFacts) -> Iterator[Breach]:
    """What only dbt's manifest shows. They have no fix of their own, since the task reports them as drift."""
    spec = facts.spec
    traced = spec.get("traced", {})
    edited = [key for key in traced if key in facts.code and facts.checksum(key) != traced[key]]
    for key in dict.fromkeys([*edited, *other_code(spec, facts.code)]):
        nodes = list(traced) if key.startswith("macro.") else [key]
        yield Breach(nodes, [f"code {key}"], f"{node_label(key)} was edited with no dpb generate", "")
    for key in other_hooks(spec, facts.code):
        yield Breach(
            list(spec["nodes"]), [f"code {key}"], f"{node_label(key)} had hooks that were not traced", ""
        )
    for node, parents in spec["nodes"].items():
        if set(facts.parents(node)).difference(parents):
            yield Breach([node], [], f"{node_label(node)} had a new parent, with no dpb generate", "")
    for same in new_same_tables(spec, facts.code):
        cause = f"{node_label(same.node)} was {same.address.label}, which had another name too"
        yield Breach([same.node], [f"address {same.node}"], cause, "")


def var_breaches(assumed: Iterable[AssumedVar], variables: DbtVars) -> Iterator[Breach]:
    """A var may be a secret, so no message has its value."""
    for name, models in untraced_vars(assumed, variables):
        labels = listed(map(node_label, models), 3)
        review = f"add `pii_reviewed: [{review_entry(name)}]` to the model's table file"
        if name.startswith(OF_ENVIRONMENT):
            variable = name.removeprefix(OF_ENVIRONMENT)
            cause = f"the environment variable {variable} has a value that may move PII in {labels}"
            fix = (
                f"Use a var in its place. Or, if no value of it can move PII, {review}, and run dpb generate."
            )
        else:
            cause = f"the var {name} has another value than PII was traced with, and may move PII in {labels}"
            fix = (
                "Set that value in dbt.vars or dbt_project.yml, and run dpb generate. If no value of the var "
                f"can move PII, {review} instead."
            )
        yield Breach(models, [f"var {name}"], cause, fix)


def missing_columns(marked: Iterable[MarkedTable], facts: DbtFacts) -> Iterator[Breach]:
    for table in marked:
        node = table["node"]
        for column, carriers in table["columns"].items():
            readable = [holder for holder in (node, *carriers) if facts.columns(holder) is not None]
            holders = [node] if node in readable else readable
            if holders and not any(has_column(facts.columns(holder) or [], column) for holder in holders):
                yield Breach(
                    [node],
                    [f"columns {holder}" for holder in holders],
                    f"{node_label(node)} has no column {column}, which {table['file']} marks as PII",
                    "If the column was renamed, move the mark to its new name; if it is gone, remove the "
                    "mark. Then run dpb generate.",
                )


def has_column(real: Iterable[str], name: str) -> bool:
    """A mark on `address.street` is one on `address` too, and either may be the column."""
    return any(
        is_same_name(column, name) or column.startswith(f"{name}.") or name.startswith(f"{column}.")
        for column in real
    )


def is_same_name(real: str, written: str) -> bool:
    return real == written or (len(real.encode()) >= LONGEST_WHOLE_NAME and written.startswith(real))


def order_breaches(orders: Iterable[AssumedOrder], facts: DbtFacts) -> Iterator[Breach]:
    by_origin = defaultdict(list)
    for order in orders:
        real = facts.columns(order["table"])
        if real is None and facts.relation(order["table"]) is None:
            continue  # dbt failed to build it, and so built nothing from it
        if real is None:
            yield order_breach([order], "dpb cannot read that table")
        elif (others := unlisted_columns(real, order["columns"])) is None:
            traced = listed(order["columns"], 20)
            yield order_breach([order], f"the table has ({listed(real, 20)}) where its SQL has ({traced})")
        elif "origin" in order:
            by_origin[order["model"], order["origin"]].append((order, others))

    for alike in by_origin.values():
        left_out = {name for order, _ in alike for name in order.get("without", ())}
        sequences = {tuple(name for name in others if name not in left_out) for _, others in alike}
        if len(sequences) > 1:
            yield order_breach([order for order, _ in alike], "the tables have them in different orders")


def unlisted_columns(real: list[str], assumed: list[str]) -> list[str] | None:
    """The real columns that `ANY_COLUMNS` stands for, or None if the others are not as assumed."""
    if ANY_COLUMNS not in assumed:
        return [] if are_same(real, assumed) else None
    start = assumed.index(ANY_COLUMNS)
    end = len(real) - len(assumed[start + 1 :])
    if end < start or not are_same(real[:start] + real[end:], assumed[:start] + assumed[start + 1 :]):
        return None
    return real[start:end]


def are_same(real: list[str], written: list[str]) -> bool:
    return len(real) == len(written) and all(map(is_same_name, real, written))


def order_breach(orders: list[AssumedOrder], difference: str) -> Breach:
    model = orders[0]["model"]
    tables = " and ".join(node_label(order["table"]) for order in orders)
    return Breach(
        [model],
        [f"columns {order['table']}" for order in orders],
        f"{node_label(model)} matches PII by position with the columns of {tables}, but {difference}",
        f"List the columns in {node_label(model)} in place of its *, and run dpb generate; or rebuild "
        f"{tables} with full_refresh.",
    )

"""A source may be the table of a model that is gone. Only dpb's records know where that holds PII."""

from collections.abc import Iterator

from ..marks import folded, is_among, pii_marks
from ..records.opening import all_labels
from ..records.pii import TablePii
from ..reporting import listed
from .facts import Breach, DbtFacts, node_label
from .history import History


def unmarked_old_tables(facts: DbtFacts, history: History) -> Iterator[Breach]:
    for source, record in history.of_places(sources_among_models(facts)).items():
        if not record.columns:
            continue
        marks = pii_marks(facts.code[source].get("columns", {}).values())
        held = (column for column in facts.columns(source) or () if is_among(column, record.columns))
        if unmarked := [column for column in held if column not in marks]:
            yield Breach(
                [source],
                [f"columns {source}"],
                f"{node_label(source)} is a table that dpb once built, with PII in {listed(unmarked)}",
                "Mark each of them on the source, with `pii: true` or `pii: false`, and run dpb generate.",
            )


def sources_among_models(facts: DbtFacts) -> dict[str, TablePii]:
    """The task's sources in a schema where dbt builds, unless generation knew another name for them."""
    parents = {parent for parents in facts.spec["nodes"].values() for parent in parents}
    sources = {}
    for key in sorted(parents.difference(facts.spec.get("same_tables", ()))):
        if key.startswith("source.") and (node := facts.code.get(key)):
            place = facts.session.dialect.place_of({**node, "alias": node["identifier"]})
            sources[key] = TablePii("", key, *place)
    labels = all_labels(facts.session) if sources else []
    schemas = {folded(place).rpartition(".")[0] for label in labels for place in label.dbt_tables.values()}
    return {key: table for key, table in sources.items() if folded(table.schema_name) in schemas}

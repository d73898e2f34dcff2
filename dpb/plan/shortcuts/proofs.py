"""Which of dbt's own tests a proof can stand in for, by their arguments."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from dpb.dbt.node import Node
from dpb.plan.shortcuts.jinja_signs import CONSTANT_CALL, PRINTED_CALL, Sign
from dpb.plan.shortcuts.project_outline import ProjectOutline
from dpb.runtime.shapes.shortcuts import Proofs

ARGUMENTS = {
    "not_null": {"model", "column_name"},
    "unique": {"model", "column_name"},
    "accepted_values": {"model", "column_name", "values"},
    "relationships": {"model", "column_name", "to", "field"},
}
PLAIN_COLUMN = re.compile(r'[^\W\d]\w*|"[^"{\n]+"|`[^`{\n]+`')
RENDERED = re.compile(r"[{\r\n]|^\s*(env_var|ref|var|source|doc)\s*\(")


def plan_proofs(outline: ProjectOutline, tests: Iterable[Node]) -> Proofs:
    covered: dict[str, dict[str, str]] = defaultdict(dict)
    file_of = cache(outline.path_in)
    for test in tests:
        if has_plain_arguments(test) and (table := tested_table(test, outline)):
            covered[file_of(test.package_name, test.original_file_path)][test.unique_id] = table
    proofs = Proofs(tests=dict(covered))
    last_hooks = (
        key for key in outline.everywhere if "on-run-end" in (outline.manifest.nodes[key].tags or ())
    )
    if any(Sign.RESULTS in outline.signs_of(hook) for hook in last_hooks):
        proofs["refusal"] = "an on-run-end hook reads the results"
    return proofs


def tested_table(test: Node, outline: ProjectOutline) -> str | None:
    if test.attached_node or not test.test_metadata:
        return test.attached_node
    call = CONSTANT_CALL.search(str((test.test_metadata.kwargs or {}).get("model")))
    sources = (outline.manifest.sources.get(key) for key in test.parents)
    named = (one for one in sources if one and call and (one.source_name, one.name) == call.groups()[2:])
    return next((source.unique_id for source in named), None)


def has_plain_arguments(test: Node) -> bool:
    """Whether dbt would take them as they are written, and they name columns, not expressions."""
    if not (generic := test.test_metadata) or not (arguments := generic.kwargs):
        return False
    optional = {"quote"} if generic.name == "accepted_values" else set()
    if arguments.keys() - optional != ARGUMENTS.get(generic.name or ""):
        return False
    if not is_column(arguments["column_name"]):
        return False
    if generic.name == "relationships":
        other = str(arguments["to"]).strip()
        is_table = CONSTANT_CALL.fullmatch(other) or PRINTED_CALL.fullmatch(other)
        return bool(is_table) and is_column(arguments["field"])
    if generic.name == "accepted_values":
        return has_plain_values(arguments["values"], arguments.get("quote", True))
    return True


def is_column(name: object) -> bool:
    return isinstance(name, str) and bool(PLAIN_COLUMN.fullmatch(name))


def has_plain_values(values: object, quote: object) -> bool:
    if not isinstance(values, list) or not isinstance(quote, bool):
        return False
    texts = [value for value in values if not isinstance(value, int | float)]
    return all(quote and isinstance(text, str) and not RENDERED.search(text) for text in texts)

"""PII marks in dbt's manifest. Planning and running both read them here, so they agree."""

from collections.abc import Iterable, Mapping
from typing import Any

from dpb.runtime.product import Marks


def pii_marks(columns: Iterable[Mapping[str, Any]]) -> Marks:
    """The columns that dbt marks either way. Where two marks disagree, it is PII."""
    marks: Marks = {}
    for column in columns:
        votes = []
        for place in (column, column.get("config") or {}):
            meta, tags = place.get("meta") or {}, place.get("tags") or []
            said = [value for key, value in meta.items() if key.lower() in ("pii", "contains_pii")]
            votes += [str(value).lower() not in ("false", "no", "0") for value in said if value is not None]
            votes += [True for tag in ([tags] if isinstance(tags, str) else tags) if tag.lower() == "pii"]
        if votes:
            name = column["name"].strip('"`').lower()
            marks[name] = any(votes) or marks.get(name, False)
    return marks

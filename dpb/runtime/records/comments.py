"""The comments on what dpb makes. They are for people, and every role can read them.

    Published by dpb for the data product orders
    Generation 12, with the rows of 2025-01-31T05:00:00.123456+00:00

    One row for each order.

The first line marks an object as dpb's. The lines after it are how a consumer with no access to the
producer's records learns what it reads.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from ..digests import digest_of
from ..marks import folded
from ..warehouses.catalog import Column
from ..warehouses.dialect import Dialect
from ..warehouses.masks import Mask, misfit
from .rows import decoded
from .tables import PublishedView, ViewColumn

PUBLISHED_BY = "Published by dpb for the data product "
READ_BY = "Read by dpb for the data product "
FOLLOWS_POINTER = "It shows the generation that its product points at."
MASKED = "PII, masked by dpb."
BUILT_ORDER = "Its table has the columns in another order: "
NULLS = "NULL because of a mask upstream: "
PII_READERS = "Its PII is shown to: "
CLASS_MASKS = "The masks of its classes: "
ORIGINS = "Digests of where its PII came from: "
GENERATION = re.compile(r"Generation (\d+), with the rows of (\S+)")
FORMAT_1_VERSION = "Version: "
FORMAT_1_MASKS = "Masked: "


class Notice(NamedTuple):
    """What the comments on a port's view tell a consumer."""

    generation: int | None
    stamp: str  # changes with the rows; empty if there is no telling
    built_order: list[str] | None  # if the view's own is another
    masked: list[str]  # in lower case
    origins: Mapping[str, str] = {}  # a digest for each of those that has a class
    pii_readers: Sequence[str] = ()
    masks: Mapping[str, Mask] = {}  # of those whose class has one
    columns: Sequence[Column] = ()
    is_marked: bool = True
    nulls: Sequence[str] = ()  # the columns that pass on what a mask upstream made NULL

    def is_partly_shown(self, column: str) -> bool:
        return self.masks.get(column, Mask()).show != "null"

    def trusted_with(self, column: str) -> tuple[str, ...]:
        """The roles that see a masked column whole."""
        return tuple(sorted({*self.pii_readers, *self.masks.get(column, Mask()).readers}))


def mark_of(product: str) -> str:
    return PUBLISHED_BY + product


def marked_product(comment: str, start: str = PUBLISHED_BY) -> str | None:
    """The product whose mark this is, with its prefix."""
    return comment.partition("\n")[0].removeprefix(start) if comment.startswith(start) else None


def origins_digest(origins: Sequence[str]) -> str:
    return digest_of(sorted(origins))[:8]


def generation_line(generation: int, changed_at: datetime) -> str:
    return f"Generation {generation}, with the rows of {changed_at.isoformat()}"


def view_comment(mark: str, generation: int | None, view: PublishedView, dialect: Dialect) -> str:
    """With no generation, the comment on the product's pointer names it."""
    lines = [mark, FOLLOWS_POINTER if generation is None else generation_line(generation, view.changed_at)]
    if view.is_live:
        lines = [mark, "Live: it shows its table as it is."]
    if view.built_order != [column.name for column in view.view_columns]:
        lines.append(BUILT_ORDER + json.dumps(view.built_order, ensure_ascii=False))
    if view.pii_readers and any(column.is_masked for column in view.view_columns):
        lines.append(PII_READERS + json.dumps(view.pii_readers, ensure_ascii=False))
    if masks := {name: vars(mask) for name, mask in masks_in_force(view, dialect)}:
        lines.append(CLASS_MASKS + json.dumps(masks, ensure_ascii=False))
    if nulls := [folded(column.name) for column in view.view_columns if column.is_null]:
        lines.append(NULLS + json.dumps(nulls, ensure_ascii=False))
    classed = (column for column in view.view_columns if column.pii_class and view.has_pii_consumers)
    if origins := {folded(column.name): origins_digest(column.origins) for column in classed}:
        lines.append(ORIGINS + json.dumps(origins, ensure_ascii=False))
    notice = "\n".join(lines)
    description = fitted(view.description, f"{notice}\n\n", dialect.max_comment_length)
    return "\n\n".join(filter(None, [notice, description]))


def masks_in_force(view: PublishedView, dialect: Dialect) -> Iterator[tuple[str, Mask]]:
    """By column. One that does not fit its column shows NULL."""
    for column in view.view_columns:
        if column.is_masked and (mask := view.masks.get(column.pii_class or "")):
            fits = not misfit(mask, column.type, dialect.name)
            yield folded(column.name), mask if fits else Mask(readers=mask.readers)


def column_comment(column: ViewColumn, max_length: int | None) -> str:
    description = fitted(column.description, f"\n{MASKED}", max_length)
    return "\n".join(filter(None, [description, MASKED if column.is_masked else ""]))


def fitted(description: str, beside: str, max_length: int | None) -> str:
    """A description gives way to the text beside it, which consumers rely on."""
    return description[: max(max_length - len(beside), 0)] if max_length else description


def read_notice(comment: str, columns: Sequence[Column]) -> Notice:
    """A producer may still be on format 1, whose comment had a `Version` and a list of masks."""
    lines = comment.partition("\n\n")[0].splitlines()

    def said(start: str) -> Any:
        for line in lines:
            if line.startswith(start):
                with suppress(ValueError):
                    return json.loads(line.removeprefix(start))
        return None

    generation = next(filter(None, map(GENERATION.fullmatch, lines)), None)
    version = next((line for line in lines if line.startswith(FORMAT_1_VERSION)), "")
    masked = [column.name for column in columns if column.comment.endswith(MASKED)]
    return Notice(
        generation=int(generation[1]) if generation else None,
        stamp=generation[2] if generation else version,
        built_order=said(BUILT_ORDER),
        masked=sorted(map(folded, [*masked, *(said(FORMAT_1_MASKS) or ())])),
        origins=said(ORIGINS) or {},
        pii_readers=said(PII_READERS) or (),
        masks={column: decoded(Mask, mask) for column, mask in (said(CLASS_MASKS) or {}).items()},
        columns=columns,
        is_marked=comment.startswith(PUBLISHED_BY),
        nulls=said(NULLS) or (),
    )


def policy_of(view: PublishedView) -> list[object]:
    """All that it shows of classes and rows, for a digest. Empty if it has no such masks and no filter."""
    if not view.masks and view.row_filter is None:
        return []
    classes = sorted((column.name, column.pii_class) for column in view.view_columns if column.pii_class)
    masks = [(name, str(mask), sorted(mask.readers)) for name, mask in sorted(view.masks.items())]
    return [classes, masks, view.row_filter is None, sorted((view.row_filter or {}).items())]


def masks_digest(view: PublishedView) -> str:
    masked = sorted(column.name for column in view.view_columns if column.is_masked)
    return digest_of(masked, view.pii_readers if masked else [], *policy_of(view))

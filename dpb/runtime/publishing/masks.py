"""Which columns are masked, how, and which rows each role sees: for new rows, and for published ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..digests import digest_of
from ..marks import folded, is_among
from ..product import Port
from ..records.comments import policy_of
from ..records.tables import PublishedView, ViewColumn
from ..warehouses.copy import CopyColumn
from ..warehouses.masks import Mask
from .observe import Observation
from .request import Request
from .row_filters import todays_filter

AnyColumn = TypeVar("AnyColumn", CopyColumn, ViewColumn)


class Classification(NamedTuple):
    pii_class: str | None
    origins: list[str]


def pii_names(table: str, request: Request, seen: Observation) -> set[str]:
    """By the marks at generation, and by those that the table's build found."""
    build = seen.builds.get(table)
    return {*request.pii.get(table, ()), *(build.pii_columns if build else ())}


def is_pii(column: str, names: set[str]) -> bool:
    return is_among(folded(column), names)


def classify(table: str, column: str, request: Request, seen: Observation) -> Classification:
    """Of a built table's column. Its class holds only if all of its rows came from where tracing says."""
    origins = seen.builds[table].pii_origins.get(folded(column), [])
    return Classification(todays_class(table, column, origins, request), origins)


def todays_class(table: str, column: str, origins: list[str], request: Request) -> str | None:
    traced = request.pii_origins.get(table, {}).get(folded(column), ())
    if origins and set(origins).issubset(traced):
        return request.pii_classes.get(table, {}).get(folded(column))
    return None


def reclassified(column: AnyColumn, table: str, name: str, request: Request) -> AnyColumn:
    """A published column keeps its class while today's marks agree, and otherwise has none."""
    if column.pii_class == todays_class(table, name, column.origins, request):
        return column
    return replace(column, pii_class=None)


def port_masks(port: Port | None, columns: list[ViewColumn]) -> dict[str, Mask]:
    """The port's masks, for the classes that these columns have."""
    classes = {column.pii_class for column in columns}
    declared = port.get("masks", {}) if port else {}
    return {name: Mask(**declared[name]) for name in sorted(declared) if name in classes}


def mask_of(column: ViewColumn, view: PublishedView) -> Mask:
    return view.masks.get(column.pii_class or "", Mask())


def stricter_masks(old: Mapping[str, Mask], new: Mapping[str, Mask]) -> dict[str, Mask]:
    """Masks that show no one more than either does."""
    masks = {}
    for name in sorted(old.keys() & new.keys()):
        stricter = Mask()
        if new[name].shows_no_more_than(old[name]):
            stricter = new[name]
        elif old[name].shows_no_more_than(new[name]):
            stricter = old[name]
        masks[name] = replace(stricter, readers=sorted(set(old[name].readers) & set(new[name].readers)))
    return masks


def with_todays_policy(
    view: PublishedView, generation: int, may_widen: bool, request: Request, seen: Observation
) -> PublishedView:
    """A view under today's classes, masks and row filter. Unless `may_widen`, it shows no one more."""
    columns = [reclassified(column, view.table_name, column.source, request) for column in view.view_columns]
    port = next((port for port in request.ports if port["name"] == view.port), None)
    masks = port_masks(port, columns)
    today = replace(
        view,
        view_columns=columns,
        masks=masks if may_widen else stricter_masks(view.masks, masks),
        row_filter=todays_filter(
            view, may_widen, request, seen.unfit_conditions.get((generation, view.place), {})
        ),
    )
    if policy_of(today) == policy_of(view):
        return today
    # A consumer's cache must not keep what it made under the old masks.
    return replace(today, version=digest_of(view.version, policy_of(today)), changed_at=request.time)


def needs_hash_key(view: PublishedView) -> bool:
    return any(mask.show == "hash" for mask in view.masks.values())

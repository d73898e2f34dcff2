"""What only the warehouse can tell of masks and row filters. No message quotes a value."""

from collections.abc import Iterator, Mapping, Sequence

from ..marks import folded
from ..records.comments import policy_of
from ..records.tables import Generation, PublishedView, ViewColumn
from ..reporting import TaskError, listed
from ..warehouses.base import Session
from ..warehouses.copy import Copy
from ..warehouses.dialect import Dialect
from ..warehouses.masks import MaskSql, misfit
from .masks import mask_of
from .observe import Observation
from .request import Mode, Request
from .row_filters import condition_mistake, conditions_of, mistake_in, table_behind


def unfit_masks(
    request: Request, seen: Observation, generations: Sequence[Generation], dialect: Dialect
) -> Iterator[str]:
    """After a failure, such a mask shows NULL instead, and such a condition no rows."""
    if request.mode == Mode.RESTRICT or not generations:
        return
    current = generations[0]
    for view in current.views:
        for column in view.view_columns:
            if reason := misfit(mask_of(column, view), column.type, dialect.name):
                yield mask_refusal(view, column, reason)
        for condition, mistake in seen.unfit_conditions.get((current.number, view.place), {}).items():
            refusal = condition_refusal(view, condition, mistake)
            if request.mode == Mode.ROLLBACK:
                refusal += ". To roll back past a renamed column, write the condition with its old name."
            yield refusal


def mask_refusal(view: PublishedView, column: ViewColumn, reason: str) -> str:
    return (
        f"the mask `{mask_of(column, view)}` of the class {column.pii_class} does not fit "
        f"{view.place}.{column.name}, which is {column.type.name}: {reason}. "
        "Change the mask, or the column's type or class."
    )


def condition_refusal(view: PublishedView, condition: str, mistake: str) -> str:
    return f"the condition `{condition}` in the rows of {view.place} fails on {view.table_name}: {mistake}"


def try_on_rows(
    session: Session,
    request: Request,
    seen: Observation,
    views: Sequence[PublishedView],
    copies: Mapping[str, Copy],
) -> None:
    """Within the transaction that publishes. A reader's query must not fail on a row, and so quote it."""
    if request.mode == Mode.RESTRICT:
        return
    tried = {(view.place, view.version) for generation in seen.generations for view in generation.views}
    for view in views:
        is_tried = (view.place, view.version) in tried and not view.is_live
        if is_tried or not policy_of(view) or view.table_name not in seen.builds:
            continue
        conditions = conditions_of(view.row_filter)
        build = seen.builds[view.table_name]
        table = table_behind(
            view, copies.get(view.table_name), build, conditions, request.home, session.dialect
        )
        for condition in dict.fromkeys(conditions):
            if mistake := condition_mistake(session, table, condition):
                raise TaskError(condition_refusal(view, condition, mistake))
        for column in view.view_columns:
            mask = mask_of(column, view)
            if column.type.base and mask.show != "null":
                shown = MaskSql(session.dialect, request.home).shown(
                    session.dialect.quoted(column.source), column.type, mask
                )
                query = f"select count(({shown})::{column.type.name}) from {table} where {shown} is not null"
                if mistake_in(session, query):
                    raise TaskError(mask_refusal(view, column, "its constraints refuse what the mask shows"))


def withheld_classes(request: Request, generations: Sequence[Generation]) -> Iterator[str]:
    """A warning for each view with a column that is NULL, though the YAML gives its class a mask."""
    if request.mode == Mode.RESTRICT or not generations:
        return
    masks = {port["name"]: port.get("masks", {}) for port in request.ports}
    for view in generations[0].views:
        classes = request.pii_classes.get(view.table_name, {})
        names = [
            column.name
            for column in view.view_columns
            if not column.pii_class and classes.get(folded(column.source)) in masks.get(view.port, ())
        ]
        if not names:
            continue
        if request.mode == Mode.PUBLISH:
            yield (
                f"{view.place} shows NULL in {listed(names)}, since rows from earlier builds may hold "
                "other PII there. Rebuild them with full_refresh, or give the column of "
                f"{view.table_name} its own pii_class."
            )
        else:
            yield (
                f"{view.place} shows NULL in {listed(names)} until the next publish, "
                "since its rows were published with another class, or with none"
            )

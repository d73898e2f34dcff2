"""Which instance, and which generation, each input is read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..graphs import reachable
from ..marks import folded
from ..records.builds import records_of
from ..records.comments import FOLLOWS_POINTER, Notice, marked_product, read_notice
from ..records.ownership import generation_view
from ..records.tables import InputRead
from ..reporting import TaskError, listed
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from ..warehouses.dialect import Dialect, shortened
from ..warehouses.masks import only_if
from ..warehouses.stepwise.dialect import POINTER

UNPUBLISHED = Notice(generation=None, stamp="", built_order=None, masked=[])


@dataclass(frozen=True)
class Reading:
    """How one input is read."""

    record: InputRead
    source: Place
    is_unmasked: bool
    values: dict[str, str] | None = None  # by column, if the source's own are not right as they are
    may_read_directly: bool = False  # with no view of the product's own in between


def read_notices(session: Session, views: Sequence[Place]) -> dict[Place, Notice]:
    """Of those that are published. One query gives all their comments, and so one moment."""
    relations = session.catalog.relations(views)
    columns = session.catalog.columns(relations)
    comments = with_pointers(session, {place: found.comment for place, found in relations.items()})
    return {place: read_notice(comment, columns.get(place, [])) for place, comment in comments.items()}


def with_pointers(session: Session, comments: dict[Place, str]) -> dict[Place, str]:
    """Where a port follows its product's pointer, the comment on that one names the generation."""
    pointers = {
        place: Place(f"{marked_product(comment)}_dpb", POINTER)
        for place, comment in comments.items()
        if FOLLOWS_POINTER in comment
    }
    found = session.catalog.relations(set(pointers.values())) if pointers else {}
    return comments | {
        place: comments[place].replace(FOLLOWS_POINTER, found[pointer].comment.partition("\n")[2], 1)
        for place, pointer in pointers.items()
        if pointer in found
    }


def choose_readings(session: Session, run: Run) -> dict[str, Reading]:
    """By `port.view`."""
    inputs = run.product["inputs"]
    prefixes = [run.product["prefix"], *run.product.get("lenders", ())]
    notices = read_notices(session, [port_view(prefix, name) for name in inputs for prefix in prefixes])
    published = {place.schema for place in notices}
    pinned = pinned_inputs(session, run)

    readings = {}
    borrowed = {}
    for name in inputs:
        port = name.partition(".")[0]
        prefix = next((prefix for prefix in prefixes if prefix + port in published), prefixes[-1])
        if pin := pinned.get(name):
            prefix = pin.port.removesuffix(port)
        notice = notices.get(port_view(prefix, name), UNPUBLISHED)
        require_notice(session, run, name, prefix, notice)
        readings[name] = choose_reading(session, run, name, prefix, notice, pin)
        if prefix != prefixes[0]:
            masks = ", where its masks apply to this product too" if "pii" in inputs[name] else ""
            borrowed[port] = f"{prefixes[0]}{port} is not published, so this reads {prefix}{port}{masks}"
    for message in borrowed.values():
        run.log.info(message)
    return readings


def port_view(prefix: str, input_name: str) -> Place:
    port, _, view = input_name.partition(".")
    return Place(prefix + port, view)


def require_notice(session: Session, run: Run, name: str, prefix: str, notice: Notice) -> None:
    """A port that has lost its comments does not say which of its columns hold PII."""
    producer = run.product["inputs"][name]["product"]
    if not notice.is_marked and session.catalog.existing([Place(f"{prefix}{producer}_dpb", "_dpb_builds")]):
        raise TaskError(
            f"{port_view(prefix, name)} has lost the comments in which dpb says what it holds. "
            f"To write them again, run {producer}; access_only (--access-only) is enough."
        )


def choose_reading(
    session: Session, run: Run, name: str, prefix: str, notice: Notice, pin: InputRead | None
) -> Reading:
    """The generation that the run has begun with; else the current one; else the port itself."""
    declared = run.product["inputs"][name]
    # A borrowed port is read through the other instance's own views, so its masks and grants hold.
    is_unmasked = "pii" in declared and prefix == run.product["prefix"]
    view = port_view(prefix, name)
    home = f"{prefix}{declared['product']}_dpb"
    copy_name = shortened(name.replace(".", "__", 1))

    hidden = [name for name in notice.masked if not is_unmasked and not notice.is_partly_shown(name)]
    current = InputRead(
        run.id,
        run.task,
        name,
        view.schema,
        notice.stamp,
        notice.generation,
        notice.masked,
        dict(notice.origins),
        sorted({*hidden, *notice.nulls}),
    )
    choices = [current]
    if pin:
        masked = sorted({*pin.masked, *current.masked})
        choices.insert(
            0, replace(pin, task=run.task, masked=masked, nulls=sorted({*pin.nulls, *current.nulls}))
        )
    for choice in choices:
        if choice.generation is not None:
            held = generation_view(home, choice.generation, copy_name, not is_unmasked)
            if session.can_hold(held):
                return Reading(choice, held, is_unmasked)
    unheld = replace(current, generation=None)
    if is_unmasked:
        return Reading(unheld, Place(home, copy_name), True, plain_values(notice, session.dialect))
    return port_reading(session, run, unheld, view, notice)


def plain_values(notice: Notice, dialect: Dialect) -> dict[str, str]:
    """In the order of the built table."""
    names = notice.built_order or [column.name for column in notice.columns]
    return {name: dialect.quoted(name) for name in names}


def port_reading(session: Session, run: Run, record: InputRead, view: Place, notice: Notice) -> Reading:
    """The port shows its PII to some roles. A product that reads masked must not get it by being one."""
    dialect = session.dialect
    values = plain_values(notice, dialect)
    shown_whole = columns_shown_whole(session, notice)
    # A view of the product's own would stay in the other instance's way if this run fails.
    may_read_directly = not notice.built_order and view != port_view(run.product["prefix"], record.input_name)
    if "pii" in run.product["inputs"][record.input_name]:
        nulls = [column for column in record.nulls if column not in shown_whole or column in notice.nulls]
        return Reading(replace(record, nulls=nulls), view, False, values, may_read_directly)
    for column in notice.columns:
        name = folded(column.name)
        if name in notice.masked and column.name in values and (roles := notice.trusted_with(name)):
            is_masked = f"not ({dialect.has_role(roles)})" if notice.is_partly_shown(name) else "false"
            values[column.name] = only_if(is_masked, values[column.name], column.type, dialect)
    if lost := [column for column in shown_whole if notice.is_partly_shown(column)]:
        run.warn(
            f"{view} shows {listed(lost)} whole to this role, so this run gets NULL there, not the partial "
            "mask. Run the product that publishes it first, or connect as a role that sees no PII."
        )
    record = replace(record, nulls=sorted({*record.nulls, *lost}))
    return Reading(record, view, False, values, may_read_directly and not shown_whole)


def columns_shown_whole(session: Session, notice: Notice) -> list[str]:
    """The masked columns whose values this session sees."""
    trusted = {column: notice.trusted_with(column) for column in notice.masked}
    has_role = {
        roles: session.value(f"select {session.dialect.has_role(roles)}")
        for roles in set(trusted.values())
        if roles
    }
    return [column for column, roles in trusted.items() if has_role.get(roles)]


def pinned_inputs(session: Session, run: Run) -> dict[str, InputRead]:
    """What this run's other tasks have read. Those after this task do not count: they will run again."""
    after = run.product.get("after", {})
    reads = records_of(session, run).inputs.read(run_id=run.id, is_released=False)
    return {
        read.input_name: read
        for read in sorted(reads, key=lambda read: read.taken_at)
        if run.task not in reachable([read.task], lambda task: after.get(task, ()))
    }


def require_same_inputs(session: Session, run: Run) -> None:
    """Before a publish: all of the run's tasks must have read the same rows of each input."""
    reads = records_of(session, run).inputs.read(run_id=run.id)
    stamps: dict[str, set[str]] = {}
    for read in reads:
        stamps.setdefault(read.input_name, set()).add(read.stamp)
    unheld = {
        read.input_name: Place(read.port, read.input_name.partition(".")[2])
        for read in reads
        if read.generation is None
    }
    notices = read_notices(session, list(unheld.values()))
    for name, place in unheld.items():
        stamps[name].add(notices[place].stamp if place in notices else "")
    if moved := sorted(name for name, found in stamps.items() if len(found) > 1):
        raise TaskError(
            f"the input {listed(moved)} was published again during this run, so the tables may mix two "
            "versions of it. Start a new run."
        )

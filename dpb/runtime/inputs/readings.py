"""Which instance, and which generation, each input is read from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..graphs import reachable
from ..publishing.comments import FOLLOWS_POINTER, Notice, marked_product, read_notice
from ..publishing.generations import generation_view
from ..records.builds import records_of
from ..records.tables import InputRead
from ..reporting import TaskError, listed
from ..run import Run
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from ..warehouses.dialect import shortened
from ..warehouses.stepwise.dialect import POINTER

UNPUBLISHED = Notice(generation=None, stamp="", built_order=None, masked=[])


@dataclass(frozen=True)
class Reading:
    """How one input is read."""

    record: InputRead
    source: Place
    is_unmasked: bool
    order: list[str] | None = None  # of the columns, if the source has them in another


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

    current = InputRead(
        run.id,
        run.task,
        name,
        view.schema,
        notice.stamp,
        notice.generation,
        notice.masked,
        dict(notice.origins),
    )
    choices = [current]
    if pin:
        choices.insert(0, replace(pin, task=run.task, masked=sorted({*pin.masked, *notice.masked})))
    for choice in choices:
        if choice.generation is not None:
            held = generation_view(home, choice.generation, copy_name, not is_unmasked)
            if session.can_hold(held):
                return Reading(choice, held, is_unmasked)
    source = Place(home, copy_name) if is_unmasked else view
    return Reading(replace(current, generation=None), source, is_unmasked, notice.built_order)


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

"""`inputs_from`: a port that this instance has not published is read from another."""

from dpb.runtime.product import Location
from dpb.runtime.run import Run
from dpb.runtime.warehouse import Session


def borrow_inputs(session: Session, run: Run) -> dict[str, Location]:
    """Always through the other instance's own views, so its masks and grants hold."""
    inputs = run.product["inputs"]
    published = {
        place["port"]
        for name, own in inputs.items()
        for place in (own, *own["otherwise"])
        if session.comment(place["port"], name.partition(".")[2])
    }

    def first_published(own: Location) -> Location:
        places = (own, *own["otherwise"])
        return next((place for place in places if place["port"] in published), places[-1])

    chosen = {name: first_published(own) for name, own in inputs.items()}
    borrowed = {place["port"]: inputs[name] for name, place in chosen.items() if place is not inputs[name]}
    for port, own in borrowed.items():
        masks = ", where its masks apply to this product too" if "pii" in own else ""
        run.log.info(f"{own['port']} is not published, so this reads {port}{masks}")
    return chosen

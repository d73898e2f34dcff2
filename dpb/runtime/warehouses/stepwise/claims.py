"""A lock for a warehouse that has none: a view, whose comment says when it expires.

A run makes a claim under a name of its own, and then looks for others. Of two that do so at once, at least
one sees the other, and steps back. The holder renews its claim, so only a dead run's expires.
"""

import random
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ...reporting import TaskError, first_line
from ..base import LostLockError, seconds_from_environment
from ..catalog import Kind, Place

if TYPE_CHECKING:
    from .session import StepwiseSession
    from .warehouse import StepwiseWarehouse

WRITER = "writer"  # the purpose of the claim under which a product's records change
CLAIMED_UNTIL = "Claimed by a run of dpb until "
PUBLISHER = "_publisher"  # the end of its claim's name
RENEWALS_A_LEASE = 4


class Claim:
    def __init__(self, warehouse: "StepwiseWarehouse", home: str, purpose: str, is_publisher: bool) -> None:
        self.warehouse = warehouse
        self.prefix = f"_dpb_claim_{purpose}_"
        self.is_publisher = is_publisher
        self.place = Place(home, self.prefix + uuid.uuid4().hex[:12] + (PUBLISHER if is_publisher else ""))
        self.lease = max(1, seconds_from_environment("DPB_CLAIM_LEASE", 120))
        self.memory: dict[object, Any] = {}  # what was read under it, and so cannot have changed

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.warehouse.session() as session:
            try:
                self.take(session)
            except session.error as error:
                raise TaskError(f"cannot claim the schema {self.place.schema}: {first_line(error)}") from None
        is_released = threading.Event()
        renewing = threading.Thread(target=self.renew_until, args=[is_released], daemon=True)
        renewing.start()
        try:
            yield
        finally:
            is_released.set()
            renewing.join()
            with suppress(TaskError, self.warehouse.error), self.warehouse.session() as session:
                self.drop(session, self.place)  # or it expires

    def take(self, session: "StepwiseSession") -> None:
        has_waited = False
        while True:
            try:
                self.create(session)
            except session.error:
                session.ensure_schema(self.place.schema)
                self.create(session)
            if not self.rivals(session):
                return
            self.drop(session, self.place)
            if not has_waited:
                self.warehouse.log.info("waiting for another run of this product")
                has_waited = True
            time.sleep(random.uniform(0.5, 3))
            while rivals := self.rivals(session):
                self.refuse_second_publisher(rivals)
                time.sleep(random.uniform(1, 3))

    def create(self, session: "StepwiseSession") -> None:
        statements = session.dialect.create_marked_view(
            self.place, "select 1 as claim", self.comment(session)
        )
        session.execute_all(statements)

    def refuse_second_publisher(self, rivals: dict[str, str]) -> None:
        """A task that builds waits its turn. A publisher would only repeat the work of the first."""
        for name, comment in rivals.items():
            if self.is_publisher and name.endswith(PUBLISHER):
                expiry = datetime.fromtimestamp(expiry_of(comment), UTC)
                raise TaskError(
                    "another run is publishing this product, so this one has changed nothing. "
                    f"If that run has died, its claim expires at {expiry:%H:%M:%S} UTC."
                )

    def rivals(self, session: "StepwiseSession") -> dict[str, str]:
        """Their comments, by name. An expired claim is dropped, by which a live holder learns of its loss."""
        now = session.clock()
        found = {}
        comments = session.catalog.comments_in(self.place.schema)
        self.memory = {(Place(self.place.schema, name), "comment"): text for name, text in comments.items()}
        for name, comment in comments.items():
            if name.startswith(self.prefix) and name != self.place.name:
                if expiry_of(comment) > now:
                    found[name] = comment
                else:
                    self.drop(session, Place(self.place.schema, name))
        return found

    def renew_until(self, is_released: threading.Event) -> None:
        """By a comment, which cannot bring back a claim that was dropped."""
        while not is_released.wait(self.lease / RENEWALS_A_LEASE):
            with suppress(TaskError, self.warehouse.error), self.warehouse.session() as session:
                session.execute(session.dialect.comment(Kind.VIEW, self.place, self.comment(session)))

    def require(self, comments: Mapping[str, str], now: float) -> None:
        """`comments` are those in the product's schema, by name."""
        if expiry_of(comments.get(self.place.name, "")) <= now:
            raise LostLockError(
                f"this run has lost its claim on the product, which it could not renew for {self.lease:g} s; "
                "run it again"
            )

    def comment(self, session: "StepwiseSession") -> str:
        return CLAIMED_UNTIL + datetime.fromtimestamp(session.clock() + self.lease, UTC).isoformat()

    def drop(self, session: "StepwiseSession", place: Place) -> None:
        session.execute(session.dialect.drop(Kind.VIEW, place))


def expiry_of(comment: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(comment.removeprefix(CLAIMED_UNTIL)).timestamp()
    return 0

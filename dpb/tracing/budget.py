"""The bound on the work of tracing. It counts steps and not seconds, so every machine stops at one place."""

from dpb.tracing.table_columns import Untraceable


class Budget:
    def __init__(self, steps: int, reason: str) -> None:
        self.left = steps
        self.reason = reason

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise Untraceable(self.reason)

"""Child processes that stop when we do."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dpb.runtime.reporting import TaskError


def dying_with_parent(signal_number: int) -> Callable[[], object]:
    """What a new child calls, to get this signal even if its parent is killed outright. Linux only."""
    if sys.platform != "linux":
        return lambda: None
    import ctypes

    prctl, set_parent_death_signal = ctypes.CDLL(None).prctl, 1
    return lambda: prctl(set_parent_death_signal, int(signal_number))


@contextmanager
def failing_on_sigterm(error: type[BaseException] = TaskError) -> Iterator[None]:
    """Turn SIGTERM into an exception, so that clean-up runs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def fail(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise error("it was told to stop")

    previous = signal.signal(signal.SIGTERM, fail)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)

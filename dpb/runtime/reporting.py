"""How a task speaks."""

from collections.abc import Iterable
from typing import Protocol


class TaskError(Exception):
    """A failure whose message says it all."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result  # what the step would have returned


class Log(Protocol):
    def info(self, message: str, /) -> object: ...

    def warning(self, message: str, /) -> object: ...


def listed(names: Iterable[str], most: int = 10) -> str:
    """The names, with commas; a long list is cut short."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def stream_lines(chunks: Iterable[bytes], log: Log) -> None:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            log.info(line.decode(errors="replace"))
    if rest:
        log.info(rest.decode(errors="replace"))

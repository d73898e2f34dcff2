"""How a task speaks."""

from collections.abc import Iterable
from typing import Protocol


class TaskError(Exception):
    """A failure whose message says it all."""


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

"""Problems, each at a file and line. They are gathered as data, and shown together."""

import difflib
from collections.abc import Iterable
from typing import Literal, NamedTuple


class Position(NamedTuple):
    file: str  # from the root of the repo
    line: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


NOWHERE = Position("", 0)


class Problem(NamedTuple):
    at: Position
    level: Literal["error", "warning", "note"]
    message: str

    def __str__(self) -> str:
        level = "" if self.level == "error" and self.at != NOWHERE else f"{self.level}: "
        return ("" if self.at == NOWHERE else f"{self.at}: ") + level + self.message


class DpbError(Exception):
    """Stops a command, with all the problems found so far."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems)
        super().__init__("\n".join(map(str, self.problems)))


def failure(message: str, at: Position = NOWHERE) -> DpbError:
    return DpbError([Problem(at, "error", message)])


class Problems:
    def __init__(self) -> None:
        self.found: set[Problem] = set()

    def error(self, at: Position, message: str) -> None:
        self.found.add(Problem(at, "error", message))

    def warn(self, at: Position, message: str) -> None:
        self.found.add(Problem(at, "warning", message))

    def note(self, at: Position, message: str) -> None:
        self.found.add(Problem(at, "note", message))

    @property
    def errors(self) -> int:
        return sum(problem.level == "error" for problem in self.found)

    def stop_on_errors(self) -> None:
        if self.errors:
            raise DpbError(self.found)


def closest(name: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """The end of a message: the nearest choice, or else the choices if they are few."""
    every = sorted(set(choices))
    if match := closest(name, every):
        return f"; did you mean {match}?"
    return f"; choose from {', '.join(every)}" if 0 < len(every) <= 20 else ""

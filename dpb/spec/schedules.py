"""Values that say when: cron, time zones and trigger expressions."""

import re
import zoneinfo
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, Self

from dpb.errors import closest
from dpb.spec.shapes import MisfitError, Name
from dpb.spec.yaml_tree import MAX_DEPTH, Tree

CRON_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Cron(Name):
    @classmethod
    def read(cls, tree: Tree) -> Self:
        from croniter import croniter  # as Airflow reads it

        written = super().read(tree)
        cron = cls(CRON_PRESETS.get(written, " ".join(written.split())))
        cron.at = written.at
        try:
            if len(cron.split()) != 5:
                raise ValueError("it needs five fields")
            croniter(cron, datetime(2000, 1, 1)).get_next()
        except ValueError as error:
            fix = 'write minute, hour, day, month and weekday, as in "0 5 * * *"'
            raise MisfitError(
                tree.at, f"{written!r} is not a cron ({str(error).rstrip('.')}); {fix}"
            ) from None
        return cron


class TimeZone(Name):
    @classmethod
    def read(cls, tree: Tree) -> Self:
        name = super().read(tree)
        try:
            zoneinfo.ZoneInfo(name)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            meant = closest(name, zoneinfo.available_timezones())
            fix = f"did you mean {meant}?" if meant else "use a name such as Europe/Berlin"
            raise MisfitError(tree.at, f"there is no time zone {name}; {fix}") from None
        return name


class Condition(NamedTuple):
    """Ports, joined by `&` or by `|`."""

    operator: str
    terms: tuple["Condition | str", ...]

    def ports(self) -> list[str]:
        return [port for term in self.terms for port in ([term] if isinstance(term, str) else term.ports())]

    def written(self, port: Callable[[str], str]) -> str:
        terms = (port(term) if isinstance(term, str) else f"({term.written(port)})" for term in self.terms)
        return f" {self.operator} ".join(terms)

    def __str__(self) -> str:
        return self.written(str)


class Trigger(Name):
    """`all`, `any`, or an expression over ports."""

    @classmethod
    def read(cls, tree: Tree) -> Self:
        trigger = super().read(tree)
        trigger.condition([])
        return trigger

    def condition(self, ports: list[str]) -> Condition:
        if self in ("all", "any"):
            return Condition("&" if self == "all" else "|", tuple(ports))
        tokens = re.findall(r"[\w-]+|\S", self)[::-1]
        mistake = MisfitError(
            self.at, f'expected all, any, or ports joined as in "a & (b | c)", not {self!r}'
        )

        def joined(operator: str, depth: int) -> Condition | str:
            terms: list[Condition | str] = []
            while not terms or (tokens and tokens[-1] == operator and tokens.pop()):
                terms.append(joined("&", depth) if operator == "|" else single(depth))
            return terms[0] if len(terms) == 1 else Condition(operator, tuple(terms))

        def single(depth: int) -> Condition | str:
            token = tokens.pop() if tokens else ""
            if re.fullmatch(r"[\w-]+", token):
                return token
            if token == "(" and depth < MAX_DEPTH:
                inner = joined("|", depth + 1)
                if tokens and tokens.pop() == ")":
                    return inner
            raise mistake

        whole = joined("|", 0)
        if tokens:
            raise mistake
        return Condition("&", (whole,)) if isinstance(whole, str) else whole

"""Values that are only known when dbt runs. A template that asks about one is rendered for each answer."""

from collections.abc import Iterator
from typing import Any, NoReturn

from dpb.tracing.placeholders import UNKNOWN
from dpb.tracing.table_columns import Untraceable

MAX_RENDERINGS = 64
MAX_DESCRIPTION = 1_000_000


class Choices:
    """Answers a template's questions with no, and then tries each yes in a rendering of its own."""

    def __init__(self) -> None:
        self.pending: list[dict[str, bool]] = [{}]
        self.answers: dict[str, bool] = {}
        self.values: dict[str, str] = {}  # what an unknown has been found to equal
        self.is_flipped = False  # whether a var is not as it is set

    def renderings(self) -> Iterator[int]:
        for number, answers in enumerate(self.pending):  # each question adds to it
            self.answers = answers
            self.values = {}
            self.is_flipped = any(yes for question, yes in answers.items() if question.startswith("var "))
            yield number

    def ask(self, question: str) -> bool:
        if question not in self.answers:
            if len(self.pending) == MAX_RENDERINGS:
                raise Untraceable(f"its Jinja has over {MAX_RENDERINGS} ways through it")
            self.pending.append(self.answers | {question: True})
            self.answers[question] = False
        return self.answers[question]

    def flag(self, name: str, value: bool) -> bool:
        """A run may set a var the other way. They are tried one at a time."""
        question = f"var {name}"
        return value if self.is_flipped and question not in self.answers else value != self.ask(question)

    def equals(self, subject: str, value: str) -> bool:
        if subject not in self.values and self.ask(f"{subject} == {value}"):
            self.values[subject] = value
        return self.values.get(subject) == value


class Unknown:
    """Whatever is made from one is unknown too. Its attributes are private, so that Jinja sees none."""

    def __init__(self, choices: Choices, what: str, text: str = UNKNOWN) -> None:
        self._choices = choices
        self._what = what
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._what

    def __bool__(self) -> bool:
        return self._choices.ask(self._what)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Unknown):
            return bool(derived(self, f" == {other!r}"))
        return self._choices.equals(self._what, repr(other))

    def __contains__(self, item: object) -> bool:
        return bool(derived(self, f" has {item!r}"))

    def __lt__(self, other: object) -> bool:
        return bool(derived(self, f" < {other!r}"))

    def __gt__(self, other: object) -> bool:
        return bool(derived(self, f" > {other!r}"))

    def __le__(self, other: object) -> bool:
        return not self > other

    def __ge__(self, other: object) -> bool:
        return not self < other

    def __getattr__(self, name: str) -> "Unknown":
        if is_internal(name):
            raise AttributeError(name)
        return derived(self, f".{name}", self._text if name in ("lower", "upper", "strip") else UNKNOWN)

    def __getitem__(self, key: object) -> "Unknown":
        return derived(self, f"[{key!r}]")

    def __call__(self, *arguments: Any, **named: Any) -> "Unknown":
        return derived(self, f"({', '.join(map(repr, (*arguments, *named.values())))})", self._text)

    def __add__(self, other: object) -> "Unknown":
        return derived(self, f" with {other!r}", f"{self}{other}" if isinstance(other, str) else self._text)

    def __radd__(self, other: object) -> "Unknown":
        return derived(self, f" after {other!r}", f"{other}{self}" if isinstance(other, str) else self._text)

    __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __floordiv__ = __mod__ = __add__

    def __iter__(self) -> NoReturn:
        raise Untraceable(f"its Jinja depends on {self._what}")

    __len__ = __hash__ = __index__ = __iter__


def is_internal(attribute: str) -> bool:
    """Whether it is Python or the sandbox that asks for it, and no template."""
    return attribute.startswith(("__", "jinja_", "unsafe_callable", "alters_data"))


def derived(value: Unknown, how: str, text: str = UNKNOWN) -> Unknown:
    if len(value._what) + len(how) > MAX_DESCRIPTION:
        raise Untraceable("its Jinja takes too long")
    return Unknown(value._choices, value._what + how, text)

"""The names in text that is not parsed. Any of them may be a table's or a macro's."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dpb.dbt.manifest import Macro
from dpb.runtime.graphs import reachable
from dpb.runtime.marks import folded
from dpb.tracing.placeholders import THIS, UNKNOWN

OF_PACKAGE = ":"  # `elementary:metrics` can only mean a table of that package
WORD = re.compile(r"\w+")
SIGNS_TO_SPACES = "".join(chr(code) if WORD.match(chr(code)) else " " for code in range(128))
CALL_BACKWARDS = re.compile(r"\(\s*(\w+)")  # far faster than forwards, since it starts with a sign
DISPATCHED = re.compile(r"""dispatch\(\s*(?:macro_name\s*=\s*)?["'](\w+)""")
TEXT_OR_COMMENT = re.compile(r"""('[^'\n]*'|"[^"\n]*")|\{#.*?#\}|/\*.*?\*/|--[^\n]*""", re.DOTALL)
REFERENCE = re.compile(r"""\b(?:ref|source)\(\s*["'][^()]*\)""")
OWN_NAME = re.compile(r"\b\w+\s+as\s*\(|\bas\s+\w+", re.IGNORECASE)
NAMED_OUTRIGHT = re.compile(
    r"""\b(?:from|join|into|update|table)\s+(?:(?:\{\{[^{}]*\}\}|["`\w]+)\.)*["`]?(\w+)
      | \b(?:ref|source|get_relation)\(([^()]*)\)
      | \bidentifier\s*=\s*["'](\w+)""",
    re.IGNORECASE | re.VERBOSE,
)
CTE = re.compile(r"\b(\w+)\s+as\s*\(", re.IGNORECASE)
TABLE_SEARCH = re.compile(r"\bget_(relations|tables)_by_(pattern|prefix)")


class Code(NamedTuple):
    """Jinja that cannot be rendered, so that only its words are known."""

    text: str
    package: str = ""  # empty for the project's own
    is_recorder: bool = False

    def meanings(self, words: Iterable[str]) -> set[str]:
        """A package knows nothing of the project, so it means its own table, unless it names one outright."""
        if not self.package:
            return set(words)
        outright = {THIS, UNKNOWN}
        if not self.is_recorder:
            outright |= words_in(" ".join(map(" ".join, NAMED_OUTRIGHT.findall(self.text))))
            outright -= words_in(" ".join(CTE.findall(self.text)))
        return {word if word in outright else f"{self.package}{OF_PACKAGE}{word}" for word in words}


def words_in(text: str) -> set[str]:
    if text.isascii():  # as nearly all is, and this is much faster
        return set(text.lower().translate(SIGNS_TO_SPACES).split())
    return set(WORD.findall(folded(text)))


def without_comments(text: str) -> str:
    return TEXT_OR_COMMENT.sub(lambda found: found[1] or " ", text)


def possible_tables(pieces: Iterable[Code]) -> set[str]:
    """The words of SQL or Jinja that may name a table with no ref() or source()."""
    found = set()
    for code in pieces:
        text = REFERENCE.sub(" ", without_comments(code.text))
        found |= code.meanings(words_in(OWN_NAME.sub(" ", text)) - {UNKNOWN})
        if TABLE_SEARCH.search(text):
            found.add(UNKNOWN)
    return found


class MacroCalls:
    """Which macros a template may call, by its text alone."""

    def __init__(self, macros: Mapping[str, Macro], root: str = "", recorders: Collection[str] = ()) -> None:
        self.macros = macros
        self.root = root
        self.recorders = recorders
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for key in macros:
            name = key.rpartition(".")[2]
            self.by_name[name].append(key)
            if "__" in name:  # as `postgres__pick`, which a dispatch of `pick` may choose
                self.by_name[name.partition("__")[2]].append(key)
        self.callees: dict[str, list[str]] = {}
        self.matching: dict[re.Pattern[str], set[str]] = {}

    def called_by(self, template: str) -> list[str]:
        """The keys of the macros that it calls, and of those that they call."""
        return reachable(self.named_in(template), self.callees_of)

    def texts(self, template: str) -> list[str]:
        """The template, and the code of each macro that it may call."""
        return [template, *(self.macros[key].macro_sql for key in self.called_by(template))]

    def code(self, template: str, package: str) -> list[Code]:
        """The same, with the text of each package as one."""
        texts = defaultdict(list, {package: [template]})
        for key in self.called_by(template):
            texts[self.macros[key].package_name].append(self.macros[key].macro_sql)
        return [
            Code(
                "\n;".join(map(without_comments, found)),
                "" if name == self.root else name,
                name in self.recorders,
            )
            for name, found in texts.items()
        ]

    def reaches(self, template: str, pattern: re.Pattern[str]) -> bool:
        """Whether the template, or a macro that it may call, has the pattern."""
        if pattern not in self.matching:
            matches = (key for key, macro in self.macros.items() if pattern.search(macro.macro_sql))
            self.matching[pattern] = set(matches)
        if pattern.search(template):
            return True
        return bool(self.matching[pattern]) and not self.matching[pattern].isdisjoint(
            self.called_by(template)
        )

    def named_in(self, text: str) -> list[str]:
        names = [name[::-1] for name in reversed(CALL_BACKWARDS.findall(text[::-1]))]
        names += DISPATCHED.findall(text)
        return [key for name in names for key in self.by_name.get(name, ())]

    def callees_of(self, key: str) -> list[str]:
        if key not in self.callees:
            self.callees[key] = self.named_in(self.macros[key].macro_sql)
        return self.callees[key]

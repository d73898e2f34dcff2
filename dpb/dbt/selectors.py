"""Selectors, with the meaning that `dbt ls` gives them."""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dpb.dbt.manifest import Manifest
from dpb.dbt.selector_methods import METHODS, Methods
from dpb.errors import closest, did_you_mean
from dpb.runtime.graphs import reachable

TERM = re.compile(
    r"(?P<at>@)?(?:(?P<up>\d{0,9})\+)?(?:(?P<method>[\w.]+):)?(?P<value>.*?)(?:\+(?P<down>\d{0,9}))?",
    re.DOTALL,
)
NEED_STATE = ("state", "result", "source_status")
ANY_DEPTH = -1
INDIRECT = "indirect_selection"


class SelectorError(Exception):
    pass


class Term(NamedTuple):
    """Such as `2+tag:daily+`."""

    method: str
    value: str
    up: int = 0  # how many generations of parents it adds
    down: int = 0
    has_at: bool = False


class Selector:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.methods = Methods(manifest)
        self.open_selectors: list[str] = []

    def select(self, selector: str) -> set[str]:
        """Spaces unite, and commas intersect."""
        chosen: set[str] = set()
        for part in selector.split():
            chosen |= set.intersection(*(self.of_term(parse_term(text)) for text in part.split(",")))
        return chosen

    def hint(self, selector: str) -> str:
        """A did-you-mean for the first term that matches nothing."""
        for text in re.split(r"[\s,]+", selector.strip()):
            term = parse_term(text)
            if not self.of_term(term) and (meant := closest(term.value, self.known_values(term.method))):
                return f"; did you mean {text.replace(term.value, meant)}?"
        return ""

    def known_values(self, method: str) -> Iterable[str]:
        return self.manifest.selectors if method == "selector" else self.methods.known_values(method)

    def of_term(self, term: Term) -> set[str]:
        direct = self.matching(term.method, term.value)
        if term.has_at:
            return set(reachable(reachable(direct, self.children_of), self.parents_of))
        return within(term.up, direct, self.parents_of) | within(term.down, direct, self.children_of)

    def matching(self, method: str, value: str) -> set[str]:
        name = method.partition(".")[0]
        if name == "selector":
            return self.of_named(value)
        if name in NEED_STATE:
            raise SelectorError(
                f"dpb has no selector method {name}: what it selects would differ from run to run; "
                "select by path, tag or group"
            )
        if name not in METHODS:
            hint = did_you_mean(name, [*METHODS, "selector"])
            raise SelectorError(f"dpb has no selector method {name}{hint}")
        return self.methods.matching(method, value)

    def of_named(self, pattern: str) -> set[str]:
        """The nodes of a selector in selectors.yml."""
        chosen: set[str] = set()
        for name, selector in self.manifest.selectors.items():
            if not fnmatchcase(name, pattern):
                continue
            if name in self.open_selectors:
                raise SelectorError(f"the selector {name} is defined by itself; mend selectors.yml")
            self.open_selectors.append(name)
            try:
                chosen |= self.of_definition(selector["definition"], self.says_how(name))
            except (KeyError, TypeError, ValueError):
                raise SelectorError(f"dpb cannot read the selector {name}; see selectors.yml") from None
            finally:
                self.open_selectors.pop()
        return chosen

    def picks_tests(self, selector: str) -> bool:
        """Whether it names a selector of selectors.yml that has an `indirect_selection`."""
        terms = map(parse_term, filter(None, re.split(r"[\s,]+", selector)))
        return any(term.method == "selector" and self.says_how(term.value) for term in terms)

    def says_how(self, pattern: str) -> bool:
        def definitions(wanted: str) -> list[Any]:
            named = self.manifest.selectors.items()
            return [one.get("definition") for name, one in named if fnmatchcase(name, wanted)]

        def used_by(wanted: str) -> list[str]:
            parts = mappings_in(definitions(wanted))
            return [str(part.get("value")) for part in parts if part.get("method") == "selector"]

        used = [definitions(name) for name in reachable([pattern], used_by)]
        return any(INDIRECT in part for part in mappings_in(used))

    def of_definition(self, definition: Any, with_tests: bool) -> set[str]:
        """`with_tests`, each term adds the tests of its nodes as dbt does, before terms are combined."""
        if isinstance(definition, str):
            return self.with_tests(parse_term(definition), "eager" if with_tests else "empty")
        for operator, combine in (("union", set.union), ("intersection", set.intersection)):
            if operator in definition:
                parts = definition[operator]
                exclusions = [part for part in parts if isinstance(part, dict) and "exclude" in part]
                included = [self.of_definition(part, with_tests) for part in parts if part not in exclusions]
                excluded = (self.excluded_by(part, with_tests) for part in exclusions)
                return combine(*included or [set()]).difference(*excluded)
        mode = definition.get(INDIRECT, "eager" if with_tests else "empty")
        return self.with_tests(term_of_mapping(definition), mode) - self.excluded_by(definition, with_tests)

    def excluded_by(self, definition: dict[str, Any], with_tests: bool) -> set[str]:
        return {key for part in definition.get("exclude", ()) for key in self.of_definition(part, with_tests)}

    def with_tests(self, term: Term, mode: str) -> set[str]:
        """The term's nodes, and the tests that this `indirect_selection` adds."""
        chosen = self.of_term(term)
        if mode == "empty" or (term.method == "selector" and self.says_how(term.value)):
            return chosen
        tests = self.tests_of(chosen)
        if mode == "eager":
            return chosen | tests
        enough = chosen
        if mode == "buildable":
            enough = {*reachable(chosen, self.parents_of), *self.manifest.sources}
        return chosen | {test for test in tests if enough.issuperset(self.manifest.nodes[test].parents)}

    def tests_of(self, keys: Iterable[str]) -> set[str]:
        return {
            child for key in keys for child in self.children_of(key) if self.manifest.nodes[child].is_test
        }

    def parents_of(self, key: str) -> Iterable[str]:
        return (parent for parent in self.manifest.nodes[key].parents if parent in self.manifest.nodes)

    def children_of(self, key: str) -> Iterable[str]:
        return self.manifest.children.get(key, ())


def mappings_in(definition: object) -> Iterator[dict[str, Any]]:
    if isinstance(definition, dict):
        yield definition
        definition = list(definition.values())
    for part in definition if isinstance(definition, list) else ():
        yield from mappings_in(part)


def parse_term(text: str) -> Term:
    match = TERM.fullmatch(text)
    if not match or not match["value"] or (match["at"] and match["down"] is not None):
        raise SelectorError(f"{text!r} is not a selector; write a name, or one such as path:models/orders")
    return Term(
        method=match["method"] or implied_method(match["value"]),
        value=match["value"],
        up=depth(match["up"] is not None, match["up"]),
        down=depth(match["down"] is not None, match["down"]),
        has_at=bool(match["at"]),
    )


def term_of_mapping(definition: dict[str, Any]) -> Term:
    """As selectors.yml writes one: `{tag: daily}`, or with `method` and `value`."""
    if len(definition) == 1:
        [(method, value)] = definition.items()
        return Term(method, str(value))
    value = str(definition["value"])
    return Term(
        method=definition.get("method") or implied_method(value),
        value=value,
        up=depth(definition.get("parents"), definition.get("parents_depth")),
        down=depth(definition.get("children"), definition.get("children_depth")),
        has_at=bool(definition.get("childrens_parents")),
    )


def implied_method(value: str) -> str:
    if "/" in value:
        return "path"
    return "file" if value.lower().endswith((".sql", ".py", ".csv")) else "fqn"


def depth(is_wanted: object, limit: str | int | None) -> int:
    if not is_wanted:
        return 0
    return int(limit) if limit else ANY_DEPTH


def within(steps: int, start: set[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """The nodes of `start`, and those at most so many steps from them."""
    if steps == ANY_DEPTH:
        return set(reachable(start, neighbours))
    distance = dict.fromkeys(start, 0)

    def near_enough(key: str) -> list[str]:
        found = list(neighbours(key)) if distance[key] < steps else []
        for neighbour in found:
            distance.setdefault(neighbour, distance[key] + 1)
        return found

    return set(reachable(start, near_enough))


def literal(text: str, exactly: bool = False) -> str:
    """A name or path as a selector's value, in which a space or a comma can only be a wildcard.

    `?` reads best. Where it would match another name too, `exactly` gives a narrower class.
    """
    escaped = re.sub(r"[*?\[]|\+(?=\d*$)", r"[\g<0>]", text)
    if exactly:
        return re.sub(r"\s", "[!!-~]", escaped.replace(",", "[+-.]"))
    return re.sub(r"[\s,]", "?", escaped)

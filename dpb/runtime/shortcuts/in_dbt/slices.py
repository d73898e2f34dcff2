"""The part of a project that a task needs.

It holds the task's nodes, each test that may read one, and the parents of both. Of the nodes further up, it
holds those that link the task to a node that matters: one that may have a PII mark, or that the task or a
test names. So a walk up the manifest from the task finds the marks that the whole project would show.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from ...graphs import reachable
from ..request import LongWay, Request
from .jinja_code import Code, Macros, source_name, template_code
from .namesakes import namesakes
from .outline import NODE_SECTIONS, TEST_KEYS, File, Outline, Test, Yaml, yaml_test

# What dbt builds nothing from, and would want the models of.
UNUSED_SECTIONS = ("analyses", "exposures", "metrics", "semantic_models", "saved_queries")
DROPS_TYPES = re.compile(r"(?i)\bdrop\s+(type|domain|schema|extension)\b")


class Project(NamedTuple):
    outline: Outline
    macros: Macros
    settings: list[Code]  # what may apply to any node, such as the configs in dbt_project.yml
    run_wide: list[Code]  # hooks, the query comment, functions, and the macros that dbt calls by itself
    ephemeral: set[str]  # the keys of dbt_project.yml that make models so
    hooks: list[str]  # and the other strings in its configs of nodes


class Choice(NamedTuple):
    names: set[str]
    cut: set[str]  # parents that are left out, of nodes that dbt will not compile
    tests: set[object]  # their keys


def names_of(node_ids: Iterable[str]) -> set[str]:
    names = set()
    for node_id in node_ids:
        kind, _, name = node_id.split(".", 2)
        if kind == "source":
            names.add(source_name(*name.split(".", 1)))
        else:  # a name may hold a dot, and may be followed by a version
            names |= {name, *(name[: version.start()] for version in re.finditer(r"\.v", name))}
    return names


def choose(project: Project, request: Request, also: Collection[str] = ()) -> Choice:
    """`also` names what dbt's parse has shown to be needed, though the text did not."""
    definitions = project.outline.definitions
    built = names_of(request.built)
    listed = ListedTests(request.tests)

    @cache
    def reads(*codes: Code) -> tuple[set[str], bool]:
        """The names that the code may read, and whether there may be others."""
        run = project.macros.run_by([*codes, *project.settings])
        return {name for code in run for name in code.reads}, any(code.reads_unknown for code in run)

    def test_parents(test: Test) -> set[str]:
        return reads(test.code)[0] | ({test.on} if test.on else set())

    def is_needed(test: Test) -> bool:
        parents = test_parents(test)
        if not parents or parents & built or reads(test.code)[1]:
            return True
        return listed.may_include(test)

    @cache
    def node_reads(name: str) -> tuple[set[str], bool]:
        return reads(*definitions[name].codes())

    def parents(name: str) -> set[str]:
        return node_reads(name)[0]

    def needed_parents(name: str) -> set[str]:
        is_compiled = name in built or definitions[name].may_be_ephemeral(project.ephemeral)
        return parents(name) if is_compiled else set()

    tests = [test for test in project.outline.tests if is_needed(test)]
    named = {*built, *names_of(request.watched), *also, *project.outline.sharing_a_file}
    named.update(dropping_types(project))
    named.update(reads(*project.run_wide)[0], *map(test_parents, tests))
    named.update(
        namesakes(project.outline, {*built, *(parent for name in built for parent in parents(name))})
    )
    named.update(reachable(named, needed_parents))

    children = defaultdict(list)
    ancestry = reachable(named, parents)
    for name in ancestry:
        for parent in parents(name):
            children[parent].append(name)
    notable = [name for name in ancestry if definitions[name].may_mark_pii() or node_reads(name)[1]]
    linking = reachable([*named, *notable], lambda name: children[name])
    names = set(reachable(linking, needed_parents))

    codes = [code for name in names for code in definitions[name].codes()]
    codes += [*(test.code for test in tests), *project.settings, *project.run_wide]
    if any("graph" in code.words for code in project.macros.run_by(codes)):
        raise LongWay("the project reads graph")
    cut = {parent for name in names for parent in parents(name)} - names
    return Choice(names, cut, {test.key for test in tests})


def dropping_types(project: Project) -> Iterator[str]:
    """The nodes whose hooks may drop a type. Wherever they are, `dropped_types.py` must find them."""
    droppers = {macro.code for macro in project.macros.all if DROPS_TYPES.search(macro.text)}

    def may_drop(texts: Iterable[str], codes: Iterable[Code]) -> bool:
        is_called = bool(droppers) and not droppers.isdisjoint(project.macros.run_by(codes))
        return is_called or any(map(DROPS_TYPES.search, texts))

    if may_drop(project.hooks, map(template_code, project.hooks)):
        raise LongWay("a hook in dbt_project.yml may drop a type")
    for name, definition in project.outline.definitions.items():
        texts = [*definition.properties, *(file.text for file in definition.files)]
        if any("hook" in text for text in texts) and may_drop(texts, definition.codes()):
            yield name


class ListedTests:
    """The tests that a task names by id. dbt names one after its file, its `name`, or what it is on."""

    def __init__(self, test_ids: Iterable[str]) -> None:
        self.names = {test_id.split(".", 2)[2] for test_id in test_ids}
        self.generic = {name.rpartition(".")[0] for name in self.names if "." in name}  # less their hashes

    def may_include(self, test: Test) -> bool:
        if isinstance(test.key, File):
            return test.key.stem in self.names
        subject = re.sub(r"\W", "_", (test.on or "").removeprefix("source:"))
        return any(f"_{subject}_" in name or name in test.code.words for name in self.generic)


def is_chosen(file: File, outline: Outline, choice: Choice) -> bool:
    if file.kind == "singular_test":
        return file in choice.tests
    if names := outline.names_in(file):
        return not choice.names.isdisjoint(names)
    return file.kind != "analysis"


def trimmed(document: Yaml, choice: Choice) -> Yaml:
    """A properties file, with only what is chosen. The original is left as it is."""

    def with_chosen_tests(entry: Yaml, name: str) -> Yaml:
        kept = dict(entry)
        for key in TEST_KEYS:
            if entry.get(key):
                kept[key] = [test for test in entry[key] if yaml_test(name, test).key in choice.tests]
        for key in ("columns", "versions"):
            if entry.get(key):
                kept[key] = [with_chosen_tests(part, name) for part in entry[key]]
        return kept

    def chosen(entries: Iterable[Yaml], names: Iterable[str]) -> list[Yaml]:
        pairs = zip(entries, names, strict=True)
        return [with_chosen_tests(entry, name) for entry, name in pairs if name in choice.names]

    def chosen_sources(sources: Iterable[Yaml]) -> Iterable[Yaml]:
        for source in sources:
            tables = source.get("tables") or []
            kept = chosen(tables, (source_name(source["name"], table["name"]) for table in tables))
            if any(name.startswith(source_name(source["name"], "")) for name in choice.names):
                yield source | {"tables": kept} if tables else source

    def section(key: str, entries: Any) -> Any:
        if key in NODE_SECTIONS:
            return chosen(entries, (entry["name"] for entry in entries))
        if key == "sources":
            return list(chosen_sources(entries))
        if key == "unit_tests":
            return [test for test in entries if yaml_test(test["model"], test).key in choice.tests]
        if key == "data_tests":
            files = {test.stem for test in choice.tests if isinstance(test, File)}
            return [entry for entry in entries if entry["name"] in files]
        return [] if key in UNUSED_SECTIONS else entries

    return {key: section(key, entries) for key, entries in document.items()}


def says_nothing(document: Mapping[str, Any]) -> bool:
    return not any(entries for key, entries in document.items() if key != "version")

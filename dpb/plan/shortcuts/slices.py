"""The part of a project that a task has dbt parse.

It holds the task's nodes, the tests that run in it, the parents of both, and each node that the task looks up
in the manifest. Those have their own files, so dbt works out where each of them is. Their other parents only
have to exist, so empty stand-ins do for them.
"""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from dpb.dbt.node import Node
from dpb.plan.shortcuts.jinja_signs import ANY_CALL, Sign, union
from dpb.plan.shortcuts.project_outline import Doubt, ProjectOutline, entry_of
from dpb.runtime.graphs import reachable
from dpb.runtime.repo_files import YAML_SUFFIXES
from dpb.runtime.shapes.shortcuts import Role, Slice, SlicedNode, entry_roles


class Needs(NamedTuple):
    """All that a task's slice depends on, beside the project. Each list has ids, in order."""

    product: str
    own: list[str]  # the nodes that it builds, and the sources that it tests
    tests: list[str]  # beyond those that read its own nodes
    tests_elsewhere: list[str]
    named: list[str]  # the nodes that it looks up in the manifest
    ruled: list[str]  # those that the tests of its rules read


class TaskSlice:
    def __init__(self, outline: ProjectOutline, needs: Needs) -> None:
        self.outline = outline
        self.needs = needs
        self.nodes = outline.manifest.nodes
        self.children = outline.manifest.children
        self.own = needs.own
        tests = {test for key in self.own for test in self.tests_reading(key)}
        tests = tests.union(needs.tests).difference(needs.tests_elsewhere)
        self.tests = [self.nodes[key] for key in sorted(tests) if key in self.nodes]

    def tests_reading(self, key: str) -> Iterator[str]:
        return (child for child in self.children.get(key, ()) if child.startswith(("test.", "unit_test.")))

    def parents(self, key: str) -> list[str]:
        return [parent for parent in self.nodes[key].parents if parent in self.nodes]

    @cached_property
    def compiled(self) -> list[str]:
        """The nodes whose Jinja dbt runs."""
        start = [*self.own, *(test.unique_id for test in self.tests), *self.outline.everywhere]
        return reachable(start, lambda key: (one for one in self.parents(key) if self.nodes[one].is_inlined))

    @cached_property
    def tested(self) -> set[str]:
        """The nodes whose YAML entries keep their tests."""
        declaring = {key for test in self.tests for key in declared_on(test)}.union(self.own)
        return {*reachable(declaring & self.nodes.keys(), self.fellows)}

    def fellows(self, key: str) -> Iterator[str]:
        fellows = self.outline.fellows(self.nodes[key])
        return (fellow.unique_id for fellow in fellows if fellow.unique_id in self.nodes)

    @cached_property
    def ancestry(self) -> set[str]:
        return set(reachable(self.compiled, self.parents))

    def linking(self) -> list[str]:
        """The nodes that lead from one that is built or tested to another. dbt's order depends on them."""
        start = [
            *self.own,
            *self.needs.ruled,
            *(parent for test in self.tests for parent in self.parents(test.unique_id)),
        ]
        return reachable(start, lambda key: filter(self.ancestry.__contains__, self.children.get(key, ())))

    @cached_property
    def real(self) -> set[str]:
        """The nodes that have their own files."""
        declared = (test for key in self.tested for test in self.tests_reading(key))
        kept_tests = [test for test in declared if not self.tested.isdisjoint(declared_on(self.nodes[test]))]
        read = (parent for key in (*self.compiled, *kept_tests) for parent in self.parents(key))
        named = (key for key in self.needs.named if not self.nodes[key].is_test)
        start = [*self.compiled, *self.tested, *read, *named, *self.linking()]

        def needed_by(key: str) -> list[str]:
            return [*self.fellows(key), *(one for one in self.parents(key) if not self.can_stand_in(one))]

        return set(reachable(start, needed_by))

    def can_stand_in(self, key: str) -> bool:
        """The hooks that dbt_project.yml gives a model would apply to its stand-in."""
        node = self.nodes[key]
        if node.resource_type != "model" or node.is_versioned or self.outline.fellows(node):
            return False
        hooks = self.outline.signs.reach.texts("\n".join(node.hooks)) if node.hooks else ()
        return not any(map(ANY_CALL.search, hooks))

    def sliced_nodes(self) -> Iterator[tuple[str, SlicedNode]]:
        parents = {parent for key in self.real for parent in self.parents(key)}
        for key in sorted(parents - self.real):
            path = posixpath.splitext(self.outline.file_of(self.nodes[key]))[0]
            yield key, SlicedNode(role="stand_in", entry="", files=[f"{path}.sql"])
        for key in sorted(self.real):
            node = self.nodes[key]
            if not node.test_metadata and not node.is_project_hook:
                role: Role = "tested" if key in self.tested else "read"
                files = {self.outline.file_of(one) for one in (node, *self.outline.fellows(node))}
                own_files = sorted(file for file in files if not file.endswith(YAML_SUFFIXES))
                yield key, SlicedNode(role=role, entry=entry_of(node), files=own_files)

    def data(self) -> Slice:
        """Its nodes are there even if it is ruled out, so that their records do not change with that."""
        outline = self.outline
        nodes = dict(self.sliced_nodes())
        roles = entry_roles(nodes)
        paths = sorted({path for name in ("", *roles) for path in outline.describing.get(name, ())})
        packages = outline.packages.values()
        data = Slice(
            packages=[package.folder for package in packages],
            models=[path for package in packages for path in package.paths["model-paths"]],
            shared=outline.shared_folders,
            rules=f"{outline.dbt.generated_folder('test-paths')}/{self.needs.product}"
            if outline.dbt.paths["test-paths"]
            else "",
            nodes=nodes,
            properties=paths,
            outlines={},
        )
        for file in (outline.properties[path] for path in paths):
            has_more = file.has_more or any(
                name not in roles or (has_tests and roles[name] != "tested")
                for name, has_tests in file.entries.items()
            )
            if has_more and file.outline:
                data["outlines"][file.digest] = file.outline
        if refusal := self.refusal():
            data["refusal"] = refusal
        elif doubt := first_with(Sign.VARS, self.doubts):
            data["refusal_with_vars"] = f"{doubt.what} may depend on the run's vars"
        return data

    def refusal(self) -> str | None:
        signs = union({self.outline.run_wide_signs, *map(self.outline.signs_of, self.compiled)})
        if Sign.GRAPH in signs:
            return "the project reads graph"
        if Sign.SELECTED_RESOURCES in signs:
            return "the project reads selected_resources"
        if doubt := first_with(Sign.ENVIRONMENT, self.doubts):
            return f"{doubt.what} may depend on the environment or the target"
        return self.outline.refusal

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Above the task, another ref could lead to a PII mark."""
        found = filter(None, map(self.outline.doubt_of, self.ancestry | self.real))
        return [*self.outline.doubts, *sorted(found, key=lambda doubt: doubt.what)]


def first_with(sign: Sign, doubts: Iterable[Doubt]) -> Doubt | None:
    return next((doubt for doubt in doubts if sign in doubt.signs), None)


def declared_on(test: Node) -> list[str]:
    """The node in whose YAML entry a generic test stands. Of a source's, dbt does not say which."""
    if test.attached_node:
        return [test.attached_node]
    return [key for key in test.parents if key.startswith("source.")] if test.test_metadata else []

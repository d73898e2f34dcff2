"""Which modules of the runtime some code can reach.

Patterns find the imports, since parsing the runtime would double the time of `generate`. A test compares
them with Python's parser. An import that only some repos reach lies in a function, and names its part:

    from .python_cache import PythonCache  # only for: cache

The parts are the steps, the runtimes, the warehouses, `stepwise` and `cache`.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from dpb.emit.shipped import PACKAGE
from dpb.runtime.graphs import reachable

RUNTIME = PACKAGE / "runtime"
IMPORT = re.compile(r"from (\.+)([\w.]*) import (\([^)]*\)|[^#\n]*)(?:# only for: (\w+))?")
FOR_TYPES_ALONE = re.compile(r"\nif TYPE_CHECKING:.*(?:\n+ .*)+")
LOAD = re.compile(r"""load(?:["']\])?\(\s*["']([\w.]+)["']""")  # a call of `loader.load`
NEAR_FILE = re.compile(r'__file__\)(?:\.resolve\(\))?\.parent(?:s\[(\d)\])? / "([\w./]+)"')


class RuntimeModules:
    """Each is known by its path in the runtime, such as `steps/build_dbt.py`."""

    @cached_property
    def paths(self) -> set[str]:
        return {path.relative_to(RUNTIME).as_posix() for path in RUNTIME.rglob("*.py")}

    def reached_from(self, texts: Iterable[str], parts: Collection[str]) -> list[str]:
        """By generated files, in a repo that uses these parts."""
        entries = ["loader.py", *(path for text in texts for path in self.loaded_by(text))]
        return sorted(reachable(entries, lambda path: self.needed_by(path, parts)))

    def needed_by(self, path: str, parts: Collection[str]) -> Iterator[str]:
        text = FOR_TYPES_ALONE.sub("", (RUNTIME / path).read_text("utf-8"))
        folder = path.split("/")[:-1]
        for depth in range(len(folder) + 1):
            yield from self.module(folder[:depth])
        for dots, module, names, part in IMPORT.findall(text):
            if not part or part in parts:
                imported = [*above(folder, len(dots) - 1), *filter(None, module.split("."))]
                yield from self.module(imported)
                for name in re.findall(r"\w+", names):
                    yield from self.module([*imported, name])
        yield from self.loaded_by(text)
        for levels, name in NEAR_FILE.findall(text):
            near = posixpath.join(*above(folder, int(levels or 0)), name)
            yield from (other for other in self.paths if near in (other, posixpath.dirname(other)))

    def loaded_by(self, text: str) -> Iterator[str]:
        for name in set(LOAD.findall(text)):
            yield from self.module(name.split("."))

    def module(self, names: list[str]) -> set[str]:
        """Its file, if there is such a module."""
        return self.paths & {"/".join(names) + ".py", "/".join([*names, "__init__.py"])}


def above(folder: list[str], levels: int) -> list[str]:
    return folder[: len(folder) - levels]

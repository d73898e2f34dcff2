"""Runtime modules, joined into the tail of one file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from dpb.emit.shipped import PACKAGE

IMPORT = re.compile(r"^(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))\n", re.MULTILINE)
OURS = "dpb.runtime."


class Module(NamedTuple):
    needs: list[str]
    imports: list[tuple[str, str | None]]
    text: str


@cache
def module(name: str) -> Module:
    source = (PACKAGE / "runtime" / f"{name}.py").read_text("utf-8")
    needs, imports = [], list[tuple[str, str | None]]()
    for whole, package, names in IMPORT.findall(source):
        if package.startswith(OURS):
            needs.append(package.removeprefix(OURS))
        else:
            imports += [(whole, None)] if whole else [(package, one) for one in re.findall(r"\w+", names)]
    _, docstring, body = IMPORT.sub("", source).split('"""', 2)
    title = "".join(f"# {line}".rstrip() + "\n" for line in f"---- {name}: {docstring.strip()}".splitlines())
    return Module(needs, imports, f"{title}\n\n{body.strip()}")


@cache
def bundle(names: tuple[str, ...]) -> str:
    modules: dict[str, Module] = {}

    def include(wanted: Iterable[str]) -> None:
        for name in wanted:
            if name not in modules:
                include(module(name).needs)
                modules[name] = module(name)

    include(names)
    whole, parts = set(), defaultdict(set)
    for package, name in (one for included in modules.values() for one in included.imports):
        if name:
            parts[package].add(name)
        else:
            whole.add(package)
    imports = [f"import {package}" for package in sorted(whole)]
    imports += [f"from {package} import {', '.join(sorted(parts[package]))}" for package in sorted(parts)]
    return "\n\n\n".join(["\n".join(imports), *(included.text for included in modules.values())])

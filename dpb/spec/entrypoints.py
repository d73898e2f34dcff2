"""Checks of a build function, from its source: the user's code is not run until its task is."""

import ast
from functools import cache
from pathlib import Path, PurePosixPath

from dpb.errors import Position, Problems, did_you_mean
from dpb.spec.files import Build


def check_entrypoint(root: Path, folder: str, build: Build, problems: Problems) -> None:
    at = build.entrypoint.at
    file, _, name = build.entrypoint.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier() or PurePosixPath(file).is_absolute():
        problems.error(
            at, f"entrypoint: expected file.py:function, from the product's folder, not {build.entrypoint!r}"
        )
        return
    path = root / folder / file
    if not path.is_file():
        nearby = [str(other.relative_to(root / folder)) for other in (root / folder).rglob("*.py")]
        problems.error(at, f"entrypoint: there is no file {folder}/{file}{did_you_mean(file, nearby)}")
        return
    try:
        functions, other_names = definitions(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        line = Position(f"{folder}/{file}", getattr(error, "lineno", None) or 1)
        problems.error(line, f"this is not valid Python: {getattr(error, 'msg', error)}")
        return

    function = functions.get(name)
    if isinstance(function, ast.AsyncFunctionDef):
        problems.error(at, f"entrypoint: {name} is async; wrap it in a function that calls asyncio.run")
    elif function and not function.decorator_list and name not in other_names:
        check_params(function, build, problems)
    elif not function and not {name, "*"} & other_names:
        problems.error(at, f"entrypoint: {file} has no function {name}{did_you_mean(name, functions)}")


@cache
def definitions(source: bytes) -> tuple[dict[str, ast.FunctionDef | ast.AsyncFunctionDef], set[str]]:
    """A module's functions, and the other names that it may bind."""
    functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
    others = set()
    pending: list[ast.AST] = [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions.setdefault(node.name, node)  # the stack gives the last one first
        elif isinstance(node, ast.ClassDef | ast.alias):
            others.add(getattr(node, "asname", None) or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            others.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    return functions, others


def check_params(function: ast.FunctionDef, build: Build, problems: Problems) -> None:
    signature, at = function.args, build.lines.get("params", build.entrypoint.at)
    accepted = [argument.arg for argument in signature.args + signature.kwonlyargs]
    positional = signature.posonlyargs + signature.args
    required = positional[: len(positional) - len(signature.defaults)]
    required += [
        one for one, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if not default
    ]
    for param in build.params:
        if param == "context":
            problems.error(at, "params: context is what dpb passes; give this param another name")
        elif param not in accepted and not signature.kwarg:
            problems.error(at, f"params: {function.name} takes no {param}{did_you_mean(param, accepted)}")
    unreadable = "params" in build.lines and not build.params  # and reported as such
    for argument in required:
        if argument.arg not in (*build.params, "context") and not unreadable:
            problems.error(at, f"{function.name} needs {argument.arg}; give it under params")

"""Loading and calling the user's build code."""

import gc
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from dpb.runtime.reporting import TaskError


@contextmanager
def user_function(root: Path, file: str, name: str) -> Iterator[Callable[..., Any]]:
    with user_module(root, file, f"{file}:{name}") as module:
        if not callable(function := getattr(module, name, None)):
            raise TaskError(f"{file} has no function {name}; run dpb generate")
        yield function


@contextmanager
def user_module(root: Path, file: str, title: str) -> Iterator[ModuleType]:
    """What its code raises becomes a failure at the user's own line."""
    path = root / file
    spec = importlib.util.spec_from_file_location("_dpb_entrypoint", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise TaskError(f"{file} is not at {path}; deploy the repo together with the generated file")
    with modules_beside(path):
        try:
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            yield module
        except TaskError:
            raise
        except (Exception, SystemExit) as error:
            frames = [
                f"{Path(frame.filename).relative_to(root)}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
                if Path(frame.filename).is_relative_to(path.parent)
            ]
            where = "".join(f"\n  at {frame}" for frame in reversed(frames))
            raise TaskError(f"{title} raised {type(error).__name__}: {error}{where}") from error


@contextmanager
def modules_beside(path: Path) -> Iterator[None]:
    """Let a file import its neighbours, and forget them after, so that two products never mix."""
    folder = path.parent
    names = {entry.stem for entry in folder.iterdir() if entry.suffix == ".py" or any(entry.glob("*.py"))}
    names = (names - sys.stdlib_module_names) | {"_dpb_entrypoint"}

    def take_loaded() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in names}

    namesakes = take_loaded()
    # Bytecode would litter the repo, and Python takes it for fresh after an edit within the second.
    wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote_no_bytecode
        for module in take_loaded().values():
            vars(module).clear()  # closes a connection that it kept in a global
        sys.modules.update(namesakes)
        gc.collect()

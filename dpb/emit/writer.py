"""Writing files: all of them or none, and never over one that dpb did not make."""

import os
import re
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dpb.emit.shipped import HEADER
from dpb.errors import Position, Problem, Problems, failure
from dpb.runtime.graphs import reachable

# After any byte order mark, in a comment of Python or YAML, SQL, HTML or SVG, Mermaid, DOT, or JSON Schema.
OUR_HEADER = re.compile(rb'(\xef\xbb\xbf)?(# |-- |<!-- |%% |// |\{"\$comment": ")' + HEADER.encode())
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Changes(NamedTuple):
    write: dict[Path, str | bytes]  # encoded one at a time, or every file would be in memory twice
    remove: list[Path]
    unchanged: int = 0
    warnings: Sequence[Problem] = ()


def changes(root: Path, files: Mapping[Path, str], earlier: Iterable[Path]) -> Changes:
    problems = Problems()
    write: dict[Path, str | bytes] = {}
    for folder in reachable((path.parent for path in files), lambda folder: [folder.parent]):
        if folder.is_file():
            message = "dpb must make a folder of this name; move the file away, or choose another folder"
            problems.error(Position(os.path.relpath(folder, root)), message)
    for path, text in files.items():
        content = text.encode()
        existing = content_of(path)
        if existing is not None and not OUR_HEADER.match(existing):
            message = "dpb must write this file, but did not make the one that is there; move it away"
            problems.error(Position(os.path.relpath(path, root)), message)
        elif existing is None or existing.replace(b"\r\n", b"\n") != content:  # git may check out CRLF
            write[path] = text
    problems.stop_on_errors()
    remove = sorted({path for path in earlier if path not in files and is_ours(path)})
    return Changes(write, remove, len(files) - len(write))


def content_of(path: Path) -> bytes | None:
    """None if nothing is there. A folder has none."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except IsADirectoryError:
        return b""


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(OUR_HEADER.match(file.read(100)))


def apply(pending: Changes) -> None:
    """Write every file beside its place first, then rename. A failure or an interrupt undoes it all."""
    replaced = [path for path in [*pending.write, *pending.remove] if path.exists()]
    with stop_signals_held():
        try:
            with ExitStack() as undo:
                for path, content in pending.write.items():
                    make_folder(path.parent, undo)
                    undo.callback(quietly, beside(path, "new").unlink)
                    beside(path, "new").write_bytes(content.encode() if isinstance(content, str) else content)
                for path in replaced:
                    undo.callback(quietly, beside(path, "old").unlink)
                    beside(path, "old").write_bytes(path.read_bytes())

                for path in replaced:
                    undo.callback(quietly, beside(path, "old").replace, path)
                for path in pending.write.keys() - replaced:
                    undo.callback(quietly, path.unlink)
                for path in pending.remove:
                    path.unlink()
                for path in pending.write:
                    beside(path, "new").replace(path)
                if signal.sigpending() & STOP_SIGNALS:
                    raise failure("interrupted; no file was changed")
                undo.pop_all()
        except OSError as error:
            raise failure(f"cannot write {path}: {error.strerror}; no file was changed") from None
        for path in replaced:
            beside(path, "old").unlink()
        for path in pending.remove:
            remove_bytecode(path)
            for folder in filter(is_generated_folder, path.parents):
                quietly(folder.rmdir)  # if it is now empty


def remove_bytecode(module: Path) -> None:
    """Or it would keep the module's folder from being empty."""
    cache = module.with_name("__pycache__")
    for path in cache.glob(f"{module.stem}.*.pyc"):
        quietly(path.unlink)
    quietly(cache.rmdir)


def is_generated_folder(folder: Path) -> bool:
    return "dpb" in folder.parts[-2:] or "_dpb" in folder.parts[-3:]


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """They act once the block ends, so that not even a second Ctrl-C cuts the undoing short."""
    heeded = {number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, heeded)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(quietly, folder.rmdir)


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.{suffix}")


def quietly(action: Callable[..., object], *arguments: Path) -> None:
    with suppress(OSError):
        action(*arguments)

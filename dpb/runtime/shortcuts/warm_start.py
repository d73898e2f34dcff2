"""A dbt that has done its imports before it is needed, and is forked for each command.

Most of a small dbt run is its start. `dpb run` shares one start among all of its tasks, which are its forks,
and hides it behind planning. A task on an orchestrator hides it behind its first queries.
"""

import json
import os
import re
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TextIO

from ..dbt_project.dotenv import find_dotenv

SERVER = Path(__file__).parent / "in_dbt/warm_server.py"
# What pip, uv and conda write for dbt-core. Any other program may do more than start dbt.
SCRIPT_LINE = re.compile(
    r"""(#.*)?|import (re|sys)|from dbt\.cli\.main import cli|if __name__ == ['"]__main__['"]:"""
    r"""|((el)?if )?sys\.argv\[0\].*|sys\.exit\(cli\(\)\)"""
)


class WarmDbt(NamedTuple):
    program: str
    dotenv: Path | None  # which dbt reads as it starts

    @classmethod
    def of(cls, program: str, folder: Path) -> Self:
        dotenv = find_dotenv(folder)
        return cls(program, dotenv.resolve() if dotenv else None)


SERVERS: dict[WarmDbt, socket.socket] = {}


def python_of(program: str) -> str | None:
    """The Python that a plain `dbt` script names. None for a wrapper."""
    with suppress(OSError, UnicodeError), Path(program).open(encoding="utf-8") as script:
        text = script.read(2000)
        shebang = re.match(r"#!(/\S*python[\d.]*)\n", text)
        lines = [line.strip() for line in text.splitlines()]
        if shebang and "sys.exit(cli())" in lines and all(map(SCRIPT_LINE.fullmatch, lines)):
            return shebang[1]
    return None


@contextmanager
def warm_dbt(program: str, folder: Path, adapter: str, is_sure: bool) -> Iterator[None]:
    """Within this, and in forks, `start_warm` works. Unless dbt `is_sure` to run, it waits to be asked."""
    key = WarmDbt.of(program, folder)
    # Elsewhere, a process that has imported this much is not safe to fork.
    python = python_of(program) if sys.platform == "linux" else None
    if key in SERVERS or not python or not os.access(python, os.X_OK) or not folder.is_dir():
        yield
        return
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [python, SERVER, program, adapter, str(theirs.fileno()), "now" if is_sure else "later"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    SERVERS[key] = ours
    try:
        yield
    finally:
        SERVERS.pop(key, None)  # another thread's step may have done so
        ours.close()  # which would end it, were this process killed
        server.terminate()
        server.wait()


class ForkedDbt:
    """As much of a `Popen` as a caller of dbt needs. If its caller dies, dbt gets SIGINT."""

    def __init__(self, pid: int, stdout: TextIO, answers: TextIO) -> None:
        self.pid = pid
        self.stdout = stdout
        self.answers = answers
        self.returncode = 1

    def communicate(self, timeout: float) -> None:
        """Waits for dbt to end, and drops what it still prints."""
        deadline = time.monotonic() + timeout
        while select.select([self.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            if not os.read(self.stdout.fileno(), 65536):
                return
        raise subprocess.TimeoutExpired("dbt", timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stdout.close()
        with self.answers:
            self.returncode = int(self.answers.readline() or 1)


def start_warm(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], hold: Sequence[int]
) -> ForkedDbt | None:
    """Starts dbt in a session of its own, with the descriptors `hold` open. None if no warm dbt can."""
    if not (server := SERVERS.get(WarmDbt.of(arguments[0], folder))):
        return None
    ours, theirs = socket.socketpair()
    reading, writing = os.pipe()
    with ExitStack() as unless_started, ours:
        stdout = unless_started.enter_context(os.fdopen(reading, encoding="utf-8", errors="replace"))
        answers = unless_started.enter_context(ours.makefile())
        try:
            with theirs, os.fdopen(writing, "wb"):
                socket.send_fds(server, [b"."], [theirs.fileno(), writing, *hold])
            ours.sendall(json.dumps([arguments, str(folder), dict(environment)]).encode() + b"\n")
            pid = answers.readline()
        except OSError:
            return None
        if not pid:
            return None
        unless_started.pop_all()
        return ForkedDbt(int(pid), stdout, answers)

"""Traces and other answers from earlier commands, by a digest of all that went into them."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec

from dpb.tracing.job import Job, Trace

ENCODER = msgspec.msgpack.Encoder(enc_hook=str)
Answer = TypeVar("Answer")


class Memo:
    def __init__(self, path: Path | None, setting: object) -> None:
        """`setting` is what all answers depend on."""
        self.path = path
        self.earlier: dict[bytes, msgspec.Raw] = {}
        self.kept: dict[bytes, msgspec.Raw] = {}
        self.is_changed = False
        self.base = hashlib.blake2b(ENCODER.encode([setting, tracer_version()]), digest_size=16)
        if path:
            with suppress(OSError, msgspec.DecodeError):
                self.earlier = msgspec.msgpack.decode(path.read_bytes(), type=dict[bytes, msgspec.Raw])

    def get(
        self,
        question: object,
        kind: type[Answer],
        compute: Callable[[], Answer],
        still_holds: Callable[[Answer], bool] = lambda answer: True,
    ) -> Answer:
        digest = self.base.copy()
        digest.update(ENCODER.encode(question))
        key = digest.digest()
        if (stored := self.kept.get(key, self.earlier.get(key))) is not None:
            with suppress(msgspec.DecodeError):
                answer = msgspec.msgpack.decode(stored, type=kind)
                if still_holds(answer):
                    self.kept[key] = stored
                    return answer
        answer = compute()
        self.kept[key] = msgspec.Raw(ENCODER.encode(answer))
        self.is_changed = True
        return answer

    def save(self) -> None:
        """Writes the file. It keeps some unused entries, for whoever switches between two branches."""
        if not self.path or not self.is_changed:
            return
        spare = [key for key in self.earlier if key not in self.kept][: len(self.kept)]
        write_cache_file(self.path, ENCODER.encode(self.kept | {key: self.earlier[key] for key in spare}))


def write_cache_file(path: Path, content: bytes) -> None:
    beside = path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):  # a read-only repo is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        beside.write_bytes(content)
        beside.replace(path)


class TraceCache(Memo):
    def __init__(self, path: Path | None, setting: object, checksum_of: Callable[[str], str | None]) -> None:
        """`checksum_of` gives a macro's present checksum."""
        super().__init__(path, setting)
        self.checksum_of = checksum_of

    def trace(self, job: Job, compute: Callable[[Job], Trace]) -> Trace:
        return self.get(job, Trace, lambda: compute(job), self.has_same_macros)

    def has_same_macros(self, trace: Trace) -> bool:
        return all(self.checksum_of(macro) == checksum for macro, checksum in trace.macros.items())


@cache
def tracer_version() -> bytes:
    """The version of this package's code and of sqlglot, without importing it."""
    spec = find_spec("sqlglot")
    installed = Path(spec.origin).stat().st_mtime_ns if spec and spec.origin else None
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return hashlib.blake2b(ENCODER.encode([installed, code])).digest()

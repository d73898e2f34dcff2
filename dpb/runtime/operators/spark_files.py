"""A product's folder as the files of a PySpark batch, which has no working directory of ours."""

import io
import zipfile
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

from ..reporting import TaskError

MOST_BYTES = 50_000_000
DRIVER = """\
import base64, io, os, sys, tempfile, zipfile
folder = tempfile.mkdtemp()
zipfile.ZipFile(io.BytesIO(base64.b64decode({archive!r}))).extractall(folder)
os.chdir(folder)
sys.argv[1:] = {arguments!r}
exec({loader!r})
"""


def driver_program(folder: Path, command: list[str]) -> bytes:
    """One file that unpacks the folder, and does in it what the command `python -c ...` would."""
    _, _, loader, *arguments = command
    archive = b64encode(zipped(files_in(folder)))
    return DRIVER.format(archive=archive, arguments=arguments, loader=loader).encode()


def executor_modules(folder: Path, file: str) -> bytes:
    """The build code and its neighbours, under the names by which a pickled function asks for them."""
    entrypoint = folder / file
    modules = {name: path for name, path in files_in(entrypoint.parent).items() if path.suffix == ".py"}
    return zipped(modules | {"_dpb_entrypoint.py": entrypoint})


def files_in(folder: Path) -> dict[str, Path]:
    """By name. Hidden files, such as `.env`, stay here."""
    files = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            files[name.as_posix()] = path
    if sum(path.stat().st_size for path in files.values()) > MOST_BYTES:
        raise TaskError(f"{folder} is over {MOST_BYTES:,} bytes, too much to send; keep its data in a bucket")
    return files


def zipped(files: Mapping[str, Path]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name, path in files.items():
            archive.write(path, name)
    return content.getvalue()

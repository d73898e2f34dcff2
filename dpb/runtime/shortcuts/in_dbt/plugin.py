"""Puts proofs into the dbt that is running, if it is a version whose insides they were tested on."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from ..request import Request

TESTED_VERSIONS = ("1.8", "1.9", "1.10", "1.11", "1.12")


def install(request_file: Path) -> None:
    from dbt.version import __version__

    request = Request(**json.loads(request_file.read_text()))
    Path(request.notes_file).touch()
    if ".".join(__version__.split(".")[:2]) not in TESTED_VERSIONS:
        known = f"{TESTED_VERSIONS[0]} to {TESTED_VERSIONS[-1]}"
        request.note(f"no proofs: they are for dbt {known}, and this is {__version__}")
    elif sys.version_info < (3, 10):  # noqa: UP036 (dbt may have a Python of its own)
        request.note("no proofs: they need dbt to run on Python 3.10 or later")
    else:
        try:
            install_all(request)
        except (ImportError, AttributeError) as error:
            request.note(f"no proofs: this dbt is not as expected: {error}")


def install_all(request: Request) -> None:
    from .overheads import drop_overheads
    from .proving import install_proofs

    drop_overheads()
    install_proofs(request)

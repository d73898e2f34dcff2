"""The file `.env`, from which dbt 1.12 and later take the variables that the environment lacks."""

import codecs
import os
import re
from pathlib import Path

ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?'?(?P<name>[^=\#\s']+)'?[ \t]*=[ \t]*
    (?: '(?P<single>(?:\\'|[^'])*)' | "(?P<double>(?:\\"|[^"])*)" | (?P<bare>.*) )""",
    re.MULTILINE | re.VERBOSE,
)
REFERENCE = re.compile(r"\$\{(?P<name>[^}:]*)(?::-(?P<default>[^}]*))?\}")


def find_dotenv(project: Path) -> Path | None:
    """The nearest one, in the project's folder or above it."""
    candidates = (folder / ".env" for folder in (project, *project.parents))
    return next((path for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113 (never raises)


def read_dotenv(project: Path) -> dict[str, str]:
    path = find_dotenv(project)
    try:
        text = path.read_text("utf-8-sig", "replace") if path else ""
    except OSError:
        return {}

    values: dict[str, str] = {}

    def expand(reference: re.Match[str]) -> str:
        name = reference["name"]
        return os.environ.get(name, values.get(name, reference["default"] or ""))

    for assignment in ASSIGNMENT.finditer(text):
        values[assignment["name"]] = REFERENCE.sub(expand, unquoted(assignment))
    return values


def unquoted(assignment: re.Match[str]) -> str:
    if assignment["single"] is not None:
        return re.sub(r"\\([\\'])", r"\1", assignment["single"])
    if assignment["double"] is not None:
        escape = r"""\\[\\'"abfnrtv]"""
        return re.sub(escape, lambda found: codecs.decode(found[0], "unicode-escape"), assignment["double"])
    return re.sub(r"\s+#.*", "", assignment["bare"]).rstrip()

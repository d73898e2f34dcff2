"""What dbt's work depends on, beside its models: settings files, the environment, and its own version."""

import re
from pathlib import Path

DBT_SETTINGS_FILES = (
    *(f"{name}.yml" for name in ("dbt_project", "packages", "dependencies", "package-lock", "vars")),
    *("selectors.yml", "catalogs.yml", ".dbtignore", ".env"),
)
PARSED_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".md", ".jinja", ".jinja2", ".j2", ".dbtignore", ".env")
# What differs from one shell, worker or try to the next.
PASSING_VARIABLE = re.compile(
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|TMPDIR|DPB_CACHE_DIR|_?AIRFLOW_(CTX|_REEXECUTED|PARSING)\w*|(DAGSTER|KUBERNETES)_\w*"
)


def read_if_parsed(path: str) -> bytes:
    if not path.lower().endswith(PARSED_SUFFIXES):
        return b""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than a small file does)
            return file.read()
    except OSError:
        return b""


def dbt_installation(program: str) -> list[object]:
    """Stands for dbt's version, which would take a second to ask for."""
    path = Path(program).resolve()
    return [*installed_beside(program, "dbt*")] or [str(path), path.stat().st_mtime_ns]


def installed_beside(program: str, pattern: str) -> list[str]:
    """The packages in the environment of a program, each as `name-version.dist-info`."""
    environment = Path(program).resolve().parent.parent
    return sorted(found.name for found in environment.glob(f"lib/*/site-packages/{pattern}.dist-info"))


def installed_version(program: str, package: str) -> tuple[int, ...] | None:
    """Its major and minor number. None if the program is in no Python environment that has the package."""
    for name in installed_beside(program, f"{package}-*"):
        return tuple(int(number) for number in re.findall(r"\d+", name)[:2])
    return None

"""A digest of all that dbt's parse depends on."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dpb.dbt.project import DbtProject
from dpb.spec.settings import DbtSettings

PARSED_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".md", ".jinja", ".jinja2", ".j2", ".dbtignore")
ENV_VAR = re.compile(rb"""\benv_var\s*\(\s*(?:\\?["']+(\w+)\\?["']+\s*[,)])?""")
SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL")


def fingerprint(dbt: DbtProject, settings: DbtSettings, program: str, sources: str) -> str:
    """`sources` are the generated ones as they should be, whatever is on disk."""
    digest = hashlib.blake2b(json.dumps([str(dbt.folder), settings.target, settings.vars]).encode())
    digest.update(repr(installation(program)).encode())
    sources_file = str(dbt.sources_file)
    variables: set[bytes] = set()
    for path in sorted({*project_files(dbt), str(dbt.profiles_file(settings)), sources_file}):
        content = sources.encode() if path == sources_file else read_if_parsed(path)
        digest.update(b"%s\0%d\0%s" % (os.fsencode(path), len(content), content))
        if b"env_var" in content:
            variables.update(ENV_VAR.findall(content))

    # A name that is computed could be any.
    names = {os.fsdecode(name) for name in variables}
    for name, value in sorted(os.environ.items()):
        if name in names or name.startswith("DBT_") or ("" in names and name not in SHELL_STATE):
            digest.update(os.fsencode(f"{name}={value}\0"))
    return digest.hexdigest()


def read_if_parsed(path: str) -> bytes:
    """Of a seed or any other file, only the name counts."""
    try:
        return Path(path).read_bytes() if path.lower().endswith(PARSED_SUFFIXES) else b""
    except OSError:
        return b""


def project_files(dbt: DbtProject) -> Iterator[str]:
    for name in ("dbt_project", "packages", "dependencies", "package-lock", "selectors", "vars", "catalogs"):
        yield str(dbt.folder / f"{name}.yml")
    yield str(dbt.folder / ".dbtignore")

    ours = [
        dbt.folder / dbt.generated_folder(kind) for kind in ("test-paths", "macro-paths") if dbt.paths[kind]
    ]
    folders = [dbt.folder / path for paths in dbt.paths.values() for path in paths]
    # A local package is a link, to a folder that may hold anything beside its dbt files: this project too.
    folders += [package.resolve() for package in dbt.packages_path.glob("*")]
    skipped = {str(dbt.target_path), str(dbt.packages_path), str(dbt.folder), *map(str, ours)}
    for top in folders:
        for folder, subfolders, files in os.walk(top):
            subfolders[:] = [
                name
                for name in subfolders
                if not name.startswith((".", "__pycache__")) and f"{folder}/{name}" not in skipped
            ]
            yield from (f"{folder}/{name}" for name in files)


def installation(program: str) -> list[object]:
    """Stands for dbt's version, which would take a second to ask for."""
    path = Path(program).resolve()
    packages = sorted(found.name for found in path.parent.parent.glob("lib/*/site-packages/dbt*.dist-info"))
    return [str(path), path.stat().st_mtime_ns, packages]

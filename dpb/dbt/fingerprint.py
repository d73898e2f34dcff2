"""A digest of all that dbt's parse depends on."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dpb.dbt.project import DbtProject
from dpb.runtime.dbt_project.dotenv import find_dotenv
from dpb.runtime.dbt_project.surroundings import (
    DBT_SETTINGS_FILES,
    PASSING_VARIABLE,
    dbt_installation,
    read_if_parsed,
)
from dpb.runtime.digests import digest_of, files_below
from dpb.spec.settings import DbtSettings

JINJA = re.compile(rb"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
# A block that makes a value of the text inside it.
TEXT_AS_VALUE = re.compile(rb"\bend(set|filter|call|raw|macro|snapshot)\b")
ENV_VAR_CALL = re.compile(rb"""\benv_var\s*\(\s*(?:\\?["']+(\w+)\\?["']+\s*[,)])?""")


class Fingerprint(NamedTuple):
    whole: str
    outline: str  # the same, less the plain SQL of models, on which no ref or config depends


def fingerprint(dbt: DbtProject, settings: DbtSettings, program: str, sources: str) -> Fingerprint:
    """`sources` are the generated ones as they should be. Of a seed, only the name counts."""
    paths = sorted({*project_files(dbt), str(dbt.profiles_file(settings))} - {str(dbt.sources_file)})
    contents = [sources.encode(), *map(read_if_parsed, paths)]
    model_folders = tuple(f"{dbt.folder / path}{os.sep}" for path in dbt.paths["model-paths"])
    whole = hashlib.blake2b()
    outline = hashlib.blake2b()
    for path, content in zip(["", *paths], contents, strict=True):
        is_model = path.endswith(".sql") and path.startswith(model_folders)
        for files, counted in ((whole, content), (outline, jinja_of(content) if is_model else content)):
            files.update(b"%s\0%d\0%s" % (os.fsencode(path), len(counted), counted))
    setting = digest_of(dbt.program(settings), program, dbt_installation(program), environment_read(contents))
    return Fingerprint(digest_of(whole.hexdigest(), setting), digest_of(outline.hexdigest(), setting))


def jinja_of(model: bytes) -> bytes:
    """Its tags alone; or all of it, if a tag may hold the sign that ends it, or text may become a value."""
    tags = JINJA.findall(model)
    has_open_quote = any(tag.count(b"'") % 2 or tag.count(b'"') % 2 for tag in tags)
    has_open_bracket = any(tag.count(b"(") != tag.count(b")") for tag in tags)
    return model if has_open_quote or has_open_bracket or TEXT_AS_VALUE.search(model) else b"".join(tags)


def project_files(dbt: DbtProject) -> Iterator[str]:
    yield from (str(dbt.folder / name) for name in DBT_SETTINGS_FILES)
    if dotenv := find_dotenv(dbt.folder):
        yield str(dotenv)
    ours = [
        dbt.folder / dbt.generated_folder(kind) for kind in ("test-paths", "macro-paths") if dbt.paths[kind]
    ]
    folders = [dbt.folder / path for paths in dbt.paths.values() for path in paths]
    # A local package is a link, to a folder that may hold anything beside its dbt files: this project too.
    folders += [package.resolve() for package in dbt.packages_path.glob("*")]
    yield from files_below(
        folders, {str(dbt.target_path), str(dbt.packages_path), str(dbt.folder), *map(str, ours)}
    )


def environment_read(contents: Iterable[bytes]) -> dict[str, str]:
    """The variables that dbt reads, given the text of its files. A name that is computed could be any."""
    found = (ENV_VAR_CALL.findall(content) for content in contents if b"env_var" in content)
    names = {os.fsdecode(name) for some in found for name in some}
    return {
        name: value
        for name, value in os.environ.items()
        if name in names or name.startswith("DBT_") or ("" in names and not PASSING_VARIABLE.fullmatch(name))
    }

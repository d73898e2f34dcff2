"""Two instances must not have dbt build the same tables."""

from contextlib import suppress
from pathlib import Path

from dpb.dbt.manifest import Manifest
from dpb.dbt.project import DbtProject
from dpb.errors import DpbError, Problems
from dpb.spec.project import Project
from dpb.spec.settings import DbtSettings, Settings

DATABASE_KEYS = ("database", "dbname", "project", "catalog")
PLACE_KEYS = ("type", "host", "port", "dbname", "database", "path", "account", "project", "schema", "dataset")


def check_targets(project: Project, dbt: DbtProject, problems: Problems) -> None:
    """As far as the profile shows. A run checks the tables themselves, whatever dbt's macros make of it."""
    names: list[str | None] = [*project.instances]
    if all(project.cascade.under(name).settings.prefix for name in names):
        names.insert(0, None)  # then the top level is production
    places: dict[tuple[object, ...], tuple[object, ...]] = {}
    for product in project.products.values() if len(names) > 1 else ():
        builders: dict[tuple[object, ...], str | None] = {}
        for name in names:
            settings = product.cascade.under(name).settings
            if not settings.dbt.select:
                continue
            own = settings.dbt
            key = (name, settings.connection, own.target, own.profiles_dir, own.schema)
            places[key] = places.get(key) or place_of(dbt, settings)
            if (first := builders.setdefault(places[key], name)) != name:
                problems.error(
                    next(instance for instance in project.instances if instance == name).at,
                    f"{name} would build the same dbt tables as {first or 'the top level'}; give it a "
                    "dbt.target of its own, or start its schema with {{ env_var('DPB_PREFIX', '') }}",
                )


def place_of(dbt: DbtProject, settings: Settings) -> tuple[object, ...]:
    if settings.dbt.profile == "connection":
        return (settings.warehouse, settings.connection, f"{settings.prefix}{settings.dbt.schema}")
    with suppress(DpbError):  # as when the profile is on another machine
        target = dbt._replace(prefix=settings.prefix).target(settings.dbt, PLACE_KEYS)
        return tuple(sorted((key, str(value)) for key, value in target.items()))
    return (settings.connection, settings.dbt.target, settings.dbt.profiles_dir)


def learn_database(manifest: Manifest, dbt: DbtProject, settings: DbtSettings) -> None:
    """Where there are several, only the profile says which one dbt connects to."""
    if settings.profile == "connection":
        return
    in_use = {(node.database or "").strip('"').lower() for node in manifest.tables.values()}
    try:
        is_attaching = bool(dbt.target(settings, ["attach"]).get("attach"))
        if not is_attaching and len(in_use) < 2:
            return
        target = dbt.target(settings, [*DATABASE_KEYS, "path"])
    except DpbError:
        return
    path = str(target.get("path") or "")
    of_file = Path(path).stem if path and ":" not in path else ""
    name = next((str(target[key]) for key in DATABASE_KEYS if target.get(key)), of_file)
    if name and (is_attaching or name.lower() in in_use):
        manifest.database = name
        manifest.has_attached_databases = is_attaching

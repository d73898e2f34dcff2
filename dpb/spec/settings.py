"""The settings that cascade: root, product, table."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import field

from dpb.errors import Problems
from dpb.spec.airflow_arguments import AirflowArguments
from dpb.spec.instances import Prefix, UserTemplate
from dpb.spec.reader import Reader, is_null
from dpb.spec.schedules import TimeZone, Trigger
from dpb.spec.shapes import (
    Arguments,
    ContainerArguments,
    Duration,
    Key,
    Level,
    Name,
    Spec,
    Templates,
    fields_of,
)
from dpb.spec.yaml_tree import Mapping, Tree

ROOT: tuple[Level, ...] = ("root",)
PRODUCT: tuple[Level, ...] = ("product",)
SHARED: tuple[Level, ...] = ("root", "product")

Severity = Literal["error", "warning", "none"]
Commit = Literal["copy", "live"]
Orchestrator = Literal["airflow", "dagster", "prefect", "local"]
WarehouseKind = Literal["postgres", "duckdb", "trino", "snowflake", "bigquery", "other"]


class AirflowSettings(Spec, frozen=True, kw_only=True):
    dag: Annotated[AirflowArguments, Key("arguments for the DAG", SHARED)] = field(
        default_factory=AirflowArguments
    )
    task: Annotated[AirflowArguments, Key("arguments for each task")] = field(
        default_factory=AirflowArguments
    )


class DbtSettings(Spec, frozen=True, kw_only=True):
    project_dir: Annotated[Name, Key("the folder of dbt_project.yml", ROOT)] = Name(".")
    profiles_dir: Annotated[Name | None, Key("the folder of profiles.yml; null: dbt's search", SHARED)] = None
    target: Annotated[Name | None, Key("the dbt target; null: the profile's default", SHARED)] = None
    executable: Annotated[Name, Key("the dbt program", SHARED)] = Name("dbt")
    vars: Annotated[Arguments, Key("vars for dbt", SHARED)] = field(default_factory=Arguments)
    templated_vars: Annotated[Templates, Key("vars that are rendered at run time", SHARED)] = field(
        default_factory=Templates
    )
    profile: Annotated[Literal["file", "connection"], Key("what dbt connects by", SHARED)] = "file"
    schema: Annotated[Name | None, Key("dbt's schema, with profile: connection", SHARED)] = None
    threads: Annotated[int, Key("dbt's threads, with profile: connection", SHARED)] = 4
    source_freshness: Annotated[bool, Key("whether to check the sources' freshness first", SHARED)] = False
    artifacts: Annotated[Name | None, Key("a folder or URL to keep each run's artifacts in", SHARED)] = None
    shortcuts: Annotated[bool, Key("whether dbt may use slices and proofs", SHARED)] = True
    external: Annotated[tuple[Name, ...], Key("selectors of nodes that something else builds", ROOT)] = ()
    recorders: Annotated[tuple[Name, ...], Key("packages whose tables record dbt's runs", ROOT)] = (
        Name("elementary"),
        Name("dbt_artifacts"),
    )
    select: Annotated[tuple[Name, ...], Key("selectors of the product's nodes", PRODUCT)] = ()
    exclude: Annotated[tuple[Name, ...], Key("selectors of nodes to leave out", PRODUCT)] = ()


class TaskSettings(Spec, frozen=True, kw_only=True):
    """Those that a table file may also give under `build`."""

    runtime: Annotated[Name, Key("worker, docker, kubernetes, fargate, cloud_run, dataproc, or your own")] = (
        Name("worker")
    )
    image: Annotated[Name | None, Key("the image of a container runtime")] = None
    container: Annotated[ContainerArguments, Key("arguments for a container's operator")] = field(
        default_factory=ContainerArguments
    )
    retries: Annotated[int, Key("how often a failed task is tried again")] = 0
    retry_delay: Annotated[Duration, Key("the wait before each retry")] = Duration(300)
    timeout: Annotated[Duration | None, Key("how long one try may take")] = None
    airflow: Annotated[AirflowSettings, Key("arguments for Airflow")] = AirflowSettings()


class Settings(TaskSettings, frozen=True, kw_only=True):
    orchestrator: Annotated[Orchestrator, Key("what runs the generated files", ROOT)] = "airflow"
    warehouse: Annotated[WarehouseKind, Key("the kind of database", ROOT)] = "postgres"
    connection: Annotated[Name, Key("the name of a connection on the orchestrator", SHARED)] = Name(
        "warehouse"
    )
    products_dir: Annotated[Name, Key("the folder of the products", ROOT)] = Name("dataproducts")
    output_dir: Annotated[Name, Key("the folder for generated files", ROOT)] = Name("generated")
    severity: Annotated[Severity, Key("what a broken rule does")] = "error"
    commit: Annotated[Commit, Key("whether a view reads an audited copy, or the built table")] = "copy"
    keep: Annotated[int, Key("how many earlier generations are kept", SHARED)] = 1
    trigger: Annotated[Trigger, Key("all, any, or an expression over ports", SHARED)] = Trigger("all")
    upstream: Annotated[Literal["trigger", "inline"], Key("how upstream products are run", SHARED)] = (
        "trigger"
    )
    timezone: Annotated[TimeZone, Key("the time zone of schedules", SHARED)] = TimeZone("UTC")
    dbt: Annotated[DbtSettings, Key("the dbt project, and how to run it", SHARED)] = DbtSettings()
    macros: Annotated[Name | None, Key("a Python file whose functions templates may call", SHARED)] = None
    notify: Annotated[Name | None, Key("file.py:function, called when a run fails or warns", SHARED)] = None
    templates_dir: Annotated[Name | None, Key("a folder of templates and runtimes of your own", ROOT)] = None
    prefix: Annotated[Prefix, Key("goes before schemas, DAG ids and assets", ROOT)] = Prefix("")
    per_user_template: Annotated[UserTemplate, Key("the prefix of --per-user", ROOT)] = UserTemplate(
        "{id}_{username}"
    )
    inputs_from: Annotated[Name | None, Key("the instance whose ports stand in for ours", SHARED)] = None
    attrs: Annotated[Arguments, Key("anything, for build code")] = field(default_factory=Arguments)
    cache: Annotated[bool, Key("whether to skip builds that would give the same table")] = False
    fail_fast: Annotated[bool, Key("whether a local run stops at its first failure", SHARED)] = False


def merged(general: Tree | None, specific: Tree) -> Tree:
    """Mappings merge key by key; anything else is replaced."""
    if not isinstance(general, Mapping) or not isinstance(specific, Mapping):
        return specific
    entries = {key: merged(general.entries.get(key), value) for key, value in specific.entries.items()}
    return Mapping(specific.at, general.entries | entries, general.keys | specific.keys)


def settings_in(tree: Tree, spec: type[Spec], level: Level) -> Mapping:
    """The part of a file that cascades."""
    if not isinstance(tree, Mapping):
        return Mapping(tree.at, {}, {})
    entries: dict[str, Tree] = {}
    for key, known in fields_of(spec).items():
        if key in tree.entries and level in known.key.levels:
            entry = tree.entries[key]
            if isinstance(known.type, type) and issubclass(known.type, Spec):
                entries[key] = settings_in(entry, known.type, level)
            elif not (is_null(entry) and isinstance(known.type, type) and issubclass(known.type, Arguments)):
                entries[key] = entry
    return Mapping(tree.at, entries, {key: tree.keys[key] for key in entries})


def entry_at(tree: Tree, *keys: str) -> Tree | None:
    found: Tree | None = tree
    for key in keys:
        found = found.entries.get(key) if isinstance(found, Mapping) else None
    return found


class Cascade:
    """The settings in force at one level of one instance, and the YAML that each came from."""

    def __init__(self, tree: Tree, instance: str | None = None) -> None:
        self.tree = tree
        self.instance = instance
        self.made_from: tuple[Cascade, Tree, Level, type[Spec]] | None = None
        # Each file has reported its own mistakes.
        self.settings = Reader(None, Problems()).file(tree, Settings)

    def then(self, tree: Tree, level: Level, spec: type[Spec] = Settings) -> "Cascade":
        given = settings_in(tree, spec, level)
        if not given.entries and not entry_at(tree, "instances"):
            return self
        specific = merged(self.tree, given)
        if self.instance and (own := entry_at(tree, "instances", self.instance)):
            specific = merged(specific, settings_in(own, spec, level))
        cascade = Cascade(specific, self.instance)
        cascade.made_from = (self, tree, level, spec)
        return cascade

    def under(self, instance: str | None) -> "Cascade":
        """The same files, for another instance."""
        if instance == self.instance:
            return self
        if not self.made_from:
            return Cascade(self.tree, instance)
        above, tree, level, spec = self.made_from
        return above.under(instance).then(tree, level, spec)

    def origins(self, levels: set[Level]) -> Iterator[tuple[str, object, str]]:
        """Each setting that has a meaning at these levels: its dotted key, value and line."""
        return origins(self.settings, self.tree, "", levels)


def origins(
    value: object, tree: Tree | None, path: str, levels: set[Level]
) -> Iterator[tuple[str, object, str]]:
    written = tree if isinstance(tree, Mapping) else None
    if isinstance(value, Spec):
        known = fields_of(type(value)).items()
        children = {
            key: getattr(value, declared.attribute)
            for key, declared in known
            if levels & set(declared.key.levels)
        }
    elif isinstance(value, dict) and value:
        children = value
    else:
        yield path.rstrip("."), value, str(tree.at) if tree else "default"
        return
    for key, child in children.items():
        entry = written.entries.get(key) if written else None
        at_its_key = entry._replace(at=written.keys[key]) if written and entry else None
        yield from origins(child, at_its_key, f"{path}{key}.", levels)

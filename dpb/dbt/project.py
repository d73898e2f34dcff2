"""dbt_project.yml and profiles.yml, read the way dbt reads them."""

import os
import posixpath
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from dpb.errors import DpbError, Position, failure
from dpb.runtime import product
from dpb.runtime.dbt.profile import with_profile
from dpb.runtime.dbt.program import find_dbt
from dpb.runtime.dbt_project.dotenv import read_dotenv
from dpb.runtime.dbt_project.surroundings import installed_version
from dpb.runtime.reporting import TaskError
from dpb.runtime.warehouses import DEFAULT_WAREHOUSE, WAREHOUSES
from dpb.spec.project import Project
from dpb.spec.settings import DbtSettings
from dpb.spec.yaml_tree import explain

RESOURCE_PATHS = {
    "model-paths": "models",
    "test-paths": "tests",
    "macro-paths": "macros",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "analysis-paths": "analyses",
    "function-paths": "functions",
    "docs-paths": None,
}


class DbtProject(NamedTuple):
    root: Path
    folder: Path
    paths: dict[str, list[str]]
    target_path: Path
    packages_path: Path
    profile: str
    instance: str | None = None
    prefix: str = ""
    warehouse: str = DEFAULT_WAREHOUSE
    environment: Mapping[str, str] = os.environ  # as dbt finds it
    file_vars: Mapping[str, Any] = {}  # of vars.yml

    def label(self, path: str | Path) -> str:
        """A path of the dbt project, from the root of the repo."""
        return os.path.relpath(self.folder / path, self.root)

    def generated_folder(self, kind: str) -> str:
        """From the dbt project: `dpb` in the first of its model, test or macro paths."""
        if not self.paths[kind]:
            raise failure(
                f"{kind} is empty, and dpb needs a folder there", Position(self.label("dbt_project.yml"))
            )
        return posixpath.normpath(f"{self.paths[kind][0]}/dpb")

    @property
    def sources_file(self) -> Path:
        return self.folder / self.generated_folder("model-paths") / "sources.yml"

    @property
    def work_folder(self) -> Path:
        return self.target_path / "dpb"

    def profiles_file(self, settings: DbtSettings) -> Path:
        if settings.profiles_dir:
            return self.root / Path(settings.profiles_dir).expanduser() / "profiles.yml"
        if folder := dbt_variable(self.environment, "PROFILES_DIR"):
            return self.folder / Path(folder).expanduser() / "profiles.yml"
        beside = self.folder / "profiles.yml"
        return beside if beside.exists() else Path.home() / ".dbt" / "profiles.yml"

    def program(self, settings: DbtSettings) -> product.DbtSettings:
        """For `dbt parse`, which connects to nothing."""
        program = program_settings(settings, instance_environment(self.instance, self.prefix))
        if settings.profile != "connection":
            return program
        output = {"type": self.warehouse, "schema": f"{self.prefix}{settings.schema}"}
        warehouse = WAREHOUSES.get(self.warehouse)
        return with_profile(program, {**output, **(warehouse.offline_profile if warehouse else {})})

    def target(self, settings: DbtSettings, keys: Collection[str] | None = None) -> dict[str, Any]:
        """The profile's output that dbt would use, or some keys of it."""
        path = self.profiles_file(settings)
        at = Position(self.label(path) if path.is_relative_to(self.root) else str(path))
        variables = {**self.file_vars, **settings.vars}
        env = {**self.environment, **instance_environment(self.instance, self.prefix)}
        try:
            profile = read_dbt_yaml(path, at)[self.profile]
            name = settings.target or dbt_variable(env, "TARGET")
            name = name or rendered(profile.get("target", "default"), at, variables, env)
            return {
                key: rendered(value, at, variables, env)
                for key, value in profile["outputs"][name].items()
                if keys is None or key in keys
            }
        except (KeyError, TypeError, AttributeError) as error:
            raise failure(f"the profile {self.profile} cannot be read: it lacks {error}", at) from None


def dbt_variable(environment: Mapping[str, str], name: str) -> str | None:
    return environment.get(f"DBT_ENGINE_{name}") or environment.get(f"DBT_{name}")


def find_dbt_project(project: Project) -> DbtProject | None:
    settings = project.settings.dbt
    folder = (project.root / settings.project_dir).resolve()
    if not (folder / "dbt_project.yml").is_file():
        if "project_dir" in settings.lines and folder != project.root:
            message = (
                f"there is no dbt_project.yml in {settings.project_dir}; point project_dir at its folder"
            )
            raise failure(message, settings.project_dir.at)
        return None

    at = Position(os.path.relpath(folder / "dbt_project.yml", project.root))
    file = read_dbt_yaml(folder / "dbt_project.yml", at)

    environment = dict(os.environ)
    file_vars = {}
    if reads_dotenv_and_vars_file(project.root, settings):
        environment = read_dotenv(folder) | environment
        file_vars = read_vars_file(folder / "vars.yml", project.root)

    def text(value: object) -> str:
        return str(rendered(value, at, file_vars | settings.vars, environment))

    paths = {}
    for kind, default in RESOURCE_PATHS.items():
        written = file.get(kind, [default] if default else [])
        if not isinstance(written, list):
            raise failure(f"{kind} must be a list of folders", at)
        paths[kind] = [text(path) for path in written]
    target_path = dbt_variable(environment, "TARGET_PATH") or text(file.get("target-path", "target"))
    packages_path = folder / text(file.get("packages-install-path", "dbt_packages"))
    profile = dbt_variable(environment, "PROFILE") or text(file.get("profile", ""))
    return DbtProject(
        project.root,
        folder,
        paths,
        folder / target_path,
        packages_path,
        profile,
        project.instance.name,
        project.instance.prefix,
        project.settings.warehouse,
        environment,
        file_vars,
    )


def reads_dotenv_and_vars_file(root: Path, settings: DbtSettings) -> bool:
    """dbt does since 1.12. One whose version cannot be seen is taken for a new one."""
    try:
        version = installed_version(find_dbt(root, settings.executable), "dbt_core")
    except TaskError:
        version = None
    return version is None or version >= (1, 12)


def read_vars_file(path: Path, root: Path) -> dict[str, Any]:
    with suppress(DpbError):  # dbt will say what is wrong with it
        found = read_dbt_yaml(path, Position(os.path.relpath(path, root))).get("vars")
        return found if isinstance(found, dict) else {}
    return {}


def read_dbt_yaml(path: Path, at: Position) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        file = yaml.load(content, Loader=yaml.CSafeLoader)
    except OSError as error:
        raise failure(f"cannot read the file: {error.strerror}", at) from None
    except yaml.MarkedYAMLError as error:
        raise failure(*explain(error, at.file, content)) from None
    except (yaml.YAMLError, ValueError) as error:
        raise failure(f"this is not valid YAML: {error}", at) from None
    if not isinstance(file, dict):
        raise failure("expected a mapping of keys to values", at)
    return file


def rendered(value: object, at: Position, variables: Mapping[str, Any], env: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: rendered(item, at, variables, env) for key, item in value.items()}
    if not isinstance(value, str) or ("{{" not in value and "{%" not in value):
        return value
    import jinja2.sandbox

    def lookup(known: Any, noun: str) -> Any:
        def find(name: str, default: object = None) -> object:
            if name not in known and default is None:
                raise failure(f"the {noun} {name} is not set", at)
            return known.get(name, default)

        return find

    jinja = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)
    jinja.filters |= dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), lambda text: text)
    try:
        template = jinja.from_string(value)
        return template.render(env_var=lookup(env, "environment variable"), var=lookup(variables, "var"))
    except jinja2.TemplateError as error:
        raise failure(f"dpb cannot render a value here: {error}", at) from None


def instance_environment(instance: str | None, prefix: str) -> dict[str, str]:
    return {name: value for name, value in (("DPB_INSTANCE", instance), ("DPB_PREFIX", prefix)) if value}


def program_settings(settings: DbtSettings, env: dict[str, str]) -> product.DbtSettings:
    return {
        "project_dir": str(settings.project_dir),
        "executable": str(settings.executable),
        "profiles_dir": settings.profiles_dir,
        "target": settings.target,
        "vars": dict(settings.vars),
        "env": env,
    }

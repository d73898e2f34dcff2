"""`image` and `container`, as the operator takes them or, with no Airflow, as the engine's client does."""

import json
import re
from typing import Any

from dpb.errors import Position, Problems
from dpb.plan.model import ProductPlan, Table
from dpb.plan.pods import POD_KEYS, pod_options
from dpb.spec.yaml_tree import Mapping

MAX_PARAMS_BYTES = 100_000  # Linux takes no more than 128 KB in one argument
OURS = ("image", "command", "cmds", "arguments", "task_id", "trigger_rule", "deferrable", "resources")

# Operator argument -> the client's, for those that mean the same there.
DOCKER_KEYS = {"container_name": "name", "port_bindings": "ports"} | {
    key: key
    for key in (
        *(
            "docker_url",
            "api_version",
            "force_pull",
            "auto_remove",
            "entrypoint",
            "working_dir",
            "user",
            "mounts",
        ),
        *(
            "environment",
            "private_environment",
            "network_mode",
            "hostname",
            "dns",
            "dns_search",
            "extra_hosts",
        ),
        *("cpus", "mem_limit", "shm_size", "ipc_mode", "privileged", "cap_add", "labels", "mount_tmp_dir"),
    )
}
CLIENT_KEYS = {"docker": set(DOCKER_KEYS), "kubernetes": POD_KEYS}
MAPS_OF_TEXT = (
    "environment",
    "private_environment",
    "labels",
    "annotations",
    "node_selector",
    "limits",
    "requests",
)
LISTS_OF_MAPPINGS = (
    "mounts",
    "secrets",
    "volumes",
    "volume_mounts",
    "env_from",
    "ports",
    "tolerations",
    "init_containers",
)


def container_options(table: Table, orchestrator: str) -> dict[str, Any]:
    settings = table.settings
    given = {key: normalized(key, value) for key, value in settings.container.items() if value is not None}
    given["image"] = settings.image
    if orchestrator == "airflow":
        return given
    if settings.runtime == "kubernetes":
        return pod_options(given, f"{table.product}-{table.name}")
    given.pop("mount_tmp_dir", None)
    given["environment"] = given.get("environment", {}) | given.pop("private_environment", {})
    if "cpus" in given:
        given["cpu_shares"] = round(given.pop("cpus") * 1024)
    return {DOCKER_KEYS.get(key, key): value for key, value in given.items()}


def normalized(key: str, value: Any) -> Any:
    """YAML has numbers and shorthands where the engines want text and lists."""
    if key == "env_vars" and isinstance(value, dict):
        value = [{"name": name, "value": one} for name, one in value.items()]
    if key == "image_pull_secrets":
        names = value.split(",") if isinstance(value, str) else value
        return [{"name": name} if isinstance(name, str) else name for name in names]
    if key in MAPS_OF_TEXT and isinstance(value, dict):
        return {name: as_text(one) for name, one in value.items() if one is not None}
    if isinstance(value, dict):
        return {
            name: as_text(one) if name == "value" else normalized(name, one) for name, one in value.items()
        }
    return [normalized("", one) for one in value] if isinstance(value, list) else value


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def check_containers(product: ProductPlan, orchestrator: str, problems: Problems) -> None:
    for table in product.tables.values():
        if not table.build or table.settings.runtime == "worker":
            continue
        runtime = table.settings.runtime
        if not table.settings.image:
            problems.error(
                table.settings.line_of("runtime"), f"runtime: {runtime} needs an image, for {table.name}"
            )
        if len(json.dumps(table.build.params)) > MAX_PARAMS_BYTES:
            problems.error(
                table.build.line_of("params"),
                f"a container takes at most {MAX_PARAMS_BYTES:,} bytes of params",
            )
        for key, value in table.settings.container.items():
            if value is not None and (mistake := key_mistake(key, value, runtime, orchestrator)):
                problems.error(position_of(table, key), f"container: {key} {mistake}")


def key_mistake(key: str, value: Any, runtime: str, orchestrator: str) -> str | None:
    if key in OURS:
        return "cannot be set here" + {"image": "; move it up", "resources": "; use container_resources"}.get(
            key, ""
        )
    if key not in CLIENT_KEYS[runtime]:
        if any(key in keys for keys in CLIENT_KEYS.values()):
            return f"has no meaning with runtime: {runtime}; remove it, or set it to null for that table"
        if orchestrator != "airflow":
            return f"can be honoured only by Airflow's operator, not on {orchestrator}; remove it"
    if key in LISTS_OF_MAPPINGS and not (
        isinstance(value, list) and all(isinstance(one, dict) for one in value)
    ):
        return "must be a list of mappings"
    if key in ("environment", "private_environment", "container_resources") and not isinstance(value, dict):
        return "must be a mapping"
    if key in ("env_vars", "image_pull_secrets", "configmaps") and isinstance(value, int | float):
        return "must be a list"
    if key == "cpus" and not isinstance(value, int | float):
        return "must be a number"
    if key == "secrets" and not all(map(is_secret, value)):
        return "each take deploy_type (env or volume), secret, deploy_target (a name or path), and maybe key"
    if orchestrator != "airflow" and (
        re.search(r"\{\{|\{%", json.dumps(value)) or (key == "mount_tmp_dir" and value)
    ):
        return f"has a value that only Airflow can honour, not {orchestrator}; write it out, or remove it"
    return None


def is_secret(secret: dict[str, Any]) -> bool:
    needs_target = secret.get("key") or secret.get("deploy_type") == "volume"
    return (
        secret.keys() <= {"deploy_type", "deploy_target", "secret", "key", "items"}
        and secret.get("deploy_type") in ("env", "volume")
        and "secret" in secret
        and bool(secret.get("deploy_target") or not needs_target)
    )


def position_of(table: Table, key: str) -> Position:
    tree = table.spec and table.spec.cascade.tree
    container = tree.entries.get("container") if isinstance(tree, Mapping) else None
    return container.keys.get(key, table.at) if isinstance(container, Mapping) else table.at

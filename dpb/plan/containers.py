"""`image` and `container`, as the operator takes them or, with no Airflow, as the engine's client does."""

import json
from typing import Any

from dpb.plan.model import Table
from dpb.plan.pods import pod_options

DOCKER_CLIENT_NAMES = {"container_name": "name", "port_bindings": "ports"}
MAPS_OF_TEXT = {"environment", "private_environment", "labels", "annotations", "limits", "requests"}
MAPS_OF_TEXT |= {"node_selector", "nodeSelector", "match_labels", "matchLabels"}
LISTS_OF_MAPPINGS = {
    "mounts",
    "secrets",
    "volumes",
    "volume_mounts",
    "env_from",
    "ports",
    "tolerations",
    "init_containers",
}


def container_options(table: Table, orchestrator: str) -> dict[str, Any]:
    settings = table.settings
    if settings.runtime not in ("docker", "kubernetes"):
        return dict(settings.container) | ({"image": settings.image} if settings.image else {})
    given = {key: argument(key, value) for key, value in settings.container.items() if value is not None}
    given["image"] = settings.image
    if orchestrator == "airflow":
        return given
    if settings.runtime == "kubernetes":
        return pod_options(given, f"{table.product}-{table.name}")
    given.pop("mount_tmp_dir", None)
    given["environment"] = given.get("environment", {}) | given.pop("private_environment", {})
    if "cpus" in given:
        given["cpu_shares"] = round(given.pop("cpus") * 1024)
    return {DOCKER_CLIENT_NAMES.get(key, key): value for key, value in given.items()}


def argument(key: str, value: Any) -> Any:
    """With YAML's shorthands spelled out."""
    if key == "env_vars" and isinstance(value, dict):
        value = [{"name": name, "value": one} for name, one in value.items() if one is not None]
    if key == "image_pull_secrets" and isinstance(value, str):
        value = value.split(",")
    if key in {*LISTS_OF_MAPPINGS, "image_pull_secrets", "configmaps", "cap_add", "dns"} and not isinstance(
        value, list
    ):
        value = [value]
    if key == "image_pull_secrets":
        value = [one if isinstance(one, dict) else {"name": as_text(one)} for one in value]
    if key == "mounts":
        value = [{"source": None, **one} if isinstance(one, dict) else one for one in value]
    if key == "auto_remove" and isinstance(value, bool):
        value = "force" if value else "never"
    return with_text(key, value)


def with_text(key: str, value: Any) -> Any:
    """YAML has numbers and booleans where the engines want text."""
    if key in ("value", "api_version") and value is not None:
        return as_text(value)
    if isinstance(value, dict) and key in MAPS_OF_TEXT:
        return {name: as_text(one) for name, one in value.items() if one is not None}
    if isinstance(value, dict):
        return {name: with_text(name, one) for name, one in value.items()}
    return (
        [with_text("value" if key == "values" else "", one) for one in value]
        if isinstance(value, list)
        else value
    )


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)

"""The step `build_<table>` as a KubernetesPodOperator."""

from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from airflow.sdk import Context

from ..run import Deployment
from .base import ContainerBuild

# The arguments for which the operator wants objects, or lists of them.
KUBERNETES_MODELS = {
    "affinity": "V1Affinity",
    "container_resources": "V1ResourceRequirements",
    "container_security_context": "V1SecurityContext",
    "dns_config": "V1PodDNSConfig",
    "env_from": "V1EnvFromSource",
    "env_vars": "V1EnvVar",
    "full_pod_spec": "V1Pod",
    "host_aliases": "V1HostAlias",
    "image_pull_secrets": "V1LocalObjectReference",
    "init_containers": "V1Container",
    "pod_runtime_info_envs": "V1EnvVar",
    "ports": "V1ContainerPort",
    "security_context": "V1PodSecurityContext",
    "tolerations": "V1Toleration",
    "volume_mounts": "V1VolumeMount",
    "volumes": "V1Volume",
}


def kubernetes_argument(key: str, value: Any) -> Any:
    from kubernetes.client import models

    if key == "secrets":
        return [Secret(**{"deploy_target": None, **secret}) for secret in value]
    if key not in KUBERNETES_MODELS or isinstance(value, str):  # a template
        return value
    convert = getattr(models, KUBERNETES_MODELS[key]).model_validate
    return [convert(item) for item in value] if isinstance(value, list) else convert(value)


class KubernetesStepOperator(KubernetesPodOperator):
    def __init__(self, *, task_id: str, deployment: Deployment, **kwargs: Any) -> None:
        build = ContainerBuild(deployment, task_id)
        given = {key: kubernetes_argument(key, value) for key, value in build.arguments.items()}
        # A deferred task would resume past the step, and its table would never count as built.
        super().__init__(task_id=task_id, cmds=build.command, **kwargs | given | {"deferrable": False})
        self.build = build

    def execute(self, context: Context) -> None:
        def launch(command: list[str]) -> None:
            self.cmds = command
            super(KubernetesStepOperator, self).execute(context)

        self.build.execute(self, context, launch)

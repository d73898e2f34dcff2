"""A stand-in for a cluster, on loopback: it takes pods, and runs each in Docker as a kubelet would.

With `--kube-apiserver`, a real API server must first accept each pod.
"""

import json
import re
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import docker
import pytest

from tests.support.kube_apiserver import real_api_server

SECRETS = {"bank": {"token": "s3cret"}}


class Pod:
    def __init__(self, manifest, engine):
        metadata, [container] = manifest["metadata"], manifest["spec"]["containers"]
        metadata.setdefault("name", metadata.get("generateName", "") + uuid.uuid4().hex[:5])
        metadata |= {"uid": uuid.uuid4().hex, "creationTimestamp": now()}
        self.manifest, self.container = manifest, None

        def value(variable):
            secret = variable.get("valueFrom", {}).get("secretKeyRef")
            return SECRETS[secret["name"]][secret["key"]] if secret else variable["value"]

        env = {"HOME": "/expanded"} | {
            variable["name"]: value(variable) for variable in container.get("env", ())
        }

        def expanded(text):
            return re.sub(
                r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text
            )

        paths = {
            one["name"]: one["hostPath"]["path"]
            for one in manifest["spec"].get("volumes", ())
            if "hostPath" in one
        }
        mounts = [one for one in container.get("volumeMounts", ()) if one["name"] in paths]
        if engine.client.images.list(container["image"]):
            self.container = engine.client.containers.run(
                container["image"],
                entrypoint=[expanded(part) for part in container["command"] + container.get("args", [])],
                environment=env,
                mounts=[docker.types.Mount(one["mountPath"], paths[one["name"]], "bind") for one in mounts],
                network_mode="none",
                detach=True,
            )

    def described(self):
        phase, state = (
            "Pending",
            {"waiting": {"reason": "ErrImageNeverPull", "message": "the image is not present"}},
        )
        if self.container:
            self.container.reload()
            phase, state, code = (
                "Running",
                {"running": {"startedAt": now()}},
                self.container.attrs["State"]["ExitCode"],
            )
            if self.container.status == "exited":
                phase = "Failed" if code else "Succeeded"
                state = {
                    "terminated": {
                        "exitCode": code,
                        "reason": "Error" if code else "Completed",
                        "finishedAt": now(),
                    }
                }
        status = {
            "name": "base",
            "image": "",
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": state,
        }
        return self.manifest | {"status": {"phase": phase, "startTime": now(), "containerStatuses": [status]}}


def now():
    return f"{datetime.now(UTC):%FT%TZ}"


class Api(BaseHTTPRequestHandler):
    def answer(self):
        cluster, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        namespace, kind, name, part = [*url.path.split("/")[4:], None, None, None, None][:4]
        if self.command == "POST":
            if refusal := cluster.validate(namespace, body):
                return self.send(422, refusal)
            pod = Pod(body, cluster.engine)
            cluster.pods[body["metadata"]["name"]] = pod
            cluster.taken.append(body)
            return self.send(201, pod.described())
        if not name:
            wanted = re.findall(r"([^,=!]+)=([^,]*)", parse_qs(url.query).get("labelSelector", [""])[0])
            pods = [pod.described() for pod in cluster.pods.values()] if kind == "pods" else []
            items = [pod for pod in pods if set(wanted) <= pod["metadata"].get("labels", {}).items()]
            return self.send(200, {"items": items, "metadata": {"resourceVersion": "1"}})
        if not (pod := cluster.pods.get(name)):
            return self.send(404, {"message": f"no pod {name}"})
        if part == "log":
            return self.send(
                200,
                b"".join(pod.container.logs(stream=True, timestamps="timestamps=true" in url.query.lower())),
            )
        described = pod.described()
        if self.command == "DELETE" and cluster.pods.pop(name).container:
            pod.container.remove(force=True)
        return self.send(200, described)

    do_GET = do_POST = do_DELETE = do_PATCH = answer

    def send(self, code, content):
        self.send_response(code)
        self.send_header("Content-Type", "text/plain" if isinstance(content, bytes) else "application/json")
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def validate_pod(request, tmp_path_factory):
    if command := request.config.getoption("--kube-apiserver"):
        with real_api_server(command, tmp_path_factory.mktemp("kubernetes")) as validate:
            yield validate
    else:
        yield lambda namespace, pod: None


@pytest.fixture
def cluster(engine, validate_pod, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    server.engine, server.validate, server.pods, server.taken = engine, validate_pod, {}, []
    server.config = tmp_path / "kubeconfig"
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "users": [{"name": "test", "user": {}}],
    }
    server.config.write_text(json.dumps(config))
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.shutdown()
    server.server_close()

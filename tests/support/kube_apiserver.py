"""A real Kubernetes API server, with its etcd, on loopback. It has no nodes, so it only validates."""

import json
import shlex
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

from tests.support.postgres_server import free_port


@contextmanager
def real_api_server(command, folder):
    """Yields a function that gives the server's refusal of a pod, or None."""
    port, etcd, peer = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    (folder / "tokens.csv").write_text("token,tests,tests,system:masters\n")
    subprocess.run(
        ["openssl", "genrsa", "-out", "key.pem", "2048"], cwd=folder, check=True, capture_output=True
    )
    commands = [
        f"etcd --data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}"
        f" --initial-advertise-peer-urls {peer} --initial-cluster default={peer}",
        f"{command} --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}"
        " --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv"
        " --service-account-key-file=key.pem --service-account-signing-key-file=key.pem"
        " --service-account-issuer=tests --disable-admission-plugins=ServiceAccount",
    ]

    def ask(path, body=None):
        headers = {"Authorization": "Bearer token", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"https://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), headers
        )
        trust = ssl.create_default_context(cafile=folder / "certs/apiserver.crt")
        urllib.request.urlopen(request, context=trust, timeout=60).close()

    def validate(namespace, pod):
        try:
            return ask(f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict", pod)
        except urllib.error.HTTPError as error:
            return json.load(error)

    with ExitStack() as started:
        log = started.enter_context((folder / "log").open("w"))
        for line in commands:
            process = started.enter_context(
                subprocess.Popen(shlex.split(line), cwd=folder, stdout=log, stderr=log)
            )
            started.callback(process.kill)
        deadline = time.monotonic() + 480
        while True:
            with suppress(OSError):
                ask("/api/v1/namespaces/default")
                break
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[
                -3000:
            ]
            time.sleep(1)
        assert validate("default", {"metadata": {"name": "Not Valid"}, "spec": {}})
        yield validate

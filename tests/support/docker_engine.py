"""A Docker engine of the tests' own, and an image that holds only Python."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import docker
import pytest

IMAGE = "dpb-test-python:latest"
PRIVATE = ["--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"]


def python_archive(file):
    """This interpreter, its standard library and DuckDB, with the system libraries that they load."""
    python, library = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    duckdb = Path(find_spec("_duckdb").origin)
    linked = subprocess.run(
        ["ldd", python, duckdb, *library.glob("lib-dynload/*.so")], capture_output=True, text=True
    )
    left_out = re.compile(r"/(test|site-packages|__pycache__|config-[^/]*|idlelib|ensurepip)$")
    with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
        archive.add(library, filter=lambda entry: None if left_out.search(entry.name) else entry)
        for path in {python, *re.findall(r"(/\S+) \(0x", linked.stdout)}:
            archive.add(path)
        for path in duckdb.parent.glob("*duckdb*"):
            archive.add(path, f"packages/{path.name}")
        link = tarfile.TarInfo("launch/python")
        link.type, link.linkname = tarfile.SYMTYPE, str(python)
        archive.addfile(link)
    file.seek(0)
    return file


class Engine:
    def __init__(self, url):
        self.url, deadline = url, time.monotonic() + 90
        while True:
            try:
                self.client = docker.DockerClient(url, timeout=180)
                break
            except docker.errors.DockerException:
                assert time.monotonic() < deadline, "the Docker engine did not start"
                time.sleep(0.2)
        # Its entrypoint must not matter, since a pod's command replaces it too.
        changes = [
            "ENV PATH=/launch PYTHONPATH=/packages",
            'ENTRYPOINT ["/no/such/program"]',
            "WORKDIR /product",
        ]
        with tempfile.TemporaryFile() as file:
            self.client.api.import_image_from_data(python_archive(file), *IMAGE.split(":"), changes=changes)

    def containers(self):
        return self.client.containers.list(all=True, ignore_removed=True)


@pytest.fixture(scope="session")
def engine():
    if os.geteuid() != 0 or not shutil.which("dockerd"):
        pytest.skip("a Docker engine needs root, and dockerd (apt-get install docker.io)")
    folder = Path(tempfile.mkdtemp(prefix="dpb-docker-"))
    (folder / "daemon.json").write_text("{}")
    places = [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
    places += [f"--host=unix://{folder}/socket", f"--config-file={folder}/daemon.json"]
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(["dockerd", *places, *PRIVATE], stdout=log, stderr=log)
    try:
        yield Engine(f"unix://{folder}/socket")
    finally:
        daemon.terminate()
        daemon.wait()
        for mount in sorted(re.findall(rf" ({folder}\S*) ", Path("/proc/mounts").read_text()), reverse=True):
            subprocess.run(["umount", mount], check=True)
        shutil.rmtree(folder)

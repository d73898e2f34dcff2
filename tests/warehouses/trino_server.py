"""A real Trino on loopback, with an Iceberg catalog under access rules and a Hive catalog with grants."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx
import trino

PUBLISHER = "admin"  # whom Hive's file metastore gives the role admin
GROUPS = ("analyst", "support", "campaigns")  # each has one user, of its own name
PLUGINS = ("hive", "iceberg", "password-authenticators")  # the last has the file of groups

# As docs/trino.md has them.
ICEBERG_RULES = {
    "schemas": [{"user": PUBLISHER, "owner": True}],
    "tables": [
        {
            "user": PUBLISHER,
            "privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"],
        },
        {"group": "analyst|support", "schema": ".*_v[0-9]+", "privileges": ["SELECT"]},
    ],
}


def configuration(folder, port):
    return {
        "node.properties": f"node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\nplugin.dir={folder}/plugins",
        "jvm.config": "-Xmx2G\n-XX:TieredStopAtLevel=1\n-XX:+UseSerialGC\n-XX:ReservedCodeCacheSize=256M\n-Djdk.attach.allowAttachSelf=true",
        "config.properties": f"http-server.http.port={port}\ndiscovery.uri=http://127.0.0.1:{port}\nweb-ui.enabled=false\ntask.concurrency=1",
        "group-provider.properties": f"group-provider.name=file\nfile.group-file={folder}/etc/groups.txt",
        "groups.txt": "\n".join(f"{group}:{group}" for group in GROUPS),
        "rules.json": json.dumps(ICEBERG_RULES),
        "catalog/iceberg.properties": (
            "connector.name=iceberg\niceberg.catalog.type=TESTING_FILE_METASTORE\n"
            f"hive.metastore.catalog.dir=file://{folder}/iceberg\n"
            f"iceberg.security=FILE\nsecurity.config-file={folder}/etc/rules.json"
        ),
        "catalog/hive.properties": (
            "connector.name=hive\nhive.metastore=file\nhive.security=sql-standard\n"
            f"hive.metastore.catalog.dir=file://{folder}/hive"
        ),
    }


class TrinoServer:
    def __init__(self, port):
        self.port = port

    def rows(self, sql, catalog, user=PUBLISHER):
        roles = {"hive": "admin"} if user == PUBLISHER else None
        connection = trino.dbapi.connect("127.0.0.1", self.port, user=user, catalog=catalog, roles=roles)
        with closing(connection):
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]

    def query_info(self, query_id):
        """All that the server tells of a query: its text, its plan and its error."""
        url = f"http://127.0.0.1:{self.port}/v1/query/{query_id}"
        return httpx.get(url, headers={"X-Trino-User": PUBLISHER}, trust_env=False).raise_for_status().json()

    def wait(self, process):
        while process.poll() is None:
            with suppress(trino.exceptions.Error):
                return self.rows("select count(*) from system.runtime.nodes", "hive")
            time.sleep(1)
        raise RuntimeError("Trino did not start")

    def create_roles(self):
        for role in GROUPS:
            self.rows(f"create role {role} in hive", "hive")
            self.rows(f"grant {role} to user {role} in hive", "hive")


class Relay:
    """A way to the server that a test can cut."""

    def __init__(self, server):
        self.server = server
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.create_connection(("127.0.0.1", self.server.port))
                self.sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.pass_on, args=ends, daemon=True).start()

    def pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def cut(self):
        for end in self.sockets:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def running_trino(installed, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    for name in ("etc/catalog", "plugins", "hive", "iceberg"):
        (folder / name).mkdir(parents=True)
    for name, text in configuration(folder, port).items():
        (folder / "etc" / name).write_text(text + "\n")
    for plugin in PLUGINS:
        (folder / "plugins" / plugin).symlink_to(installed / "plugin" / plugin)

    command = [sys.executable, installed / "bin/launcher.py", "run", "--etc-dir", folder / "etc"]
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen([*command, "--data-dir", folder / "data"], stdout=log, stderr=log)
    try:
        server = TrinoServer(port)
        server.wait(process)
        server.create_roles()
        yield server
    finally:
        process.kill()
        process.wait()

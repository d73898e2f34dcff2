"""A live Airflow on loopback, whose processes cannot import dpb."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address

import httpx
import psutil
import psycopg
from psycopg.rows import namedtuple_row

from tests.support.postgres_server import free_port

PATIENCE_SECONDS = 300
ENDED = ("success", "failed")


class Cluster:
    """Runs the DAGs of a repo on Postgres, and keeps its metadata in another database of that server."""

    def __init__(self, repo, folder, settings):
        self.folder, self.processes, self.cleanup = folder, {}, ExitStack()
        self.port, self.modules = free_port(), folder / "modules"
        self.modules.mkdir(parents=True)
        (self.modules / "dpb.py").write_text("raise ImportError('a generated file must stand alone')")

        database, url = f"{repo.name}_airflow", f"http://127.0.0.1:{self.port}"
        with repo.connect("admin", "postgres") as admin:
            admin.execute(f"create database {database}")
        self.metadata = self.cleanup.enter_context(repo.connect("admin", database))
        self.metadata.row_factory = namedtuple_row
        self.api = self.cleanup.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        self.dags = {file.stem for file in (repo.root / "generated").glob("*.py")}

        settings = {
            "api__base_url": url,
            # Each process has its own home, where it would make up its own keys.
            "api__secret_key": secrets.token_hex(32),
            "api_auth__jwt_secret": secrets.token_hex(64),
            "core__fernet_key": "",
            "core__dags_are_paused_at_creation": False,
            "core__dags_folder": repo.root / "generated",
            "core__execution_api_server_url": f"{url}/execution/",
            "core__executor": "LocalExecutor",
            "core__hostname_callable": "socket.gethostname",
            "core__load_examples": False,
            "core__parallelism": 4,
            "core__simple_auth_manager_all_admins": True,
            "dag_processor__min_file_process_interval": 3600,
            "database__sql_alchemy_conn": f"postgresql+psycopg://admin:admin@127.0.0.1:{repo.port}/{database}",
            "logging__base_log_folder": folder / "logs",
            "openlineage__disabled": True,
            "scheduler__scheduler_idle_sleep_time": 0.3,
            "workers__execution_api_timeout": 60,
        } | settings
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env |= {f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()}
        self.env |= {
            "AIRFLOW_CONN_WAREHOUSE": json.dumps(repo.airflow_connection),
            "PYTHONPATH": str(self.modules),
            "no_proxy": "127.0.0.1",
        }

    def start(self, name, *command):
        """A process with a home and a temporary folder of its own, as on a machine of its own."""
        home = self.folder / name
        (home / "tmp").mkdir(parents=True)
        own = {"HOME": str(home), "AIRFLOW_HOME": str(home / "airflow"), "TMPDIR": str(home / "tmp")}
        with (home / "output").open("w") as output:
            self.processes[name] = subprocess.Popen(
                command, cwd=home, env=self.env | own, stdout=output, stderr=output, start_new_session=True
            )

    def call(self, name, *command):
        self.start(name, *command)
        code = self.processes[name].wait(PATIENCE_SECONDS)
        del self.processes[name]
        return code, self.output(name)

    def output(self, name):
        return (self.folder / name / "output").read_text()[-3000:]

    def boot(self):
        code, output = self.call("import", sys.executable, "-c", "import dpb")
        assert code and "must stand alone" in output, output
        code, output = self.call("migrate", "airflow", "db", "migrate")
        assert code == 0, output
        self.start("api", "airflow", "api-server", "-H", "127.0.0.1", "-p", str(self.port), "--workers", "1")
        self.start("parser", "airflow", "dag-processor")
        self.api.headers["Authorization"] = f"Bearer {self.wait_for('the API server', self.token)}"
        # After the API server, since a task that cannot reach it fails.
        self.start("scheduler", "airflow", "scheduler", "--skip-serve-logs")
        self.wait_for("the DAGs to be parsed", self.has_parsed_all)
        self.assert_only_loopback_listens()

    def token(self):
        with suppress(httpx.TransportError):
            return self.api.get("/auth/token").raise_for_status().json()["access_token"]

    def has_parsed_all(self):
        assert not (errors := self.rows("select stacktrace from import_error")), errors
        return self.dags <= {row.dag_id for row in self.rows("select dag_id from serialized_dag")}

    def family(self):
        """Tasks leave the process group of their worker, so they are found by descent."""
        found = []
        for process in self.processes.values():
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                found += [parent, *parent.children(recursive=True)]
        return found

    def assert_only_loopback_listens(self):
        addresses = set()
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections("tcp")
                addresses |= {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}
        assert ("127.0.0.1", self.port) in addresses
        assert all(ip_address(address.ip).is_loopback for address in addresses), addresses

    def stop(self):
        family = self.family()
        for process in self.processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.cleanup.close()

    def wait_for(self, what, condition):
        """The condition's first value that is true."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} exited:\n{self.output(name)}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}:\n{self.story()}"
            time.sleep(0.25)
        return value

    def story(self):
        with suppress(psycopg.Error):
            tasks = self.rows("select dag_id, run_id, task_id, state from task_instance order by id")
            return "\n".join([*(" ".join(map(str, task)) for task in tasks), f"logs: {self.folder}"])

    def rows(self, sql, *parameters):
        return self.metadata.execute(sql, parameters).fetchall()

    def trigger(self, dag, **conf):
        """Returns the run's id."""
        response = self.api.post(f"/api/v2/dags/{dag}/dagRuns", json={"logical_date": None, "conf": conf})
        assert response.is_success, response.text
        return response.json()["dag_run_id"]

    def runs(self, dag):
        return self.rows("select * from dag_run where dag_id = %s order by id", dag)

    def ended_runs(self, dag, count):
        """All of the DAG's runs, once there are at least so many and none is under way."""

        def ended():
            runs = self.runs(dag)
            return len(runs) >= count and all(run.state in ENDED for run in runs) and runs

        return self.wait_for(f"{count} runs of {dag} to end", ended)

    def run(self, dag, **conf):
        """Starts a run by hand, and returns it when it has ended."""
        run_id = self.trigger(dag, **conf)
        return next(run for run in self.ended_runs(dag, 1) if run.run_id == run_id)

    def tasks(self, run):
        """The last try of each."""
        sql = "select * from task_instance where dag_id = %s and run_id = %s and working_set"
        return {task.task_id: task for task in self.rows(sql, run.dag_id, run.run_id)}

    def causes(self, run):
        """The ids of the runs whose updates of a port this run answers."""
        sql = """
            select source_run_id from asset_event join dagrun_asset_event on event_id = id
            where dag_run_id = %s order by id
        """
        return [row.source_run_id for row in self.rows(sql, run.id)]

    def pending_updates(self, dag):
        return self.rows("select * from asset_dag_run_queue where target_dag_id = %s", dag)

    def log(self, run, task="*"):
        files = self.folder.glob(f"logs/dag_id={run.dag_id}/run_id={run.run_id}/task_id={task}/*.log")
        return "".join(file.read_text() for file in sorted(files))


@contextmanager
def airflow_cluster(repo, folder, **settings):
    """A setting is named `section__key`. What is put in the cluster's `modules`, its tasks can import."""
    cluster = Cluster(repo, folder, settings)
    try:
        cluster.boot()
        yield cluster
        cluster.assert_only_loopback_listens()
    finally:
        cluster.stop()

"""Generated DAGs, through Airflow itself, in a process that cannot import dpb."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DRIVER = Path(__file__).with_name("airflow_driver.py")


class Airflow:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"AIRFLOW__CORE__LOAD_EXAMPLES": "false", "AIRFLOW__OPENLINEAGE__DISABLED": "true"}
        env = os.environ | self.env | {"AIRFLOW_HOME": str(folder / "blank")}
        subprocess.run(["airflow", "db", "migrate"], env=env, check=True, capture_output=True)

    def new_home(self):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copy(self.folder / "blank/airflow.db", home)
        return home

    def start(self, repo, *jobs, connection=None):
        """A job is a DAG id to run, or a mapping for `airflow_driver`."""
        home = self.new_home()
        env = self.env | {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(repo.root / "generated"),
            "AIRFLOW_CONN_KUBERNETES_DEFAULT": "kubernetes://",
            "AIRFLOW_CONN_WAREHOUSE": json.dumps(connection or repo.airflow_connection),
        }
        jobs = [{"dag": job} if isinstance(job, str) else job for job in jobs]
        with (home / "log").open("w") as log:
            command = [sys.executable, "-P", DRIVER, json.dumps(jobs), home / "results.json"]
            return home, subprocess.Popen(
                command, cwd=home, env=os.environ | repo.env | env, stdout=log, stderr=log
            )

    def finish(self, started):
        home, process = started
        code, log = process.wait(), (home / "log").read_text()
        assert code == 0, log[-6000:]
        return json.loads((home / "results.json").read_text()), log

    def run(self, repo, *jobs, connection=None):
        return self.finish(self.start(repo, *jobs, connection=connection))

"""Runs jobs in Airflow, and writes what became of each. A job has a `dag`, and may have:

look: only describe the DAG; conf: run parameters; logical_date; sh: a command to run first;
again: run only this task, as part of the DAG's first run here, as clearing it would.
"""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

sys.modules["dpb"] = None

import pendulum  # noqa: E402
from airflow.dag_processing.dagbag import DagBag  # noqa: E402
from airflow.models.asset import AssetEvent  # noqa: E402
from airflow.models.xcom import XComModel  # noqa: E402
from airflow.sdk import Asset  # noqa: E402
from airflow.serialization.encoders import encode_timetable  # noqa: E402
from airflow.utils.session import create_session  # noqa: E402

bag = DagBag()
assert not bag.import_errors, bag.import_errors
first_runs = {}


def look(dag):
    tasks = {
        task.task_id: {
            "after": sorted(task.upstream_task_ids),
            "outlets": [outlet.name for outlet in task.outlets if isinstance(outlet, Asset)],
            "retries": task.retries,
            "timeout": task.execution_timeout and task.execution_timeout.total_seconds(),
            "queue": task.queue,
        }
        for task in dag.tasks
    }
    facts = {"tags": sorted(dag.tags), "catchup": dag.catchup, "max_active_runs": dag.max_active_runs}
    return facts | {"timetable": encode_timetable(dag.timetable), "tasks": tasks, "start": dag.start_date}


def again(dag, task):
    first = first_runs.get(dag.dag_id) or SimpleNamespace(
        run_id="same", run_type="manual", start_date=pendulum.now()
    )
    try:
        dag.get_task(task).execute({"run_id": first.run_id, "params": {}, "dag": dag, "dag_run": first})
    except Exception as error:
        return {"state": "failed", "error": str(error)}
    return {"state": "success"}


def run(dag, job):
    date = {key: job[key] and pendulum.parse(job[key]) for key in job.keys() & {"logical_date"}}
    run = dag.test(run_conf=job.get("conf"), **date)
    first_runs.setdefault(
        dag.dag_id, SimpleNamespace(run_id=run.run_id, run_type=run.run_type, start_date=run.start_date)
    )
    with create_session() as session:
        events = session.query(AssetEvent).filter_by(source_run_id=run.run_id, source_dag_id=dag.dag_id)
        assets = sorted(event.asset.name for event in events)
        values = session.query(XComModel).filter_by(run_id=run.run_id, dag_id=dag.dag_id, key="return_value")
        results = {one.task_id: one.value for one in values}
    tasks = {task.task_id: str(task.state) for task in run.get_task_instances()}
    return {"state": str(run.state), "tasks": tasks, "assets": assets, "results": results}


results = []
for job in json.loads(sys.argv[1]):
    subprocess.run(job.get("sh", "true"), shell=True, check=True)
    dag = bag.dags[job["dag"]]
    if "look" in job:
        results.append(look(dag))
    else:
        results.append(again(dag, job["again"]) if "again" in job else run(dag, job))
Path(sys.argv[2]).write_text(json.dumps(results, default=str))

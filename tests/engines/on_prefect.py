"""Generated flows, served under a real Prefect server."""

import json
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.stories.test_docs import blocks
from tests.support.engines import eventually, running

CODE = """
    import os, pathlib, time

    def table(context, day=""):
        name = context.schema.removesuffix("_private")
        with open(f"{name}.runs", "a") as file:
            print(os.getpid(), day, file=file)
        while os.path.exists(f"{name}.hold"):
            time.sleep(0.1)
        if os.path.exists(f"{name}.broken"):
            raise ValueError("the bank is shut")
        return [{"id": 1}]
"""


class Shop:
    def __init__(self, repo, prefect):
        self.repo = repo.without_dbt({"serve.py": blocks("prefect.md", "python")[0]})
        self.prefect = prefect
        self.env = repo.env | prefect.env | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}

    def add(self, name, settings="", build=""):
        files = {
            "dataproduct.yaml": f"outputs: {{{name}_v1: {{tables: t}}}}\n{settings}",
            "build.py": CODE,
            "tables/t.yaml": f"build: {{entrypoint: 'build.py:table', {build}}}",
        }
        self.repo.write({f"dataproducts/{name}/{file}": text for file, text in files.items()})

    def serve(self):
        self.repo.dpb("generate", "--orchestrator", "prefect")
        return running(
            [sys.executable, "serve.py"], self.repo.root.parent / "served", self.repo.root, self.env
        )

    def deployment(self, name):
        def ready():
            found = self.prefect.api.get(f"/deployments/name/{name}/{name}").json()
            return found.get("status") == "READY" and found

        return eventually(ready)

    def start(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.prefect.post(path, parameters=parameters)["id"]

    def state(self, run):
        return self.prefect.api.get(f"/flow_runs/{run}").json()["state"]

    def ended(self, run):
        eventually(lambda: self.state(run)["type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED"))
        return self.state(run)

    def settle(self):
        """Until nothing has been due for a few seconds, in which a stray event would have made its run."""
        quiet_since = time.monotonic()
        deadline = quiet_since + 400
        while time.monotonic() - quiet_since < 4:
            if self.has_unanswered_port() or self.has_unfinished_run():
                quiet_since = time.monotonic()
            assert time.monotonic() < deadline
            time.sleep(0.3)

    def has_unfinished_run(self):
        soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        unfinished = {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}}
        due = {"state": unfinished, "expected_start_time": {"before_": soon}}
        return self.prefect.post("/flow_runs/count", flow_runs=due) > 0

    def has_unanswered_port(self):
        """The server can take more than five seconds to make a run of an event."""
        announced = {
            "dpb.port." + variable["name"].split("-")[2]: variable["updated"]
            for variable in self.prefect.post("/variables/filter", variables={"name": {"like_": "dpb-port-"}})
        }
        for automation in self.prefect.post("/automations/filter"):
            consumer = {"id": {"any_": [automation["actions"][0]["deployment_id"]]}}
            for port in announced.keys() & automation["trigger"]["match"]["prefect.resource.id"]:
                since = {"expected_start_time": {"after_": announced[port]}}
                if not self.prefect.post("/flow_runs/count", deployments=consumer, flow_runs=since):
                    return True
        return False

    def builds(self):
        return Counter(
            {path.stem: len(path.read_text().splitlines()) for path in self.repo.root.glob("*.runs")}
        )

    def after(self, *products, **parameters):
        """The builds that running these leads to."""
        before = self.builds()
        for product in products:
            self.ended(self.start(product, **parameters))
        self.settle()
        return dict(self.builds() - before)


@pytest.fixture
def shop(repo, prefect):
    return Shop(repo, prefect)


def test_a_producers_success_starts_its_consumers_and_its_failure_does_not(shop):
    shop.add("a")
    shop.add("b")
    shop.add("every", "inputs: [{port: a_v1}, {port: b_v1}]")
    shop.add("either", "inputs: [{port: a_v1, wait: false}, {port: b_v1}]\ntrigger: any")
    with shop.serve():
        shop.deployment("every")
        assert shop.after("a") == {"a": 1}
    with shop.serve():  # a restart forgets no update
        shop.repo.write({"b.broken": ""})
        assert shop.after("b") == {"b": 1}
        (shop.repo.root / "b.broken").unlink()
        assert shop.after("b") == {"b": 1, "every": 1, "either": 1}
        assert shop.after("b", access_only=True) == {}

        # Updates during a run lead to one more run.
        shop.repo.write({"either.hold": ""})
        shop.ended(shop.start("b"))
        eventually(lambda: shop.builds()["either"] == 2)
        for _ in range(2):
            shop.repo.call(sys.executable, "-c", ANNOUNCE, **shop.env)
        (shop.repo.root / "either.hold").unlink()
        shop.settle()
    assert (shop.builds()["either"], shop.builds()["every"]) == (3, 1)
    assert shop.repo.rows("from every_v1.t") == [(1,)]


# On DuckDB, a held build holds the file too. So this stands in for a run of `b`.
ANNOUNCE = "import runpy; runpy.run_path('generated/b.py')['runtime'].announce(['b_v1'], has_news=True)"


def test_a_day_with_no_news_is_passed_on_and_delays_no_later_news(shop):
    shop.add("sales")
    shop.add("rates")
    shop.add("middle", "inputs: [{port: rates_v1}]")
    shop.add("last", "inputs: [{port: sales_v1}, {port: middle_v1}]")

    def after_no_news(port):
        before = shop.builds()
        code = ANNOUNCE.replace("b.py", "sales.py").replace("b_v1", port).replace("True", "False")
        shop.repo.call(sys.executable, "-c", code, **shop.env)
        shop.settle()
        return dict(shop.builds() - before)

    with shop.serve():
        shop.deployment("last")
        assert after_no_news("sales_v1") == after_no_news("rates_v1") == {}
        assert shop.after("sales") == {"sales": 1}
        assert after_no_news("rates_v1") == {"last": 1}
    log = (shop.repo.root.parent / "served").read_text()
    assert "Skipped" in log
    assert "Traceback" not in log


def test_a_tick_runs_a_product_or_waits_for_its_ports(shop):
    shop.add("slow")
    shop.add(
        "minutely",
        "inputs: [{source: s, schedule: '* * * * *'}]\ntimezone: Asia/Kolkata",
        "templated_params: {day: '{{ logical_date }}'}",
    )
    shop.add("both", "inputs: [{source: s, schedule: '* * * * *'}, {port: slow_v1}]")
    shop.add("not_yet", "inputs: [{source: s, schedule: '@yearly'}, {port: slow_v1}]")

    def states(name):
        runs = shop.prefect.post("/flow_runs/filter", deployments={"name": {"any_": [name]}})
        return [run["state"]["name"] for run in runs]

    with shop.serve():
        [schedule] = shop.deployment("minutely")["schedules"]
        assert schedule["schedule"]["timezone"] == "Asia/Kolkata"
        eventually(lambda: "Skipped" in states("both") and "Completed" in states("minutely"), 300)
        [schedule] = shop.deployment("both")["schedules"]
        path = f"/deployments/{schedule['deployment_id']}/schedules/{schedule['id']}"
        shop.prefect.api.delete(path).raise_for_status()  # so that only the tick that waits can start it
        assert shop.builds()["both"] == 0
        shop.start("slow")
        eventually(lambda: "Completed" in states("both") and "Skipped" in states("not_yet"))
    assert (shop.builds()["both"], shop.builds()["not_yet"]) == (1, 0)
    assert shop.repo.read("minutely.runs").splitlines()[0].endswith(":00+00:00")


def test_tasks_are_retried_timed_out_and_stopped_with_their_flow(shop):
    shop.add("flaky", "retries: 1\nretry_delay: 1s")
    shop.add("late", "timeout: 2s")
    shop.add("held", "retries: 3")
    shop.add("inside")
    shop.add("whole", "inputs: [{port: inside_v1}]\nupstream: inline")
    shop.repo.write({"flaky.broken": "", "late.hold": "", "held.hold": ""})
    with shop.serve():
        failed = shop.ended(shop.start("flaky"))
        assert (failed["type"], shop.builds()["flaky"]) == ("FAILED", 2)
        assert "ValueError: the bank is shut" in failed["message"]
        assert "timed out after 2 s" in shop.ended(shop.start("late"))["message"]
        assert (
            "event_time_end must be"
            in shop.ended(shop.start("inside", event_time_start="2030-01-01"))["message"]
        )

        run = shop.start("held")
        eventually(lambda: shop.builds()["held"])
        shop.prefect.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})
        assert shop.ended(run)["type"] == "CANCELLED"
        eventually(lambda: not psutil.pid_exists(int(shop.repo.read("held.runs"))), 30)

        run = shop.start("whole")
        assert shop.ended(run)["type"] == "COMPLETED"
        logs = eventually(lambda: shop.prefect.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}}))
        assert "built inside_private.t" in json.dumps(logs)
    assert [shop.repo.views(f"{name}_v1") for name in ("flaky", "late", "held", "whole")] == [
        [],
        [],
        [],
        ["t"],
    ]

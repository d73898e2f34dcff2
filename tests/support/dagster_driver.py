"""Loads every generated module as one code location, with dpb out of reach, and runs a test's code."""

import json
import re
import runpy
import sys
from pathlib import Path

sys.modules["dpb"] = None

import dagster  # noqa: E402

page = Path(__file__).parents[2] / "docs/dagster.md"
Path("definitions.py").write_text(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1])
defs = runpy.run_path(str(Path("definitions.py").absolute()))["defs"]
dagster.Definitions.validate_loadable(defs)
instance = dagster.DagsterInstance.local_temp(overrides={"telemetry": {"enabled": False}})


def run(job, **options):
    result = defs.resolve_job_def(job).execute_in_process(instance=instance, raise_on_error=False, **options)
    failures = [event.step_failure_data.error for event in result.get_step_failure_events()]
    return {
        "passed": result.success,
        "assets": sorted(
            event.asset_key.to_user_string() for event in result.get_asset_materialization_events()
        ),
        "checks": sorted((one.check_name, one.passed) for one in result.get_asset_check_evaluations()),
        "errors": "".join(error.to_string() for error in failures),
    }


answer = {}
exec(sys.argv[1])
Path(sys.argv[2]).write_text(json.dumps(answer))

"""Runs tasks of a generated script as a worker would: `one_task.py PRODUCT RUN TASK...`. Prints the last result."""

import json
import runpy
import sys
from datetime import UTC, datetime

product, run_id, *tasks = sys.argv[1:]
script = runpy.run_path(f"generated/{product}.py")
load = script["load"]
steps = load("steps")
for task in tasks:
    log = load("orchestrators.local").LocalLog(product)
    run = load("run").Run(
        script["DEPLOYMENT"], run_id, task, datetime.now(UTC), load("options").Options(), None, log
    )
    run = run._replace(connection=load("connections").connection_from_environment(run))
    try:
        result = steps.perform(steps.STEPS[script["TASKS"][task].step], run)
    except load("reporting").TaskError as error:
        sys.exit(str(error))
print(json.dumps(result))

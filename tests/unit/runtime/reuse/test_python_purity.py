"""Python code, and the first thing in it that is not known to be pure."""

import pytest

from dpb.runtime.reuse.python_purity import read_module


@pytest.mark.parametrize(
    ("code", "impurities", "variables"),
    [
        ("import json, pandas as pd, mine\npd.DataFrame(json.loads(mine.text()))", [], set()),
        ("import os\nos.environ['A'], os.getenv('B', os.environ.get('C'))", [], {"A", "B", "C"}),
        ("from os import environ as env\nenv[name]", [], {"*"}),
        ("import time\ntime.time()", ["time.time"], set()),
        ("from datetime import datetime as moment\nclock = moment.now", ["datetime.datetime.now"], set()),
        ("from uuid import uuid4, uuid5\nuuid5(), uuid4()", ["uuid.uuid4"], set()),
        ("import numpy\nnumpy.random.rand()", ["numpy.random.rand"], set()),
        ("import requests\nrequests.get(url)", ["requests.get"], set()),
        ("from random import *", ["random.*"], set()),
        ("frame.sample(3)", ["sample"], set()),
        ("__import__('time')", ["__import__"], set()),
    ],
)
def test_python(code, impurities, variables):
    uses = read_module(code.encode(), {"mine"})
    assert (uses.impurities, uses.variables) == (impurities, variables)

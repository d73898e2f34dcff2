"""The connection, where the orchestrator keeps none."""

import os
import re

from .reporting import TaskError
from .run import Run
from .warehouses import WAREHOUSES
from .warehouses.base import Warehouse


def connection_variable(connection: str) -> str:
    return "DPB_CONNECTION_" + re.sub(r"\W", "_", connection).upper()


def connection_from_environment(run: Run) -> Warehouse | None:
    if not (warehouse := WAREHOUSES.get(run.product["warehouse"])):
        return None
    variable = connection_variable(run.product["connection"])
    if not (url := os.environ.get(variable)):
        raise TaskError(f"set {variable} to the warehouse: {warehouse.url_form}")
    try:
        return warehouse.from_url(url, run.log)
    except ImportError as error:
        raise TaskError(f"{error}; install it in this Python") from None

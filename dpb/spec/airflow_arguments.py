"""Arguments for Airflow: as written, but for those that YAML has no way to write."""

import keyword
import re
from datetime import datetime
from typing import Any, ClassVar

from dpb.spec.shapes import Arguments, Duration, MisfitError, Text, misfit
from dpb.spec.yaml_tree import Scalar, Sequence, Tree

DURATIONS = ("dagrun_timeout", "execution_timeout", "retry_delay", "max_retry_delay")


class Callback(str):
    """The dotted path of a function."""


class AirflowArguments(Arguments):
    taken: ClassVar[dict[str, str]] = {
        "dag_id": "the DAG is named after the product's folder",
        "schedule": "the product's inputs make the schedule",
        "task_id": "tasks are named after their tables",
        "trigger_rule": "a task must not run after a failure",
    }

    @classmethod
    def argument(cls, key: str, tree: Tree) -> Any:
        if key in cls.taken or not key.isidentifier() or keyword.iskeyword(key):
            raise MisfitError(tree.at, f"{key} cannot be set: {cls.taken.get(key, 'it is no argument name')}")
        if isinstance(tree, Scalar) and tree.value is None:
            return None
        if key in ("default_args", "params"):
            return dict((cls if key == "default_args" else Arguments).read(tree))
        if key == "tags":
            return [Text.read(tag) for tag in (tree.items if isinstance(tree, Sequence) else [tree])]
        if key.endswith("_callback"):
            return [callback(item) for item in tree.items] if isinstance(tree, Sequence) else callback(tree)
        if key in DURATIONS:
            is_seconds = isinstance(tree, Scalar) and type(tree.value) is int
            return Duration(cls.plain(tree)) if is_seconds else Duration.read(tree)
        if key in ("start_date", "end_date"):
            try:
                return datetime.fromisoformat(tree.text if isinstance(tree, Scalar) else "")
            except ValueError:
                raise misfit(tree, f"a date such as 2025-01-31 for {key}") from None
        return cls.plain(tree)


def callback(tree: Tree) -> Callback:
    if not isinstance(tree, Scalar) or not re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", tree.text):
        raise misfit(tree, "a callback's dotted path, such as alerts.page_on_call")
    return Callback(tree.text)

"""Work of dbt's that nothing depends on, or that it does more than once.

A patch belongs here only while it saves 3% of the CPU time of a task.
"""

import gc
import json
from pathlib import Path
from typing import Any

import click
from dbt.artifacts.schemas import base as artifacts
from dbt.parser import manifest as parser
from dbt_common.clients.jinja import MacroFuzzEnvironment
from dbt_common.events.base_types import EventLevel
from dbt_common.events.event_manager_client import get_event_manager
from dbt_common.utils.encoding import JSONEncoder

from .contexts import speed_up_contexts


def drop_overheads() -> None:
    # A parse makes many objects and few cycles.
    gc.freeze()
    gc.set_threshold(100_000)
    write_manifest_once()
    drop_unread_events()
    parse_jinja_once()
    speed_up_contexts()


def write_json(path: str, data: Any) -> None:
    """The same bytes as dbt's. `json.dump` encodes in Python, and `json.dumps` in C."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(data, cls=JSONEncoder), "utf-8")


def write_manifest_once() -> None:
    """dbt writes it after the parse, and again after the run. The first is needed only with no second."""
    write_manifest = parser.write_manifest

    def write_at_the_end(manifest: Any, folder: str, *others: Any, **options: Any) -> None:
        @click.get_current_context().call_on_close
        def write_unless_written() -> None:
            if not Path(folder, "manifest.json").exists():
                write_manifest(manifest, folder, *others, **options)

    artifacts.write_json = write_json  # type: ignore[attr-defined, assignment]
    parser.write_manifest = write_at_the_end  # type: ignore[assignment]


def drop_unread_events() -> None:
    """dbt formats each debug event, and only then finds that no log takes it."""
    events: Any = get_event_manager()
    has_listener = any(getattr(callback, "__module__", "") != "dbt.tracking" for callback in events.callbacks)
    if has_listener or any(logger.level == EventLevel.DEBUG for logger in events.loggers):
        return
    fire_event = events.fire_event

    def fire_unless_debug(event: Any, level: Any = None, *others: Any, **options: Any) -> None:
        if (level or event.level_tag()) != EventLevel.DEBUG or options.get("force_warn_or_error_handling"):
            fire_event(event, level, *others, **options)

    events.fire_event = fire_unless_debug


def parse_jinja_once() -> None:
    """dbt parses each macro twice, and only reads the tree. To compile, it does not come this way."""
    parse = MacroFuzzEnvironment.parse
    trees: dict[str, Any] = {}

    def parse_once(environment: Any, source: str, *names: Any, **options: Any) -> Any:
        if source not in trees:
            trees[source] = parse(environment, source, *names, **options)
        return trees[source]

    MacroFuzzEnvironment.parse = parse_once  # type: ignore[method-assign, assignment]

"""What a task asks of the plugin, and the notes that it gets back."""

from __future__ import annotations

from typing import NamedTuple


class Request(NamedTuple):
    """Nodes are named by their ids."""

    built: list[str]  # what the task builds, inlines or tests
    watched: list[str]  # other nodes that the task looks up in the manifest
    tests: list[str]  # those that it names, beyond the tests on `built`
    plain_test_macros: list[str]  # the adapter's overrides that change no verdict
    cache_file: str | None  # for the slice and its parse
    notes_file: str

    def note(self, message: str) -> None:
        """Has the task log the message."""
        with open(self.notes_file, "a", encoding="utf-8") as notes:  # noqa: PTH123
            notes.write(f"{message}\n")


class LongWay(Exception):
    """A shortcut cannot be shown to be safe. The message says why."""

"""What a task asks of the plugin, and the notes that it gets back."""

from __future__ import annotations

from typing import NamedTuple


class Request(NamedTuple):
    """Nodes are named by their ids."""

    tables: dict[str, str]  # each generic test that a proof may cover -> its table
    refusal: str | None  # why none may
    plain_test_macros: list[str]  # the adapter's overrides that change no verdict
    notes_file: str

    def note(self, message: str) -> None:
        """Has the task log the message."""
        with open(self.notes_file, "a", encoding="utf-8") as notes:  # noqa: PTH123
            notes.write(f"{message}\n")


class LongWay(Exception):
    """A shortcut cannot be shown to be safe. The message says why."""

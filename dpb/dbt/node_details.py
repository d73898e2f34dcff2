"""A node's whole entry in the manifest, which is decoded only when a command asks for it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from dpb.errors import Position, failure

NO_ENTRY = msgspec.Raw(b"{}")


class NodeDetails:
    def __init__(self, raw: msgspec.Raw = NO_ENTRY) -> None:
        self.raw = raw

    @cached_property
    def entry(self) -> dict[str, Any]:
        return msgspec.json.decode(self.raw, type=dict[str, Any])

    @property
    def config(self) -> dict[str, Any]:
        return self.entry.get("config") or {}

    def setting(self, name: str) -> Any:
        return self.config.get(name)


class Artifact(msgspec.Struct, frozen=True):
    nodes: dict[str, msgspec.Raw] = {}
    sources: dict[str, msgspec.Raw] | None = None
    unit_tests: dict[str, msgspec.Raw] | None = None
    functions: dict[str, msgspec.Raw] | None = None
    exposures: dict[str, msgspec.Raw] | None = None
    metrics: dict[str, msgspec.Raw] | None = None


def read_details(manifest: Path) -> dict[str, NodeDetails]:
    try:
        artifact = msgspec.json.decode(manifest.read_bytes(), type=Artifact)
    except msgspec.DecodeError as error:
        message = f"this is not a whole dbt manifest ({error}); make it again with dbt parse"
        raise failure(message, Position(str(manifest))) from None
    sections = filter(None, msgspec.structs.astuple(artifact))
    return {key: NodeDetails(raw) for section in sections for key, raw in section.items()}

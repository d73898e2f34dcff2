"""The parts of dbt's manifest that planning has no use for, and so does not decode."""

from pathlib import Path
from typing import Any

import msgspec

from dpb.errors import Position, failure


class NodeDetails(msgspec.Struct, frozen=True, gc=False):
    config: dict[str, Any] | None = None
    checksum: dict[str, Any] | None = None

    def setting(self, name: str) -> Any:
        return (self.config or {}).get(name)

    @property
    def has_enforced_contract(self) -> bool:
        return bool((self.setting("contract") or {}).get("enforced"))


class MacroDetails(msgspec.Struct, frozen=True, gc=False):
    name: str
    package_name: str
    macro_sql: str = ""


class DbtDetails(msgspec.Struct, frozen=True):
    nodes: dict[str, NodeDetails] = {}
    macros: dict[str, MacroDetails] = {}

    def of(self, key: str) -> NodeDetails:
        return self.nodes.get(key) or NodeDetails()


def read_details(manifest: Path | None) -> DbtDetails:
    try:
        return msgspec.json.decode(manifest.read_bytes(), type=DbtDetails) if manifest else DbtDetails()
    except msgspec.DecodeError as error:
        message = f"this is not a whole dbt manifest ({error}); make it again with dbt parse"
        raise failure(message, Position(str(manifest))) from None

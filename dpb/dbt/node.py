"""One node of dbt's manifest. Only what dpb uses is decoded."""

from typing import Any

import msgspec

from dpb.runtime.dbt.same_tables import Address, address
from dpb.runtime.marks import pii_classes, pii_marks
from dpb.runtime.product import Marks


class Config(msgspec.Struct, frozen=True):
    enabled: bool | None = True
    materialized: str | None = None
    group: str | None = None
    access: str | None = None
    meta: dict[str, Any] | None = None
    pre_hook: Any = msgspec.field(default=None, name="pre-hook")
    post_hook: Any = msgspec.field(default=None, name="post-hook")
    sql_header: Any = None
    delimiter: Any = None
    unique_key: Any = None
    updated_at: Any = None
    hard_deletes: Any = None
    snapshot_meta_column_names: Any = None
    contract: dict[str, Any] | None = None
    database: Any = None
    where: Any = None


class DependsOn(msgspec.Struct, frozen=True):
    nodes: tuple[str, ...] = ()


class TestMetadata(msgspec.Struct, frozen=True):
    name: str | None = None
    kwargs: dict[str, Any] | None = None


class MarksShape(msgspec.Struct):
    meta: dict[str, Any] | None = None
    tags: list[str] | str | None = None


class ColumnShape(MarksShape, kw_only=True):
    name: str
    config: MarksShape | None = None
    constraints: list[dict[str, Any]] | None = None


class Node(msgspec.Struct, frozen=True, gc=False):
    unique_id: str
    name: str
    resource_type: str
    package_name: str
    original_file_path: str = ""
    patch_path: str | None = None
    fqn: tuple[str, ...] = ()
    tags: tuple[str, ...] | None = None
    config: Config | None = None
    depends_on: DependsOn | None = None
    description: str | None = None
    columns: dict[str, dict[str, Any]] | None = None
    raw_code: str | None = None
    language: str | None = None
    meta: dict[str, Any] | None = None
    access: str | None = None
    version: str | int | float | None = None
    latest_version: str | int | float | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None  # which shows what the project quotes
    source_name: str | None = None
    source_meta: dict[str, Any] | None = None
    loaded_at_field: str | None = None
    attached_node: str | None = None
    column_name: str | None = None
    test_metadata: TestMetadata | None = None
    constraints: list[dict[str, Any]] | None = None
    type: Any = None  # this and the next two are an exposure's
    owner: Any = None
    url: Any = None

    @property
    def parents(self) -> tuple[str, ...]:
        return self.depends_on.nodes if self.depends_on else ()

    @property
    def address(self) -> Address:
        return address(self.database, self.schema, self.identifier or self.alias or self.name)

    @property
    def group(self) -> str | None:
        return self.config.group if self.config else None

    @property
    def materialized(self) -> str | None:
        return self.config.materialized if self.config else None

    @property
    def folders(self) -> tuple[str, ...]:
        """Those between a model path and its file."""
        return self.fqn[1 : -2 if self.is_versioned else -1]

    @property
    def has_enforced_contract(self) -> bool:
        return bool(self.config and self.config.contract and self.config.contract.get("enforced"))

    @property
    def foreign_keys(self) -> list[str]:
        """The `to` of each one that dbt makes in the warehouse."""
        if not self.has_enforced_contract or self.materialized not in ("table", "incremental"):
            return []
        constraints = list(self.constraints or ())
        for column in (self.columns or {}).values():
            constraints += column.get("constraints") or ()
        return [str(entry.get("to")) for entry in constraints if entry.get("type") == "foreign_key"]

    @property
    def is_project_hook(self) -> bool:
        return self.resource_type == "operation"

    @property
    def is_public(self) -> bool:
        return (self.access or (self.config and self.config.access)) == "public"

    @property
    def is_inlined(self) -> bool:
        """Made wherever it is used, so it belongs to no one: an ephemeral model, or a SQL function."""
        return self.resource_type == "function" or self.materialized == "ephemeral"

    @property
    def is_table(self) -> bool:
        is_blank = self.resource_type == "model" and self.raw_code is not None and not self.raw_code.strip()
        return self.resource_type in ("model", "seed", "snapshot") and not self.is_inlined and not is_blank

    @property
    def is_test(self) -> bool:
        return self.resource_type in ("test", "unit_test")

    @property
    def is_versioned(self) -> bool:
        return self.resource_type == "model" and self.version is not None

    @property
    def label(self) -> str:
        """What users call it."""
        if self.source_name:
            return f"{self.source_name}.{self.name}"
        return f"{self.name}.v{self.version}" if self.is_versioned else self.name

    @property
    def marks(self) -> Marks:
        return pii_marks(self.columns.values()) if self.columns else {}

    @property
    def classes(self) -> dict[str, str]:
        return pii_classes(self.columns.values()) if self.columns else {}

    @property
    def all_meta(self) -> dict[str, Any]:
        return {**(self.meta or {}), **((self.config and self.config.meta) or {})}

    @property
    def pii_reviewed(self) -> list[str]:
        listed = self.all_meta.get("pii_reviewed") or []
        return list(map(str, listed if isinstance(listed, list) else [listed]))

    @property
    def hooks(self) -> list[str]:
        hooks = [*(self.config.pre_hook or ()), *(self.config.post_hook or ())] if self.config else []
        return [str(hook["sql"] if isinstance(hook, dict) else hook) for hook in hooks]

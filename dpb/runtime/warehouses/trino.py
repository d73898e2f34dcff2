"""Trino, on an Iceberg or a Hive catalog. All of its names are in lower case."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from ..quoting import sql_name, sql_text
from ..reporting import TaskError
from .base import Finding, Session
from .catalog import Grant, Place, one_for_each_role
from .dialect import Scalar
from .loading.values import TargetColumn
from .stepwise.catalog import ListedCatalog
from .stepwise.dialect import StepwiseDialect
from .stepwise.loading import InsertLoad
from .stepwise.profiles import Profile, UrlForm, needs_own_profile, unknown_login
from .stepwise.session import StepwiseSession
from .stepwise.warehouse import StepwiseWarehouse

if TYPE_CHECKING:
    from .copy import CopyColumn

USER_GRANTEE = "user:"  # before the name of one who is no role
INTERRUPTIONS = ("USER_CANCELED", "ADMINISTRATIVELY_KILLED", "SERVER_SHUTTING_DOWN", "SERVER_STARTING_UP")
CONNECTORS = ("iceberg", "hive")
METHODS = ("none", "ldap", "jwt", "certificate")


class TrinoDialect(StepwiseDialect):
    name = "trino"
    has_schema_grants = False
    has_barrier_views = False
    keeps_capitals = False
    replacing_loses_grants = True
    folds_pointer = True
    keeps_records_in_views = True
    counts_created_rows = True
    comment_clause = "comment {}"
    type_names: ClassVar = {
        "text": "varchar",
        "double precision": "double",
        "timestamptz": "timestamp(6) with time zone",
        "bytea": "varbinary",
    }

    @classmethod
    def stored(cls, name: str) -> str:
        return name.lower()

    def epoch(self, time: str) -> str:
        return f"to_unixtime({time})"

    def as_text(self, value: str) -> str:
        return f"case when {value} is not null then format('%s', {value}) end"

    def digest(self, text: str) -> str:
        return f"to_hex(md5(to_utf8({text})))"

    def row_after(self, rows: int) -> str:
        return f"offset {rows} limit 1"

    def literal_rows(self, types: Mapping[str, str], rows: Sequence[Sequence[Scalar]]) -> str:
        """As one JSON text. Trino takes a second to plan a few hundred literals."""
        text = json.dumps(rows, default=lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f} UTC")
        fields = ", ".join("varchar" if kind.startswith("timestamp") else kind for kind in types.values())
        return self.typed_rows(types, f"unnest(cast(json_parse({sql_text(text)}) as array(row({fields}))))")

    def slot_place(self, home: str, table: str, slot: int) -> Place:
        return super().slot_place(home, table.lower(), slot)

    def copied_value(self, column: "CopyColumn") -> str:
        """Iceberg widens some types as it stores them. The fields of a row are printed with no quotes."""
        name = sql_name(column.stored_as)
        return name if "row(" in column.type.name else f"cast({name} as {column.type.name})"

    def create_schema(self, schema: str, comment: str) -> list[str]:
        return [f"create schema if not exists {self.relation(Place(schema))}"]  # which cannot have a comment

    def grant(self, place: Place, role: str) -> str:
        return f"grant select on {self.relation(place)} to role {sql_name(role)}"

    def revoke(self, place: Place, role: str | None) -> str:
        grantee = f"role {sql_name(role or 'public')}"
        if role and role.startswith(USER_GRANTEE):
            grantee = f"user {sql_name(role.removeprefix(USER_GRANTEE))}"
        return f"revoke all privileges on {self.relation(place)} from {grantee}"


class TrinoCatalog(ListedCatalog):
    def comments_query(self) -> str:
        return (
            "select schema_name as table_schema, table_name, comment as table_comment "
            f"from system.metadata.table_comments where catalog_name = {sql_text(self.session.database)}"
        )

    @cached_property
    def connector(self) -> str:
        catalogs = f"system.metadata.catalogs where catalog_name = {sql_text(self.session.database)}"
        return str(self.session.value(f"select coalesce(max(connector_name), 'none') from {catalogs}"))

    @cached_property
    def has_grants(self) -> bool:
        try:
            roles = self.session.rows(f"show current roles from {sql_name(self.session.database)}")
        except self.session.error as error:
            if getattr(error, "error_name", None) != "NOT_SUPPORTED":
                raise
            return False
        if ("admin",) not in roles:
            raise TaskError(
                f"{self.session.user} needs the role admin in the catalog {self.session.database}: no other "
                "sees all grants. Add it to the connection's `roles`."
            )
        return True

    def existing_roles(self, names: Collection[str]) -> set[str]:
        """Groups cannot be listed."""
        if not names or not self.has_grants:
            return set(names)
        rows = self.session.rows(f"show roles from {sql_name(self.session.database)}")
        return {role for (role,) in rows}.intersection(names)

    def grants(self, places: Collection[Place]) -> dict[Place, list[Grant]]:
        wanted = {self.as_listed(place): place for place in places if place.name}
        if not wanted or not self.has_grants:
            return {}
        rows = self.session.rows(
            "select table_schema, table_name, grantee, grantee_type, privilege_type, is_grantable "
            f"from {self.table('table_privileges')} where {self.at(wanted)}"
        )
        held: dict[Place, list[Grant]] = {place: [] for place in self.existing(wanted)}
        for schema, table, grantee, kind, privilege, is_grantable in rows:
            if Place(schema, table) not in held or (kind, grantee) == ("USER", self.session.user):
                continue
            role = None if grantee == "public" else grantee
            if kind == "USER":
                role = USER_GRANTEE + grantee
            held[Place(schema, table)].append(Grant(role, (privilege, is_grantable) == ("SELECT", "NO")))
        return {wanted[place]: one_for_each_role(grants) for place, grants in held.items()}


class TrinoSession(StepwiseSession):
    dialect_type = TrinoDialect
    catalog_type = TrinoCatalog
    catalog: TrinoCatalog

    def ask_identity(self) -> tuple[str, str]:
        [(catalog, user)] = self.rows("select current_catalog, current_user")
        return catalog, user

    @contextmanager
    def as_driver_errors(self) -> Iterator[None]:
        from trino.exceptions import HttpError, TrinoConnectionError

        try:
            yield
        except HttpError as error:
            raise TrinoConnectionError(str(error)) from error

    def withheld(self, error: Exception) -> str:
        return f"{getattr(error, 'error_name', 'an error')} (the message is withheld: it may quote a row)"

    def is_interruption(self, error: Exception) -> bool:
        from trino.exceptions import TrinoQueryError

        if not isinstance(error, TrinoQueryError):
            return True
        return error.error_type == "INSUFFICIENT_RESOURCES" or error.error_name in INTERRUPTIONS


class TrinoLoad(InsertLoad):
    session: TrinoSession

    def spelled(self, suggested_type: str) -> str:
        if suggested_type == "timestamp":
            return "timestamp(3)" if self.session.catalog.connector == "hive" else "timestamp(6)"
        return super().spelled(suggested_type)

    def full_type(self, type_name: str) -> str:
        return str(self.session.value(f"select typeof(cast(null as {type_name}))"))

    def cast(self, text: str, column: TargetColumn, message: str) -> str:
        value = (
            f"try(from_hex({text}))" if column.family == "binary" else f"try_cast({text} as {column.type})"
        )
        return f"if({text} is not null, coalesce({value}, fail({sql_text(message)})))"

    def rows_in(self, json_text: str) -> str:
        fields = ", ".join("varchar" for _ in self.columns)
        return f"unnest(cast(json_parse({json_text}) as array(row({fields}))))"


class Trino(StepwiseWarehouse):
    dialect_type = TrinoDialect
    session_type = TrinoSession
    load_type = TrinoLoad
    driver_error = "trino.exceptions:Error"
    connection_type = "trino"
    offline_profile: ClassVar = {"host": "", "port": 8080, "user": "", "database": "warehouse"}
    url_schemes = ("trino",)
    url_form = "trino://USER@HOST:PORT/CATALOG"
    url = UrlForm(
        url_form,
        host_keys=("host",),
        path_keys=("database", "catalog"),
        has_port=True,
        text_keys=("method", "http_scheme", "timezone", "jwt_token", "impersonation_user"),
        file_keys=("cert", "client_certificate", "client_private_key"),
        json_keys=("roles", "session_properties", "client_tags", "http_headers"),
    )

    @staticmethod
    def completed(profile: Profile) -> Profile:
        if profile.get("cert", "").lower() in ("true", "false"):
            profile["cert"] = profile["cert"].lower() == "true"
        profile.setdefault("method", "ldap" if "password" in profile else "none")
        if profile["method"] not in METHODS:
            raise unknown_login("Trino", profile["method"], METHODS)
        return profile

    @staticmethod
    def profile_from_hook(hook: Any) -> Profile:
        connection = hook.get_connection(hook.get_conn_id())
        extra = connection.extra_dejson
        return {
            "method": extra.get("auth") or ("ldap" if connection.password else "none"),
            "host": connection.host,
            "port": connection.port,
            "user": connection.login,
            "password": connection.password,
            "database": extra.get("catalog", "hive"),
            "http_scheme": None if connection.password else extra.get("protocol"),
            **{key: extra.get(key) for key in ("roles", "session_properties", "client_tags", "timezone")},
        }

    def log_in(self) -> Any:
        import trino

        profile = self.profile
        auth: Any = None
        if profile["method"] == "ldap":
            auth = trino.auth.BasicAuthentication(profile.get("user", ""), profile.get("password", ""))
        elif profile["method"] == "jwt":
            auth = trino.auth.JWTAuthentication(profile.get("jwt_token", ""))
        elif profile["method"] == "certificate":
            files = (profile.get("client_certificate", ""), profile.get("client_private_key", ""))
            auth = trino.auth.CertificateAuthentication(*files)
        return trino.dbapi.Connection(
            host=profile["host"],
            port=profile["port"],
            user=profile.get("impersonation_user") or profile.get("user"),
            catalog=profile["database"],
            source="dpb",
            auth=auth,
            http_scheme="https" if auth else profile.get("http_scheme", "http"),
            verify=profile.get("cert", True),
            timezone=profile.get("timezone"),
            **{key: profile.get(key) for key in self.url.json_keys},
        )

    def dbt_output(self, session: Session) -> dict[str, Any]:
        if self.profile["method"] not in ("none", "ldap"):
            raise needs_own_profile(f"cannot log in to Trino by {self.profile['method']}")
        return super().dbt_output(session)

    def findings(self, session: Session) -> list[Finding]:
        assert isinstance(session, TrinoSession)
        server = Finding("server", f"Trino {session.value('select version()')}")
        catalog = f"{session.database} has the connector {session.catalog.connector}"
        if session.catalog.connector not in CONNECTORS:
            return [server, Finding("catalog", f"{catalog}; dpb is made for Iceberg and Hive", False)]
        if session.catalog.has_grants:
            return [server, Finding("catalog", f"{catalog}, and grants")]
        advice = "the cluster's rules must close all schemas but the ports; --reader checks that"
        return [server, Finding("catalog", f"{catalog}, and no grants: {advice}")]

"""Snowflake: DDL commits at once, and a copy of a table is a clone.

Snowflake stores a plain name in capitals, and dpb has it in lower case. So that each name has one spelling
on each side, a name that is stored in lower case is in capitals here.
"""

import base64
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from ...quoting import sql_name
from ...reporting import TaskError
from ...sql_tokens import Lexicon, Name, nested_tokens, token_pattern
from ..base import Finding, Session
from ..catalog import Grant, InheritedGrant, Kind, Place, Privilege, Schema, one_for_each_role
from ..stepwise.catalog import ListedCatalog
from ..stepwise.dialect import StepwiseDialect
from ..stepwise.profiles import Profile, UrlForm, unknown_login
from ..stepwise.session import StepwiseSession
from ..stepwise.warehouse import StepwiseWarehouse
from .loading import SnowflakeLoad
from .watching import SnowflakeWatcher

PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
NO_ROLE = ":"  # in a grantee of another kind, such as `SHARE:PARTNERS`
USUAL_LONGEST_TEXT = 16_777_216
INTERRUPTED_STATES = ("08", "57")  # the classes for a connection, and for a query that was stopped
SERVER_KEYS = ("host", "port", "protocol", "proxy_host", "proxy_port")
DRIVER_KEYS = ("warehouse", "role", "authenticator", "token", "workload_identity_provider", *SERVER_KEYS)
LOGINS = ("a password", "a key pair", "an access token")
Shown = dict[str, Any]  # a row of a `show`, by column


def swapped(name: str) -> str:
    return name.swapcase() if name.isascii() and (name.islower() or name.isupper()) else name


def grantee_of(grant: Shown) -> str:
    kind = grant.get("granted_to") or grant["grant_to"]  # as a future grant has it
    return swapped(grant["grantee_name"]) if kind == "ROLE" else f"{kind}{NO_ROLE}{grant['grantee_name']}"


class SnowflakeDialect(StepwiseDialect):
    name = "snowflake"
    keeps_capitals = False
    drops_only_empty_schemas = False  # even `restrict` drops all that is in one
    comment_clause = "comment = {}"
    column_comment_clause = "comment {}"
    lexicon = Lexicon(text=r"'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$", line_comment="--|//")
    stored = from_stored = staticmethod(swapped)

    @classmethod
    def quoted(cls, *parts: str) -> str:
        return sql_name(*map(swapped, parts))

    @classmethod
    def text(cls, value: str) -> str:
        return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"

    @classmethod
    def typed(cls, name: str) -> str:
        return name.lower() if PLAIN_NAME.fullmatch(name) else swapped(name)

    @classmethod
    def stored_name(cls, name: Name) -> str:
        """Of a name in SQL."""
        return name.written if name.is_quoted else name.written.upper()

    @classmethod
    def place_of(cls, node: Mapping[str, Any]) -> Place:
        """Only `relation_name` shows whether the project quotes its names."""
        tokens = nested_tokens(node.get("relation_name") or f"{node['schema']}.{node['alias']}", cls.lexicon)
        *_, schema, name = (swapped(cls.stored_name(token)) for token in tokens if isinstance(token, Name))
        return Place(schema, name)

    @classmethod
    def as_dbt_writes(cls, database: str, place: Place) -> str:
        return ".".join([database.upper(), *map(swapped, place)])

    def epoch(self, time: str) -> str:
        return f"date_part(epoch_microsecond, {time}) / 1000000"

    def time(self, moment: datetime) -> str:
        return self.text(f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}+00:00")

    def has_role(self, roles: Sequence[str]) -> str:
        tests = [self.macro("has_role", role=self.text(self.stored(self.role(role)))) for role in roles]
        return f"({' or '.join(tests) or 'false'})"

    def view_head(self, view: str, is_secure: bool) -> str:
        return f"create or replace {'secure view' if is_secure else 'view'} {view} copy grants"

    def create_copy(self, place: Place, query: str, comment: str) -> list[str]:
        table = self.relation(place)
        return [f"create or replace transient table {table} {self.described(comment)} as {query}"]

    def grant(self, place: Place, role: str) -> str:
        privilege = "select on view" if place.name else "usage on schema"
        return f"grant {privilege} {self.relation(place)} to role {self.quoted(role)}"

    def revoke_on(self, kind: Kind | None, place: Place, privilege: str, role: str) -> str:
        """With no `kind`, the place is a schema. The cascade reaches the grants that a role passed on."""
        grantee = f"role {self.quoted(role)} cascade"
        if NO_ROLE in role:
            grantee_kind, name = role.split(NO_ROLE, 1)
            grantee = f"{grantee_kind.replace('_', ' ').lower()} {sql_name(*name.split('.'))}"
        return f"revoke {privilege.lower()} on {kind or 'schema'} {self.relation(place)} from {grantee}"


class SnowflakeCatalog(ListedCatalog):
    """One database, as far as the session's role can see it."""

    type_fields = "data_type, character_maximum_length, numeric_precision, numeric_scale"

    def show(self, what: str) -> list[Shown]:
        rows = self.session.rows(f"show {what}")
        names = [column[0].lower() for column in self.session.cursor.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def comments_query(self) -> str:
        return f"select table_schema, table_name, comment as table_comment from {self.table('tables')}"

    def query_in(self, definition: str) -> str:
        """Snowflake keeps a view's whole statement, and writes each new comment into it."""
        tokens = token_pattern(SnowflakeDialect.lexicon).finditer(definition)
        return next((definition[token.end() :].strip() for token in tokens if token[0].lower() == "as"), "")

    def type_name(self, fields: Sequence[Any]) -> str:
        data_type, length, precision, scale = fields
        if data_type == "TEXT":
            return f"varchar({length})" if length and length < USUAL_LONGEST_TEXT else "varchar"
        return f"number({precision}, {scale})" if data_type == "NUMBER" else str(data_type).lower()

    def schemas(self, names: Collection[str]) -> dict[str, Schema]:
        found = {}
        for name, (owner, comment) in self.listed_schemas(names, "schema_owner", "comment").items():
            role = swapped(owner or "")
            is_owned = role == self.session.user
            is_shared = is_owned and bool(self.grants_on(None, Place(name)))
            found[name] = Schema(role, comment or "", is_owned, is_shared)
        return found

    def existing_roles(self, names: Collection[str]) -> set[str]:
        roles = {swapped(role["name"]) for role in self.show("roles")} if names else set()
        return {name for name in names if self.session.dialect.role(name) in roles}

    def kinds_of(self, places: Collection[Place]) -> dict[Place, Kind | None]:
        """Of those that exist. None is a schema."""
        schemas = self.listed_schemas([place.schema for place in places if not place.name])
        kinds: dict[Place, Kind | None] = {Place(name): None for name in schemas}
        relations = self.relations([place for place in places if place.name])
        return kinds | {place: relation.kind for place, relation in relations.items()}

    def grants_on(self, kind: Kind | None, place: Place) -> list[Shown]:
        shown = self.show(f"grants on {kind or 'schema'} {self.session.dialect.relation(place)}")
        others = [grant for grant in shown if grantee_of(grant) != self.session.user]
        return [grant for grant in others if grant["privilege"] != "OWNERSHIP"]

    def grants(self, places: Collection[Place]) -> dict[Place, list[Grant]]:
        found = {}
        for place, kind in self.kinds_of(places).items():
            plain = ("SELECT" if kind else "USAGE", "false")
            found[place] = one_for_each_role(
                Grant(grantee_of(grant), (grant["privilege"], str(grant["grant_option"]).lower()) == plain)
                for grant in self.grants_on(kind, place)
            )
        return found

    def inherited_grants(self, schema: str) -> list[InheritedGrant]:
        """For each kind of object, a schema's future grants take the place of its database's."""
        database = self.session.database
        scopes = {
            f"database {database}": f"database {self.session.dialect.quoted(database)}",
            f"schema {schema}": f"schema {self.session.relation(schema)}",
        }
        by_kind: dict[str, list[InheritedGrant]] = {}
        for title, scope in scopes.items():
            future = self.show(f"future grants in {scope}")
            for kind in {grant["grant_on"] for grant in future} & {"TABLE", "VIEW"}:
                by_kind[kind] = [
                    InheritedGrant(
                        grantee_of(grant),
                        f"the grant of {grant['privilege'].lower()} on future {kind.lower()}s in the {title} "
                        f"to {grantee_of(grant)}",
                    )
                    for grant in future
                    if grant["grant_on"] == kind and grant["privilege"] in ("SELECT", "OWNERSHIP")
                ]
        return [grant for grants in by_kind.values() for grant in grants if grant.role != self.session.user]


class SnowflakeSession(StepwiseSession):
    dialect_type = SnowflakeDialect
    catalog_type = SnowflakeCatalog
    dialect: SnowflakeDialect
    catalog: SnowflakeCatalog

    def ask_identity(self) -> tuple[str, str]:
        """What a session makes is its role's, so the role is dpb's user."""
        [(database, role)] = self.rows("select current_database(), current_role()")
        if not database:
            raise TaskError(f"the connection names no database that the role {role} can use")
        return swapped(database), swapped(role)

    def is_interruption(self, error: Exception) -> bool:
        from snowflake.connector.errors import DatabaseError, OperationalError

        is_of_driver = isinstance(error, OperationalError) or not isinstance(error, DatabaseError)
        return is_of_driver or str(getattr(error, "sqlstate", "")).startswith(INTERRUPTED_STATES)

    def clone(self, source: Place, clone: Place, comment: str) -> bool:
        """Transient, as dbt's tables are: a clone of one can be nothing else."""
        table = self.relation(*clone)
        try:
            self.execute(f"create or replace transient table {table} clone {self.relation(*source)}")
        except self.error as error:
            if self.is_interruption(error):
                raise
            return False  # an external, hybrid or Iceberg table has no such clone
        self.execute(self.dialect.comment(Kind.TABLE, clone, comment))
        return True

    def insert_secret(self, table: str) -> None:
        super().insert_secret(table)
        self.execute("commit")  # an account may have autocommit off

    def change_grants(self, revoked: Sequence[Privilege], granted: Sequence[Privilege]) -> None:
        """Each privilege by its name, since `all` is not for every kind of grantee."""
        for place, kind in self.catalog.kinds_of({place for place, _ in revoked}).items():
            for grant in self.catalog.grants_on(kind, place):
                if (place, grantee_of(grant)) in revoked:
                    self.execute(self.dialect.revoke_on(kind, place, grant["privilege"], grantee_of(grant)))
        super().change_grants([], granted)


class Snowflake(StepwiseWarehouse):
    dialect_type = SnowflakeDialect
    session_type = SnowflakeSession
    load_type = SnowflakeLoad
    watcher_type = SnowflakeWatcher
    driver_error = "snowflake.connector.errors:Error"
    connection_type = "snowflake"
    offline_profile: ClassVar = {"account": "none", "user": "none", "database": "warehouse"}
    url_schemes = ("snowflake",)
    url_form = "snowflake://USER:PASSWORD@ACCOUNT/DATABASE"
    url = UrlForm(
        url_form,
        host_keys=("account",),
        path_keys=("database",),
        text_keys=(*DRIVER_KEYS, "private_key", "private_key_passphrase", "oauth_client_id"),
        file_keys=("private_key_path",),
    )

    @staticmethod
    def completed(profile: Profile) -> Profile:
        if "oauth_client_id" in profile:
            raise unknown_login("Snowflake", "a refresh token", LOGINS)
        try:
            ports = {key: int(profile[key]) for key in ("port", "proxy_port") if key in profile}
        except ValueError:
            raise TaskError("the connection's port must be a number") from None
        return profile | ports | {"account": profile["account"].replace("_", "-")}

    @staticmethod
    def profile_from_hook(hook: Any) -> Profile:
        connection = hook.get_connection(hook.get_conn_id())
        extra = connection.extra_dejson
        has_key = extra.get("private_key_file") or extra.get("private_key_content")
        return {
            **{key: extra.get(key) for key in (*DRIVER_KEYS, "database")},
            "account": ".".join(filter(None, (extra.get("account"), extra.get("region")))),
            "user": connection.login,
            "private_key_passphrase" if has_key else "password": connection.password,
            "private_key_path": extra.get("private_key_file"),
            "private_key": extra.get("private_key_content"),
        }

    def log_in(self) -> Any:
        from snowflake import connector

        keys = ("account", "user", "password", "database", *DRIVER_KEYS)
        arguments = {key: self.profile[key] for key in keys if key in self.profile}
        if arguments.get("authenticator") == "jwt":
            arguments["authenticator"] = "oauth"
        if self.profile.keys() & {"private_key", "private_key_path"}:
            arguments["private_key"] = private_key(self.profile)
        # With any timeout, the driver asks each cloud's metadata address where it runs.
        arguments["platform_detection_timeout_seconds"] = 0.0
        return connector.connect(**arguments, application="dpb", backoff_policy=few_retries)

    def connect(self) -> Any:
        connection = super().connect()
        if self.hook:  # which has no way to pass this on
            connection._backoff_policy = few_retries
        return connection

    def findings(self, session: Session) -> list[Finding]:
        return [Finding("server", f"Snowflake {session.value('select current_version()')}")]


def private_key(profile: Profile) -> Any:
    """From PEM, or from base64 of that or of DER."""
    from cryptography.hazmat.primitives import serialization

    passphrase = profile.get("private_key_passphrase", "").encode() or None
    try:
        path = profile.get("private_key_path")
        key = Path(path).read_bytes() if path else profile["private_key"].encode()
        key = key if b"-----" in key else base64.b64decode(key)
        load = serialization.load_pem_private_key if b"-----" in key else serialization.load_der_private_key
        return load(key, passphrase)
    except (OSError, TypeError, ValueError) as error:
        raise TaskError(f"cannot read the connection's private key ({type(error).__name__})") from None


def few_retries() -> Iterator[int]:
    """The seconds between tries of a request. The driver would go on for ever."""
    from snowflake.connector.errors import OperationalError

    yield from (1, 2, 4, 8, 16)
    raise OperationalError("Snowflake does not answer")

"""BigQuery: a job for each statement, and its API for tables, datasets and access."""

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar

from ...reporting import TaskError
from ...sql_tokens import Lexicon
from ..base import BATCH_ROWS, Finding, Session
from ..catalog import Column, ColumnType, Grant, InheritedGrant, Kind, Place, Privilege, Relation, Schema
from ..dialect import Scalar
from ..stepwise.catalog import ListedCatalog
from ..stepwise.dialect import StepwiseDialect
from ..stepwise.profiles import Profile, UrlForm, needs_own_profile, unknown_login
from ..stepwise.session import StepwiseSession
from ..stepwise.warehouse import StepwiseWarehouse
from .access import AccessList, Iam
from .credentials import LOGIN_KEYS, METHODS, credentials_of
from .loading import BigQueryLoad
from .watching import BigQueryWatcher

ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})
TEXT = r"""[bBrR]{0,2}(?P<quote>'{3}|"{3}|'|")(?:\\.|(?!(?P=quote))[^\\])*(?P=quote)"""
ACCOUNT = re.compile(r"[^\s:@]+@[^\s:@]+")
GROUP = re.compile(rf"group:{ACCOUNT.pattern}|domain:[^\s:@]+")
KINDS = {"TABLE": Kind.TABLE, "VIEW": Kind.VIEW}
LEGACY_TYPES = {"INTEGER": "int64", "FLOAT": "float64", "BOOLEAN": "bool"}
REQUESTS_AT_ONCE = 8
RETRY_SECONDS = 20  # the client's own ten minutes would outlast a claim
ANSWER_SECONDS = 60
PASSING_FAULTS = ("rateLimitExceeded", "jobRateLimitExceeded", "jobBackendError", "jobInternalError")


def enclosed(text: str, quote: str) -> str:
    return quote + text.translate(ESCAPES).replace(quote, "\\" + quote) + quote


def type_of(field: Any) -> str:
    """With no length or precision, which a view's column does not have."""
    name = LEGACY_TYPES.get(field.field_type, field.field_type.lower())
    if field.fields:
        name = f"struct<{', '.join(f'{part.name} {type_of(part)}' for part in field.fields)}>"
    return f"array<{name}>" if field.mode == "REPEATED" else name


def is_passing(error: Exception) -> bool:
    """Whether a job failed for a reason that may be gone in a moment."""
    return any(fault.get("reason") in PASSING_FAULTS for fault in getattr(error, "errors", ()))


class BigQueryDialect(StepwiseDialect):
    name = "bigquery"
    has_view_grants = False
    has_barrier_views = False
    max_comment_length = 16_384
    max_column_comment_length = 1_024
    comment_clause = column_comment_clause = "options (description = {})"
    lexicon = Lexicon(text=TEXT, quoted_name=r"`(?:[^`\\]|\\.)*`", line_comment="--|#")
    type_names: ClassVar = {
        "text": "string",
        "bigint": "int64",
        "double precision": "float64",
        "boolean": "bool",
        "timestamptz": "timestamp",
    }

    @classmethod
    def quoted(cls, *parts: str) -> str:
        return ".".join(enclosed(part, "`") for part in parts)

    @classmethod
    def text(cls, value: str) -> str:
        return enclosed(value, "'")

    @classmethod
    def role(cls, name: str) -> str:
        return name.lower()

    @classmethod
    def role_mistake(cls, name: str, is_tested: bool) -> str | None:
        if ACCOUNT.fullmatch(name) or (GROUP.fullmatch(name) and not is_tested):
            return None
        if is_tested:
            return "cannot be tested in a view; write the email address of each user or service account"
        return "is no principal; write an email address, group:ADDRESS or domain:NAME"

    def epoch(self, time: str) -> str:
        return f"unix_micros({time}) / 1000000"

    def as_text(self, value: str) -> str:
        return f"case when {value} is not null then to_json_string({value}) end"

    def digest(self, text: str) -> str:
        return f"to_hex(md5({text}))"

    def has_role(self, roles: Sequence[str]) -> str:
        return super().has_role([self.role(role) for role in roles]) if roles else "false"

    def literal_rows(self, types: Mapping[str, str], rows: Sequence[Sequence[Scalar]]) -> str:
        fields = ", ".join(f"{self.quoted(name)} {kind}" for name, kind in types.items())
        tuples = ", ".join(f"({', '.join(map(self.literal, row))})" for row in rows)
        return f"select * from unnest(array<struct<{fields}>>[{tuples}])"

    def comment(self, kind: Kind, place: Place, text: str) -> str:
        return f"alter {kind} {self.relation(place)} set {self.described(text)}"


class BigQueryCatalog(ListedCatalog):
    """One project, in one location. A table that is known by name costs no query."""

    session: "BigQuerySession"

    def table(self, name: str, schema: str | None = None) -> str:
        """Of one dataset, or of all in the location."""
        scope = schema or f"region-{self.session.warehouse.location.lower()}"
        return f"{self.session.relation(scope)}.INFORMATION_SCHEMA.{name.upper()}"

    def contains(self, column: str, text: str) -> str:
        return f"strpos({column}, {self.session.dialect.text(text)}) > 0"

    def comments_query(self, schema: str | None = None) -> str:
        options = f"{self.table('table_options', schema)} where option_name = 'description'"
        return f"select table_schema, table_name, option_value as table_comment from {options}"

    def comments_where(self, condition: str, schema: str | None = None) -> dict[Place, str]:
        """An option's value is a literal, whose escapes are Python's too."""
        literals = self.listed(self.comments_query(schema), condition)
        return {place: ast.literal_eval(literal) for place, literal in literals.items()}

    def comments_in(self, schema: str) -> dict[str, str]:
        return {place.name: comment for place, comment in self.comments_where("true", schema).items()}

    def relations_of(self, comments: dict[Place, str]) -> dict[Place, Relation]:
        return self.relations(comments)

    def relations(self, places: Collection[Place]) -> dict[Place, Relation]:
        found = {}
        for place, table in self.session.fetched(places).items():
            kind = KINDS.get(table.table_type, Kind.OTHER)
            found[place] = Relation(place, kind, table.description or "", table.view_query or "")
        return found

    def existing(self, places: Collection[Place]) -> set[Place]:
        return set(self.session.fetched(places))

    def columns(self, places: Collection[Place]) -> dict[Place, list[Column]]:
        return {
            place: [
                Column(field.name, ColumnType(type_of(field)), field.description or "")
                for field in table.schema
            ]
            for place, table in self.session.fetched(places).items()
        }

    def schemas(self, names: Collection[str]) -> dict[str, Schema]:
        found = {}
        for place, access in self.session.access_lists(map(Place, names)).items():
            is_owned = self.session.user in access.owners()
            owner = self.session.user if is_owned else min(access.owners(), default="its project")
            is_shared = bool(access.grants(self.session.user))
            found[place.schema] = Schema(owner, access.dataset.description or "", is_owned, is_shared)
        return found

    def grants(self, places: Collection[Place]) -> dict[Place, list[Grant]]:
        lists = self.session.access_lists(places)
        return {place: access.grants(self.session.user) for place, access in lists.items()}

    def inherited_grants(self, schema: str) -> list[InheritedGrant]:
        warehouse = self.session.warehouse
        iam = Iam(warehouse.credentials, warehouse.endpoint, warehouse.log)
        with self.session.as_driver_errors():
            return list(iam.inherited_grants(self.session.database, self.session.user))


class BigQuerySession(StepwiseSession):
    dialect_type = BigQueryDialect
    catalog_type = BigQueryCatalog
    warehouse: "BigQuery"

    def __init__(self, client: Any, warehouse: "BigQuery") -> None:
        from google.cloud.bigquery.retry import DEFAULT_RETRY

        self.client = client
        self.retry = DEFAULT_RETRY.with_timeout(RETRY_SECONDS)
        self.job_retry = DEFAULT_RETRY.with_predicate(is_passing).with_timeout(ANSWER_SECONDS)
        self.names: list[str] = []
        super().__init__(None, warehouse)

    def ask_identity(self) -> tuple[str, str]:
        return self.warehouse.profile["project"], self.value("select session_user()").lower()

    @contextmanager
    def as_driver_errors(self) -> Iterator[None]:
        from google.api_core.exceptions import ServiceUnavailable
        from google.auth.exceptions import GoogleAuthError

        try:
            yield
        except (GoogleAuthError, OSError) as error:  # a lost connection is an OSError
            raise ServiceUnavailable(str(error)) from error

    def is_interruption(self, error: Exception) -> bool:
        from google.api_core.exceptions import BadRequest, Conflict, Forbidden, NotFound

        return not isinstance(error, BadRequest | Conflict | Forbidden | NotFound)

    def api(self, method: str, *arguments: Any, **options: Any) -> Any:
        request = getattr(self.client, method)
        with self.as_driver_errors():
            return request(*arguments, **options, retry=self.retry, timeout=ANSWER_SECONDS)

    def fetched(self, places: Collection[Place]) -> dict[Place, Any]:
        """The tables and datasets that exist, as the API has them."""
        from google.api_core.exceptions import NotFound

        def fetch(place: Place) -> Any:
            with suppress(NotFound):
                return self.api("get_table" if place.name else "get_dataset", f"{self.database}.{place}")

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            results = zip(places, pool.map(fetch, places), strict=True)
            return {place: found for place, found in results if found}

    def access_lists(self, places: Iterable[Place]) -> dict[Place, AccessList]:
        """Of the datasets among these."""
        datasets = self.fetched(sorted({place for place in places if not place.name}))
        return {place: AccessList(dataset) for place, dataset in datasets.items()}

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with self.as_driver_errors():
            result = self.job_retry(self.run_job)(sql)
            yield from (tuple(row.values()) for row in result)
            self.names = [field.name for field in result.schema]

    def run_job(self, sql: str) -> Any:
        """With any `job_retry` of its own, the client tries a lost connection for ten minutes."""
        job = self.api("query", sql, job_retry=None)
        return job.result(page_size=BATCH_ROWS, retry=self.retry, job_retry=None)

    def result_columns(self) -> list[str]:
        return self.names

    def clone(self, source: Place, clone: Place, comment: str) -> bool:
        table = self.fetched([source]).get(source)
        if not table or table.streaming_buffer:  # whose rows a clone would lack
            return False
        self.execute(self.dialect.drop(Kind.TABLE, clone))
        self.execute(f"create table {self.relation(*clone)} clone {self.relation(*source)}")

        # It has its source's options, by which its rows might expire, or a query of them all be refused.
        table = self.fetched([clone])[clone]
        table.description = comment
        table.expires = None
        fields = ["description", "expires"]
        if partitioning := table.time_partitioning:
            partitioning.expiration_ms = None
            table.time_partitioning = partitioning
            fields.append("time_partitioning")
        if table.require_partition_filter:
            table.require_partition_filter = False
            fields.append("require_partition_filter")
        self.api("update_table", table, fields)
        return True

    def create_schema(self, schema: str, comment: str) -> None:
        """With no list of access, a dataset is open to all of its project's viewers."""
        from google.cloud import bigquery

        dataset = {
            "datasetReference": {"projectId": self.database, "datasetId": schema},
            "location": self.warehouse.location,
            "description": comment,
            "access": [{"role": "OWNER", "userByEmail": self.user}],
        }
        self.api("create_dataset", bigquery.Dataset.from_api_repr(dataset), exists_ok=True)

    def ensure_schema(self, schema: str) -> None:
        dataset = self.fetched([Place(schema)]).get(Place(schema))
        if not dataset:
            self.create_schema(schema, "")
        elif dataset.default_table_expiration_ms or dataset.default_partition_expiration_ms:
            raise TaskError(
                f"the dataset {schema} has a default expiry, and BigQuery would delete what dpb keeps there. "
                "Remove that setting."
            )

    def change_grants(self, revoked: Sequence[Privilege], granted: Sequence[Privilege]) -> None:
        """One request a dataset, which fails if someone else has changed the list meanwhile."""
        for dataset, access in self.access_lists(place for place, _ in (*revoked, *granted)).items():
            gone = [role for place, role in revoked if role and place == dataset]
            readers = [role for place, role in granted if role and place == dataset]
            self.api("update_dataset", access.changed(gone, readers), ["access_entries"])


class BigQuery(StepwiseWarehouse):
    dialect_type = BigQueryDialect
    session_type = BigQuerySession
    load_type = BigQueryLoad
    watcher_type = BigQueryWatcher
    driver_error = "google.api_core.exceptions:GoogleAPIError"
    connection_type = "gcpbigquery"
    offline_profile: ClassVar = {"method": "oauth-secrets", "token": "none", "project": "warehouse"}
    url_schemes = ("bigquery",)
    url_form = "bigquery://PROJECT?location=LOCATION"
    url = UrlForm(
        url_form,
        host_keys=("project", "database"),
        text_keys=("location", "execution_project", "quota_project", "api_endpoint", *LOGIN_KEYS),
        file_keys=("keyfile",),
        json_keys=("keyfile_json", "scopes"),
    )

    @staticmethod
    def completed(profile: Profile) -> Profile:
        profile.setdefault("method", "service-account" if "keyfile" in profile else "oauth")
        if profile["method"] not in METHODS:
            raise unknown_login("BigQuery", profile["method"], METHODS)
        return profile

    @staticmethod
    def profile_from_hook(hook: Any) -> Profile:
        extra = hook.extras
        method = "service-account" if extra.get("key_path") else "oauth"
        if any(map(extra.get, ("keyfile_dict", "key_secret_name", "credential_config_file"))):
            method = "a key that only Airflow has"
        return {
            "method": method,
            "project": hook.project_id,
            "location": hook.location,
            "keyfile": extra.get("key_path"),
            "impersonate_service_account": extra.get("impersonation_chain"),
        }

    @property
    def location(self) -> str:
        return str(self.profile.get("location", "US"))  # as dbt makes its datasets

    @property
    def endpoint(self) -> str | None:
        return self.profile.get("api_endpoint") or os.environ.get("BIGQUERY_EMULATOR_HOST")

    @cached_property
    def credentials(self) -> Any:
        return self.hook.get_credentials() if self.hook else credentials_of(self.profile)

    def log_in(self) -> Any:
        from google.cloud import bigquery

        options = {"api_endpoint": self.endpoint, "quota_project_id": self.profile.get("quota_project")}
        project = self.profile.get("execution_project", self.profile["project"])
        return bigquery.Client(project, self.credentials, location=self.location, client_options=options)

    def connect(self) -> Any:
        from google.cloud.bigquery import dbapi

        return dbapi.connect(self.log_in(), prefer_bqstorage_client=False)  # which has an endpoint of its own

    @contextmanager
    def session(self) -> Iterator[BigQuerySession]:
        with closing(self.log_in()) as client:
            yield BigQuerySession(client, self)

    def write_lock(self, home: str, task: str | None) -> AbstractContextManager[tuple[int, ...]]:
        with self.session() as session:
            session.ensure_schema(home)
        return super().write_lock(home, task)

    def dbt_output(self, session: Session) -> dict[str, Any]:
        if self.profile["method"] not in METHODS or "keyfile_json" in self.profile:
            raise needs_own_profile("would have to write the connection's key to a file")
        return super().dbt_output(session) | ({"api_endpoint": self.endpoint} if self.endpoint else {})

    def findings(self, session: Session) -> list[Finding]:
        return [Finding("server", f"BigQuery, in the location {self.location}")]

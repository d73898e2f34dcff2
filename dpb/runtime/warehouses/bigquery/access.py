"""Who may read a dataset: its own list of access, and what it inherits from its project and above."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...reporting import Log, TaskError
from ..catalog import Grant, InheritedGrant, one_for_each_role, views_in

Entry = Mapping[str, Any]  # of a dataset's access, as the API has it
READS_ROWS = "bigquery.tables.getData"
ADMINISTRATORS = ("roles/owner", "roles/bigquery.admin")  # who could grant themselves anything
SERVICE_AGENT = re.compile(r"service-(p|org-|folder-)?\d+@\S+\.gserviceaccount\.com")
WITH_CONDITIONS = {"options": {"requestedPolicyVersion": 3}}  # or a role with a condition has a made-up name
PREFIXES = {"userByEmail": "", "groupByEmail": "group:", "domain": "domain:"}


def grantee_of(entry: Entry, project: str) -> str:
    for key, prefix in PREFIXES.items():
        if key in entry:
            return prefix + str(entry[key]).lower()
    dataset = entry.get("dataset", {}).get("dataset", {})
    if dataset.get("projectId") == project:
        return views_in(dataset["datasetId"])
    return str({key: value for key, value in entry.items() if key != "role"})  # which no YAML can name


def entry_for(grantee: str, project: str) -> Entry:
    kind, _, name = grantee.rpartition(":")
    if grantee == views_in(name):
        return {"dataset": {"dataset": {"projectId": project, "datasetId": name}, "targetTypes": ["VIEWS"]}}
    [key] = (key for key, prefix in PREFIXES.items() if prefix.removesuffix(":") == kind)
    return {"role": "READER", key: name}


def is_plain(entry: Entry) -> bool:
    return entry.get("role") in ("READER", None) and "condition" not in entry


class AccessList(NamedTuple):
    dataset: Any  # as the API has it

    def entries(self) -> list[tuple[str, Entry]]:
        """Each with its grantee."""
        entries = self.dataset.to_api_repr().get("access", ())
        return [(grantee_of(entry, self.dataset.project), entry) for entry in entries]

    def owners(self) -> list[str]:
        return [grantee for grantee, entry in self.entries() if entry.get("role") == "OWNER"]

    def grants(self, publisher: str) -> list[Grant]:
        grants = (Grant(grantee, is_plain(entry)) for grantee, entry in self.entries())
        return one_for_each_role(grant for grant in grants if grant.role != publisher)

    def changed(self, gone: Collection[str], readers: Collection[str]) -> Any:
        """The dataset, with no entry for those who are `gone`, and only a plain one for each of `readers`."""
        entries = [entry for grantee, entry in self.entries() if grantee not in {*gone, *readers}]
        entries += [entry_for(reader, self.dataset.project) for reader in readers]
        return self.dataset.from_api_repr(self.dataset.to_api_repr() | {"access": entries})


def is_googles_own(role: str, member: str) -> bool:
    is_of_agents = role.startswith("roles/") and role.lower().endswith("serviceagent")
    return is_of_agents and bool(SERVICE_AGENT.fullmatch(member))


class Iam:
    """Google's Resource Manager and IAM, which the BigQuery client does not cover."""

    def __init__(self, credentials: Any, endpoint: str | None, log: Log) -> None:
        """`endpoint` is BigQuery's. One that is not Google's is an emulator's, and stands for both."""
        from google.auth.transport.requests import AuthorizedSession

        is_googles = (urlsplit(endpoint or "").hostname or "").endswith(".googleapis.com")
        emulator = None if is_googles else endpoint
        self.http = AuthorizedSession(credentials)
        self.resources = emulator or "https://cloudresourcemanager.googleapis.com"
        self.roles = emulator or "https://iam.googleapis.com"
        self.log = log

    def ask(self, method: str, url: str, body: object = None) -> Any:
        """None if that is forbidden."""
        from google.api_core.exceptions import from_http_response

        response = self.http.request(method, url, json=body, timeout=60)
        if response.status_code == 403:
            return None
        if not response.ok:
            raise from_http_response(response)
        return response.json()

    def bindings(self, project: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Each with the project, folder or organization that has it."""
        ancestry = self.ask("POST", f"{self.resources}/v1/projects/{project}:getAncestry", {})
        if ancestry is None:
            self.log.warning(f"dpb may not see the folders above {project}, whose access its copies inherit")
        above = [ancestor["resourceId"] for ancestor in (ancestry or {}).get("ancestor", ())][1:]
        for kind, name in [("project", project), *((found["type"], found["id"]) for found in above)]:
            policy = self.ask("POST", f"{self.resources}/v3/{kind}s/{name}:getIamPolicy", WITH_CONDITIONS)
            if policy is None and kind == "project":
                raise TaskError(
                    f"dpb may not read the IAM policy of {project}, so it cannot tell who could read its "
                    "copies. Enable the Cloud Resource Manager API, and grant it roles/iam.securityReviewer."
                )
            if policy is None:
                self.log.warning(
                    f"dpb may not read the IAM policy of the {kind} {name}, which its copies inherit"
                )
            yield from ((f"{kind} {name}", binding) for binding in (policy or {}).get("bindings", ()))

    def may_read_rows(self, role: str) -> bool:
        if role in ADMINISTRATORS:
            return False
        found = self.ask("GET", f"{self.roles}/v1/{role}")
        if found is None:
            raise TaskError(
                f"dpb cannot tell whether {role} can read its copies. "
                "Enable the IAM API, and grant it roles/iam.securityReviewer where that role is defined."
            )
        return READS_ROWS in found.get("includedPermissions", ())

    def inherited_grants(self, project: str, publisher: str) -> Iterator[InheritedGrant]:
        """A grant with a condition counts as if that were met."""
        for where, binding in self.bindings(project):
            role = binding["role"]
            members = [member for member in binding["members"] if not member.startswith("deleted:")]
            names = {
                member.removeprefix("user:").removeprefix("serviceAccount:").lower() for member in members
            }
            others = sorted(name for name in names - {publisher} if not is_googles_own(role, name))
            if others and self.may_read_rows(role):
                for name in others:
                    yield InheritedGrant(name, f"the grant of {role} on the {where} to {name}")

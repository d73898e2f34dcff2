"""Logging in to Google Cloud by the keys of a dbt profile, as dbt does."""

import base64
import json
from pathlib import Path
from typing import Any

from ...reporting import TaskError
from ..stepwise.profiles import Profile

METHODS = ("oauth", "oauth-secrets", "service-account", "service-account-json")
OAUTH_KEYS = ("token", "refresh_token", "client_id", "client_secret", "token_uri")
LOGIN_KEYS = ("method", "impersonate_service_account", *OAUTH_KEYS)
SCOPES = [f"https://www.googleapis.com/auth/{name}" for name in ("bigquery", "cloud-platform", "drive")]


def credentials_of(profile: Profile) -> Any:
    import google.auth
    from google.auth import exceptions, impersonated_credentials
    from google.oauth2 import credentials, service_account

    scopes = profile.get("scopes", SCOPES)
    method = profile["method"]
    try:
        if method == "oauth":
            found, _ = google.auth.default(scopes=scopes)
        elif method == "oauth-secrets":
            found = credentials.Credentials(**{key: profile.get(key) for key in OAUTH_KEYS}, scopes=scopes)
        else:
            found = service_account.Credentials.from_service_account_info(service_key(profile), scopes=scopes)
    except (exceptions.GoogleAuthError, KeyError, OSError, ValueError) as error:
        raise TaskError(f"cannot log in to BigQuery by {method} ({type(error).__name__})") from None
    if account := profile.get("impersonate_service_account"):
        return impersonated_credentials.Credentials(found, account, scopes)
    return found


def service_key(profile: Profile) -> dict[str, Any]:
    if profile["method"] == "service-account":
        return dict(json.loads(Path(profile["keyfile"]).read_bytes()))
    key = profile["keyfile_json"]
    key = json.loads(base64.b64decode(key)) if isinstance(key, str) else key
    return {**key, "private_key": key["private_key"].replace("\\n", "\n")}

"""A connection as the keys of a dbt profile, and as a URL whose parameters are those keys."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from ...reporting import TaskError

Profile = dict[str, Any]  # one target of it


class UrlForm(NamedTuple):
    example: str
    host_keys: tuple[str, ...]  # the key that the URL has as its host, then dbt's other names for that
    path_keys: tuple[str, ...] = ()  # the same for its path, if it has one
    has_port: bool = False
    text_keys: Collection[str] = ()
    file_keys: Collection[str] = ()
    json_keys: Collection[str] = ()

    @property
    def scheme(self) -> str:
        return self.example.partition(":")[0]

    def written(self, output: Mapping[str, Any], project_dir: Path) -> str:
        """The URL of a profile's target."""
        keys = (*self.text_keys, *self.file_keys)
        parameters = {key: output[key] for key in keys if output.get(key) is not None}
        for key in parameters.keys() & set(self.file_keys):
            if isinstance(parameters[key], str):
                parameters[key] = project_dir / Path(parameters[key]).expanduser()  # where dbt runs
        parameters |= {key: json.dumps(output[key]) for key in self.json_keys if output.get(key)}
        login = quote(str(output.get("user") or ""), safe="")
        if password := output.get("password") or output.get("pass"):
            login += ":" + quote(str(password), safe="")
        address = required(output, self.host_keys)
        if self.has_port:
            address += ":" + required(output, ("port",))
        path = quote(required(output, self.path_keys), safe="") if self.path_keys else ""
        location = f"{login}@{address}/{path}".removeprefix("@")
        return f"{self.scheme}://{location}?{urlencode(parameters, quote_via=quote)}"

    def read(self, url: str) -> Profile:
        try:
            parts = urlsplit(url)
            profile: Profile = dict(parse_qsl(parts.query))
            profile |= {key: json.loads(profile[key]) for key in self.json_keys if key in profile}
            port = parts.port
        except ValueError:  # whose message may quote the password
            raise TaskError("the connection is no valid URL; percent-encode its parts") from None
        path = unquote(parts.path.strip("/"))
        is_whole = parts.hostname and bool(path) == bool(self.path_keys) and bool(port) == self.has_port
        if parts.scheme != self.scheme or not is_whole:
            raise TaskError(f"the connection must be {self.example}")
        known = [*self.text_keys, *self.file_keys, *self.json_keys]
        if unknown := sorted(profile.keys() - set(known)):
            raise TaskError(f"the connection has {unknown[0]}; it can have {', '.join(known)}")

        login = {"user": unquote(parts.username or ""), "password": unquote(parts.password or "")}
        profile |= present({**login, self.host_keys[0]: parts.hostname, "port": port})
        if path:
            profile[self.path_keys[0]] = path
        return profile


def required(output: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    if not (value := next(filter(None, map(output.get, keys)), None)):
        raise TaskError(f"the dbt profile names no {keys[0]}; add `{keys[0]}` to its target")
    return str(value)


def present(profile: Profile) -> Profile:
    return {key: value for key, value in profile.items() if value not in (None, "")}


def unknown_login(warehouse: str, method: str, methods: Collection[str]) -> TaskError:
    return TaskError(
        f"dpb cannot log in to {warehouse} by {method}, but by {', '.join(methods)}. "
        "Give it a connection of its own, in DPB_CONNECTION_<NAME>."
    )


def needs_own_profile(reason: str) -> TaskError:
    return TaskError(f"dbt.profile: connection {reason}; give dbt a profiles.yml (dbt.profiles_dir)")

"""The copy of the pipeline that a command works on, and what goes before its names."""

import getpass
import hashlib
import re
import unicodedata
from typing import NamedTuple, Self

from dpb.spec.shapes import Text, misfit
from dpb.spec.yaml_tree import Tree


class Instance(NamedTuple):
    name: str | None = None  # None is the top level
    prefix: str = ""
    is_per_user: bool = False


class Prefix(Text):
    @classmethod
    def read(cls, tree: Tree) -> Self:
        if not re.fullmatch(r"(?!pg_)([^\W_][\w-]*)?", prefix := super().read(tree)):
            raise misfit(tree, "letters, digits, _ and -, starting with a letter or digit, and not with pg_")
        return prefix


class UserTemplate(Text):
    @classmethod
    def read(cls, tree: Tree) -> Self:
        template = super().read(tree)
        if "{username}" not in template or not re.fullmatch(r"(\{id\}|\{username\}|[\w-])+", template):
            raise misfit(tree, 'a quoted name with {username} and perhaps {id} in it: "{id}_{username}"')
        return template


def per_user_prefix(template: str, instance: Instance) -> str:
    shared = instance.prefix.rstrip("_") or instance.name or ""
    return template.format(id=shared, username=plain_user_name(getpass.getuser())).strip("_-") + "_"


def plain_user_name(user: str) -> str:
    """A name that had to change gains a digest, so that Jane.Doe and jane_doe stay two people."""
    user = unicodedata.normalize("NFC", user)
    unaccented = unicodedata.normalize("NFKD", user).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^a-z0-9]+", "_", unaccented.lower()).strip("_")
    if plain == user and not re.search(r"(^|_)[0-9a-f]{8}$", user):
        return user
    return f"{plain[:16].rstrip('_')}_{hashlib.sha256(user.encode()).hexdigest()[:8]}".lstrip("_")

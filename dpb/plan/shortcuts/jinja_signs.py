"""What Jinja, and the macros that it may call, can do that rules a shortcut out. In doubt, it does more."""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Flag, auto
from functools import cache, reduce
from operator import or_

from dpb.dbt.manifest import Manifest
from dpb.dbt.node import Node
from dpb.runtime.graphs import reachable
from dpb.tracing.macro_reach import CHOSEN_BY_CONFIG, NAMING, MacroReach, bare_name


class Sign(Flag):
    NONE = 0
    GRAPH = auto()
    SELECTED_RESOURCES = auto()
    RESULTS = auto()
    ENVIRONMENT = auto()  # or the target, dbt's flags, or the time
    VARS = auto()
    PRESENCE = auto()  # it may decide whether a node is enabled, or ephemeral


VARYING = Sign.ENVIRONMENT | Sign.VARS
WORDS = {
    Sign.GRAPH: re.compile(r"\bgraph\b"),
    Sign.SELECTED_RESOURCES: re.compile(r"\bselected_resources\b"),
    Sign.RESULTS: re.compile(r"\bresults\b"),
    Sign.ENVIRONMENT: re.compile(
        r"\b(env_var|target|flags|invocation_args_dict|run_started_at|(utc)?now|today)\b"
    ),
    Sign.VARS: re.compile(r"\bvar\b"),
}
TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
TAG = re.compile(rf"\{{#.*?#\}}|(\{{[{{%](?>{TEXT}|(?![}}%]\}}).)*+[}}%]\}})", re.DOTALL)
CONSTANT_CONFIG = re.compile(
    rf"\A\{{\{{-?\s*config\s*\((?>[\s,\[\]\d]|\w+\s*=|{TEXT}|[Tt]rue|[Ff]alse)*+\)\s*-?\}}\}}"
)
CONFIG = re.compile(r"\bconfig\s*\(")
OF_PRESENCE = re.compile(r"\benabled\b|\bephemeral\b|\*\*")
NAME = r"""\s*['"]([^'"\\{]*)['"]\s*"""
VERSION = r"""(?:,\s*(?:v|version)\s*=\s*[\w.'"]+\s*)?"""
CONSTANT_CALL = re.compile(rf"\bref\s*\((?:{NAME},)?{NAME}{VERSION},?\s*\)|\bsource\s*\({NAME},{NAME},?\s*\)")
PRINTED_CALL = re.compile(rf"\{{\{{\s*(?:{CONSTANT_CALL.pattern})\s*\}}\}}")
# `source` is a common name for a variable, so it counts only where it is called or given another name.
ANY_CALL = re.compile(r"\bref\b|\bsource\s*\(|=\s*source\s*-?%|\bbuiltins\b")


def jinja_in(template: str) -> str:
    """Its tags; or all of it, if one of them seems to end too early."""
    pieces = TAG.split(template)
    if any("}}" in sql or "%}" in sql for sql in pieces[::2]):
        return template
    return " ".join(filter(None, pieces[1::2]))


def signs_in(jinja: str) -> Sign:
    signs = union(sign for sign, word in WORDS.items() if word.search(jinja))
    computed = CONSTANT_CONFIG.sub("", jinja)
    return signs | Sign.PRESENCE if CONFIG.search(computed) and OF_PRESENCE.search(computed) else signs


def union(signs: Iterable[Sign]) -> Sign:
    return reduce(or_, signs, Sign.NONE)


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def template_of(node: Node) -> str:
    """All that dbt renders for a node."""
    if not (generic := node.test_metadata):
        return "\n".join([node.raw_code or "", *node.hooks])
    arguments = {name: value for name, value in (generic.kwargs or {}).items() if name != "model"}
    # dbt renders an argument that is a bare call, too.
    code = (text if "{" in text else f"{{{{ {text} }}}}" for text in strings_in(arguments) if has_code(text))
    return "\n".join([f"{{{{ test_{generic.name} }}}}", *code])


def has_code(text: str) -> bool:
    return "{" in text or "(" in text


class JinjaSigns:
    def __init__(self, manifest: Manifest, search_orders: Mapping[str, list[str]], variables: object) -> None:
        """`variables` are the project's and its packages'. dbt renders one where it is read."""
        self.manifest = manifest
        self.reach = MacroReach(manifest, search_orders)
        self.of_vars = jinja_in("\n".join(strings_in(variables)))
        self.of_jinja = cache(self.find_signs)
        self.macro_jinja = cache(lambda key: jinja_in(self.reach.macros[key].macro_sql))
        self.of_macro = cache(self.find_macro_signs)

    def of(self, template: str) -> Sign:
        rest = PRINTED_CALL.sub("", template)
        return self.of_jinja(jinja_in(rest)) if "{" in rest else Sign.NONE

    def of_macros(self, keys: Iterable[str]) -> Sign:
        signs = union(map(self.of_macro, reachable(keys, self.reach.callees_of)))
        return self.with_vars(signs)

    def find_signs(self, jinja: str) -> Sign:
        return self.with_vars(signs_in(jinja)) | self.of_macros(self.mentioned_in(jinja))

    def with_vars(self, signs: Sign) -> Sign:
        if Sign.VARS not in signs or not self.of_vars:
            return signs
        macros = reachable(self.mentioned_in(self.of_vars), self.reach.callees_of)
        return union([signs, signs_in(self.of_vars), *map(self.of_macro, macros)])

    def find_macro_signs(self, key: str) -> Sign:
        jinja = self.macro_jinja(key)
        if self.reach.macros[key].package_name != self.manifest.project_name:
            jinja = jinja.replace("flags.WHICH", "")  # by which dbt_utils only words an error
        signs = signs_in(jinja)
        return signs if key in self.reach.written else signs & (Sign.GRAPH | Sign.SELECTED_RESOURCES)

    def mentioned_in(self, jinja: str) -> list[str]:
        return self.reach.mentioned_in(jinja, self.manifest.project_name)

    def called_by_dbt(self) -> list[str]:
        """The macros of the project and its packages that dbt may call for any node."""
        names = {key: bare_name(key) for key in self.reach.written}
        chosen = (key for key, name in names.items() if name in NAMING or CHOSEN_BY_CONFIG.fullmatch(name))
        return [*self.reach.overrides, *chosen]

    def may_gain_parents(self, node: Node) -> bool:
        """Whether it has a `ref()` or `source()` that is computed, or that this parse did not come to."""
        template = template_of(node)
        texts = [jinja_in(template), self.of_vars if Sign.VARS in self.of(template) else ""]
        macros = reachable(self.mentioned_in(" ".join(texts)), self.reach.callees_of)
        jinja = " ".join([*texts, *(self.macro_jinja(key) for key in macros if key in self.reach.written)])
        parents = (self.manifest.nodes[key] for key in node.parents if key in self.manifest.nodes)
        known = {(parent.source_name or "", parent.name) for parent in parents}
        named = {(source, model or table) for _, model, source, table in CONSTANT_CALL.findall(jinja)}
        return not named <= known or bool(ANY_CALL.search(CONSTANT_CALL.sub(" ", jinja)))

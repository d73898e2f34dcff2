"""What one node does with the name of a port's view, which its ref() gives in the place of dbt's table.

The answer is a trace. Its origins and uses have the number of a parent for a table. Where SQL has the name
as a text, that text is followed like a column.
"""

import re
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from dpb.dbt.node import Node
from dpb.tracing.jinja.port_refs import DATABASE, PortJob, PortRenderer, alias_of, ports_named_in
from dpb.tracing.jinja.rendering import PLAIN_CALL, Rendering
from dpb.tracing.job import Parent, Purpose, Trace, Use, Write
from dpb.tracing.job_runner import JobRunner
from dpb.tracing.names import MacroCalls
from dpb.tracing.placeholders import parent_name
from dpb.tracing.table_columns import Column, Origin, Relation
from dpb.tracing.writes import scripts_of

# As the column of a use: where it is.
IN_CODE = "code"
IN_HOOK = "hook"
IN_SQL = "sql"

TEXT_OR_COMMENT = r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<text>'(?:[^']|'')*'|\$\$.*?\$\$)"""
QUOTED = r'(?P<quoted>"[^"\n]*")'
EXISTENCE_CHECK = r"(?:to_regclass\s*\(\s*'[^']*'\s*\)\s*is\s+(?:not\s+)?null)"
AS_A_TABLE = r"(?:query_table|identifier|table)\s*\(\s*'[^']*'\s*\)"
FULL_NAME = (
    r"""(?:(?:"[^"\n]+"|`[^`\n]+`|\b\w+)\.)?(?P<open>["`]?)dpb__schema_(?P<number>\d+)(?P=open)\."""
    r"""(?P<name>"[^"\n]+"|`[^`\n]+`|\w+)"""
)
TOKEN = re.compile(
    rf"(?P<check>{EXISTENCE_CHECK})|(?P<table>{AS_A_TABLE})|{TEXT_OR_COMMENT}|{FULL_NAME}|{QUOTED}",
    re.IGNORECASE | re.DOTALL,
)
OTHER_COLUMNS = re.compile(rf"(?<=others_){DATABASE}\.dpb__schema_\d+\.")
NAME_COLUMN = re.compile(r"dpb__name_(\d+)")
ADDS_A_ROW = re.compile(
    r"""\s*insert\s+into\s+(?:\S+\.)?["`]?(?!dpb__)(\w+)["`]?\s*(?:\([^()]*\)\s*)?values\b""", re.IGNORECASE
)
IS_A_QUERY = re.compile(r"\bselect\b", re.IGNORECASE)
CATALOG = re.compile(r"information_schema|\bpg_(class|tables|views|attribute)\b|\bduckdb_\w+", re.IGNORECASE)
PICKS_A_SCHEMA = re.compile(r"(schema|schema_?name|nspname)\W*(=|\bin\b|like\b)", re.IGNORECASE)
# For a template that cannot be rendered to its end.
MAY_NOTICE = re.compile(
    r"(?<!target)(?<!this)\.(schema|is_table|is_view|type)\b(?!\()|union_relations|'[^'\n]*\{\{\s*ref\("
)

READ_PLAINLY = re.compile(rf"\b(?:from|join)\s+{PLAIN_CALL.pattern}", re.IGNORECASE)
JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
MAY_GIVE_A_REF = re.compile(r"\b(ref|var)\s*\(")
CALL = re.compile(r"\s*(?:\{\{)?\s*(?:get_where_subquery\()?\s*((?:ref|source)\([^()]*\))[\s)}]*")


class Findings(NamedTuple):
    uses: set[Use]
    logs: set[Write]  # rows with a name in them that are added to a table; their words are the parents


class PortNames:
    def __init__(self, runner: JobRunner) -> None:
        self.runner = runner
        self.manifest = runner.manifest
        self.calls = MacroCalls(self.manifest.macros)

    @cached_property
    def renderer(self) -> PortRenderer:
        manifest = self.manifest
        return PortRenderer(manifest.macros, manifest.project_name, self.runner.files.search_orders, '""')

    def code_of(self, node: Node) -> str:
        """The template of its query. dbt's own tests only read their tables."""
        if not (test := node.test_metadata):
            return (node.raw_code or "") if node.language != "python" and not node.is_project_hook else ""
        if not (macro := self.manifest.macro_ids.get(f"test_{test.name}")):
            return ""
        arguments = ", ".join(f"{key}={as_jinja(value)}" for key, value in (test.kwargs or {}).items())
        return f"{{{{ {self.manifest.macros[macro].package_name}.test_{test.name}({arguments}) }}}}"

    def only_reads(self, node: Node) -> bool:
        """Whether each ref() is right after `from` or `join`, as most are. That needs no rendering."""
        for template in (self.code_of(node), *scripts_of(node)):
            rest = READ_PLAINLY.sub("\0", template)
            if self.calls.reaches(rest, MAY_GIVE_A_REF):
                return False
            texts = re.finditer(TEXT_OR_COMMENT, JINJA.sub(" ", rest), re.DOTALL)
            if any("\0" in (found["text"] or "") for found in texts):
                return False
        return True

    def trace(self, job: PortJob) -> Trace:
        return self.runner.cache.trace(job, lambda _: self.trace_afresh(job))

    def trace_afresh(self, job: PortJob) -> Trace:
        used = self.renderer.macros.used = {}
        found = Findings(set(), set())
        for script in scripts_of(job.node):
            self.look_beside_query(job, script, IN_HOOK, found)
        texts = self.look_beside_query(job, self.code_of(job.node), IN_CODE, found)
        queries = [Query(job, text) for text in texts]
        uses = found.uses | {Use(str(n), IN_CODE, verb) for query in queries for n, verb in query.notices}
        relation: Relation = ()
        if not uses and any(query.texts for query in queries):
            relation, uses = self.follow_texts(job, queries)
        return Trace(relation, None, used, uses=tuple(sorted(uses)), writes=tuple(sorted(found.logs)))

    def look_beside_query(self, job: PortJob, template: str, where: str, found: Findings) -> list[str]:
        """At the Jinja itself, and at statements, whose values cannot be followed. Returns the renderings."""
        rendered = self.renderer.rendered(job, template)
        notices = set(rendered.notices)
        for text in (*rendered.queries, *(rendered.texts if where == IN_HOOK else ())):
            script = Query(job, text)
            notices |= script.notices
            for statement in script.sql.split(";"):
                numbers = NAME_COLUMN.findall(statement)
                if numbers and (log := ADDS_A_ROW.match(statement)):
                    found.logs.add(Write(log[1].lower(), tuple(numbers), False))
                else:
                    notices |= {(int(number), "sends the name of") for number in numbers}
        if not rendered.is_whole and not notices and self.calls.reaches(template, MAY_NOTICE):
            notices = {(number, "has Jinja that may depend on the name or type of") for number in job.ports}
        found.uses.update(Use(str(number), where, verb) for number, verb in notices)
        return rendered.texts

    def follow_texts(self, job: PortJob, queries: list["Query"]) -> tuple[Relation, set[Use]]:
        """Each text with a name in it has become a column of one more parent."""
        from dpb.tracing.sql.scope import Notes  # and so sqlglot

        numbers = sorted({number for query in queries for number in query.texts})
        names = tuple(Column(name_column(n), frozenset([Origin(str(n), IN_SQL)])) for n in numbers)
        wider = replace(job, parents=(*job.parents, Parent((), True, (), names)))
        notes = Notes(Purpose.USES)
        try:
            renderings = [Rendering(query.sql, False) for query in queries]
            relation = self.runner.model_tracer.relation(wider, renderings, notes)
        except Exception:  # whatever the tracer cannot read
            verb = "has SQL that cannot be traced, with the name of"
            return (), {Use(str(number), IN_SQL, verb) for number in numbers}
        return relation, {use._replace(verb=f"{use.verb} the name of") for use in notes.uses}


class Query:
    """Rendered SQL. The name of a view may stand where a table does; each other place is found."""

    def __init__(self, job: PortJob, rendered: str) -> None:
        self.job = job
        self.texts: set[int] = set()  # the parents whose name is in a text
        self.sql = TOKEN.sub(self.for_tracing, OTHER_COLUMNS.sub("", rendered))
        self.notices = {(number, "names something by the schema of") for number in ports_named_in(self.sql)}
        if CATALOG.search(rendered) and not PICKS_A_SCHEMA.search(rendered):
            named = (
                number for number in job.ports if f"'{alias_of(job, number)}'".lower() in rendered.lower()
            )
            self.notices |= {(number, "searches every schema for") for number in named}

    def for_tracing(self, token: re.Match[str]) -> str:
        if token["comment"]:
            return " "
        if token["number"]:
            number = int(token["number"])
            own_names = (parent_name(number), alias_of(self.job, number).lower())
            return parent_name(number) if token["name"].strip('"`').lower() in own_names else token[0]
        if token["check"] or token["table"]:
            return re.sub(r"dpb__schema_\d+(?=\.dpb__parent_\d+')", "", token[0])
        if IS_A_QUERY.search(token[0]) and not list(ports_named_in(token[0])):
            return token[0]
        numbers = sorted(set(map(int, re.findall(r"dpb__schema_(\d+)", token[0], re.IGNORECASE))))
        if not numbers or (token["quoted"] and "dpb__parent_" not in token[0]):
            return token[0]
        self.texts.update(numbers)
        return f"(select {' || '.join(map(name_column, numbers))} from {parent_name(len(self.job.parents))})"


def name_column(number: int) -> str:
    return f"dpb__name_{number}"


def as_jinja(argument: object) -> str:
    """An argument of a generic test, as dbt reads it."""
    if isinstance(argument, list):
        return f"[{', '.join(map(as_jinja, argument))}]"
    if isinstance(argument, dict):
        return f"{{{', '.join(f'{key!r}: {as_jinja(value)}' for key, value in argument.items())} }}"
    if isinstance(argument, str) and (call := CALL.fullmatch(argument)):
        return call[1]
    return f"render({argument!r})" if isinstance(argument, str) and "{{" in argument else repr(argument)

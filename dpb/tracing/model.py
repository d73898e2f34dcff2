"""The trace of one model or snapshot."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from sqlglot import exp
from sqlglot.dialects import Dialect

from dpb.dbt.manifest import Macro
from dpb.dbt.node import Node
from dpb.runtime.dbt.drift import code_checksum
from dpb.runtime.marks import folded
from dpb.tracing.combining import by_name, either
from dpb.tracing.jinja.rendering import Renderer, Rendering
from dpb.tracing.job import Job, Purpose, Trace, Write
from dpb.tracing.names import Code, MacroCalls, possible_tables
from dpb.tracing.placeholders import THIS, UNKNOWN, UNKNOWN_MACRO, parent_name
from dpb.tracing.sql.parsing import TOO_DEEP, parse
from dpb.tracing.sql.queries import Reader
from dpb.tracing.sql.scope import Notes, Source
from dpb.tracing.table_columns import Gap, Index, Relation, Untraceable, identified, named, with_flows
from dpb.tracing.writes import ASKS_WAREHOUSE, scripts_of, writes_in_jinja, writes_in_sql

DIALECTS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark"}
MAX_ROUNDS = 100
OBJECTS_A_COLLECTION = 50_000  # at Python's default, collecting sqlglot's trees takes a fifth of the time


class ModelTracer:
    def __init__(
        self,
        adapter: str,
        macros: Mapping[str, Macro],
        root: str,
        search_orders: Mapping[str, Sequence[str]],
        recorders: Sequence[str] = (),
    ) -> None:
        dialect = DIALECTS.get(adapter, adapter)
        self.dialect = dialect if Dialect.get(dialect) else ""
        syntax = Dialect.get_or_raise(self.dialect)
        self.renderer = Renderer(macros, root, search_orders, syntax.IDENTIFIER_START + syntax.IDENTIFIER_END)
        self.parse = lru_cache(8)(parse)  # a model is often traced a few times in a row
        gc.set_threshold(max(gc.get_threshold()[0], OBJECTS_A_COLLECTION))
        self.calls = MacroCalls(macros, root, recorders)

    def trace(self, job: Job) -> Trace:
        used = self.renderer.macros.used = {}
        read = self.renderer.vars_read = {}
        if job.purpose == Purpose.WRITES:
            return Trace((), None, used, writes=tuple(sorted(set(self.writes(job)))))

        key = job.node.unique_id
        code = job.node.raw_code or ""
        notes = Notes(job.purpose, job.skips_missing_columns)
        renderings: list[Rendering] = []
        try:
            renderings = self.renderer.renderings(job, code)
            relation = identified(self.relation(job, renderings, notes), key)
        except Untraceable as reason:
            failure = str(reason)
        except RecursionError:
            failure = TOO_DEEP
        except Exception as error:  # a tree of a shape that was not foreseen must not pass for clean
            failure = f"its SQL is not understood ({type(error).__name__})"
        else:
            note_unique_key(job.node, relation, notes)
            return Trace(
                relation,
                None,
                used,
                unreferenced(notes),
                tuple(sorted(notes.uses)),
                variables=read,
                tied=tuple(sorted(notes.tied)),
                tested=tuple(sorted(notes.tested)),
                linked=tuple(sorted(column for column, reads in notes.tested.items() if len(reads) > 1)),
                compares=notes.compares,
                matches=tuple(
                    sorted((*column, origin) for column, flow in notes.matches.items() for origin in flow)
                ),
            )
        texts = [Code(rendering.sql) for rendering in renderings] or self.unrendered(code, job)
        return Trace((Gap(key),), failure, used, tuple(sorted(possible_tables(texts))), variables=read)

    def unrendered(self, template: str, job: Job) -> list[Code]:
        """The text of a template, and of the macros and vars that it may use."""
        for key in self.calls.called_by(template):
            self.renderer.macros.used[key] = code_checksum(self.calls.macros[key].macro_sql)
        pieces = self.calls.code(template, job.node.package_name)
        code = "".join(piece.text for piece in pieces if not piece.is_recorder)
        values = [
            value for name, value in job.variables.items() if f"'{name}'" in code or f'"{name}"' in code
        ]
        return [*pieces, *(Code(str(value)) for value in values)]

    def writes(self, job: Job) -> Iterator[Write]:
        for script in scripts_of(job.node):
            yield from self.writes_of(job, script, is_run=True)
        code = job.node.raw_code or ""
        if job.node.resource_type != "operation" and self.calls.reaches(code, ASKS_WAREHOUSE):
            yield from self.writes_of(job, code, is_run=False)

    def writes_of(self, job: Job, template: str, is_run: bool) -> list[Write]:
        """What a template's queries write, and with `is_run`, what its own text does."""
        try:
            renderings = self.renderer.renderings(job, template)
        except (Untraceable, RecursionError):
            return self.guessed_writes(template, job)
        statements = list(self.renderer.context.queries)
        if is_run:
            statements += [rendering.sql for rendering in renderings]
        writes = list(writes_in_sql(statements))
        if any(UNKNOWN_MACRO in sql for sql in statements):
            writes += self.guessed_writes(template, job)
        return writes

    def guessed_writes(self, template: str, job: Job) -> list[Write]:
        """A recorder only fills its own tables, and `Recordings` knows with what."""
        return list(
            writes_in_jinja([code for code in self.unrendered(template, job) if not code.is_recorder])
        )

    def relation(self, job: Job, renderings: list[Rendering], notes: Notes) -> Relation:
        fresh: list[exp.Expr] = []
        incremental: list[exp.Expr] = []
        for sql, is_flipped in renderings:
            try:
                query = self.parse(as_built(job.node, sql), self.dialect)
            except Untraceable:
                if not is_flipped:  # a var need not work both ways
                    raise
            else:
                (incremental if THIS in sql else fresh).append(query)
        versions = [self.table(job, query, job.this, notes) for query in fresh]
        if not incremental:
            return either(versions)

        # What one run wrote to a column, the next may copy to another.
        this = with_own(either(versions), job.this) if versions else job.this
        for _ in range(MAX_ROUNDS):
            relation = either([*versions, *(self.table(job, query, this, notes) for query in incremental)])
            before = this
            this = with_own(relation, job.this)
            if this == before:
                return relation
        raise Untraceable("what it reads from its own table does not settle")

    def table(self, job: Job, query: exp.Expr, this: Relation, notes: Notes) -> Relation:
        tables = {THIS: Source((THIS, folded(job.node.alias or job.node.name)), this)}
        for number, parent in enumerate(job.parents):
            name = parent_name(number)
            names = (name, *map(folded, parent.identifiers))
            tables[name] = Source(names, parent.relation, parent=number, makings=parent.makings)
        return Reader(job.node.unique_id, self.dialect, notes).table(query, tables)


def unreferenced(notes: Notes) -> tuple[str, ...]:
    """The tables that the SQL names. One whose name is only known at run time is `UNKNOWN`."""
    names = {UNKNOWN if UNKNOWN in name or UNKNOWN_MACRO in name else name for name in notes.unreferenced}
    return tuple(sorted(names))


def with_own(selected: Relation, own: Relation) -> Relation:
    flows = dict(named(by_name([selected, own])))
    return with_flows(selected, {name: flows[name] for name, _ in named(own)})


def unique_key(node: Node) -> list[str]:
    key = node.config.unique_key if node.config else None
    if not key:
        return []
    return list(map(str, key)) if isinstance(key, list) else [str(key)]


def note_unique_key(node: Node, relation: Relation, notes: Notes) -> None:
    """dbt matches an incremental model's new rows with its old ones on that key."""
    if notes.purpose == Purpose.USES and node.config and node.config.materialized == "incremental":
        for name in unique_key(node):
            notes.use(Index(relation).flow_of(folded(name.strip('"`'))), "merges on")


def as_built(node: Node, sql: str) -> str:
    """The SQL with the columns that dbt adds to a snapshot: a hash of its key, and its `updated_at`."""
    if node.resource_type != "snapshot" or not (config := node.config):
        return sql
    updated_at = config.updated_at or "null"
    added = {
        "dbt_scd_id": f"hashtext({', '.join([*unique_key(node), updated_at])})",
        **dict.fromkeys(("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"), updated_at),
    }
    if config.hard_deletes == "new_record":
        added["dbt_is_deleted"] = "null"
    names = config.snapshot_meta_column_names or {}
    items = ", ".join(f"{value} as {names.get(name) or name}" for name, value in added.items())
    return f"select *, {items} from (\n{sql}\n) as snapshotted"

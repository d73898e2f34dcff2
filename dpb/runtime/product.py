"""The shapes of a product's data, which is in its generated file and its findings."""

import re
from typing import Any, Literal, NotRequired, TypedDict

from .repo_files import ReadFiles
from .shapes.assumed import Assumed
from .shapes.column_steps import Step
from .shapes.node_code import NodeCode
from .shapes.shortcuts import Proofs, Slice

Marks = dict[str, bool]  # lower-case column -> is it PII; False stops an inherited mark


class InputUses(TypedDict, total=False):
    """What a product does with the columns of an input. `*` stands for all of them."""

    nulls: list[str]  # those that generation knew to be masked for it, and so has checked
    computed_on: dict[str, str]  # column -> the first thing that does; absent if that was not traced
    passed_to: dict[str, dict[str, list[str]]]  # published table -> its column -> those that it copies
    source: str  # one that reads the table behind the port


class Input(TypedDict):
    """A view of another product's port."""

    product: str
    alias: NotRequired[str]  # of the dbt node that it stands in for, unless that is the view's name
    is_source: NotRequired[bool]  # dbt reads it through a generated source
    pii: NotRequired[list[str]]  # if it is read unmasked: the names that were PII at generation
    origins: NotRequired[dict[str, list[str]]]  # and where those with a class come from
    uses: NotRequired[InputUses]


class Location(TypedDict):
    """Where a task reads an input."""

    schema: str
    name: str
    port: str  # with the prefix of the instance that publishes it
    masked: list[str]  # the columns that the producer masks, in lower case
    nulls: NotRequired[list[str]]  # the columns that a mask turns into NULL for this task
    version: NotRequired[str]  # changes with what the task sees; absent if there is no telling
    pii: NotRequired[list[str]]  # as in `Input`, if it is read unmasked
    origins: NotRequired[dict[str, str]]  # then also a digest of the real origins of each with a class
    dbt_env: NotRequired[dict[str, str]]  # which points the port's generated source here


class View(TypedDict):
    name: str
    table: str
    commit: str
    copy: str  # the unmasked relation behind the view, in the product's own schema
    columns: NotRequired[list[dict[str, str]]]
    rows: NotRequired[dict[str, str]]  # role -> its condition
    description: NotRequired[str]  # these two are from the table file; dbt's are found at run time
    column_descriptions: NotRequired[dict[str, str]]


class MaskSpec(TypedDict, total=False):
    show: str
    length: int
    readers: list[str]


class Port(TypedDict):
    name: str
    views: list[View]
    readers: NotRequired[list[str]]
    pii_readers: NotRequired[list[str]]
    masks: NotRequired[dict[str, MaskSpec]]  # by class
    consumers: NotRequired[list[str]]  # the products that read it masked
    pii_consumers: NotRequired[list[str]]  # and unmasked
    consumer_roles: NotRequired[list[str]]
    unmasked_roles: NotRequired[list[str]]


class BuildSpec(TypedDict):
    step: Literal["build_table"]
    table: str
    file: str
    function: str
    params: dict[str, Any]
    templated_params: NotRequired[dict[str, Any]]
    fingerprint: NotRequired[str]
    reads_outside: NotRequired[bool]
    attrs: NotRequired[dict[str, Any]]
    needs: list[str]
    columns: list[str]
    types: NotRequired[dict[str, str]]  # of the columns that declare one
    runtime: NotRequired[str]  # unless it is the worker
    folder: NotRequired[str]  # the product's, from which a container's `file` is given
    container: NotRequired[dict[str, Any]]


class RuleSpec(TypedDict):
    name: str
    rule: str
    severity: str
    column: NotRequired[str]
    to: NotRequired[str]  # a table of the product, or `port.table`
    # SQL, with {this} and {to} for the tables. A rule has a `scan` or a `count`.
    scan: NotRequired[str]  # its item in the one scan that serves many rules
    count: NotRequired[str]  # of the rows that break it
    proofs: NotRequired[list[str]]  # cheaper queries that say true only if it holds


class AuditSpec(TypedDict):
    step: Literal["audit_table"]
    table: str
    rules: list[RuleSpec]


class Parsed(TypedDict):
    """A node as generation's manifest had it."""

    code: str  # a checksum
    hooks: NotRequired[list[str]]  # one for each; empty where a var or the target may go into its text


class DbtSpec(TypedDict):
    step: Literal["build_dbt"]
    tables: dict[str, str]  # table -> its node
    nodes: dict[str, list[str]]  # those nodes, and the ephemeral ones that they use -> their parents
    parsed: NotRequired[dict[str, Parsed]]  # of each of those
    has_pii: NotRequired[bool]  # anywhere in the project
    is_stale: NotRequired[bool]  # as in `Product`
    sources: NotRequired[list[str]]  # whose tests run here
    tests: NotRequired[list[str]]  # beyond those that follow from the nodes and sources
    tests_elsewhere: NotRequired[list[str]]
    has_stray_tests: NotRequired[bool]  # whether a new test with no parent is this task's to notice
    ports: NotRequired[dict[str, str]]  # another product's node -> the input that stands in for it
    links: NotRequired[dict[str, str]]  # a parent from outside the task -> the table or input that it is
    codes: NotRequired[
        dict[str, NodeCode]
    ]  # of its nodes, of what they read from outside, and of the project's hooks
    dropped_types: NotRequired[dict[str, list[str]]]  # node of any product -> what its hooks may drop
    reading_outside: NotRequired[list[str]]  # the tables with a parent that is no one's
    upstream_of_ports: NotRequired[list[str]]  # where to start looking for new PII marks
    marks: NotRequired[dict[str, Marks]]  # those that were there at generation
    classes: NotRequired[dict[str, dict[str, str]]]  # and the classes that they gave
    same_tables: NotRequired[dict[str, list[str]]]  # its nodes, and those above -> their other names
    namesakes: NotRequired[list[str]]  # the nodes that another target may add to those
    dpb_schemas: NotRequired[dict[str, list[str]]]  # source -> those of dpb's that it must not point into
    traced: NotRequired[dict[str, str]]  # models and macros that PII was traced through -> their checksums
    assumed: NotRequired[Assumed]  # the rest of what tracing assumed
    turn: NotRequired[str]  # "alone" or "shared", if some task's hooks touch what another's may
    slice: NotRequired[Slice]  # these two are absent with `dbt.shortcuts: false`
    proofs: NotRequired[Proofs]


class RowChangeSpec(TypedDict):
    table: str
    name: str
    severity: str
    max_drop: NotRequired[float]  # in percent
    max_growth: NotRequired[float]


class AccessSpec(TypedDict):
    step: Literal["apply_access"]
    tables: list[str]  # all of the product's: each must have passed
    ports: list[Port]
    keep: NotRequired[int]  # earlier generations, if not one
    row_changes: NotRequired[list[RowChangeSpec]]


TaskSpec = DbtSpec | BuildSpec | AuditSpec | AccessSpec


class DbtSettings(TypedDict):
    project_dir: str
    executable: str
    profiles_dir: str | None
    target: str | None
    vars: dict[str, Any]
    env: dict[str, str]
    templated_vars: NotRequired[dict[str, Any]]
    secret_vars: NotRequired[dict[str, str]]  # Jinja that fetches them from `env`
    artifacts: NotRequired[str]
    source_freshness: NotRequired[bool]
    shortcuts: NotRequired[bool]  # unless it says so, they are on
    output: NotRequired[dict[str, Any]]  # what a profile needs beyond the connection
    profile: NotRequired[dict[str, Any]]  # in place of profiles.yml


PortExpression = str | list[Any]  # a port, or "&" or "|" and then its terms


class Wait(TypedDict):
    """What starts a product that waits for several ports, some of which may have no news."""

    trigger: PortExpression
    unchanged: dict[str, PortExpression]  # port -> the ports whose reports of no news stand for its own


class Product(TypedDict):
    name: str
    prefix: str  # of its schemas, DAG and assets
    instance: NotRequired[str]
    project: NotRequired[str]  # dbt's name for it
    folder: NotRequired[str]
    root: str  # the repo, from the folder of the generated file
    warehouse: str
    connection: str
    orchestrator: str
    role: NotRequired[str]
    private_schema: str
    dpb_schema: str
    dbt_schema: NotRequired[str]  # only `dpb run` knows it before dbt has run
    dbt_places: NotRequired[dict[str, str]]  # the same: node -> `schema.table`
    upstream: NotRequired[list[str]]  # products, in the order that they run
    inline: NotRequired[bool]  # whether they are part of each run
    fail_fast: NotRequired[bool]
    cron: NotRequired[list[str]]  # and its time zone
    macros: NotRequired[str]
    notify: NotRequired[str]  # `file.py:function`, from the root
    wait: NotRequired[Wait]
    cached: NotRequired[list[str]]  # tables
    inputs: dict[str, Input]  # by `port.view`
    lenders: NotRequired[list[str]]  # the prefixes of the instances whose ports stand in for missing ones
    after: NotRequired[dict[str, list[str]]]  # the order of the tasks that build, if it has inputs
    checked_by: dict[str, list[str]]  # table -> the tasks that check it after its own, in order
    pii: dict[str, list[str]]  # table -> the names that are PII, should it have such a column
    pii_origins: NotRequired[dict[str, dict[str, list[str]]]]  # table -> column -> where its PII comes from
    pii_classes: NotRequired[dict[str, dict[str, str]]]  # table -> column -> its class
    own_classes: NotRequired[dict[str, list[str]]]  # table -> the columns whose own marks give theirs
    marks: dict[str, Marks]  # from the table files
    table_nodes: NotRequired[dict[str, str]]  # table -> its id
    steps: NotRequired[dict[str, Step]]  # by node, unless they are in the records under `found_in`
    found_in: NotRequired[str]
    dbt: NotRequired[DbtSettings]
    dbt_executable: NotRequired[str]  # if it has no dbt node, and that is not `dbt`
    has_findings: NotRequired[bool]  # the rest of its data is yet to be loaded
    has_pii: NotRequired[bool]  # anywhere in the project
    files: NotRequired[ReadFiles]  # absent under `dpb run`, which has just read them
    models: NotRequired[dict[str, str]]  # the digests of its models' files, by path
    is_stale: NotRequired[bool]  # a task found the code changed since generation, and goes on
    tasks: dict[str, TaskSpec]  # by id; `tasks_of` sorts them by kind


def source_variables(port: str, view: str) -> tuple[str, str]:
    """The environment variables that give dbt's generated source for a port's view its schema and name."""
    schema_variable = "DPB_INPUT_" + re.sub(r"\W", "_", port).upper()
    return schema_variable, f"{schema_variable}__" + re.sub(
        r"\W", lambda sign: f"_{ord(sign[0]):X}", view
    ).upper()

"""What tracing assumed of dbt and the warehouse, as a generated file holds it."""

from typing import Any, Literal, NotRequired, TypedDict

# The other values that a var may take, and leave PII where it was traced to.
Leeway = Literal[
    "expression",  # any that is no query: the var only chooses rows
    "text",  # any with no quote in it: the var stands between quotes
    "quoted",  # any with no quote in it, or else no query: it stands between quotes in a hook
    "literal",  # a number, date, boolean or plain quoted text: the var stands where a column could
    "flag",  # the other boolean, for one of a model's vars at a time
    "none",
]
ANY_COLUMNS = "*"
OF_ENVIRONMENT = "$"  # starts the name of an environment variable, whose value generation never has
REBUILT_EACH_TIME = ("table", "view", "seed")  # any other materialization may keep rows


class AssumedVar(TypedDict):
    name: str
    models: list[str]
    leeway: Leeway
    is_list: NotRequired[bool]  # whether the leeway is for each item of a list
    value: NotRequired[Any]  # as it was traced, if it was set
    default: NotRequired[bool]  # of a flag that was not set
    package_folder: NotRequired[str]  # of the models, from the dbt project, unless they are its own


class AssumedOrder(TypedDict):
    """A table whose columns a model matches by position."""

    model: str
    table: str
    columns: list[str]  # with `ANY_COLUMNS` for those of a source or seed
    origin: NotRequired[str]  # tables that share one have the same columns at `ANY_COLUMNS`
    without: NotRequired[list[str]]  # but for these


class MarkedTable(TypedDict):
    """A table above a port that must have the columns that are marked on it."""

    node: str
    file: str
    # Column -> the tables that get it through a `*`. They stand in for a table that dpb cannot read.
    columns: dict[str, list[str]]


class Assumed(TypedDict, total=False):
    vars: list[AssumedVar]
    orders: list[AssumedOrder]
    marked: list[MarkedTable]
    unpublished_vars: list[AssumedVar]  # of the code by which PII reaches lasting rows, but no port
    parses_first: bool  # whether to look for new names of a table before dbt writes
    # Table or input -> the columns that tracing followed, unless those are just its PII names. It follows an
    # undecided column too, and not an inherited name that the table's SQL does not select.
    followed: dict[str, list[str]]
    origins: dict[str, dict[str, list[str]]]  # table that keeps rows -> PII column -> the marks behind it
    cleared: list[str]  # the marks above such tables that say `pii: false`
    reviewed_rows: dict[str, list[str]]  # table -> the names of untraced rows that someone has checked

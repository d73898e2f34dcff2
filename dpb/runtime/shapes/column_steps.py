"""What generation found of each node: one step of its columns' origins, and its PII today."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from .assumed import AssumedVar


class Flow(TypedDict, total=False):
    """Where the columns of one parent go. `*` stands for any column, on either side."""

    same: list[str]  # those that keep their names
    moved: dict[str, list[str]]  # column -> the other columns that it goes into
    star: list[str]  # if a `*` passes the rest on by name: those that it leaves out
    code: str  # a digest of the code that could not be traced, if a review speaks for that code


class Step(TypedDict):
    node: str
    # By parent. A table that keeps its rows is its own parent. `*` is a table that is named at run time.
    flows: NotRequired[dict[str, Flow]]
    vars: NotRequired[list[AssumedVar]]  # the values for which the flows hold
    is_external: NotRequired[bool]  # it keeps its rows, and no product builds it
    star_views: NotRequired[list[str]]  # each `port.view` in which a source's renamed column would show
    pii: NotRequired[list[str]]
    undecided: NotRequired[list[str]]  # made from PII, with no path to a port
    marks: NotRequired[dict[str, bool]]  # its own
    pii_as: NotRequired[dict[str, list[str]]]  # its other names, as in a port -> their PII


Steps = Mapping[str, Step]  # by node

"""What generation tells a dbt task of each node's code, for the cache and for a retry."""

from typing import NotRequired, TypedDict

ANY_NAME = "*"  # among vars, environment variables or tables


class Purity(TypedDict, total=False):
    """With no entry, the same code gives the same rows from the same parents."""

    impurity: str  # why it may not; this goes after the node's name
    functions: list[str]  # those that its SQL calls, which the warehouse must know to be pure
    env: list[str]  # the variables that must hold plain values
    fixed_vars: list[str]  # it was only read with the value that these had at generation


class NodeCode(TypedDict):
    """Of a table with its tests, an ephemeral model, a source, or a hook of the project."""

    digest: str  # of all that it is made from, as far as the repo's files tell
    vars: NotRequired[list[str]]  # those that it may read
    env: NotRequired[list[str]]
    seed: NotRequired[str]  # its file, from the dbt project
    parts: NotRequired[list[str]]  # the ephemeral models and outside tables that it and its tests read
    is_outside: NotRequired[bool]  # no product builds it
    hook_touches: NotRequired[list[str]]  # the task's other tables
    # These two only where the cache is on.
    has_grants: NotRequired[bool]
    purity: NotRequired[dict[str, Purity]]  # by node: its own, and each test's

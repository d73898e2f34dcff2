"""What a condition says of the values that it compares.

The comparisons that reveal nothing are listed. Any other ties its operands together.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from sqlglot import exp

from dpb.tracing.sql.functions import COMPARISON, doubt_of, name_of_function
from dpb.tracing.table_columns import HASH


class Sense(Enum):
    """What a condition is in the rows that are kept."""

    TRUE = 1
    FALSE = -1
    EITHER = 0

    @property
    def flipped(self) -> "Sense":
        return Sense(-self.value)


class Tie(NamedTuple):
    """Values of which each may tell the others."""

    sides: Sequence[exp.Expr]
    is_equality: bool = False


class Term(NamedTuple):
    value: exp.Expr
    is_greater: bool


Bound = list[Term]  # as in `day > born`, which tells nothing unless another bound closes the range

EQUAL = (exp.EQ, exp.NullSafeEQ, exp.EqualNull)
UNEQUAL = (exp.NEQ, exp.NullSafeNEQ)
GREATER = (exp.GT, exp.GTE)
LESS = (exp.LT, exp.LTE)
# A row that fails one of these only shows what a value is not.
MATCHES: tuple[type[exp.Expr], ...] = (exp.Like, exp.ILike, exp.SimilarTo, exp.Glob, exp.RegexpLike)
MATCHES += (exp.RegexpILike, exp.RegexpFullMatch, exp.StartsWith, exp.EndsWith, exp.Contains)
MATCHES += (exp.ArrayOverlaps, exp.ArrayContains, exp.ArrayContainsAll)
CONNECTIVES = (exp.And, exp.Or, exp.Paren, exp.Coalesce, exp.Escape, exp.Where, exp.Having, exp.Qualify)

# These put their arguments side by side, or pick one, and compare none with another.
SIDE_BY_SIDE_NAMES = """alias aliases arrayagg argmax argmin coalesce concat concatws dpipe filter groupconcat
    havingmax limit order ordered propertyeq row struct tuple window windowspec withingroup distinct"""
SIDE_BY_SIDE = set(SIDE_BY_SIDE_NAMES.split())
DIFFERENCE_NAMES = "sub age datediff datetimediff timestampdiff tsordsdiff monthsbetween"
DIFFERENCES = set(DIFFERENCE_NAMES.split())
# These keep the order of the one argument that varies.
RISING = (exp.Paren, exp.Cast, exp.Floor, exp.Ceil, exp.Round, exp.Extract, exp.Div, exp.IntDiv, exp.Mul)
SUMS = (exp.Add, exp.DateAdd, exp.DatetimeAdd, exp.TimestampAdd)


class Ties:
    """Those of one `select`. No recursion: `a or b or ...` is as deep as it is long."""

    def __init__(self) -> None:
        self.ties: list[Tie] = []
        self.bounds: list[Bound] = []
        self.subqueries: list[tuple[exp.Expr, Sense]] = []  # which may tie this query's columns to their own
        self.conditions: list[tuple[exp.Expr, Sense]] = []
        self.values: list[tuple[exp.Expr, Sense]] = []
        self.picks_rows = True

    def add_condition(self, condition: exp.Expr, sense: Sense) -> None:
        self.picks_rows = True
        self.conditions.append((condition, sense))
        self.read_pending()

    def add_selected(self, item: exp.Expr) -> None:
        """A later filter on `a = b as is_match` would keep the rows in which `a` is `b`."""
        self.picks_rows = False
        self.values.append((item, Sense.EITHER))
        self.read_pending()

    def read_pending(self) -> None:
        while self.conditions or self.values:
            if self.conditions:
                self.read_condition(*self.conditions.pop())
            else:
                self.read_value(*self.values.pop())

    def read_condition(self, node: exp.Expr, sense: Sense) -> None:
        if node.args.get("negate"):  # as in `not like` and `is not`
            sense = sense.flipped
        if isinstance(node, CONNECTIVES):
            self.conditions += ((child, sense) for child in node.iter_expressions())
        elif isinstance(node, exp.Not):
            self.conditions.append((node.this, sense.flipped))
        elif isinstance(node, exp.Is | exp.EQ) and isinstance(node.expression, exp.Boolean):
            self.conditions.append((node.this, sense if node.expression.this else sense.flipped))
        elif isinstance(node, exp.Case | exp.If):
            self.conditions += ((result, sense) for result in self.results_of(node))
        elif isinstance(node, exp.Exists):
            self.subqueries.append((node.this, sense))
        elif isinstance(node, EQUAL + UNEQUAL):
            self.read_equality(
                node.this, [node.expression], sense if isinstance(node, EQUAL) else sense.flipped
            )
        elif isinstance(node, exp.In):
            self.read_equality(node.this, list(node.iter_expressions())[1:], sense)
        elif isinstance(node, GREATER + LESS):
            self.read_order(node, sense)
        elif isinstance(node, (exp.Predicate, exp.Connector, *MATCHES)):
            operands = list(node.iter_expressions())
            if sense != Sense.FALSE or not isinstance(node, MATCHES):
                self.tie(operands)
            self.values += ((operand, Sense.EITHER) for operand in operands)
        else:
            self.values.append((node, sense))

    def read_equality(self, left: exp.Expr, choices: Sequence[exp.Expr], sense: Sense) -> None:
        for choice in choices if sense != Sense.FALSE else ():
            for one, other in paired(left, choice):
                self.tie([one, other], is_equality=sense == Sense.TRUE)
                if sense == Sense.TRUE and have_a_column_in_common(one, other):  # `coalesce(a, b) = b`
                    self.tie([*one.find_all(exp.Column), *other.find_all(exp.Column)])
        for operand in (left, *choices):
            is_doubtful = sense == Sense.FALSE and not isinstance(operand.parent, exp.In)
            self.values.append((operand, Sense.EITHER if is_doubtful else sense))

    def read_order(self, node: exp.Expr, sense: Sense) -> None:
        is_greater = isinstance(node, GREATER) != (sense == Sense.FALSE)
        bound = [*terms(node.this, is_greater), *terms(node.expression, not is_greater)]
        if len(bound) > 1 and self.picks_rows:
            self.bounds.append(bound)
        self.values += ((term.value, Sense.TRUE if sense == Sense.TRUE else Sense.EITHER) for term in bound)

    def read_value(self, node: exp.Expr, sense: Sense) -> None:
        if isinstance(node, exp.Column | exp.Literal | exp.DataType):
            return
        if isinstance(node, exp.Query):
            self.subqueries.append((node, sense))
        elif isinstance(node, exp.Case | exp.If):
            self.values += ((result, sense) for result in self.results_of(node))
        elif isinstance(node, exp.Predicate | exp.Connector) and not isinstance(node, exp.Any | exp.All):
            self.conditions.append((node, Sense.EITHER))
        else:
            arguments = list(node.iter_expressions())
            if len(arguments) > 1 and self.may_compare(node):
                self.tie(arguments)
            self.values += ((argument, sense) for argument in arguments)

    def may_compare(self, call: exp.Expr) -> bool:
        """As `nullif(a, b) is null` and `strpos(a, b) > 0` do. In a select list, few functions are tests."""
        if not self.picks_rows:
            return doubt_of(call) == COMPARISON or isinstance(call, (exp.Nullif, *MATCHES))
        return name_of_function(call) not in SIDE_BY_SIDE and doubt_of(call) != HASH

    def results_of(self, case: exp.Case | exp.If) -> list[exp.Expr]:
        """Reads its conditions, any of which may hold or not."""
        branches = case.args["ifs"] if isinstance(case, exp.Case) else [case]
        tests = [branch.this for branch in branches]
        if isinstance(case, exp.Case) and case.this:
            self.read_equality(case.this, tests, Sense.EITHER)
        else:
            self.conditions += ((test, Sense.EITHER) for test in tests)
        results = [branch.args.get(key) for branch in branches for key in ("true", "false")]
        return [result for result in (*results, case.args.get("default")) if result]

    def tie(self, operands: Iterable[exp.Expr], is_equality: bool = False) -> None:
        sides = list(filter(varies, operands))
        if len(sides) > 1:
            self.ties.append(Tie(sides, is_equality))


def varies(value: exp.Expr) -> bool:
    return isinstance(value, exp.Column) or bool(value.find(exp.Column, exp.Lambda, exp.Query, exp.Dot))


def have_a_column_in_common(one: exp.Expr, other: exp.Expr) -> bool:
    if isinstance(other, exp.Literal) or (isinstance(one, exp.Column) and isinstance(other, exp.Column)):
        return False
    if one.find(exp.Query) or other.find(exp.Query):  # where a name means another column
        return False
    return not set(one.find_all(exp.Column)).isdisjoint(other.find_all(exp.Column))


def paired(left: exp.Expr, right: exp.Expr) -> Iterable[tuple[exp.Expr, exp.Expr]]:
    """Two rows are equal item by item."""
    are_rows = all(name_of_function(side) in ("tuple", "row") for side in (left, right))
    if are_rows and len(left.expressions) == len(right.expressions):
        return zip(left.expressions, right.expressions, strict=True)
    return [(left, right)]


def terms(value: exp.Expr, is_greater: bool) -> Iterator[Term]:
    """The parts of a sum or a difference: `day - born > 18` bounds `born` as `day > born` does."""
    pending = [Term(value, is_greater)]
    while pending:
        node, is_greater = term = pending.pop()
        parts = [
            part for part in (node.this, node.expression, *node.expressions) if isinstance(part, exp.Expr)
        ]
        if isinstance(node, SUMS) or (isinstance(node, RISING) and sum(map(varies, parts)) == 1):
            pending += (Term(part, is_greater) for part in parts)
        elif name_of_function(node) in DIFFERENCES and len(parts) == 2:
            pending += [Term(parts[0], is_greater), Term(parts[1], not is_greater)]
        elif isinstance(node, exp.Neg):
            pending.append(Term(node.this, not is_greater))
        elif varies(node):
            yield term

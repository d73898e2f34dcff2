"""The condition of a row filter."""

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from dpb.runtime.marks import folded
from dpb.tracing.sql.parsing import parse
from dpb.tracing.table_columns import Untraceable


def tables_in_condition(condition: str, dialect: str) -> set[str]:
    """The names of the tables that it reads. Raises unless it is one expression, with brackets or without."""
    bare = parse(condition, dialect)
    enclosed = parse(f"({condition}\n)", dialect)
    is_expression = isinstance(bare, exp.Condition | exp.Subquery) and not isinstance(bare, exp.Select)
    if not is_expression or not isinstance(enclosed, exp.Paren | exp.Subquery):
        raise Untraceable("it is not one expression")
    return {folded(table.name) for table in bare.find_all(exp.Table)}


def implies(condition: str, other: str, dialect: str) -> bool:
    """Whether each row that meets a condition surely meets the other too."""
    narrow = normalize_identifiers(parse(condition, dialect), dialect)
    wide = normalize_identifiers(parse(other, dialect), dialect)
    return is_narrower(narrow, wide)


def is_narrower(narrow: exp.Expr, wide: exp.Expr) -> bool:
    narrow = narrow.unnest()
    wide = wide.unnest()
    if narrow == wide or narrow == exp.false() or wide == exp.true():
        return True
    if isinstance(narrow, exp.Or):
        return all(is_narrower(part, wide) for part in narrow.flatten())
    if isinstance(wide, exp.And):
        return all(is_narrower(narrow, part) for part in wide.flatten())
    if isinstance(narrow, exp.And) and any(is_narrower(part, wide) for part in narrow.flatten()):
        return True
    if isinstance(wide, exp.Or) and any(is_narrower(narrow, part) for part in wide.flatten()):
        return True
    values = allowed_values(narrow)
    return bool(values) and narrow.this == wide.this and values <= allowed_values(wide)


def allowed_values(comparison: exp.Expr) -> set[exp.Expr]:
    """Of `x = a`, or of `x in (a, b)`."""
    if isinstance(comparison, exp.EQ):
        return {comparison.expression}
    return set(comparison.expressions) if isinstance(comparison, exp.In) else set()

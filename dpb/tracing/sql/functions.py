"""What an operator or a function does with a value. Any that is not listed carries it."""

from collections.abc import Iterable

from sqlglot import exp

from dpb.tracing.placeholders import UNKNOWN_MACRO
from dpb.tracing.table_columns import HASH

DATE_PART = "a date part"
DIFFERENCE = "a date difference"
LENGTH = "a length"
COMPARISON = "a comparison"
MACRO = "an unknown macro"

# By name, in lower case and with no underscores: sqlglot's classes, and functions that it has none for.
UNDECIDED = {
    HASH: """md5 md5digest md5number md5numberlower md5numberupper md5numberlower64 md5numberupper64 sha
        sha1digest sha2 sha2digest sha224 sha256 sha384 sha512 hash hashagg hashbytes hashtext
        hashtextextended standardhash farmfingerprint cityhash64 xxhash64 fnvhash crc32 digest hmac crypt""",
    DATE_PART: """extract datepart datename year quarter month monthname week weekofyear yearofweek yearweek
        yearofweekiso isoyear day dayname dayofmonth dayofweek dayofweekiso dayofyear weekday isodow hour
        minute second decade century datetrunc datetimetrunc timestamptrunc timetrunc lastday""",
    DIFFERENCE: "age datediff datetimediff timediff timestampdiff tsordsdiff monthsbetween",
    LENGTH: """length len strlen bitlength bytelength octetlength rtrimmedlength datalength arraysize
        cardinality""",
    COMPARISON: """contains startswith endswith strposition regexpmatch regexpcount levenshtein
        jarowinklersimilarity equalnull similarity wordsimilarity difference jaccard hamming editdistance
        dameraulevenshtein jarosimilarity regexpinstr arrayposition listhasall""",
}
DOUBTS = {name: doubt for doubt, names in UNDECIDED.items() for name in names.split()}

SILENT = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Exists, exp.DataType, exp.Literal, exp.Null)
# Their other arguments only filter, group, order or name.
# A lambda is not among them, since sqlglot takes the JSON in `f(doc -> 'key')` for its parameter.
FIRST_ONLY: tuple[type[exp.Expr], ...] = (exp.Alias, exp.Aliases, exp.Cast, exp.Window, exp.Filter)
FIRST_ONLY += (exp.Order, exp.Limit, exp.HavingMax, exp.ArgMax, exp.ArgMin)
DATES = (exp.CurrentDate, exp.CurrentTimestamp)

Argument = tuple[exp.Expr, str | None]  # with the doubt that it leaves


def arguments(node: exp.Expr) -> Iterable[Argument]:
    """Those that flow into the node's value."""
    if isinstance(node, SILENT) or (isinstance(node, exp.Is) and isinstance(node.expression, exp.Null)):
        return ()
    if isinstance(node, FIRST_ONLY):
        return [(node.this, None)] if isinstance(node.this, exp.Expr) else ()
    if isinstance(node, exp.WithinGroup) and isinstance(node.this, exp.GroupConcat | exp.ArrayAgg):
        return [(node.this, None)]
    if isinstance(node, exp.WithinGroup):  # a median or a mode is one of the values that are ordered
        return [(child, None) for child in (node.this, *node.expression.expressions)]
    if isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Identifier):  # a map's key is a value
        return [(node.expression, None)]
    if isinstance(node, exp.Case | exp.If):
        return [(child, COMPARISON if child.arg_key == "this" else None) for child in node.iter_expressions()]
    doubt = doubt_of(node)
    return [(child, doubt) for child in node.iter_expressions()]


def name_of_function(node: exp.Expr) -> str:
    """In lower case, and with no underscores."""
    return node.name.lower().replace("_", "") if isinstance(node, exp.Anonymous) else node.key


def doubt_of(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Anonymous) and node.name.lower().startswith(UNKNOWN_MACRO):
        return MACRO
    if isinstance(node, exp.Sub) and isinstance(node.this, DATES):
        return DIFFERENCE
    if isinstance(node, exp.Predicate) and not isinstance(node, exp.Any | exp.All):  # which are operands
        return COMPARISON
    return DOUBTS.get(name_of_function(node))

"""Whether the name of a column, or of one of its fields, looks like PII."""

import re
from collections.abc import Iterator
from functools import cache

# Whole words of a name, in lower case and joined by `_`.
TELLING_WORDS = re.compile(
    r"""(?:^|_)(?:
        ssn | social_security | nino | national_(?:id|insurance) | passport | tax_?(?:payer_)?id
      | (?:drivers?|driving)_licen[cs]e | licen[cs]e_plate | nhs_(?:number|no) | mrn | medical_record
      | e_?mail | (?:tele|cell|mobile)?phone | mobile_(?:number|no) | fax | msisdn | imei
      | (?:first|last|middle|full|given|family|maiden|sur|fore|nick|user|legal)_?name
      | (?:customer|patient|employee|person|contact|member|holder)_name
      | dob | birth_?(?:date|day|place) | (?:date|place)_of_birth | born
      | address | street | zip(?:code)? | post_?code | postal_?code
      | iban | (?:card|account)_(?:number|no) | credit_card | cvv | password | salary
      | ethnicity | religion
    )(?:$|_)""",
    re.VERBOSE,
)
TELLING_NAMES = re.compile(r"mobile|(?:\w+_)?ip")
# As in `has_email` and `phone_type`, which say something of the value and do not hold it.
ABOUT_THE_VALUE = re.compile(
    r"^(?:is|has|num|n|count)_|_(?:count|type|status|flag|verified|valid|enabled|at|opt_in|opt_out)$"
    r"|(?:address|email|phone)_(?:id|key)$"
)

# As in `contact.email`, `(contact).email`, `contacts[0]['email']`, `doc ->> 'email'` and `f(doc, '$.email')`.
INDEX = re.compile(r"\[(?:\d+|\w+\(\d+\))\]")
STEP = r"""["`]?\)?\.["`]?\w+ | :\w+ | \[["']\w+["']\] | \s*->>?\s*'[$.\w]+' | ,\s*'\$[.\w]+' """
FIELD_PATH = re.compile(
    rf"""(?<!:)\b[^\W\d]\w* (?:{INDEX.pattern}|{STEP})+ | (?<=_extract\() [\w.]+,\s*'\w+'""", re.VERBOSE
)
UNNESTED = re.compile(r"\bunnest\(\s*(?:\w+\.)*(\w+)\s*\)\s*(?:as\s+)?(?:\w+\s*\(\s*)?(\w+)", re.IGNORECASE)


@cache
def looks_like_pii(column: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)
    name = "_".join(re.findall(r"[a-z]+", spaced.lower()))
    is_telling = TELLING_WORDS.search(name) or TELLING_NAMES.fullmatch(name)
    return bool(is_telling) and not ABOUT_THE_VALUE.search(name)


def telling_fields(sql: str) -> Iterator[tuple[str, str]]:
    """Each name that the SQL takes a field of, with that field, if it looks like PII."""
    arrays = {item.lower(): array.lower() for array, item in UNNESTED.findall(sql)}
    for path in FIELD_PATH.findall(sql):
        parts = re.findall(r"[^\W\d]\w*", INDEX.sub("", path))
        for number, holder in enumerate(parts[:-1] if looks_like_pii(parts[-1]) else ()):
            yield arrays.get(holder.lower(), holder.lower()), ".".join(parts[number + 1 :])

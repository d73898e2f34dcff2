"""The one way by which text enters SQL, and the one by which it enters what dbt renders."""

import re


def sql_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def jinja_text(text: str) -> str:
    return re.sub(r"\{(?=[{%#])|\{\Z", "{{ '{' }}", text)

"""The one way by which text enters SQL, and the one by which it enters what dbt renders."""

import re


def sql_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def jinja_text(text: str) -> str:
    """Jinja would act on an opening bracket, and turn a carriage return into a newline."""
    return re.sub(r"\{(?=[{%#\r]|\Z)|\r", lambda found: f"{{{{ {found[0]!r} }}}}", text)

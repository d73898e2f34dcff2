"""The one way by which text enters SQL."""


def sql_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""The one way by which text enters each of XML, Mermaid, DOT, Markdown and an HTML script."""

import html
import json
import re

UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """XML has no way to write most control characters, and a terminal would obey them."""
    return UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def xml_text(text: str) -> str:
    return html.escape(printable(text))


def mermaid_text(text: str) -> str:
    """For between quotes, where Mermaid still reads Markdown, HTML and the keyword `direction`."""
    risky = r"[^\w .·▸]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) |(?<=\d)\.(?= )|(?<=www)\."
    return re.sub(risky, lambda found: f"#{ord(found[0])};", one_line(text))


def dot_text(text: str) -> str:
    """For between quotes, where Graphviz reads both escapes and entities."""
    return re.sub(r'[\\"]', r"\\\g<0>", printable(text)).replace("&", "&amp;").replace("\n", "\\n")


def markdown_text(text: str) -> str:
    """For a cell of a table on a pull request, where an @ would also notify someone."""
    escaped = re.sub(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
    return escaped.replace("@", "@\u200b")


def script_json(value: object) -> str:
    """With no `<`, nothing in it can end the script element or open a comment."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")

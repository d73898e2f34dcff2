"""The names in a project's files that may be one table, so that a slice with one has the others too."""

from collections.abc import Collection

from .outline import Definition, Outline

SOURCE = "source:"


def table_names(name: str, definition: Definition) -> set[str]:
    """Those in plain YAML. Generation lists the nodes whose names Jinja computes."""
    names: list[object] = [name.rpartition(".")[2]]
    for entry in definition.entries:
        config = entry.get("config")
        names += [entry.get("identifier"), config.get("alias") if isinstance(config, dict) else None]
    return {str(name).strip('"`').lower() for name in names if name}


def namesakes(outline: Outline, names: Collection[str]) -> set[str]:
    """The sources that may be one of these tables, and the tables that one of these sources may be."""
    known = {name: table_names(name, definition) for name, definition in outline.definitions.items()}
    of_any = {table for name in names for table in known.get(name, ())}
    of_sources = {table for name in names if name.startswith(SOURCE) for table in known.get(name, ())}
    return {
        name
        for name, tables in known.items()
        if not tables.isdisjoint(of_any if name.startswith(SOURCE) else of_sources)
    }

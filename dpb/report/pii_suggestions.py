"""Unmarked columns whose names look like PII and that reach a port, and the YAML that marks them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from dpb.plan.graph import Graph
from dpb.plan.model import Plan, View
from dpb.plan.pii.marks import own_marks
from dpb.report.column_flows import ColumnFlows
from dpb.report.markup import one_line
from dpb.report.pii_names import looks_like_pii, telling_fields
from dpb.runtime.graphs import reachable
from dpb.runtime.marks import folded
from dpb.runtime.reporting import counted, listed
from dpb.tracing.wiring import Place


class Suggestion(NamedTuple):
    table: str  # as users call it
    column: str
    reaches: list[str]  # each as `port.view.column`
    file: str  # where the mark goes
    source: dict[str, str] | None  # the keys that pick a dbt source's entry; None for a table file


def suggestions(plan: Plan, cache_folder: Path | None) -> list[Suggestion]:
    flows = ColumnFlows(plan, Graph(plan.project, plan.manifest), cache_folder)
    found = Search(plan, flows).suggestions()
    flows.save()
    return found


class Search:
    """Walks up from the columns of each port to the sources, seeds and Python tables where they enter."""

    def __init__(self, plan: Plan, flows: ColumnFlows) -> None:
        self.plan = plan
        self.flows = flows
        self.wiring = flows.wiring
        self.nodes = flows.graph.nodes
        self.marks = own_marks(flows.graph, self.wiring.tables)
        self.listed_names = cache(self.names_listed_for)
        self.fields = cache(self.fields_named_in)

    def suggestions(self) -> list[Suggestion]:
        mentions = {key: names for key in self.wiring.links if (names := self.telling_names(key))}
        reaches: dict[Place, list[str]] = defaultdict(list)
        has_fields = any(map(self.fields, self.wiring.links))
        for view in self.wiring.views if mentions or has_fields else ():
            above = self.wiring.with_ancestors([view.table.id])
            names = {name for key in above & mentions.keys() for name in mentions[key]}
            fields = {holder: field for key in sorted(above) for holder, field in self.fields(key).items()}
            if names or fields or any(map(looks_like_pii, (view.columns or {}).values())):
                for shown, entry in self.entries_of(view, names, fields):
                    reaches[entry].append(f"{view.label}.{shown}")
        return [self.suggestion(place, reaches[place]) for place in sorted(reaches)]

    def telling_names(self, key: str) -> set[str]:
        """Those that a table lists or its code mentions. Where there are none, nothing need be traced."""
        code = self.nodes[key].raw_code if key in self.nodes else None
        picked = [name for view in self.wiring.holding.get(key, ()) for name in (view.columns or {}).values()]
        words = {*re.findall(r"\w+", code or ""), *self.listed_names(key).values(), *picked}
        return {folded(word) for word in words if looks_like_pii(word)}

    def names_listed_for(self, key: str) -> dict[str, str]:
        """The columns in a table's YAML files or a seed's header, by their lower-case names."""
        node = self.nodes.get(key)
        table = self.wiring.tables.get(key)
        names = []
        if node and node.resource_type == "seed":
            names += self.flows.seed_header(node)
        if node:
            names += [name.strip('"`') for name in node.columns or ()]
        if table and table.spec:
            names += [str(column.name) for column in table.spec.file.columns]
        return {folded(name): name for name in names}

    def fields_named_in(self, key: str) -> dict[str, str]:
        """For each name that may be a struct's, a field of it that looks like PII, from YAML or from SQL."""
        node = self.nodes.get(key)
        if not node:
            return {}
        found = dict(telling_fields(node.raw_code or "")) if self.flows.tracer.is_sql(key) else {}
        for name, column in (node.columns or {}).items():
            holder, _, field = name.strip('"`').partition(".")
            words = [field, *re.findall(r"\w+", str(column.get("data_type") or ""))[1:]]
            if telling := next(filter(looks_like_pii, words), None):
                found[folded(holder)] = telling
        return found

    def entries_of(
        self, view: View, telling_names: set[str], fields: dict[str, str]
    ) -> Iterator[tuple[str, Place]]:
        """Each column of a view, with each unmarked column of a telling name that it comes from."""
        table = view.table.id
        written_names = (name for name in (*self.listed_names(table), *telling_names) if "." not in name)
        names = {*self.flows.of(table).columns, *written_names, *fields}
        columns = view.columns or {name: name for name in sorted(names)}
        for shown, column in columns.items():
            way_up = reachable([Place(table, folded(column))], self.parents)
            # A `*` lets any name through, so only a name that is written on the way is known to exist.
            written = {place.column for place in way_up if self.is_written(place)}
            if view.columns:
                written.add(folded(column))
            read = {origin.column for place in way_up for origin in self.named_origins(place)}
            known = [place for place in way_up if place.column in written | read]
            for place in self.telling_entries(known, fields):
                yield str(shown), place

    def telling_entries(self, way_up: list[Place], fields: dict[str, str]) -> Iterator[Place]:
        field_of = {
            above: fields[struct.column]
            for struct in way_up
            if struct.column in fields
            for above in reachable([struct], self.parents)
        }
        # For all that tracing knows, `contact.email` may also be the column `email` of a table `contact`.
        mere_fields = {
            Place(place.table, folded(field.rpartition(".")[2])) for place, field in field_of.items()
        }
        for place in filter(self.is_unmarked_entry, way_up):
            if looks_like_pii(self.listed_names(place.table).get(place.column, place.column)):
                if place not in mere_fields or self.is_written(place):
                    yield place
            elif place in field_of:
                field = Place(place.table, f"{place.column}.{field_of[place]}")
                if folded(field.column) not in self.marks.get(place.table, ()):
                    yield field

    def named_origins(self, place: Place) -> list[Place]:
        origins = self.flows.of(place.table).columns.get(place.column, [])
        return [Place(origin.table, origin.column) for origin in origins]

    def is_written(self, place: Place) -> bool:
        names = self.listed_names(place.table)
        return place.column in names or any(name.startswith(f"{place.column}.") for name in names)

    def is_settled(self, place: Place) -> bool:
        """Whether someone has said of this very column that it is PII, or that it is not."""
        return place.column in self.marks.get(place.table, ())

    def parents(self, place: Place) -> list[Place]:
        if self.is_settled(place):
            return []
        flow = self.flows.of(place.table)
        found = [Place(origin.table, origin.column) for origin in flow.origins(place.column)]
        if flow.obstacle:  # there, a mark would pass by name
            for link in self.wiring.parents(place.table):
                same_name = Place(link.parent, place.column)
                if link.names_of(place.column) and (self.is_written(same_name) or self.has_code(link.parent)):
                    found.append(same_name)
        return found

    def has_code(self, key: str) -> bool:
        return self.flows.tracer.has_code(key)

    def is_unmarked_entry(self, place: Place) -> bool:
        if self.has_code(place.table) or place.table in self.wiring.aliases:
            return False
        if self.is_settled(place) or place.column in self.plan.pii.get(place.table, ()):
            return False
        names = self.listed_names(place.table)
        # A Python table has the columns that it lists.
        return place.table in self.nodes or not names or place.column in names

    def suggestion(self, place: Place, reaches: list[str]) -> Suggestion:
        label = self.wiring.label(place.table)
        column = self.listed_names(place.table).get(place.column, place.column)
        if table := self.wiring.tables.get(place.table):
            folder = self.plan.products[table.product].spec.folder
            file = table.spec.at.file if table.spec else f"{folder}/tables/{table.name}.yaml"
            if place.column not in self.listed_names(place.table):  # a table file marks a whole struct
                column = column.partition(".")[0]
            return Suggestion(str(label), column, reaches, file, None)

        node = self.nodes[place.table]
        source = {"name": node.source_name or ""}
        file = self.flows.graph.properties_file(node)
        if node.package_name != self.plan.manifest.project_name:  # `dbt deps` would undo an edit
            source["overrides"] = node.package_name
            file = "a properties file of your dbt project"
        return Suggestion(label, column, reaches, file, source)


def suggestions_yaml(found: list[Suggestion]) -> list[str]:
    """A YAML document for each file, under comments that name the file and the ports that are reached."""
    if not found:
        return ["# No unmarked column that reaches a port has a name that looks like PII."]
    by_file = defaultdict(list)
    for suggestion in found:
        by_file[suggestion.file].append(suggestion)
    documents = []
    for file, of_file in by_file.items():
        comments = [f"In {file}:", *map(reason, of_file)]
        text = yaml.safe_dump(marks_document(of_file), sort_keys=False, allow_unicode=True)
        documents.append("".join(f"# {one_line(comment)}\n" for comment in comments) + text)
    return "---\n".join(documents).removesuffix("\n").split("\n")


def reason(suggestion: Suggestion) -> str:
    return f"{suggestion.table}.{suggestion.column} reaches {listed(suggestion.reaches, most=3)}"


def marks_document(found: list[Suggestion]) -> dict[str, object]:
    if not found[0].source:
        return {"columns": [{"name": suggestion.column, "pii": True} for suggestion in found]}
    sources = {suggestion.source["name"]: suggestion.source for suggestion in found if suggestion.source}
    return {"sources": [source | {"tables": source_tables(source, found)} for source in sources.values()]}


def source_tables(source: dict[str, str], found: Iterable[Suggestion]) -> list[dict[str, object]]:
    columns = defaultdict(list)
    for suggestion in found:
        if suggestion.source == source:
            table = suggestion.table.removeprefix(f"{source['name']}.")
            columns[table].append({"name": suggestion.column, "config": {"meta": {"pii": True}}})
    return [{"name": table, "columns": entries} for table, entries in columns.items()]


def reminder(found: list[Suggestion]) -> str:
    """The line by which other commands say that there are suggestions."""
    names = listed((f"{suggestion.table}.{suggestion.column}" for suggestion in found), most=3)
    count = counted(len(found), "unmarked column")
    return f"{count} in ports may be PII ({one_line(names)}); see dpb pii --suggest"

"""No product computes on a column that is masked for it, since it would compute on NULLs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dpb.errors import Position, Problems
from dpb.plan.inputs import Inputs
from dpb.plan.model import Check, Port, ProductPlan, View
from dpb.plan.pii.answers import review_yaml
from dpb.plan.pii.marks import view_pii
from dpb.plan.pii.positions import column_position
from dpb.plan.pii.questions import is_reviewed, unreviewed
from dpb.plan.pii.spreading import Pii, Spread
from dpb.plan.tests import Placement
from dpb.runtime.marks import folded
from dpb.runtime.reporting import listed
from dpb.spec.rules import Relationships
from dpb.spec.shapes import Name
from dpb.tracing.job import Purpose, Trace
from dpb.tracing.known_columns import KnownColumns
from dpb.tracing.table_columns import named
from dpb.tracing.wiring import Place

# Where in a model's text to look for the line of each use.
KEYWORDS = {
    "filters on": "where|having|qualify",
    "joins on": "on|using",
    "groups by": "group|distinct",
    "orders by": "order",
}


class Masking(NamedTuple):
    """Why a column holds only NULLs."""

    product: str  # for which the port masks it
    view: View
    column: str  # by the view's name for it


Nulls = dict[str, Masking]


def partly_shown(view: View, port: Port, spread: Spread) -> set[str]:
    """The columns whose class has a mask other than NULL."""
    return {
        name
        for name, source in view_pii(view, spread.sources).items()
        if (entry := port.spec.masks.get(Name(source.pii_class or ""))) and entry.mask.show != "null"
    }


class MaskedReads:
    def __init__(self, spread: Spread, known: KnownColumns, inputs: Inputs, problems: Problems) -> None:
        self.spread = spread
        self.wiring = spread.wiring
        self.graph = spread.wiring.graph
        self.held = spread.held
        self.known = known
        self.inputs = inputs
        self.problems = problems
        self.tracer = spread.tracer.fork(Purpose.USES)
        self.tracer.shapes = dict(spread.tracer.shapes)
        self.nulls: dict[str, Nulls] = {}  # the masked columns that each model passes on

    def is_masked_for(self, product: str, view: View) -> bool:
        return product not in self.inputs.ports[view.port].spec.pii_products

    def offer(self, product: str, view: View) -> str:
        if not self.is_masked_for(product, view):
            return "read the table with ref(), since a source on a port gets its masks"
        return f"add {product} to the port's pii_products ({self.inputs.ports[view.port].at})"

    def table_pii(self, view: View) -> Pii:
        marks = self.held.get(view.table.id, {})
        return {name: marks[name] for name in self.known.among(view.table.id, marks)}

    def shown_pii(self, view: View) -> Pii:
        return dict(view_pii(view, {view.table.id: self.table_pii(view)}))

    def null_columns(self, view: View) -> list[str]:
        """The PII that a product gets nothing of. A partial mask is there to be worked with."""
        useful = partly_shown(view, self.inputs.ports[view.port], self.spread)
        return [name for name in self.shown_pii(view) if name not in useful]

    def check_all(self, placement: Placement, checks: list[Check]) -> None:
        self.check_inputs()
        self.check_tests(placement, checks)
        self.check_models()

    def check_inputs(self) -> None:
        """A product that reads a port with PII is trusted with it, or says that it is masked."""
        for product, view, read in self.inputs.model_reads:
            if not self.is_masked_for(product, view):
                continue
            is_in_place = bool(read.source and not read.view)  # dbt cannot send such a source to the port
            if not (names := self.table_pii(view) if is_in_place else self.shown_pii(view)):
                continue
            reads = f"{self.graph.label(read.by)} reads {view.label}"
            columns = listed(sorted(names))
            at = self.graph.position_of(read)
            if is_in_place:
                message = f"{reads} as a source, which gets round the mask on {columns}; use ref()"
                self.problems.error(at, f"{message}, or {self.offer(product, view)}")
            elif not self.inputs.of[product][view.port].masked:
                self.problems.error(
                    at,
                    f"{reads}, where PII ({columns}) would be NULL; {self.offer(product, view)}, "
                    f"or list the input `port: {view.port}` with `masked: true` in {product}",
                )

    def check_tests(self, placement: Placement, checks: list[Check]) -> None:
        for product, tests in placement.tests.items():
            for test in tests:
                for table, column in test.joins:
                    at = self.graph.position(self.graph.nodes[test.id])
                    view = self.inputs.views.get((product, table))
                    self.check_comparison(product, view, column, f"the test {test.label}", at)
        for check in checks:
            if isinstance(check.to, View) and isinstance(check.rule, Relationships):
                column = check.rule.column or check.column or ""
                self.check_comparison(check.table.product, check.to, column, "this rule", check.rule.at)

    def check_comparison(self, product: str, view: View | None, column: str, what: str, at: Position) -> None:
        if (
            view
            and self.is_masked_for(product, view)
            and folded(column.strip('"')) in view_pii(view, self.held)
        ):
            self.problems.error(
                at, f"{what} compares {view.label}.{column}, which is masked; {self.offer(product, view)}"
            )

    def check_models(self) -> None:
        """Follows each masked column through the models that pass it on, producers first."""
        for product in self.wiring.products.values():
            masked = self.masked_inputs(product)
            if not masked and not self.nulls:
                continue
            nodes = [key for task in product.tasks if task.stage for key in task.stage.nodes]
            for key in self.wiring.parents_first(filter(self.tracer.has_code, nodes)):
                self.nulls.pop(key, None)  # an ephemeral model is another in each product that uses it
                parents = self.wiring.parent_keys(key)
                given = {parent: self.nulls.get(parent, {}) | masked.get(parent, {}) for parent in parents}
                if any(given.values()):
                    self.check_model(key, given)

    def masked_inputs(self, product: ProductPlan) -> dict[str, Nulls]:
        """By the node that the product's models name, and that node's names for its columns."""
        masked: dict[str, Nulls] = defaultdict(dict)
        for view in product.reads:
            sources = [key for key, (_, label) in self.graph.links.items() if label == view.label]
            is_masked = self.is_masked_for(product.name, view)
            if not is_masked:
                sources = list(filter(self.graph.is_handwritten, sources))
            if not (product.inputs[view.port].masked if is_masked else sources):
                continue
            columns = {folded(name): folded(column) for name, column in (view.columns or {}).items()}
            for name in self.null_columns(view):
                masking = Masking(product.name, view, name)
                if is_masked:
                    masked[view.table.id][columns.get(name, name)] = masking
                for source in sources:
                    masked[source][name] = masking
        return masked

    def check_model(self, key: str, given: Mapping[str, Nulls]) -> None:
        def watch(table: str) -> Collection[str]:
            return given.get(table, ())

        trace = self.tracer.trace_with_care(key, watch)
        passed = {
            name: given[origin.table][origin.column]
            for name, flow in named(trace.relation)
            for origin in sorted(flow)
            if origin.is_copy
        }
        self.report_uses(key, trace, given)
        if trace.obstacle:
            seen = {
                Place(link.parent, column): names
                for link in self.wiring.parents(key)
                for column in given[link.parent]
                if (names := link.names_of(column))
            }
            self.report_untraceable(
                key, trace.obstacle, {place: given[place.table][place.column] for place in seen}
            )
            passed |= {
                name: given[place.table][place.column] for place, names in seen.items() for name in names
            }
        self.report_hooks(key, {**given, key: passed})
        if passed:
            self.nulls[key] = passed

    def report_hooks(self, key: str, nulls: Mapping[str, Nulls]) -> None:
        node = self.graph.nodes[key]
        names = self.tracer.hooks.names_computed_on(node)
        for table, columns in nulls.items():
            if name := min(names.intersection(columns), default=None):
                product, view, column = columns[name]
                self.problems.error(
                    self.graph.position_of_hook(node, table),
                    f"a hook of {self.wiring.label(key)} changes rows by {name}, and would get only NULLs, "
                    f"since {view.label}.{column} is masked for {product}; {self.offer(product, view)}",
                )
                return

    def report_uses(self, key: str, trace: Trace, given: Mapping[str, Nulls]) -> None:
        """One error for the model and each port. A filter also computes, and the more exact verb is kept."""
        verbs: dict[Place, str] = {}
        for use in sorted(trace.uses, key=lambda use: (use.verb == "computes on", use)):
            verbs.setdefault(Place(use.table, use.column), use.verb)
        by_port: dict[tuple[str, str], list[Place]] = defaultdict(list)
        for place in verbs:
            masking = given[place.table][place.column]
            by_port[masking.product, masking.view.port].append(place)
        for places in by_port.values():
            first = places[0]
            product, view, column = given[first.table][first.column]
            link = next(link for link in self.wiring.parents(key) if link.parent == first.table)
            name = link.names_of(first.column)[0]
            uses = " and ".join(f"{verbs[place]} {self.wiring.label_of(place)}" for place in places)
            self.problems.error(
                column_position(self.spread, Place(key, name), KEYWORDS.get(verbs[first])),
                f"{self.wiring.label(key)} {uses}, and would get only NULLs, "
                f"since {view.label}.{column} is masked for {product}; "
                f"only pass a masked column through, or {self.offer(product, view)}",
            )

    def report_untraceable(self, key: str, reason: str, masked: Mapping[Place, Masking]) -> None:
        places = [place for place in sorted(masked) if not is_reviewed(self.wiring, key, place)]
        if not places or any(question.model == key for question in unreviewed(self.spread)):
            return
        product, view, _ = masked[places[0]]
        columns = listed(map(self.wiring.label_of, places))
        self.problems.error(
            self.graph.position(self.graph.nodes[key], places[0].table),
            f"{self.wiring.label(key)} gets only NULLs in {columns}, and cannot be traced, since {reason}; "
            f"{self.offer(product, view)}, or check that it only passes them through, and say so\n"
            + review_yaml(self.wiring, key, map(self.wiring.label_of, places)),
        )

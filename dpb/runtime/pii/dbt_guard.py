"""The PII checks of a dbt task: before dbt writes, and once it has."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from ..dbt.commands import DbtBuild
from ..dbt.variables import given_vars, with_run_vars
from ..inputs.places import input_places, input_relations
from ..lineage.edges import edge_of, outputs
from ..lineage.later_marks import NO_STEP
from ..lineage.recording import Work
from ..product import DbtSettings, DbtSpec
from ..records.builds import records_of
from ..records.pii import KnownFlow, TablePii, UntracedRows
from ..records.tables import Build
from ..reporting import TaskError
from ..run import Run
from ..shapes.assumed import REBUILT_EACH_TIME, Assumed
from ..shapes.column_steps import Steps
from ..warehouses.base import Session
from ..warehouses.catalog import Place
from .breaches import breaches_of, code_breaches, var_breaches
from .facts import Breach, DbtFacts
from .holdings import NewBuild, ParentPii, released, untraced_rows
from .masked_inputs import null_columns
from .node_places import remember_places, remembered_places
from .product_pii import ProductPii, parents_in_stage
from .retired_tables import unmarked_old_tables
from .variables import DbtVars, reads_vars_file, untraced_vars

REBUILT_BY_FULL_REFRESH = ("incremental", "materialized_view")


class CheckedBuilds(NamedTuple):
    builds: dict[str, Build]  # by node, with the masks that their old rows need
    failure: str | None


def check_before_dbt(spec: DbtSpec, run: Run, session: Session, settings: DbtSettings) -> None:
    """Refuses a var that would move PII, and notes the PII that dbt is about to write."""
    variables = likely_vars(spec, run, given_vars(settings))
    if failure := failure_of(var_breaches(spec.get("assumed", {}).get("vars", ()), variables)):
        raise TaskError(failure)
    product = ProductPii(session, run, {})
    product.history.announce(traced_pii(product, spec, table) for table in spec["tables"])
    steps = product.origins.steps
    nodes = list(spec["tables"].values())
    lasting = [node for node in nodes if node in steps.get(node, NO_STEP).get("flows", ())]
    product.origins.note(Work(nodes, untraced_nodes(spec, run, steps, variables), lasting), is_done=False)


def untraced_nodes(spec: DbtSpec, run: Run, steps: Steps, variables: DbtVars) -> set[str]:
    """Those whose steps may not say where this run puts their columns."""
    if run.is_stale:
        return set(spec["nodes"])
    limits = (var for node in spec["nodes"] for var in steps.get(node, NO_STEP).get("vars", ()))
    given = [var for var in limits if variables.is_of_the_run(var["name"])]
    return {model for var in untraced_vars(given, variables) for model in var.models}


def check_dbt_builds(
    spec: DbtSpec,
    run: Run,
    session: Session,
    builds: Mapping[str, Build],
    dbt: DbtBuild | None,
    has_failed: bool,
) -> CheckedBuilds:
    """Holds the tables that dbt built, or that were kept, against what tracing assumed."""
    return DbtGuard(spec, run, session, builds, dbt).check(has_failed)


def traced_pii(product: ProductPii, spec: DbtSpec, table: str) -> TablePii:
    origins = spec.get("assumed", {}).get("origins", {}).get(table, {})
    return TablePii(
        table,
        spec["tables"][table],
        traced=product.traced(table),
        origins=origins,
        lineage=product.lineage(table),
    )


def likely_vars(spec: DbtSpec, run: Run, given: Mapping[str, Any]) -> DbtVars:
    """Until dbt has said which version it is, vars.yml counts only if the vars are as traced with it."""
    project = run.root / run.product["dbt"]["project_dir"]
    with_file = DbtVars(project, given, run.product["dbt"]["env"], has_vars_file=True)
    assumed = spec.get("assumed", {}).get("vars", ())
    if any(var_breaches(assumed, with_file)):
        return DbtVars(project, given, run.product["dbt"]["env"], has_vars_file=False)
    return with_file


def failure_of(breaches: Iterable[Breach]) -> str | None:
    lines = (f"{breach.cause}. {breach.fix}" for breach in breaches if breach.fix)
    return "\n".join(dict.fromkeys(lines)) or None


class DbtGuard:
    def __init__(
        self, spec: DbtSpec, run: Run, session: Session, builds: Mapping[str, Build], dbt: DbtBuild | None
    ) -> None:
        self.spec = spec
        self.run = run
        self.session = session
        self.records = records_of(session, run)
        self.builds = builds
        self.dbt = dbt
        self.assumed = spec.get("assumed", {})
        self.reads_ports = not dbt or dbt.reads_ports
        inputs = dbt.inputs if dbt else None
        if inputs is None:
            inputs = input_places(session, run)
        self.product = ProductPii(session, run, inputs)
        code = {**dbt.manifest.nodes, **dbt.manifest.macros} if dbt else {}
        self.facts = DbtFacts(spec, session, code, self.variables(), self.relations())
        self.breaches = list(breaches_of(self.assumed, self.facts))
        self.breaches += unmarked_old_tables(self.facts, self.product.history)
        # These fail nothing. Their rows are on record, for the day that they get a path to a port.
        self.unpublished = list(var_breaches(self.assumed.get("unpublished_vars", ()), self.facts.variables))

    def check(self, has_failed: bool) -> CheckedBuilds:
        # It has, if the code is not what was generated.
        drift = list(code_breaches(self.facts)) if has_failed else []
        if "has_pii" in self.spec:  # otherwise it is enough that the rows' origins are unknown
            self.breaches += drift
        tables = {node: self.place_of(node) for node in self.builds}
        lasting = {
            table.table_name: table
            for node, table in tables.items()
            if self.builds[node].materialized not in REBUILT_EACH_TIME
        }
        earlier = self.product.history.own | self.product.history.of_places(lasting)
        self.product.origins.note(self.work(drift, {name: earlier[name] for name in lasting}), is_done=True)
        for node in TopologicalSorter(self.spec["nodes"]).static_order():
            if table := tables.get(node):
                before = earlier.get(table.table_name) or TablePii(table.table_name)
                self.product.settle(self.new_build(node, table, before), before)
        self.product.save(also=lasting)
        if self.dbt:
            remember_places(self.records, self.facts)

        builds = {node: self.product.with_findings(build) for node, build in self.builds.items()}
        builds = self.with_null_columns(builds)
        if self.breaches:  # which must be mended before the rows that came of them can be
            return CheckedBuilds(builds, failure_of(self.breaches))
        return CheckedBuilds(builds, "\n".join(self.product.refusals()) or None)

    def work(self, drift: list[Breach], lasting: Mapping[str, TablePii]) -> Work:
        untraced = untraced_nodes(self.spec, self.run, self.product.origins.steps, self.facts.variables)
        for breach in drift:
            below = (
                node for node in self.spec["nodes"] if set(breach.nodes) & {node, *self.spec["nodes"][node]}
            )
            untraced.update(below)
        keeping_rows = [node for node in self.builds if self.keeps_rows(node, self.is_kept(node))]
        formers = {node: lasting[self.builds[node].table_name].node for node in keeping_rows}
        renamed = {node: former for node, former in formers.items() if former not in ("", node)}
        return Work(list(self.builds), untraced, keeping_rows, self.places_with_no_sql(), renamed)

    def places_with_no_sql(self) -> dict[str, Place]:
        """Of the seeds that the task builds, and of what it reads whose columns a loader may rename."""
        places = {node: build.place for node, build in self.builds.items() if build.materialized == "seed"}
        for parent in {parent for parents in self.spec["nodes"].values() for parent in parents}:
            if (source := self.facts.code.get(parent, {})).get("source_name"):
                places[parent] = self.session.dialect.place_of({**source, "alias": source.get("identifier")})
        for node, name in self.spec.get("ports", {}).items():
            is_whole = name in self.product.origins.steps.get(node, NO_STEP).get("star_views", ())
            if is_whole and name in self.product.inputs:
                places[node] = Place(self.product.inputs[name]["port"], name.partition(".")[2])
        return places

    def is_kept(self, node: str) -> bool:
        return not self.dbt or node not in self.dbt.results

    def with_null_columns(self, builds: dict[str, Build]) -> dict[str, Build]:
        """Rows that got NULLs from a masked input keep them."""
        if not self.run.product["inputs"]:
            return builds
        earlier = {build.table_name: build.null_columns for build in self.records.builds.read()}
        inputs = self.product.inputs if self.reads_ports else {}
        found = {}
        for node, build in builds.items():
            nulls = null_columns(build.table_name, self.run.product, inputs)
            is_kept = self.is_kept(node)
            if is_kept or self.keeps_rows(node, is_kept):
                nulls.update(earlier.get(build.table_name, ()))
            found[node] = replace(build, null_columns=sorted(nulls))
        return found

    def variables(self) -> DbtVars:
        given = self.dbt.vars if self.dbt else None
        if given is None:
            given = given_vars(with_run_vars(self.run.product["dbt"], self.run)[0])
        if not self.dbt:
            return likely_vars(self.spec, self.run, given)
        project = self.run.root / self.run.product["dbt"]["project_dir"]
        return DbtVars(
            project, given, self.run.product["dbt"]["env"], reads_vars_file(self.dbt.manifest.dbt_version)
        )

    def relations(self) -> dict[str, str | None]:
        """Where the nodes are that the manifest does not speak for. A table that dbt failed on is nowhere."""
        relations: dict[str, str | None] = dict.fromkeys(
            set(self.spec["tables"].values()) - self.builds.keys()
        )
        if not self.dbt:
            relations |= remembered_places(self.records, self.spec, self.builds)
        if self.reads_ports:
            inputs = input_relations(self.session, self.product.inputs)
            relations |= {node: inputs[name] for node, name in self.spec.get("ports", {}).items()}
        return relations

    def place_of(self, node: str) -> TablePii:
        build = self.builds[node]
        table = traced_pii(self.product, self.spec, build.table_name)
        marks = build.dbt_marks | self.run.product["marks"].get(build.table_name, {})
        traced = {*table.traced, *(column for column, is_pii in marks.items() if is_pii)}
        return replace(
            table, schema_name=build.schema_name, identifier=build.identifier, traced=sorted(traced)
        )

    def new_build(self, node: str, table: TablePii, earlier: TablePii) -> NewBuild:
        name = table.table_name
        inlined, parent_names = parents_in_stage(self.spec, node)
        parents = {parent: self.parent(parent) for parent in parent_names}
        if reread := self.columns_read_from_itself(table, earlier):
            parents[name] = ParentPii(table.traced, reread)
        breaches = self.breaches_above(node)
        is_doubtful = breaches or any(parent.lingering or parent.untraced for parent in parents.values())
        code = self.code_above(node) if is_doubtful else {}

        is_kept = self.is_kept(node)
        if is_kept:
            untraced = earlier.untraced
        else:
            untraced = [
                untraced_rows(breach.cause, code | self.facts.values(breach.subjects)) for breach in breaches
            ]

        def is_covered(rows: UntracedRows) -> bool:
            if rows.name in self.assumed.get("reviewed_rows", {}).get(name, ()):
                return True
            return not breaches and self.product.is_covered(rows, self.facts.value_of)

        def still_holds(flow: KnownFlow) -> bool:
            if is_kept and not earlier.untraced:  # it has the rows and the code of its last build
                return True
            is_same_code = self.facts.values(flow.code) == flow.code
            return is_same_code and not any(breaches_of(flow.assumed, self.facts))

        return NewBuild(
            table=table,
            parents=parents,
            namesakes=self.run.product["pii"].get(name, ()),
            exposed=self.product.exposed(name),
            cleared=self.product.cleared(name),
            cleared_marks=self.assumed.get("cleared", ()),
            vouched=self.product.vouched(name),
            keeps_rows=self.keeps_rows(node, is_kept),
            flow=None if breaches else self.flow(inlined, table, parents, earlier),
            code=code,
            breaches=untraced,
            real_columns=lambda: self.facts.columns(node),
            still_holds=still_holds,
            is_covered=is_covered,
        )

    def breaches_above(self, node: str) -> list[Breach]:
        breaches = [*self.breaches, *self.unpublished]
        ancestry = set(self.facts.ancestry(node)) if breaches else set()
        return [breach for breach in breaches if ancestry.intersection(breach.nodes)]

    def code_above(self, node: str) -> dict[str, str]:
        return self.code_of(self.spec["nodes"].keys() & self.facts.ancestry(node))

    def code_of(self, nodes: Iterable[str]) -> dict[str, str]:
        """The facts of these nodes' code, and of the macros that PII passes in this task."""
        macros = (key for key in self.spec.get("traced", {}) if key.startswith("macro."))
        return self.facts.values(f"code {key}" for key in sorted({*nodes, *macros}))

    def columns_read_from_itself(self, table: TablePii, earlier: TablePii) -> list[str]:
        """The old PII columns that an incremental model may copy to others, from `{{ this }}`."""
        flow = self.product.origins.steps.get(table.node, NO_STEP).get("flows", {}).get(table.node, {})
        if not flow.get("moved") or self.is_kept(table.node):
            return []
        edge = edge_of(table.node, table.node, flow)
        cleared = self.product.cleared(table.table_name) | released(earlier, self.assumed.get("cleared", ()))
        old = earlier.columns - cleared - set(table.traced) - self.product.followed_later(table.table_name)
        named = {column for column in old if outputs(edge, column) != {column}}
        return sorted(named.intersection(self.facts.columns(table.node) or ())) if named else []

    def parent(self, name: str) -> ParentPii:
        """Under plain dbt, a ref to another product reads the table and not the port."""
        nodes = [node for node, port in self.spec.get("ports", {}).items() if port == name]
        if self.reads_ports or not nodes:
            return self.product.parent(name)
        if name not in self.product.inputs_read:
            node = self.facts.code[nodes[0]]
            place = TablePii("", nodes[0], *self.facts.session.dialect.place_of(node))
            record = self.product.history.of_places({"": place})[""]
            self.product.inputs_read[name] = ParentPii(
                record.traced, record.lingering, record.untraced, record.mixed
            )
        return self.product.parent(name)

    def keeps_rows(self, node: str, is_kept: bool) -> bool:
        materialized = self.builds[node].materialized
        if materialized in REBUILT_EACH_TIME:
            return False
        if is_kept or not self.dbt or materialized not in REBUILT_BY_FULL_REFRESH:
            return True
        own_choice = self.dbt.manifest.nodes[node]["config"].get("full_refresh")
        return not (self.dbt.full_refresh if own_choice is None else own_choice)

    def flow(
        self, inlined: list[str], table: TablePii, parents: Mapping[str, ParentPii], earlier: TablePii
    ) -> KnownFlow | None:
        """Today's trace, if the code that ran was checked against it."""
        if not self.dbt:
            return earlier.flow
        inputs = {name: sorted(parent.traced) for name, parent in parents.items() if parent.traced}
        if not inputs or table.node not in self.spec.get("traced", {}):
            return None
        inputs[table.table_name] = table.traced
        assumed = Assumed(
            vars=[var for var in self.assumed.get("vars", ()) if set(var["models"]).intersection(inlined)],
            orders=[order for order in self.assumed.get("orders", ()) if order["model"] in inlined],
        )
        return KnownFlow(inputs, table.traced, self.code_of(inlined), assumed)

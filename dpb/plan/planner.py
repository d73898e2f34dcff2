"""The passes, in their order."""

from collections import defaultdict
from pathlib import Path

from dpb.dbt.manifest import Manifest
from dpb.dbt.selectors import Selector
from dpb.errors import Problems
from dpb.plan.abilities import check_abilities
from dpb.plan.assumptions import with_assumptions
from dpb.plan.bad_cuts import Cuts
from dpb.plan.caching import check_watches
from dpb.plan.checks import plan_checks
from dpb.plan.conclusions import Conclusions
from dpb.plan.container_mistakes import check_containers
from dpb.plan.freshness import check_freshness
from dpb.plan.graph import Graph
from dpb.plan.inputs import Inputs
from dpb.plan.model import Plan, ProductPlan, Table
from dpb.plan.names import check_names
from dpb.plan.namesakes import with_namesakes
from dpb.plan.node_readings import NodeReader
from dpb.plan.other_adapters import refuse_on_other_adapters
from dpb.plan.ownership import plan_ownership
from dpb.plan.pii.classes import check_dbt_classes
from dpb.plan.pii.input_uses import with_input_uses
from dpb.plan.pii.marks import plan_pii
from dpb.plan.pii.masked_reads import MaskedReads
from dpb.plan.pii.other_projects import OtherProjects
from dpb.plan.pii.port_masks import check_port_masks
from dpb.plan.pii.questions import Asker
from dpb.plan.pii.spreading import Spread
from dpb.plan.pii.steps import StepFinder
from dpb.plan.pii.wiring import PlanWiring
from dpb.plan.port_sources import link_sources_to_ports, unlink_product_cycles
from dpb.plan.ports import plan_ports
from dpb.plan.readers import with_readers
from dpb.plan.run_settings import check_run_settings
from dpb.plan.schedule import plan_schedule
from dpb.plan.stages import Work, plan_stages, stage_numbers
from dpb.plan.tables import Tables
from dpb.plan.tasks import plan_tasks
from dpb.plan.tests import place_tests
from dpb.plan.unpublished import report_unpublished
from dpb.spec.project import Project
from dpb.tracing.known_columns import KnownColumns


def make_plan(project: Project, manifest: Manifest, problems: Problems, cache: Path | None = None) -> Plan:
    """Raises with every error, those already in `problems` included. `cache` is a folder to keep work in."""
    plan, wiring, spread = plan_with_open_questions(project, manifest, problems, cache, questions=problems)
    if spread:
        Asker(spread, problems).ask_all()
    for cut in Cuts(plan, wiring.graph, cache).bad_ones():
        problems.error(cut.at, f"{cut.what}; {cut.fix}")
    check_freshness(plan.products, problems)
    check_watches(wiring.graph, problems)
    check_abilities(plan, problems)
    if project.settings.warehouse == "other":
        refuse_on_other_adapters(plan, wiring.graph, problems)
    problems.stop_on_errors()
    return plan


def plan_with_open_questions(
    project: Project,
    manifest: Manifest,
    problems: Problems,
    cache: Path | None,
    questions: Problems | None = None,
    reads_other_projects: bool = True,
) -> tuple[Plan, PlanWiring, Spread | None]:
    """For those who help to settle what may be in a port. Most errors are left in `problems`.

    The errors about who may read PII go to `questions`, and are not looked for without it.
    """
    check_names(project, problems)
    graph = Graph(project, manifest)
    selector = Selector(manifest)
    ownership = plan_ownership(project, graph, selector, problems)
    tables = Tables(project, graph, ownership, problems)
    ports = plan_ports(project, tables, selector, problems)
    link_sources_to_ports(project, graph, ports, problems)
    unlink_product_cycles(project, graph, tables, ports)
    checks = plan_checks(tables, ports, problems)
    needs = plan_needs(tables)
    if ownership.unsure:  # what follows would only repeat that
        problems.stop_on_errors()

    inputs = Inputs(project, graph, tables, ports, problems)
    checks_of = defaultdict(list)
    for check in checks:
        checks_of[check.table.product].append(check)
        if not check.test:
            inputs.add_audit(check)
    placement = place_tests(graph, ownership, tables, inputs, checks)
    report_unpublished(inputs.unpublished, project, problems)
    order = inputs.order()
    ports = with_readers(ports, project, inputs)

    products = {}
    for name in order:
        spec = project.products[name]
        own = tables.of(name)
        own_ports = {port: ports[port] for port in map(str, spec.file.outputs) if ports[port].product == name}
        by_id = {table.id: table for table in own.values()}
        work = Work(
            name, spec.settings, by_id, needs, tuple(checks_of[name]), placement.tests[name], own_ports
        )
        above = inputs.upstream(name)
        producers = [project.products[producer] for producer in above]
        schedule = plan_schedule(spec, inputs.of[name], producers, problems)
        if not own and not problems.errors:
            problems.warn(spec.at, f"{name} has no tables; add dbt.select, or a table file with a build")
        if (numbers := stage_numbers(work, graph, problems)) is not None:
            stages = plan_stages(work, numbers, graph, inputs, placement)
            tasks, checked_by = plan_tasks(work, stages)
            products[name] = ProductPlan(
                spec=spec,
                tables=own,
                ports=own_ports,
                inputs={str(port): entry for port, entry in sorted(inputs.of[name].items())},
                reads=tuple(inputs.reads[name].values()),
                upstream=tuple(product for product in order if product in above),
                checks=work.checks,
                dbt_tests=tuple(test.id for test in work.tests),
                tasks=tasks,
                checked_by=checked_by,
                schedule=schedule,
            )

    wiring = PlanWiring(graph, products)
    others = OtherProjects(project, wiring, plan_other_project if reads_other_projects else None)
    spread = plan_pii(project, wiring, others.marks, problems, cache)
    known = KnownColumns(spread.tracer) if spread else None
    if questions:
        others.ask_for_reviews(questions)
    if spread and known and questions:
        MaskedReads(spread, known, inputs, questions).check_all(placement, checks)
    products = with_assumptions(products, wiring, spread)
    products = with_namesakes(project, products, graph, spread)
    if spread:
        if project.settings.warehouse != "other":
            products = with_input_uses(project, products, spread)
        spread.tracer.save()
    for product in products.values():
        check_containers(product, project.settings.orchestrator, problems)
        check_run_settings(project, product, problems)
    conclusions = Conclusions(wiring, spread)
    plan = Plan(
        project,
        manifest,
        graph,
        conclusions,
        NodeReader(project, manifest, cache),
        StepFinder(project, wiring, spread, cache),
        products,
        graph.python_sources,
        spread.pii if spread else {},
        known,
    )
    plan = plan._replace(pii_sources=spread.sources if spread else {})
    if questions:
        check_dbt_classes(graph, project.root, questions)
        check_port_masks(plan, graph, inputs, questions)
    return plan, wiring, spread


def plan_other_project(project: Project, manifest: Manifest) -> tuple[PlanWiring, Spread | None]:
    """The PII of a dbt project that this one reads."""
    _, wiring, spread = plan_with_open_questions(
        project, manifest, Problems(), None, reads_other_projects=False
    )
    return wiring, spread


def plan_needs(tables: Tables) -> dict[str, tuple[Table, ...]]:
    """For each Python table, the tables that it needs."""
    needs = {}
    for key, table in tables.by_id.items():
        if not table.node:
            names = table.build.needs if table.build else ()
            found = [tables.find(table.product, name, name.at, "needs: ") for name in names]
            needs[key] = tuple(filter(None, found))
    return needs

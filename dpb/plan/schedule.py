"""When a product runs."""

from dpb.errors import Problems, did_you_mean
from dpb.plan.model import Input, Schedule
from dpb.spec.project import ProductSpec


def plan_schedule(product: ProductSpec, inputs: dict[str, Input], problems: Problems) -> Schedule:
    crons = [entry.schedule for entry in product.file.inputs if entry.schedule]
    for cron in crons:
        if cron != crons[0]:
            message = (
                f"all sources of a product share one schedule, and line {crons[0].at.line} has {crons[0]!r}"
            )
            problems.error(cron.at, f"{message}; make them the same, or split the product")

    awaited = sorted(name for name, one in inputs.items() if one.wait)
    trigger = product.settings.trigger
    condition = trigger.condition(awaited) if awaited or "trigger" in product.file.lines else None
    for port in condition.ports() if condition else ():
        if port in inputs and port not in awaited:
            problems.error(
                trigger.at, f"trigger names {port}, which has wait: false; remove one or the other"
            )
        elif port not in inputs:
            fix = did_you_mean(port, awaited) or "; list it under inputs"
            problems.error(trigger.at, f"trigger names {port}, which is no input of {product.name}{fix}")

    if not crons and not awaited:
        problems.note(
            product.at, f"{product.name} has no schedule and waits for no port, so it is run by hand"
        )
    return Schedule(
        str(crons[0]) if crons else None, str(product.settings.timezone), condition if awaited else None
    )

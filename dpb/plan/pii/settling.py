"""From the marks that people wrote to all that is PII: up to originals, then down by every way."""

import re
from collections.abc import Mapping

from dpb.plan.pii.classes import agreed, pii_sources
from dpb.plan.pii.hidden_inputs import HiddenInputs
from dpb.plan.pii.lifting import lifted_marks
from dpb.plan.pii.second_names import share_traced_marks, unordered_links
from dpb.plan.pii.spreading import OwnMarks, Pii, Spread
from dpb.plan.pii.wiring import PlanWiring
from dpb.tracing.table_columns import ANY_NUMBER, Gap
from dpb.tracing.tracer import Tracer


def spread_marks(tracer: Tracer, wiring: PlanWiring, own: OwnMarks) -> Spread:
    lifted = lifted_marks(tracer, own, unordered_links(wiring))
    spread = spread_down(tracer, wiring, own, lifted)
    # `dpb publish` follows a plain `dbt build`, so a mask must be right for either way to read a ref.
    if plain := wiring.under_plain_dbt([key for key, names in spread.present.items() if names]):
        merge(spread, spread_down(tracer.fork(wiring=plain), plain, own, lifted))
    spread.fed.update(filter(tracer.has_code, lifted))
    spread.fed |= tracer.consulted
    spell_out_numbers(spread)
    return spread


def spread_down(tracer: Tracer, wiring: PlanWiring, own: OwnMarks, lifted: Mapping[str, Pii]) -> Spread:
    hidden = HiddenInputs(tracer)
    lifted = dict(lifted)
    while True:
        spread = Spread(tracer.fork(), wiring, own, lifted, hidden.found)
        is_more = hidden.find_more(spread)
        if not share_traced_marks(spread, lifted) and not is_more:
            spread.sources = pii_sources(spread)
            return spread


def merge(spread: Spread, other: Spread) -> None:
    """Adds to `spread` all that `other` masks or asks about."""
    for key, names in other.present.items():
        if key in other.pii:
            spread.pii[key] = other.pii[key] | spread.pii.get(key, {})
        doubts = other.doubts.get(key, {}) | spread.doubts.pop(key, {})
        if undecided := {
            name: found for name, found in doubts.items() if name not in spread.pii.get(key, ())
        }:
            spread.doubts[key] = undecided
        spread.present[key] = dict.fromkeys(sorted({*names, *spread.present.get(key, ())}))
        spread.came_from[key] = other.came_from[key] | spread.came_from.get(key, {})
        spread.inputs[key] = other.inputs[key] | spread.inputs.get(key, set())
    spread.sources = agreed(spread.sources, other.sources)
    spread.obstacles = other.obstacles | spread.obstacles
    spread.by_name_alone &= other.by_name_alone
    spread.above_ports = spread.above_ports | other.above_ports
    spread.fed |= other.fed
    spread.by_position |= other.by_position
    # A checksum guards each table whose order of columns was relied on.
    for key in other.tracer.shapes:
        spread.tracer.shapes.setdefault(key, (Gap(key),))


def spell_out_numbers(spread: Spread) -> None:
    """A port masks every `phone_N` where `phone` and `phone_1` are both PII."""
    for key, marks in list(spread.pii.items()):
        written = spread.written.get(key, {})
        wildcards = {name for name in marks if name.endswith(ANY_NUMBER) and name not in written}
        if not wildcards:
            continue
        spelled = {name: mark for name, mark in marks.items() if name not in wildcards}
        for name in sorted(wildcards):
            root = re.sub(r"(_\d+)+$", "", name)
            for needed in {root, f"{root}_1"} - spread.own.get(key, {}).keys():
                spelled.setdefault(needed, marks[name])
        spread.pii[key] = spelled
        spread.present[key] = dict.fromkeys(name for name in spread.present[key] if name not in wildcards)

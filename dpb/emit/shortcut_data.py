"""A dbt task's slice and proofs, as data."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from dpb.dbt.manifest import Manifest
from dpb.dbt.project import find_dbt_project
from dpb.emit.shipped import HEADER
from dpb.plan.model import Plan, ProductPlan, View
from dpb.plan.shortcuts.decisions import Decisions
from dpb.plan.shortcuts.slices import Needs
from dpb.runtime.product import DbtSpec
from dpb.runtime.shapes.shortcuts import OUTLINES_FOLDER


@lru_cache(1)
def decisions_of(whole: Manifest) -> dict[Manifest, Decisions | None]:
    """By parse. Products that parse alike share theirs."""
    return {}


def with_shortcut_data(plan: Plan, product: ProductPlan, spec: DbtSpec) -> DbtSpec:
    """`spec` must be whole, since the slice holds each node that it names."""
    manifest = plan.manifest.of_product.get(product.name, plan.manifest)
    known = decisions_of(plan.manifest)
    if manifest not in known:
        dbt = find_dbt_project(plan.project)
        known[manifest] = dbt and Decisions(plan.project, dbt, manifest)
    if not (decisions := known[manifest]) or not product.spec.settings.dbt.shortcuts:
        return spec

    def nodes_among(keys: Iterable[str]) -> list[str]:
        return sorted(filter(manifest.nodes.__contains__, set(keys)))

    looked_up = [part for key, part in spec.items() if key not in ("codes", "dropped_types")]
    needs = Needs(
        product=product.name,
        own=nodes_among([*spec["nodes"], *spec.get("sources", ())]),
        tests=nodes_among(spec.get("tests", ())),
        tests_elsewhere=nodes_among(spec.get("tests_elsewhere", ())),
        named=nodes_among(json.dumps(looked_up, ensure_ascii=False).split('"')),
        ruled=nodes_among(read_by_rules(manifest, product, spec)),
    )
    decided: DbtSpec = decisions.of(needs)
    return spec | decided


def read_by_rules(manifest: Manifest, product: ProductPlan, spec: DbtSpec) -> set[str]:
    """The tests of rules are not in generation's manifest."""
    tests = set(spec.get("tests", ()))
    checks = [check for check in product.checks if f"test.{manifest.project_name}.{check.test}" in tests]
    targets = (target for check in checks for target in (check.table, check.to) if target)
    return {target.table.id if isinstance(target, View) else target.id for target in targets}


def take_outlines(tasks: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Moves them out of the specs, each to a file that is named for its content. So branches merge."""
    for spec in tasks.values():
        for digest, outline in spec.get("slice", {}).pop("outlines", {}).items():
            yield f"{OUTLINES_FOLDER}/{digest}.json", f'{{"$comment": "{HEADER}", {outline[1:]}\n'

"""Which optional code a product's file carries."""

from typing import NamedTuple

from dpb.plan.caching import cached_tables
from dpb.plan.model import Plan, ProductPlan
from dpb.plan.other_instances import lenders


class RuntimeName(NamedTuple):
    module: str  # in dpb/runtime/
    name: str


def addons_of(plan: Plan, product: ProductPlan) -> dict[str, RuntimeName]:
    """By the fields of the runtime's `Addons`."""
    dbt, tables, cached = product.spec.settings.dbt, product.tables.values(), cached_tables(product)
    has_dbt = any(task.stage for task in product.tasks)
    is_connected = product.spec.settings.warehouse != "other"
    wanted = {
        ("render_params", "templated", "render_params"): any(
            one.build and one.build.templated_params for one in tables
        ),
        ("render_vars", "templated", "render_vars"): has_dbt and dbt.templated_vars,
        ("make_profile", "dbt_profile", "make_profile"): has_dbt and dbt.profile == "connection",
        ("check_freshness", "dbt_freshness", "check_source_freshness"): has_dbt and dbt.source_freshness,
        ("keep_artifacts", "dbt_artifacts", "keep_artifacts"): has_dbt and dbt.artifacts,
        ("claim_tables", "own_tables", "claim_dbt_tables"): has_dbt
        and is_connected
        and plan.project.instance.prefix,
        ("borrow_inputs", "borrowed_inputs", "borrow_inputs"): product.inputs
        and lenders(plan.project, product.spec),
        ("dbt_cache", "dbt_cache", "DbtCache"): any(table.node for table in cached),
        ("python_cache", "python_cache", "PythonCache"): any(table.build for table in cached),
        ("has_news", "cache", "has_published_news"): cached,
    }
    return {field: RuntimeName(module, name) for (field, module, name), is_used in wanted.items() if is_used}
